"""A player who was offline when the goodbye was said still learns its text."""

import pytest

import tickwire as tw
from tickwire_transports.close_reason import ClosePacket

TEXTS = ["No cheating.", "Read the rules. " * 32]
ENDINGS = {
    "kick": (lambda pair, text: pair.server.kick(pair.peer, text), tw.Reason.KICKED),
    "disconnect": (lambda pair, text: pair.peer.disconnect(text), tw.Reason.CLOSED_BY_PEER),
}


def away(world, endpoint, seconds, meanwhile):
    world.run(0.5)
    world.hosts[endpoint].online = False
    meanwhile()
    world.run(seconds)
    world.hosts[endpoint].online = True


@pytest.mark.parametrize("text", TEXTS, ids=["short", "long"])
@pytest.mark.parametrize("seconds", [1.5, 8])
@pytest.mark.parametrize("ending", ENDINGS)
def test_the_text_is_seen_after_an_outage(world, ending, seconds, text):
    pair = world.pair()
    end, reason = ENDINGS[ending]
    away(world, pair.client, seconds, lambda: end(pair, text))
    event = world.expect(pair.client, tw.Disconnected, 0.5)
    assert (event.reason, event.detail) == (reason, text)


@pytest.mark.parametrize("text", TEXTS, ids=["short", "long"])
def test_the_text_is_seen_from_a_new_address(world, text):
    server, client, peer = world.pair()
    away(world, client, 1.5, lambda: server.kick(peer, text))
    world.hosts[client].ip = "10.9.9.9"
    assert world.expect(client, tw.Disconnected, 2.5).detail == text


def test_a_closing_endpoint_repeats_its_text_while_it_may_linger(world, direction):
    leaver, other = world.pair().ends(direction)
    away(world, other, 4, lambda: leaver.close("Good game.", wait=False))
    assert world.expect(other, tw.Disconnected, 0.5).detail == "Good game."


@pytest.mark.parametrize(("text", "longest"), [("", 1.3), ("Good game.", 3.01)])
def test_a_close_to_a_silent_peer_is_bounded(world, text, longest):
    server, client, _ = world.pair()
    world.run(0.5)
    world.crash(server)
    start = world.time()
    client.close(text, linger=3)
    assert world.time() - start < longest


def test_a_close_packet_amplifies_only_a_few_times_and_only_to_its_own_address():
    home, forged = ("10.0.0.2", 1), ("10.0.0.3", 1)
    for address, free in [(home, 8), (forged, 0)]:
        close_packet = ClosePacket(bytes(540), home)
        answers = sum(close_packet.may_answer(27, address) for _ in range(1000))
        assert answers == free + 3 * 27 * 1000 // 540
