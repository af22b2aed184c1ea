"""`Config`, `RetryPolicy` and `Link`: their defaults, their refusals, and the packet limits."""

import math

import pytest

import tickwire as tw
from support import MIB, MODES, World, noise, numbered


def test_the_defaults_are_the_documented_ones():
    assert tw.RetryPolicy() == tw.RetryPolicy(None, 1.0, 30, "exponential")
    assert tw.Config() == tw.Config(
        retry=tw.RetryPolicy(),
        p2p_retry=None,
        silence_timeout=20.0,
        connect_timeout=10.0,
        interrupt_after=2.0,
        background=True,
        redundancy=True,
        simulate=None,
        packet_budget=1200,
        max_packets_per_flush=64,
        max_message_size=32 * MIB,
        send_buffer=64 * MIB,
        receive_buffer=64 * MIB,
        total_buffer=1024 * MIB,
    )


NONSENSE = [
    (tw.Config, "silence_timeout", [0, -1, math.nan, "20"]),
    (tw.Config, "connect_timeout", [0, -1, math.nan]),
    (tw.Config, "interrupt_after", [-1, math.nan]),
    (tw.Config, "retry", [5]),
    (tw.Config, "simulate", [0.1]),
    (tw.Config, "packet_budget", [10, 100_000]),
    (tw.Config, "max_packets_per_flush", [0, 1.5]),
    (tw.Config, "max_message_size", [-1, 32 * MIB + 1]),
    (tw.Config, "send_buffer", [0, MIB]),  # too small for the largest message
    (tw.Config, "receive_buffer", [0, MIB]),
    (tw.Config, "total_buffer", [0, MIB]),
    (tw.RetryPolicy, "min_interval", [0, -1, 2.0, math.nan]),
    (tw.RetryPolicy, "max_interval", [0, math.nan]),
    (tw.RetryPolicy, "max_count", [-1, 2.5]),
    (tw.RetryPolicy, "backoff", ["fibonacci"]),
    (tw.Link, "latency", [-0.1, math.nan]),
    (tw.Link, "jitter", [-0.1]),
    (tw.Link, "loss", [-0.1, 10, math.nan]),
    (tw.Link, "burst", [0]),
    (tw.Link, "duplicate", [5]),
    (tw.Link, "reorder", [30]),
    (tw.Link, "bandwidth", [0, -1]),
    (tw.Link, "max_packets", [-1]),
    (tw.Link, "mtu", [-1]),
]


@pytest.mark.parametrize(("kind", "name", "values"), NONSENSE, ids=[row[1] for row in NONSENSE])
def test_nonsense_raises_when_made_and_names_the_setting(kind, name, values):
    for value in values:
        with pytest.raises(tw.ConfigError, match=name):
            kind(**{name: value})


def test_a_lower_packet_budget_fits_a_narrow_path():
    with World("rudp", tw.Link(latency=0.01, mtu=700)) as world:
        server, client, peer = world.pair(config=tw.Config(packet_budget=700))
        for mode in MODES:
            mode.send(client, noise(5000))
            mode.send(peer, noise(5000))
        assert world.receive(server, 5) == world.receive(client, 5) == [noise(5000)] * 5


def test_quic_refuses_a_packet_budget_under_1200():
    with World("quic") as world, pytest.raises(tw.ConfigError, match="packet_budget"):
        world.connect(world.listen(), config=tw.Config(packet_budget=700))


def test_max_packets_per_flush_bounds_a_burst(world):
    server, client, _ = world.pair(config=tw.Config(max_packets_per_flush=4))
    world.run(0.5)
    for n in range(30):
        client.send_reliable(numbered(n, 1000))
        client.send_reliable_unordered(numbered(n, 1000))
    before = client.stats.packets_sent
    client.flush()
    assert 1 <= client.stats.packets_sent - before <= 4
    assert len(world.receive(server, 60)) == 60
