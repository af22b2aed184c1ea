"""`Link`, `Config(simulate=)` and `tickwire.testing.Network`, as a game sees them."""

import random
import socket
import threading
from itertools import groupby
from statistics import mean

import pytest

import tickwire as tw
from support import RELIABLE, UNRELIABLE, World, check_promise, number_of, numbered
from tickwire.testing import Network
from tickwire_transports.net import SimulatedPath


def probe(link, count=400, seed=0):
    """Send one datagram a frame over `link`. Gives the numbers that arrive, and their delays."""
    with World(link=tw.Link(latency=0.01), seed=seed, frame=0.005) as world:
        server, client, _ = world.pair()
        world.net.link = link
        sent_at = world.stream(UNRELIABLE, client, [numbered(n) for n in range(count)])
        world.run(1)
        return [number_of(m) for m in world.messages(server)], world.delays(server, sent_at)


def test_latency_delays_every_datagram_alike():
    numbers, delays = probe(tw.Link(latency=0.08), 50)
    assert numbers == list(range(50))
    assert delays == pytest.approx([0.08] * 50, abs=0.006)


def test_jitter_spreads_the_delays():
    numbers, delays = probe(tw.Link(latency=0.08, jitter=0.02), 200)
    assert len(numbers) == 200
    assert max(delays) - min(delays) > 0.01
    assert mean(delays) == pytest.approx(0.08, abs=0.025)


def test_reorder_lets_datagrams_overtake():
    numbers, _ = probe(tw.Link(latency=0.05, reorder=0.3), 200)
    assert numbers != sorted(numbers) == list(range(200))


def test_burst_bunches_the_losses_and_keeps_their_rate():
    def gaps(burst):
        arrived = set(probe(tw.Link(latency=0.01, loss=0.2, burst=burst), 1500)[0])
        runs = groupby(n in arrived for n in range(1500))
        return [len(list(run)) for present, run in runs if not present]

    single, bunched = gaps(1), gaps(4)
    assert sum(single) / 1500 == pytest.approx(0.2, abs=0.05)
    assert sum(bunched) / 1500 == pytest.approx(0.2, abs=0.1)
    assert mean(single) < 1.6
    assert mean(bunched) > 2.5


def test_mtu_drops_only_the_larger_datagrams(world):
    server, client, _ = world.pair()
    world.net.link = tw.Link(latency=0.01, mtu=600)
    world.stream(UNRELIABLE, client, [bytes(700), bytes(400)])
    world.run(1)
    assert world.messages(server) == [bytes(400)]


def test_a_policer_passes_its_bucket_and_then_its_rate_without_delay():
    path, link = SimulatedPath(random.Random(0)), tw.Link(police=(10_000, 5500))
    assert [path.arrival_times(link, 1000, 1.0) for _ in range(7)] == [[1.0]] * 5 + [[]] * 2
    assert sum(len(path.arrival_times(link, 1000, 1 + n / 100)) for n in range(1, 301)) == 30
    assert sum(len(path.arrival_times(link, 1000, 60.0)) for _ in range(20)) == 5


@pytest.mark.parametrize("police", [1000, (1000,), (1, 2, 3), (0, 1000), (1000, -1), ("1", 1)])
def test_a_policer_needs_a_rate_and_a_bucket(police):
    with pytest.raises(tw.ConfigError, match=r"Link\.police"):
        tw.Link(police=police)


def test_uplink_and_downlink_each_override_a_hosts_link_one_way(world):
    host = world.net.host(link=tw.Link(latency=0.05), uplink=tw.Link(latency=0.1))
    server = world.listen(host=host)
    pair = world.join(server)

    def delay(sender, receiver):
        sent_at = world.stream(UNRELIABLE, sender, [f"sent at {world.time()}"])
        world.run(0.5)
        return world.delays(receiver, sent_at)[0]

    for expected in [(0.11, 0.06), (0.06, 0.21)]:
        delays = delay(pair.peer, pair.client), delay(pair.client, server)
        assert delays == pytest.approx(expected, abs=0.011)
        host.uplink, host.downlink = None, tw.Link(latency=0.2)
    with pytest.raises(tw.ConfigError, match="downlink"):
        world.net.host(downlink=0.1)


def test_the_same_seed_gives_the_same_run():
    link = tw.Link(latency=0.03, jitter=0.02, loss=0.2, duplicate=0.1, reorder=0.2)
    assert probe(link, 100, seed=5) == probe(link, 100, seed=5) != probe(link, 100, seed=6)


def test_the_same_seed_gives_the_same_connection_and_repairs(transport):
    def history(seed):
        with World(transport, tw.Link(latency=0.03, jitter=0.01, loss=0.15), seed=seed) as world:
            server, client, _ = world.pair()
            world.stream(RELIABLE, client, [numbered(n, 100) for n in range(60)])
            world.receive(server, 60)
            return world.times(server), client.stats.packets_sent

    assert history(1) == history(1) != history(2)


