"""`Peer.remote_time`: an estimate of the other end's clock."""

import pytest

import tickwire as tw
from support import World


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


def test_remote_time_tracks_the_other_clock_and_never_runs_backwards(world):
    server = world.listen()
    world.wait(100)
    _, client, peer = world.join(server)
    assert server.time() - client.time() == pytest.approx(100, abs=0.02)
    world.net.link = tw.Link(latency=0.05, jitter=0.02)
    readings = []

    def frame():
        client.send_unreliable(b"input")
        readings.append(client.server.remote_time())

    world.run(5, frame)
    assert readings == sorted(readings)
    assert client.server.remote_time() == pytest.approx(server.time(), abs=0.03)
    assert peer.remote_time() == pytest.approx(client.time(), abs=0.03)


@pytest.mark.parametrize("clock_stops", [False, True], ids=["clock-runs", "clock-stops"])
@pytest.mark.parametrize("traffic", ["idle", "up", "down"])
@pytest.mark.parametrize("seconds", [1.3, 5])
def test_remote_time_is_right_soon_after_a_sleep(
    transport, direction, seconds, traffic, clock_stops
):
    with World(transport, tw.Link(latency=0.04), frame=0.02) as world:
        pair = world.pair(config=tw.Config(background=False))
        sleeper, _ = pair.ends(direction)
        viewers = [(pair.client.server, pair.server), (pair.peer, pair.client)]
        readings = []

        def frame():
            if traffic != "idle" and pair.ends(traffic)[0] in world.polled:
                pair.way(traffic)[0].send_unreliable(b"state")

        def check():
            frame()
            awake = world.time() - woke_at
            readings.append([peer.remote_time() for peer, _ in viewers])
            for peer, other in viewers:
                must_stand_still = seconds if clock_stops and other is sleeper else 0
                if awake > 2 + must_stand_still:
                    assert peer.remote_time() == pytest.approx(other.time(), abs=0.025)

        world.run(3.1, frame)
        world.hosts[sleeper].online = False
        with world.unpolled(sleeper):
            world.run(seconds, frame)
        if clock_stops:
            sleeper._core.origin += seconds
        world.hosts[sleeper].online = True
        woke_at = world.time()
        world.run(seconds + 4, check)
        for clock in zip(*readings, strict=True):
            assert list(clock) == sorted(clock)


def test_a_long_queue_is_not_taken_for_a_sleep(world):
    pair = late_joiner(world)
    world.run(2)
    world.hosts[pair.client].downlink = tw.Link(latency=1.5)
    errors = []
    world.run(5, lambda: errors.append(clock_error(pair)))
    assert max(errors) < 0.02
