"""What a game may change on the objects that it is handed, and how it matches events."""

import pytest

import tickwire as tw


def test_only_user_can_be_set_on_a_peer(world):
    server, client, peer = world.pair()
    peer.user = {"score": 3}
    assert server.peers[0].user == {"score": 3}
    for thing in (server, client, peer):
        with pytest.raises(AttributeError):
            thing.score = 3


def test_events_are_immutable_and_match_by_position(world):
    server, client, peer = world.pair()
    client.send_unreliable("hello")
    event = world.expect(server, tw.Received)
    with pytest.raises(AttributeError):
        event.message = "changed"
    client.close("bye")
    world.expect(server, tw.Disconnected)
    match world.events(server):
        case [tw.Connected(a), tw.Received(b, message, channel), tw.Disconnected(c, reason, text)]:
            assert a == b == c == peer
            assert (message, channel) == ("hello", "unreliable")
            assert (reason, text) == (tw.Reason.CLOSED_BY_PEER, "bye")
        case other:
            pytest.fail(f"unexpected events: {other}")