def test_a_hosts_link_adds_to_the_networks_both_ways(world):
    server = world.listen()
    near, far = world.join(server), world.join(server)
    world.run(0.5)
    world.hosts[far.client].link = tw.Link(latency=0.1)
    for sender, receiver, delay in [
        (near.client, server, 0.01),
        (far.client, server, 0.11),
        (near.peer, near.client, 0.01),
        (far.peer, far.client, 0.11),
    ]:
        sent_at = world.stream(UNRELIABLE, sender, [f"sent at {world.time()}"])
        world.run(0.3)
        assert world.delays(receiver, sent_at) == pytest.approx([delay], abs=0.011)


def test_a_network_uses_no_socket_and_no_thread(transport, monkeypatch):
    def forbidden(*_, **__):
        pytest.fail("a simulated endpoint reached for the real system")

    monkeypatch.setattr(socket.socket, "__init__", forbidden)
    monkeypatch.setattr(threading.Thread, "start", forbidden)
    net = Network(link=tw.Link(latency=0.05))
    with (
        tw.listen("127.0.0.1:0", network=net) as server,
        tw.connect(server.invite(), transport=transport, network=net) as client,
    ):
        assert net.time() >= 0.1
        client.send_reliable("hello")
        net.advance(0.5)
        assert [type(event) for event in server.poll()] == [tw.Connected, tw.Received]


def test_a_waiting_poll_advances_virtual_time_to_the_first_event(world):
    server, client, _ = world.pair()
    start = world.time()
    assert server.poll(timeout=3) == []
    assert world.time() - start == pytest.approx(3, abs=0.011)
    client.send_reliable("wake up")
    assert [event.message for event in server.poll(timeout=3)] == ["wake up"]
    assert world.time() - start < 3.1


def test_run_until_returns_the_result_or_times_out():
    net = Network()
    net.advance(1.5)
    assert net.time() == pytest.approx(1.5)
    frames = []
    result = net.run_until(lambda: len(frames) == 5 and "done", step=lambda: frames.append(0))
    assert result == "done"
    assert net.time() == pytest.approx(1.55, abs=0.011)
    assert net.run_until(lambda: net.time() >= 2, step=0.25) is True
    start = net.time()
    with pytest.raises(TimeoutError):
        net.run_until(lambda: False, step=0.1, timeout=3)
    assert net.time() - start == pytest.approx(3, abs=0.11)


def test_a_simulated_port_can_be_taken_and_freed():
    with World() as world:
        first = world.listen()
        with pytest.raises(tw.ListenError):
            world.listen(host=world.hosts[first])
        first.close()
        assert world.listen(host=world.hosts[first]).address[1] == 7777


@pytest.mark.parametrize("end", ["server", "client"])
def test_simulate_on_one_end_delays_both_directions(world, end):
    pair = world.pair(**{f"{end}_config": tw.Config(simulate=tw.Link(latency=0.1))})
    world.run(0.5)
    assert (pair.server.simulator is None) == (end == "client")
    assert (pair.client.simulator is None) == (end == "server")
    for direction in ("up", "down"):
        sender, receiver = pair.way(direction)
        sent_at = world.stream(UNRELIABLE, sender, [direction])
        world.run(0.5)
        assert world.delays(receiver, sent_at) == pytest.approx([0.11], abs=0.021)


def test_a_simulator_reports_its_work_and_can_be_changed_while_running(world):
    server, client, _ = world.pair(client_config=tw.Config(simulate=tw.Link(latency=0.2)))
    simulator = client.simulator
    world.run(1)
    packets = simulator.packets
    client.send_unreliable("held")
    client.flush()
    assert simulator.packets > packets
    assert simulator.waiting >= 1
    assert simulator.next_release is not None
    assert simulator.dropped == 0
    world.receive(server, 1)

    simulator.link = tw.Link(loss=1.0)
    world.stream(UNRELIABLE, client, ["lost"])
    world.run(0.5)
    assert simulator.dropped >= 1
    assert (simulator.waiting, simulator.next_release) == (0, None)

    simulator.link = tw.Link()
    client.send_unreliable("through")
    assert world.receive(server, 2) == ["held", "through"]


def test_simulate_works_on_real_sockets(loopback):
    link = tw.Link(latency=0.02, jitter=0.005, loss=0.1, duplicate=0.1, seed=1)
    config = tw.Config(simulate=link, connect_timeout=30)
    server, client, _ = loopback.pair(client_config=config)
    sent = [numbered(n, 600) for n in range(100)]
    sent_at = loopback.stream(RELIABLE, client, sent)
    check_promise(RELIABLE, sent, loopback.receive(server, 100))
    assert min(loopback.delays(server, sent_at)) > 0.005
    assert client.simulator.dropped > 0
