"""Redundancy: what it gains on a lossy path, what it costs, and when it stops."""

from statistics import mean

import pytest

import tickwire as tw
from support import RELIABLE, RELIABLE_UNORDERED, World, numbered


def play(transport, mode, *, loss, redundancy):
    """Ten seconds at 60 Hz. Gives the mean of the worst twentieth of the delays, and the stats."""
    with World(transport, tw.Link(latency=0.025), frame=1 / 60) as world:
        server, client, _ = world.pair(config=tw.Config(redundancy=redundancy))
        world.net.link = tw.Link(latency=0.025, loss=loss)
        world.stream(mode, client, [numbered(n, 64) for n in range(120)])
        sent_at = world.stream(mode, client, [numbered(n, 64) for n in range(120, 600)])
        world.receive(server, 600)
        return mean(sorted(world.delays(server, sent_at))[-24:]), client.server.stats


@pytest.mark.parametrize("carrier", ["rudp", "quic"])
@pytest.mark.parametrize("mode", [RELIABLE, RELIABLE_UNORDERED], ids=str)
def test_redundancy_shortens_the_delay_of_a_loss_at_a_bounded_cost(carrier, mode):
    _, clean = play(carrier, mode, loss=0, redundancy=True)
    slow, plain = play(carrier, mode, loss=0.05, redundancy=False)
    quick, copied = play(carrier, mode, loss=0.05, redundancy=True)
    assert clean.bytes_redundant == clean.bytes_resent == plain.bytes_redundant == 0
    assert copied.bytes_redundant > 0
    assert quick < 0.8 * slow
    assert copied.bytes_sent < 2.5 * clean.bytes_sent


def test_the_first_packet_after_an_outage_repairs_all_that_it_took(world):
    world.frame = 1 / 60
    world.net.link = tw.Link(latency=0.025)
    server, client, _ = world.pair()
    world.net.link = tw.Link(latency=0.025, loss=0.03)
    world.stream(RELIABLE, client, [numbered(n, 64) for n in range(300)])
    world.net.link = tw.Link(latency=0.025, loss=1)
    sent_at = world.stream(RELIABLE, client, [numbered(n, 64) for n in range(300, 309)])
    world.net.link = tw.Link(latency=0.025)
    world.stream(RELIABLE, client, [numbered(n, 64) for n in range(309, 340)])
    world.receive(server, 340)
    assert max(world.delays(server, sent_at)) < 9 / 60 + 0.025 + 2 / 60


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
