"""Congestion control, as a game sees it on a narrow path."""

from contextlib import suppress
from itertools import count

import pytest

import tickwire as tw
from support import KIB, RELIABLE, UNRELIABLE, UNRELIABLE_SEQUENCED, noise, numbered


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


@pytest.mark.slow
@pytest.mark.parametrize("loss", [0, 0.05])
def test_a_download_fills_a_bottleneck_despite_random_loss(world, loss):
    world.net.link = tw.Link(latency=0.025)
    _, client, peer = world.pair()
    world.hosts[client].link = tw.Link(bandwidth=400_000, max_packets=40, loss=loss)
    world.run(1.5, downloading(peer))
    [rate] = rate_over(world, [client], 3, downloading(peer))
    assert {"rudp": 0.75, "quic": 0.6}[world.transport] <= rate / 400_000 <= 1.1
    assert peer.stats.bandwidth == pytest.approx(400_000, rel=0.4)


@pytest.mark.slow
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


@pytest.mark.slow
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
