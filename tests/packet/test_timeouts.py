"""Retry schedules, silence, and pauses that must count as neither."""

import pytest

import tickwire as tw
from support import RELIABLE, RELIABLE_SEQUENCED, RELIABLE_UNORDERED, noise, numbered

STRICT = tw.RetryPolicy(0.3, 1.0, 5)
SCHEDULES = {
    "exponential": (STRICT, [0.3, 0.9, 1.9, 2.9, 3.9], 4.9),
    "linear": (tw.RetryPolicy(0.3, 1.0, 5, "linear"), [0.3, 0.9, 1.8, 2.8, 3.8], 4.8),
    "fixed": (tw.RetryPolicy(0.5, 0.5, 3), [0.5, 1.0, 1.5], 2.0),
}


def settled(world, **settings):
    """A pair that has just exchanged messages, and has nothing in flight."""
    pair = world.pair(config=tw.Config(**settings))
    world.check_talks(pair)
    world.run(0.1)
    return pair


def ending(world, endpoint, timeout=None):
    """Why `endpoint`'s connection ends, and how long from now."""
    start = world.time()
    return world.expect(endpoint, tw.Disconnected, timeout).reason, world.time() - start


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("mode", [RELIABLE, RELIABLE_UNORDERED, RELIABLE_SEQUENCED], ids=str)
def test_a_dead_path_gives_max_retries_when_the_policy_says(world, mode, schedule):
    policy, _, gives_up = SCHEDULES[schedule]
    server, client, _ = settled(world, retry=policy)
    world.hosts[server].online = False
    mode.send(client, b"into the void")
    assert ending(world, client) == (tw.Reason.MAX_RETRIES, pytest.approx(gives_up, abs=0.05))


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_resends_follow_the_policy(world, schedule):
    policy, expected, _ = SCHEDULES[schedule]
    _, client, peer = settled(world, retry=policy, redundancy=False)
    world.hosts[client].online = False
    peer.send_reliable_unordered(b"into the void")
    start, resent, times = world.time(), peer.stats.bytes_resent, []
    while peer.connected and world.time() < start + 10:
        world.step()
        if peer.stats.bytes_resent > resent:
            resent = peer.stats.bytes_resent
            times.append(world.time() - start)
    assert times == pytest.approx(expected, abs=0.05)


def test_more_sends_and_redundant_copies_do_not_move_the_deadline(world):
    server, client, _ = settled(world, retry=STRICT)
    world.net.link = tw.Link(latency=0.01, loss=0.1)
    world.stream(RELIABLE_UNORDERED, client, [numbered(n) for n in range(100)])
    world.net.link = tw.Link(latency=0.01)
    world.run(2)
    world.hosts[server].online = False
    start = world.time()
    while client.connected and world.time() < start + 10:
        client.send_reliable_unordered(b"more")
        world.step()
    assert world.events(client)[-1].reason is tw.Reason.MAX_RETRIES
    assert world.time() - start == pytest.approx(4.9, abs=0.05)


def test_a_measured_interval_counts_as_at_least_a_tenth_of_a_second(world):
    world.net.link = tw.Link(latency=0.001)
    server, client, _ = settled(world, retry=tw.RetryPolicy(None, 1.0, 3))
    world.hosts[server].online = False
    client.send_reliable(b"into the void")
    reason, after = ending(world, client)
    assert reason is tw.Reason.MAX_RETRIES
    assert after == pytest.approx(0.1 + 0.2 + 0.4 + 0.8, abs=0.02)


def test_progress_resets_the_retry_count(world):
    server, client, _ = settled(world, retry=STRICT)
    for n in range(4):
        with world.blackout():
            client.send_reliable(n)
            world.run(2)
        world.receive(server, 2 + n + 1)
        world.run(0.1)
    assert world.messages(server)[2:] == [0, 1, 2, 3]
    assert client.connected


