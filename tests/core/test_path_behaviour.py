"""Redundancy, congestion control, and what `Peer.stats` says about a path."""

from contextlib import suppress
from itertools import count
from statistics import mean, median

import pytest

import tickwire as tw
from support import (
    KIB,
    MODES,
    RELIABLE,
    RELIABLE_UNORDERED,
    UNRELIABLE,
    UNRELIABLE_SEQUENCED,
    World,
    noise,
    numbered,
)

# On QUIC, RELIABLE travels on a stream, which carries no redundant copies.
COPIED = [("rudp", RELIABLE), ("rudp", RELIABLE_UNORDERED), ("quic", RELIABLE_UNORDERED)]


def play(transport, mode, *, loss, redundancy):
    """Ten seconds at 60 Hz. Gives the mean of the worst twentieth of the delays, and the stats."""
    with World(transport, tw.Link(latency=0.025), frame=1 / 60) as world:
        server, client, _ = world.pair(config=tw.Config(redundancy=redundancy))
        world.net.link = tw.Link(latency=0.025, loss=loss)
        world.stream(mode, client, [numbered(n, 64) for n in range(120)])
        sent_at = world.stream(mode, client, [numbered(n, 64) for n in range(120, 600)])
        world.receive(server, 600)
        return mean(sorted(world.delays(server, sent_at))[-24:]), client.server.stats


@pytest.mark.parametrize(("carrier", "mode"), COPIED, ids=str)
def test_redundancy_shortens_the_delay_of_a_loss_at_a_bounded_cost(carrier, mode):
    _, clean = play(carrier, mode, loss=0, redundancy=True)
    slow, plain = play(carrier, mode, loss=0.05, redundancy=False)
    quick, copied = play(carrier, mode, loss=0.05, redundancy=True)
    assert clean.bytes_redundant == clean.bytes_resent == plain.bytes_redundant == 0
    assert copied.bytes_redundant > 0
    assert quick < 0.8 * slow
    assert copied.bytes_sent < 2.5 * clean.bytes_sent


def test_on_a_lossy_path_a_quic_stream_finds_its_losses_sooner():
    def repair_time(redundancy):
        with World("quic", tw.Link(latency=0.025), frame=0.005) as world:
            server, client, _ = world.pair(config=tw.Config(redundancy=redundancy))
            world.net.link = tw.Link(latency=0.025, loss=0.1)
            sent_at = {}
            for n in range(150):
                client.send_reliable(numbered(n))
                sent_at[numbered(n)] = world.time()
                world.run(0.06)
            world.receive(server, 150)
            return median(delay for delay in world.delays(server, sent_at) if delay > 0.07)

    assert repair_time(True) < 0.9 * repair_time(False)


def test_redundancy_stops_once_the_path_is_clean_again(world):
    world.frame = 0.02
    _, client, _ = world.pair()

    def redundant_bytes_over(seconds):
        before = client.server.stats.bytes_redundant
        world.run(seconds, lambda: client.send_reliable_unordered(bytes(32)))
        return client.server.stats.bytes_redundant - before

    world.net.link = tw.Link(latency=0.02, loss=0.1)
    assert redundant_bytes_over(3) > 0
    world.net.link = tw.Link(latency=0.02)
    redundant_bytes_over(30)
    assert redundant_bytes_over(2) == 0


def downloading(peer):
    """A frame's work for a sender that always has more to send."""

    def top_up():
        with suppress(tw.QueueFull):
            while peer.queued("reliable") < 64:
                peer.send_reliable(bytes(8 * KIB))

    return top_up


def rate_over(world, receivers, seconds, each_frame):
    before = [world.count(receiver) for receiver in receivers]
    world.run(seconds, each_frame)
    after = [world.count(receiver) for receiver in receivers]
    return [(new - old) * 8 * KIB / seconds for old, new in zip(before, after, strict=True)]


@pytest.mark.parametrize("loss", [0, 0.05])
def test_a_download_fills_a_bottleneck_despite_random_loss(world, loss):
    world.net.link = tw.Link(latency=0.025)
    _, client, peer = world.pair()
    world.hosts[client].link = tw.Link(bandwidth=400_000, max_packets=40, loss=loss)
    world.run(1.5, downloading(peer))
    [rate] = rate_over(world, [client], 3, downloading(peer))
    assert {"rudp": 0.75, "quic": 0.6}[world.transport] <= rate / 400_000 <= 1.1
    assert peer.stats.bandwidth == pytest.approx(400_000, rel=0.4)


