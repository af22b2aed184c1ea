"""How small messages share packets, and how large ones are split."""

import pytest

import tickwire as tw
from support import (
    MIB,
    MODES,
    RELIABLE,
    RELIABLE_SEQUENCED,
    RELIABLE_UNORDERED,
    check_promise,
    noise,
    numbered,
)

every_mode = pytest.mark.parametrize("mode", MODES, ids=str)


@every_mode
def test_small_messages_share_packets(world, mode):
    server, client, _ = world.pair()
    world.run(0.5)
    before = client.stats
    for n in range(300):
        mode.send(client, numbered(n, 32))
    world.receive(server, 300)
    assert client.stats.packets_sent - before.packets_sent <= 20
    assert client.stats.bytes_sent - before.bytes_sent < 1.4 * 300 * 32


def test_different_channels_share_a_packet(world):
    server, client, _ = world.pair()
    world.run(0.5)
    before = client.stats.packets_sent
    for _ in range(10):
        for mode in MODES:
            mode.send(client, b"small")
    client.flush()
    assert client.stats.packets_sent - before <= {"rudp": 1, "quic": 2}[world.transport]
    assert world.receive(server, 50) == [b"small"] * 50


@every_mode
def test_sizes_around_one_packet_arrive_whole(world, mode):
    server, client, _ = world.pair()
    world.net.link = tw.Link(latency=0.01, mtu=1200)
    sent = [noise(size, size) for size in (126, 127, 128, 255, 256, *range(1100, 1210, 3), 2400)]
    world.stream(mode, client, sent)
    world.run(1)
    check_promise(mode, sent, world.messages(server))
    assert set(world.messages(server)) >= set(sent[-1:] if mode.keyed else sent)


@pytest.mark.slow
@pytest.mark.once
def test_32_mib_go_reliably(world):
    server, client, _ = world.pair()
    world.net.link = tw.Link(latency=0.002)
    message = noise(32 * MIB)
    client.send_reliable(message)
    client.send_reliable(b"after")
    large, small = world.receive(server, 2, timeout=120)
    intact = large == message  # kept out of the assertion, whose report would compare them
    assert intact
    assert small == b"after"


@pytest.mark.parametrize("mode", [mode for mode in MODES if not mode.reliable], ids=str)
def test_64_kib_go_unreliably(world, direction, mode):
    sender, receiver = world.pair().way(direction)
    mode.send(sender, noise(65_536))
    assert world.receive(receiver, 1) == [noise(65_536)]


def test_one_byte_over_the_limit_is_refused_and_the_connection_lives(world):
    pair = world.pair()
    for mode in MODES:
        message = bytes(mode.limit + 1)
        for sender in (pair.client, pair.peer, pair.server):
            with pytest.raises(tw.MessageTooLarge) as caught:
                mode.send(sender, message)
            assert (caught.value.size, caught.value.limit) == (mode.limit + 1, mode.limit)
        assert pair.peer.queued(mode.name) == pair.client.server.queued(mode.name) == 0
    world.check_talks(pair)


def test_the_limit_applies_to_the_encoded_size(world):
    _, client, _ = world.pair()
    with pytest.raises(tw.MessageTooLarge) as caught:
        client.send_unreliable("é" * 40_000)
    assert caught.value.size == 80_005  # UTF-8, after a header of five bytes


@pytest.mark.parametrize("mode", [mode for mode in MODES if mode.reliable], ids=str)
def test_large_reliable_messages_cross_a_bad_path_whole(world, mode):
    server, client, _ = world.pair()
    world.net.link = tw.Link(latency=0.02, jitter=0.01, loss=0.1, duplicate=0.05, reorder=0.1)
    sent = [noise(size, size) for size in (70_000, 9, 3000, 40_000, 5, 100_000)]
    for message in sent:
        mode.send(client, message)
    world.until(lambda: not client.server.queued(mode.name), timeout=60)
    world.run(0.5)
    check_promise(mode, sent, world.messages(server))


@pytest.mark.parametrize("mode", [mode for mode in MODES if not mode.reliable], ids=str)
def test_an_unreliable_message_that_loses_a_fragment_is_lost_whole(world, mode):
    server, client, _ = world.pair()
    world.net.link = tw.Link(latency=0.01, loss=0.1)
    sent = [noise(6000, n) for n in range(40)]
    for message in sent:
        mode.send(client, message)
        world.run(0.05)
    world.run(2)
    check_promise(mode, sent, world.messages(server))
    assert 8 <= world.count(server) <= 34  # six fragments each, so about half


@pytest.mark.parametrize("bulk", [RELIABLE, RELIABLE_UNORDERED, RELIABLE_SEQUENCED], ids=str)
def test_small_messages_never_wait_behind_another_channels_large_one(world, bulk):
    server, client, peer = world.pair()
    world.hosts[client].link = tw.Link(bandwidth=100_000)
    bulk.send(peer, noise(4 * MIB))
    world.run(1)
    others = [mode for mode in MODES if mode != bulk]
    for mode in others:
        mode.send(peer, mode.name)
    assert set(world.receive(client, 4, timeout=0.75)) == {mode.name for mode in others}
    assert server.peers[0].queued(bulk.name) == 1
