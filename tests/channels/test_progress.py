"""`Peer.progress`: how much of a large message has arrived."""

import pytest

import tickwire as tw
from support import KIB, MODES, RELIABLE, RELIABLE_UNORDERED, noise


@pytest.mark.parametrize("mode", [RELIABLE, RELIABLE_UNORDERED], ids=str)
def test_progress_follows_a_large_message(world, mode):
    _, client, peer = world.pair()
    world.hosts[client].link = tw.Link(bandwidth=200_000)
    assert client.server.progress(mode.name) is None
    mode.send(peer, noise(200_000))
    readings = []
    world.until(lambda: readings.append(client.server.progress(mode.name)) or world.count(client))
    received, totals = zip(*filter(None, readings), strict=True)
    assert set(totals) == {200_000}
    assert list(received) == sorted(received)
    assert len(set(received)) > 10
    assert received[-1] <= 200_000
    assert client.server.progress(mode.name) is None


@pytest.mark.parametrize("mode", [mode for mode in MODES if mode.reliable], ids=str)
@pytest.mark.parametrize("loss", [0.0, 0.05])
def test_progress_climbs_while_a_large_message_arrives(world, mode, loss):
    _, client, peer = world.pair(tw.Schema("maps", channels=[tw.Channel("maps", mode.delivery)]))
    world.net.link = tw.Link(latency=0.01, loss=loss, duplicate=loss, bandwidth=500_000)
    level = noise(200 * KIB)
    assert client.server.progress("maps") is None
    peer.send(level, channel="maps")
    readings = []

    def arrived():
        if reading := client.server.progress("maps"):
            readings.append(reading)
        assert client.server.progress("reliable") is None
        assert peer.progress("maps") is None
        return world.messages(client)

    assert world.until(arrived) == [level]
    assert client.server.progress("maps") is None
    received = [count for count, _ in readings]
    (total,) = {total for _, total in readings}
    assert total == len(level)
    assert received == sorted(received)
    assert len(set(received)) >= 4
    assert 0 <= received[0] < received[-1] <= total


def test_progress_is_none_once_the_sender_has_gone(world):
    server, client, peer = world.pair()
    world.net.link = tw.Link(latency=0.01, bandwidth=100_000)
    client.send(noise(500 * KIB))
    world.until(lambda: peer.progress("reliable"))
    server.kick(peer)
    world.expect(server, tw.Disconnected)
    assert peer.progress("reliable") is None


def test_progress_names_a_channel_that_does_not_exist(world):
    _, _, peer = world.pair()
    with pytest.raises(tw.WrongChannel, match="gossip"):
        peer.progress("gossip")
