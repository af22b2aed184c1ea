"""Sizes at the limit, readers that stall, and senders that offer too much."""

import gc
import tracemalloc
from collections import deque
from contextlib import suppress

import pytest

import tickwire as tw
from support import KIB, MIB, MODES, RELIABLE, check_promise, noise, numbered, offer, tight

every_mode = pytest.mark.parametrize("mode", MODES, ids=str)


def check_edges(world, mode, sender, receiver, limit):
    for size in (0, limit - 1, limit, limit + 1):
        world.forget(receiver)
        expected = []
        if size <= limit:
            mode.send(sender, noise(size))
            expected = [noise(size)]
            world.receive(receiver, 1, timeout=3)  # or a sequenced mode could skip it
        else:
            with pytest.raises(tw.MessageTooLarge, match=f"{limit:,}") as caught:
                mode.send(sender, noise(size))
            assert (caught.value.size, caught.value.limit) == (size, limit)
        mode.send(sender, b"small")
        assert world.receive(receiver, len(expected) + 1, timeout=3) == [*expected, b"small"]


@every_mode
def test_sizes_up_to_the_limit_arrive_and_one_more_is_refused(world, mode):
    sender, receiver = world.pair(config=tw.Config(max_message_size=100_000)).way("up")
    check_edges(world, mode, sender, receiver, min(100_000, mode.limit))


@every_mode
def test_a_receivers_lower_limit_is_enforced_at_the_senders_call(world, mode, direction):
    receiving_end = {"up": "server_config", "down": "client_config"}[direction]
    pair = world.pair(**{receiving_end: tw.Config(max_message_size=10_000)})
    check_edges(world, mode, *pair.way(direction), 10_000)


@pytest.mark.parametrize("size", [500, 40_000])
@pytest.mark.parametrize("mode", [mode for mode in MODES if mode.complete], ids=str)
def test_a_stalled_reader_slows_the_sender_and_loses_nothing(world, mode, size):
    config = tight(retry=tw.RetryPolicy(0.3, 1.0, 2))  # which a slow reader must not trip
    server, client, _ = world.pair(config=config)
    messages = [numbered(n, size) for n in range(10 * config.receive_buffer // size)]
    backlog = deque(messages)
    with world.unpolled(server):
        world.run(5, lambda: offer(mode, client, backlog))
        with pytest.raises(tw.QueueFull):
            mode.send(client, backlog[0])
    accepted = messages[: -len(backlog)]
    assert len(accepted) * size <= config.send_buffer + config.receive_buffer
    check_promise(mode, accepted, world.receive(server, len(accepted)))
    world.run(0.5)
    assert mode.send(client, backlog[0]) == 1


NARROW = {"latency": 0.02, "bandwidth": 100_000, "max_packets": 32}


def flood(peer):
    """Offer 10 MB/s, in frames of 10 ms."""
    with suppress(tw.QueueFull):
        for n in range(5):
            peer.send_reliable(numbered(n, 20_000))


@pytest.mark.slow
def test_a_flood_into_a_narrow_path_is_refused_at_the_send_buffer(world):
    _, client, peer = world.pair()
    world.hosts[client].link = tw.Link(**NARROW)
    queued = []

    def frame():
        flood(peer)
        queued.append(peer.stats.queued_bytes)

    world.run(30, frame)
    assert 60 * MIB < max(queued) <= tw.Config().send_buffer
    assert world.count(client) * 20_000 > 0.5 * 30 * 100_000
    assert client.connected and peer.connected


@pytest.mark.slow
@pytest.mark.once
def test_memory_returns_to_its_baseline_after_each_flood(world):
    server = world.listen(config=tight(send_buffer=MIB, total_buffer=4 * MIB))
    host = world.net.host(link=tw.Link(**NARROW))

    def visit(number):
        client = tw.connect(server.invite(), transport=world.transport, network=host)
        peer = world.expect(server, tw.Connected).peer
        world.run(0.2, lambda: flood(peer))
        assert peer.stats.queued_bytes > 900 * KIB
        with pytest.raises(tw.QueueFull):
            RELIABLE.send(peer, bytes(64 * KIB))
        if number % 2:
            server.kick(peer)
        client.close()
        world.expect(server, tw.Disconnected)
        world.forget(server)

    def in_use():
        world.wait(30)
        world.step()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    visit(0)
    tracemalloc.start()
    try:
        baseline = in_use()
        for number in range(1, 20):
            visit(number)
        assert in_use() - baseline < 512 * KIB  # half of what one flood queues
    finally:
        tracemalloc.stop()
