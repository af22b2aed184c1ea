"""Flow control and buffer limits."""

from collections import deque

import pytest

import tickwire as tw
from support import KIB, MIB, RELIABLE, RELIABLE_UNORDERED, noise, numbered, offer, tight

complete_modes = pytest.mark.parametrize("mode", [RELIABLE, RELIABLE_UNORDERED], ids=str)


def fill(mode, sender, size):
    """Send until refused, and return what was accepted."""
    messages = [numbered(n, size) for n in range(4 * MIB // size)]
    backlog = deque(messages)
    offer(mode, sender, backlog)
    assert backlog, "the sender was never refused"
    return messages[: -len(backlog)]


@complete_modes
def test_a_built_in_channel_holds_32768_messages(world, mode):
    server, client, _ = world.pair()
    sent = [numbered(n) for n in range(32_768)]
    for message in sent:
        mode.send(client, message)
    with pytest.raises(tw.QueueFull) as caught:
        mode.send(client, b"refused")
    assert caught.value.channel == mode.name
    assert client.server.queued(mode.name) == 32_768
    world.until(lambda: not client.server.queued(mode.name))
    assert sorted(world.receive(server, 32_768)) == sent
    assert mode.send(client, b"room again") == 1


@complete_modes
def test_the_send_buffer_refuses_at_its_limit_and_frees_as_acks_come(world, mode):
    server, client, _ = world.pair(config=tight())
    accepted = fill(mode, client, 1000)
    assert 256 * KIB <= 1000 * len(accepted) <= client.server.stats.queued_bytes <= 512 * KIB
    assert sorted(world.receive(server, len(accepted))) == accepted
    world.until(lambda: client.server.stats.queued_bytes == 0)
    assert len(fill(mode, client, 1000)) == len(accepted)


def test_empty_messages_count_against_the_buffer_too(world):
    _, client, _ = world.pair(config=tight())
    backlog = deque([b""] * 10_000)
    offer(RELIABLE, client, backlog)
    assert 0 < 10_000 - len(backlog) <= 512 * KIB // 64


def test_a_full_send_buffer_drops_unreliable_messages_before_it_refuses_reliable_ones(world):
    _, client, _ = world.pair(config=tight())
    _, busy_client, _ = world.pair(config=tight())
    for n in range(1000):
        busy_client.send_unreliable(numbered(n, 1000))
    stats = busy_client.server.stats
    assert stats.queued_bytes <= 512 * KIB
    assert stats.dropped_on_send >= 1000 - 512 * KIB // 1000
    assert len(fill(RELIABLE, busy_client, 1000)) == len(fill(RELIABLE, client, 1000))
    assert busy_client.server.stats.dropped_on_send > stats.dropped_on_send


def test_an_unreliable_message_that_the_path_holds_back_for_a_second_is_dropped(world):
    server, client, _ = world.pair()
    world.hosts[client].link = tw.Link(bandwidth=50_000)
    for n in range(1000):
        client.send_unreliable(numbered(n, 1000))
    world.run(1.5)
    assert client.server.queued("unreliable") == 0
    world.run(5)
    assert 0 < world.count(server) < 300
    assert world.count(server) + client.server.stats.dropped_on_send == 1000


def test_a_slow_reader_drops_unreliable_messages_and_counts_them(world):
    server, client, peer = world.pair(config=tight())
    with world.unpolled(server):
        for n in range(1000):
            client.send_unreliable(numbered(n, 1000))
            if n % 5 == 0:
                world.step()
        world.run(1.5)
    world.run(1)
    assert 0 < world.count(server) <= 512 * KIB // 1000
    assert peer.stats.dropped_on_receive > 0
    dropped = peer.stats.dropped_on_receive + client.server.stats.dropped_on_send
    assert world.count(server) + dropped == 1000


def test_large_messages_on_several_channels_cannot_deadlock_a_small_buffer(world):
    limits = {"max_message_size": 200 * KIB, "send_buffer": 4 * MIB}
    server, client, _ = world.pair(config=tight(**limits))
    sent = [noise(200 * KIB, n) for n in range(5)]
    client.send_reliable(sent[0])
    client.send_reliable(sent[1])
    client.send_reliable_unordered(sent[2])
    client.send_reliable_unordered(sent[3])
    client.send_reliable_sequenced(sent[4])
    assert set(world.receive(server, 5)) == set(sent)


def test_the_total_buffer_bounds_all_peers_together(world):
    server = world.listen(config=tight(total_buffer=2 * MIB))
    peers = [world.join(server).peer for _ in range(6)]
    accepted = sum(len(fill(RELIABLE, peer, 1000)) for peer in peers)
    assert 512 * KIB <= accepted * 1000 <= 2 * MIB
    assert all(peer.connected for peer in peers)
    for peer in peers[:5]:
        server.kick(peer)
    world.step()
    assert fill(RELIABLE, peers[5], 1000)


def test_a_flooding_peer_does_not_crowd_out_a_quiet_one(world):
    server = world.listen()
    loud, quiet = world.join(server), world.join(server)
    for _ in range(30_000):
        loud.client.send_reliable(b"flood")
    world.wait(2)
    quiet.client.send_reliable(b"quiet")
    world.wait(0.1)
    assert b"quiet" in [event.message for event in server.poll()]
