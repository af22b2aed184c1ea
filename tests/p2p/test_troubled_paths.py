"""Sessions whose paths fail for a while, or drop large packets."""

import pytest
from p2p_support import peer_of

import tickwire as tw
from support import noise


def test_a_kick_is_seen_after_an_outage(anywhere):
    host, victim, _ = anywhere.gather(3)
    anywhere.hosts[victim].online = False
    host.kick(peer_of(host, victim), "Cheating.")
    anywhere.run(1.5)
    anywhere.hosts[victim].online = True
    ending = anywhere.expect(victim, tw.SessionEnded, 2)
    assert (ending.reason, ending.detail) == (tw.Reason.KICKED, "Cheating.")


@pytest.mark.parametrize("mtu", [1100, 550])
def test_a_session_forms_and_delivers_on_a_narrow_path(anywhere, mtu):
    anywhere.net.link = tw.Link(latency=0.02, mtu=mtu)
    host, *guests = anywhere.gather(3)
    host.send_reliable(noise(20_000))
    for guest in guests:
        assert anywhere.receive(guest, 1, timeout=3) == [noise(20_000)]