def test_a_download_does_not_bloat_the_queue_that_game_state_waits_in(world):
    world.net.link = tw.Link(latency=0.025)
    _, client, peer = world.pair()
    world.hosts[client].link = tw.Link(bandwidth=300_000, max_packets=1000)  # four seconds deep
    peer.send_reliable(noise(3000 * KIB))
    world.run(2)
    sent_at = world.stream(UNRELIABLE_SEQUENCED, peer, [numbered(n, 48) for n in range(300)])
    world.run(0.3)
    assert peer.queued("reliable") == 1
    delays = sorted(world.delays(client, sent_at))
    assert len(delays) == 300
    assert delays[284] < 0.025 + 0.1


def test_a_download_adapts_when_the_path_narrows_and_widens(world):
    _, client, peer = world.pair()
    for bandwidth in (200_000, 50_000, 200_000):
        world.hosts[client].link = tw.Link(bandwidth=bandwidth, max_packets=30)
        world.run(3, downloading(peer))
        before = peer.stats.bytes_sent
        [rate] = rate_over(world, [client], 2, downloading(peer))
        assert rate > 0.55 * bandwidth
        assert (peer.stats.bytes_sent - before) / 2 < 1.4 * bandwidth


def test_two_downloads_share_a_bottleneck(world):
    server = world.listen()
    pairs = [world.join(server), world.join(server)]
    world.hosts[server].link = tw.Link(bandwidth=300_000, max_packets=40)

    def both():
        for pair in pairs:
            downloading(pair.peer)()

    world.run(2, both)
    rates = rate_over(world, [pair.client for pair in pairs], 4, both)
    assert sum(rates) > 0.6 * 300_000
    assert min(rates) > 0.15 * sum(rates)


@pytest.mark.parametrize("mode", [RELIABLE, UNRELIABLE], ids=str)
def test_a_game_that_sends_less_than_the_path_carries_is_never_held_back(world, mode):
    world.net.link = tw.Link(latency=0.045)
    _, client, peer = world.pair()
    numbers, sent_at = count(), {}

    def tick():
        for _ in range(4):
            message = numbered(next(numbers), 1000)
            sent_at[message] = world.time()
            mode.send(peer, message)
        world.run(0.03)

    for _ in range(100):
        tick()
    world.run(0.5)
    delays = world.delays(client, sent_at)
    assert len(delays) == 400
    assert max(delays[100:]) < 0.045 + 0.03
    assert peer.stats.dropped_on_send == 0


def test_stats_count_messages_packets_and_bytes(world):
    server, client, peer = world.pair()
    world.run(0.5)
    before = client.server.stats
    for mode in MODES:
        for n in range(10):
            mode.send(client, numbered(n, 500))
            world.step()
    world.run(0.5)
    ours, theirs = client.server.stats, peer.stats
    assert before.messages_sent == 0, "a snapshot must not change"
    assert ours.messages_sent == theirs.messages_received == 50
    assert ours.messages_received == theirs.messages_sent == 0
    assert 25_000 < ours.bytes_sent - before.bytes_sent < 35_000
    assert 25_000 < theirs.bytes_received <= server.stats.bytes_received <= client.stats.bytes_sent
    assert 25 <= ours.packets_sent <= client.stats.packets_sent
    assert 25 <= theirs.packets_received <= server.stats.packets_received
    for quiet in ("loss", "packets_lost", "bytes_resent", "duplicates", "queued_bytes"):
        assert getattr(ours, quiet) == getattr(theirs, quiet) == 0, quiet
    assert ours.dropped_on_send == theirs.dropped_on_receive == client.stats.send_errors == 0


def test_stats_describe_a_bad_path(world):
    _, client, peer = world.pair(config=tw.Config(redundancy=False))
    calm = client.server.stats
    world.net.link = tw.Link(latency=0.05, jitter=0.004, loss=0.1, duplicate=0.1)
    losses = []
    for n in range(500):
        client.send_reliable_unordered(numbered(n, 50))
        world.step()
        losses.append(client.server.stats.loss)
    stats = client.server.stats
    assert calm.loss == 0
    assert stats.rtt == pytest.approx(0.1, abs=0.025)
    assert 0 < stats.jitter < 0.03
    assert 0.03 < median(losses[200:]) < 0.25
    assert 25 <= stats.packets_lost <= 120
    assert stats.bytes_resent >= 20 * 50
    assert peer.stats.duplicates >= 20


def test_rtt_leaves_out_the_time_that_the_other_end_held_the_ack(world):
    world.frame = 0.001
    _, client, _ = world.pair()
    for n in range(20):
        client.send_reliable_unordered(n)
        world.run(0.06)
    assert client.server.stats.rtt == pytest.approx(0.02, abs=0.005)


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
