"""What `Peer.stats` says about the traffic and the path."""

from statistics import median

import pytest

import tickwire as tw
from support import MODES, numbered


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
