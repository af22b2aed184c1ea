"""What a peer can tell a game: how far a download has come, and the other end's time."""

import pytest

import tickwire as tw
from support import KIB, MODES, World, noise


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
    assert total == pytest.approx(len(level), abs=16)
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
    with pytest.raises(tw.Error, match="gossip"):
        peer.progress("gossip")


def late_joiner(world):
    """A connection whose two clocks are far apart."""
    server = world.listen()
    world.wait(100.0)
    pair = world.join(server)
    assert server.time() - pair.client.time() == pytest.approx(100.0, abs=0.1)
    return pair


def clock_error(pair):
    server, client, peer = pair
    return max(
        abs(client.server.remote_time() - server.time()), abs(peer.remote_time() - client.time())
    )


@pytest.mark.parametrize("latency", [0.02, 0.04])
@pytest.mark.parametrize("traffic", [False, True], ids=["idle", "busy"])
def test_remote_time_is_within_ten_milliseconds_on_a_steady_path(transport, latency, traffic):
    with World(transport, tw.Link(latency=latency), frame=1 / 60) as world:
        pair = late_joiner(world)
        errors = []

        def frame():
            if traffic:
                pair.client.send_unreliable(b"input")
                pair.peer.send_unreliable(b"state")
            errors.append(clock_error(pair))

        world.run(4.0, frame)
        assert max(errors) < 0.1
        assert max(errors[120:]) < 0.01


def test_remote_time_runs_on_between_packets(world):
    _, client, _ = late_joiner(world)
    world.run(2.0)
    world.net.link = tw.Link(loss=1.0)
    before = client.server.remote_time()
    world.run(1.0)
    assert client.server.remote_time() - before == pytest.approx(1.0, abs=0.02)


def test_remote_time_never_runs_backwards_when_the_path_changes(world):
    _, client, peer = pair = late_joiner(world)
    readings = []

    def frame():
        client.send_unreliable(b"input")
        readings.append((client.server.remote_time(), peer.remote_time()))

    for link in (tw.Link(latency=0.3, jitter=0.2, reorder=0.3), tw.Link(latency=0.002)) * 2:
        world.net.link = link
        world.run(1.5, frame)
    for clock in zip(*readings, strict=True):
        assert list(clock) == sorted(clock)
    assert clock_error(pair) < 0.3
