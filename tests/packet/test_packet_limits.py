"""`Config.packet_budget` and `Config.max_packets_per_flush`."""

import pytest

import tickwire as tw
from support import MODES, World, noise, numbered


def test_a_lower_packet_budget_fits_a_narrow_path():
    with World("rudp", tw.Link(latency=0.01, mtu=700)) as world:
        config = tw.Config(packet_budget=700)
        server, client, peer = world.join(world.listen(config=config), config=config)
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
