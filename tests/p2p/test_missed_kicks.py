"""A member who was offline when it was kicked learns why."""

from p2p_support import peer_of

import tickwire as tw


def test_a_kick_is_seen_after_an_outage(anywhere):
    host, victim, _ = anywhere.gather(3)
    anywhere.hosts[victim].online = False
    host.kick(peer_of(host, victim), "Cheating.")
    anywhere.run(1.5)
    anywhere.hosts[victim].online = True
    ending = anywhere.expect(victim, tw.SessionEnded, 2)
    assert (ending.reason, ending.detail) == (tw.Reason.KICKED, "Cheating.")
