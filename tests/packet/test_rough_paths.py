"""Paths that have broken other libraries: lost acks, blackouts, reordering and sudden lag."""

from collections import deque

import pytest

import tickwire as tw
from support import MODES, RELIABLE, UNRELIABLE, World, check_promise, noise, numbered, offer


def test_a_long_queue_survives_two_seconds_without_acks(world):
    server, client, _ = world.pair(server_config=tw.Config(background=False))
    sent = [numbered(n) for n in range(100_000)]
    backlog = deque(sent)

    def feed():
        offer(RELIABLE, client, backlog)
        return world.count(server)

    world.until(lambda: feed() >= 30_000)
    world.muted.add(server)
    world.run(2, feed)
    assert backlog, "the window must have closed"
    world.muted.clear()
    world.until(lambda: feed() >= len(sent))
    world.run(1)
    settled = client.server.stats
    packets = client.stats.packets_sent
    world.run(5)
    check_promise(RELIABLE, sent, world.messages(server))
    assert client.server.queued("reliable") == settled.queued_bytes == 0
    assert client.server.stats.bytes_resent == settled.bytes_resent
    assert client.stats.packets_sent - packets <= 40


def test_a_backlog_arrives_by_itself_after_a_blackout(world, direction):
    world.frame = 1 / 60
    pair = world.pair()
    sender, receiver = pair.way(direction)
    sent = [numbered(n, 64) for n in range(6 * 60)]
    world.stream(RELIABLE, sender, sent[:60])
    with world.blackout():
        world.stream(RELIABLE, sender, sent[60:])
    assert world.receive(receiver, len(sent), timeout=8) == sent
    world.run(1)
    for endpoint in (pair.server, pair.client):
        news = [kind for kind in world.kinds(endpoint) if kind is not tw.Received]
        assert news == [tw.Connected, tw.Interrupted, tw.Resumed]


def test_a_megabyte_in_one_frame_crosses_a_long_shuffled_path(world):
    world.net.link = tw.Link(latency=0.125, reorder=0.3, loss=0.02)
    server, client, peer = world.pair()
    sent = [numbered(n, 1000) for n in range(1000)]
    for message in sent:
        client.send_reliable(message)
    check_promise(RELIABLE, sent, world.receive(server, len(sent)))
    assert client.connected and peer.connected


def test_a_sudden_round_trip_of_a_second_and_a_half_breaks_no_promise(world):
    world.frame = 1 / 30
    world.net.link = tw.Link(latency=0.015, duplicate=0.05)
    server, client, peer = world.pair()
    sent = [numbered(n, 40) for n in range(7 * 30)]
    for n, message in enumerate(sent):
        if n == 30:
            world.net.link = tw.Link(latency=0.75, duplicate=0.05)
        for mode in MODES:
            mode.send(client, message)
            mode.send(peer, message)
        world.step()
    world.run(8)
    for endpoint in (server, client):
        for mode in MODES:
            check_promise(mode, sent, world.messages(endpoint, mode.name))
            assert sent[-1] in world.messages(endpoint, mode.name)
        assert not world.events(endpoint, tw.Disconnected)
    assert peer.stats.rtt == pytest.approx(1.5, abs=0.3)


@pytest.mark.once
def test_reliable_messages_are_prompt_after_70000_unreliable_datagrams(world):
    world.net.link = tw.Link(latency=0.002)
    server, client, _ = world.pair()
    client.send_reliable(b"first")
    assert world.receive(server, 1) == [b"first"]
    filler, arrived = bytes(600), 0  # two never fit in one datagram
    for _ in range(70_000 // 50):
        for _ in range(50):
            client.send_unreliable(filler)
        client.flush()
        world.wait(0.01)
        arrived += len(server.poll())
        client.poll()
    world.run(0.2)
    assert arrived + world.count(server) - 1 == 70_000
    assert client.stats.packets_sent >= 70_000

    world.forget(server)
    client.send_reliable(b"second")
    client.send_reliable(noise(10_000))
    assert world.receive(server, 2, timeout=0.1) == [b"second", noise(10_000)]


@pytest.mark.parametrize("seed", range(2))
def test_promises_hold_while_the_packet_counter_wraps(transport, seed):
    """Every connection starts 256 packets short of the wrap."""
    link = tw.Link(latency=0.03, jitter=0.02, loss=0.1, duplicate=0.1, reorder=0.2)
    with World(transport, link, seed=seed) as world:
        server, client, peer = world.pair()
        sent = [numbered(n) for n in range(350)]
        for message in sent:
            for mode in MODES[1:]:
                mode.send(client, message)
                mode.send(peer, message)
            world.step()
        world.run(3)
        for endpoint in (server, client):
            assert endpoint.stats.packets_sent > 300
            for mode in MODES[1:]:
                check_promise(mode, sent, world.messages(endpoint, mode.name))
            assert set(world.messages(endpoint, UNRELIABLE.name)) & set(sent[-20:])


def test_a_lossy_transfer_is_delivered_once_and_then_the_wire_goes_quiet(world):
    server, client, _ = world.pair()
    world.run(0.5)
    world.net.link = tw.Link(latency=0.025, loss=0.05)

    def wire():
        return server.stats.bytes_sent + client.stats.bytes_sent

    start = wire()
    client.send_reliable(noise(200_000), receipt="map")
    world.expect(client, tw.Delivered)
    world.run(1)
    assert wire() - start < 1.5 * 200_000

    start, resent = wire(), client.server.stats.bytes_resent
    world.run(10)
    assert wire() - start < 5000
    assert client.server.stats.bytes_resent == resent
    assert world.messages(server) == [noise(200_000)]
    assert [e.receipt for e in world.events(client, tw.Delivered | tw.Unconfirmed)] == ["map"]


@pytest.mark.parametrize("mode", [mode for mode in MODES if mode.keyed], ids=str)
def test_health_and_ammo_both_arrive_when_they_swap_in_flight(world, mode):
    _, client, peer = world.pair()
    world.net.link = tw.Link(latency=0.05, jitter=0.02, reorder=0.4)
    orders = set()
    for _ in range(20):
        world.forget(client)
        for key, name in enumerate(["health", "ammo"]):
            mode.send(peer, name, key=key)
            world.step()
        world.run(0.5)
        orders.add(tuple(world.messages(client)))
    assert orders == {("health", "ammo"), ("ammo", "health")}


@pytest.mark.parametrize("outage", [0.3, 0.7, 1.5])
def test_a_whole_window_that_was_lost_is_sent_again_with_nothing_after_it(world, outage):
    world.net.link = tw.Link(latency=0.001)
    _, client, peer = world.pair()
    for size in (30_000, 50_000, 200_000):
        world.forget(client)
        world.hosts[client].online = False
        peer.send_reliable(noise(size))
        peer.send_reliable_unordered(noise(size))
        world.run(outage)
        world.hosts[client].online = True
        assert world.receive(client, 2, timeout=2) == [noise(size)] * 2