def test_a_transfer_that_outlasts_the_policy_is_progress(world):
    server, client, _ = settled(world, retry=tw.RetryPolicy(0.3, 1.0, 2))
    world.hosts[client].link = tw.Link(bandwidth=30_000)
    client.send_reliable(noise(200_000))
    assert world.receive(server, 3)[-1] == noise(200_000)
    assert client.connected


def test_unreliable_messages_and_keep_alives_are_not_retries(world):
    pair = settled(world, retry=tw.RetryPolicy(0.1, 0.1, 2))
    with world.blackout():
        world.run(5, lambda: pair.client.send_unreliable(b"state"))
    world.run(3)
    assert pair.client.connected
    assert pair.peer.connected


def test_without_limits_a_connection_outlives_any_outage(world):
    world.frame = 0.05
    pair = settled(world, retry=tw.RetryPolicy(max_count=None), silence_timeout=None)
    with world.blackout():
        pair.client.send_reliable(b"patient")
        world.run(100)
    assert world.receive(pair.server, 3, timeout=100)[-1] == b"patient"
    world.check_talks(pair)


def test_with_the_defaults_a_dead_peer_gives_timeout_first(world):
    server, client, _ = settled(world)
    world.hosts[server].online = False
    client.send_reliable(b"into the void")
    assert ending(world, client) == (tw.Reason.TIMEOUT, pytest.approx(20, abs=0.2))


def test_silence_gives_interrupted_and_then_timeout(world, direction):
    survivor, victim = settled(world, silence_timeout=5, interrupt_after=1).ends(direction)
    world.forget(survivor)
    start = world.time()
    world.crash(victim)
    world.run(8)
    assert world.kinds(survivor) == [tw.Interrupted, tw.Disconnected]
    assert world.events(survivor)[-1].reason is tw.Reason.TIMEOUT
    assert [when - start for when in world.times(survivor)] == pytest.approx([1, 5], abs=0.2)


def test_every_outage_is_reported_as_interrupted_and_resumed(world):
    server, client, peer = settled(world)
    for endpoint in (server, client):
        world.forget(endpoint)
    for _ in range(2):
        with world.blackout():
            world.run(3)
        assert client.connected and peer.connected
        world.run(3)
    assert world.kinds(server) == world.kinds(client) == [tw.Interrupted, tw.Resumed] * 2
    assert {event.peer for event in world.events(server)} == {peer}


def test_an_idle_connection_stays_up_for_little_traffic(world):
    world.frame = 0.05
    pair = world.pair()
    world.run(1)
    before = pair.client.stats
    world.run(70)  # past QUIC's usual idle limit
    assert world.kinds(pair.server) == world.kinds(pair.client) == [tw.Connected]
    assert 0 < pair.client.stats.bytes_sent - before.bytes_sent < 70 * 400
    world.check_talks(pair)


def test_an_idle_connection_suits_the_less_patient_end(world, direction):
    hasty = tw.Config(silence_timeout=0.8, interrupt_after=0.4)
    patient = tw.Config(silence_timeout=None, interrupt_after=30)
    configs = (hasty, patient) if direction == "up" else (patient, hasty)
    server, client, _ = world.pair(server_config=configs[0], client_config=configs[1])
    world.run(5)
    assert world.kinds(server) == world.kinds(client) == [tw.Connected]


def test_an_endpoints_own_pause_is_not_the_peers_silence(world):
    pair = settled(world, background=False, silence_timeout=3)
    world.wait(10)  # as when the machine sleeps: neither end runs
    world.run(1)
    for endpoint in (pair.server, pair.client):
        assert not world.events(endpoint, tw.Interrupted | tw.Disconnected)
    world.check_talks(pair)


def test_an_endpoints_own_pause_uses_up_no_retries(world):
    server, client, _ = settled(world, background=False, retry=STRICT)
    with world.blackout():
        client.send_reliable(b"sent before the pause")
        world.step()
    with world.unpolled(client):
        world.run(10)
    assert world.receive(server, 3)[-1] == b"sent before the pause"
    assert client.connected
