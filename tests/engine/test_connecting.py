"""Listening, connecting, and who may come in."""

import pytest

import tickwire as tw
from support import MODES, World


def test_a_connection_is_reported_once_at_each_end(world):
    server, client, peer = world.pair()
    world.run(3)
    assert world.kinds(server) == world.kinds(client) == [tw.Connected]
    assert world.events(client)[0].peer == client.server
    assert server.peers == [peer]
    assert server.stats.peers == 1
    assert client.connected and peer.connected and client.server.connected
    assert peer.transport == client.server.transport == world.transport
    assert (client.server.id, client.id, peer.id) == (0, 1, 1)
    assert peer.address[0] == world.hosts[client].ip
    assert client.server.address == (world.hosts[server].ip, 7777)
    assert peer.user is None


def test_connect_without_waiting_returns_at_once_and_reports_later(world):
    server = world.listen()
    start = world.time()
    client = world.connect(server, wait=False)
    assert world.time() == start
    assert not client.connected
    for name in ("server", "id"):
        with pytest.raises(tw.NotConnected):
            getattr(client, name)
    for mode in MODES:
        with pytest.raises(tw.NotConnected):
            mode.send(client, b"too early")
    world.run(15)
    assert client.connected
    assert world.kinds(client) == world.kinds(server) == [tw.Connected]


def test_connected_and_peers_change_only_with_the_poll_that_says_so(world):
    server = world.listen()
    client = world.connect(server, wait=False)
    world.wait(1)
    assert not client.connected
    assert server.peers == []
    assert [type(event) for event in client.poll()] == [tw.Connected]
    assert client.connected
    [arrival] = server.poll()
    assert server.peers == [arrival.peer]

    client.close()
    world.wait(1)
    assert arrival.peer.connected
    assert server.peers == [arrival.peer]
    assert [type(event) for event in server.poll()] == [tw.Disconnected]
    assert not arrival.peer.connected
    assert server.peers == []


@pytest.mark.parametrize("seed", range(4))
def test_every_mode_works_from_the_moment_of_connected(transport, seed):
    with World(transport, tw.Link(latency=0.02, jitter=0.015, reorder=0.3), seed=seed) as world:
        server = world.listen()
        client = world.connect(server, wait=False)

        def greet():
            for endpoint in (server, client):
                for event in world.poll(endpoint):
                    if isinstance(event, tw.Connected):
                        for mode in MODES:
                            mode.send(event.peer, mode.name)
                        endpoint.flush()
            return world.count(server) == world.count(client) == len(MODES)

        with world.unpolled(server, client):
            world.until(greet)
        for endpoint in (server, client):
            assert world.kinds(endpoint) == [tw.Connected] + [tw.Received] * len(MODES)
            assert set(world.messages(endpoint)) == {mode.name for mode in MODES}


@pytest.mark.parametrize("seed", range(6))
def test_a_handshake_survives_a_bad_path_and_makes_one_peer(transport, seed):
    link = tw.Link(latency=0.03, jitter=0.02, loss=0.2, duplicate=0.3, reorder=0.2)
    with World(transport, link, seed=seed) as world:
        pair = world.pair(config=tw.Config(connect_timeout=30))
        world.check_talks(pair)
        world.run(1)
        assert len(world.events(pair.server, tw.Connected)) == 1
        assert len(world.events(pair.client, tw.Connected)) == 1


def test_a_server_that_comes_up_late_is_still_reached(world):
    server = world.listen()
    world.hosts[server].online = False
    client = world.connect(server, wait=False)
    world.run(2)
    world.hosts[server].online = True
    world.expect(client, tw.Connected)
    assert world.kinds(client) == [tw.Connected]


def test_one_port_serves_both_transports():
    with World() as world:
        server = world.listen()
        pairs = [world.join(server, transport=name) for name in ("rudp", "quic", "rudp", "quic")]
        assert [pair.peer.transport for pair in pairs] == ["rudp", "quic", "rudp", "quic"]
        for pair in pairs:
            world.check_talks(pair)
            world.forget(server)


def test_a_transport_that_is_not_offered_is_unreachable(world):
    other = {"rudp": "quic", "quic": "rudp"}[world.transport]
    server = world.listen(transports=(other,))
    error = world.refusal(server, config=tw.Config(connect_timeout=2))
    assert error.reason is tw.Reason.UNREACHABLE
    world.check_talks(world.join(server, transport=other))


def test_a_failed_attempt_yields_one_event_at_the_connect_timeout(world):
    server = world.listen()
    world.hosts[server].online = False
    start = world.time()
    client = world.connect(server, wait=False, config=tw.Config(connect_timeout=3))
    world.run(6)
    assert world.kinds(client) == [tw.ConnectFailed]
    assert world.events(client)[0].reason is tw.Reason.UNREACHABLE
    assert world.times(client)[0] - start == pytest.approx(3, abs=0.05)
    assert not client.connected


def test_an_unknown_transport_raises_at_the_call():
    with World() as world:
        with pytest.raises(tw.ConfigError, match="tcp"):
            world.listen(transports=("tcp",))
        with pytest.raises(tw.ConfigError, match="tcp"):
            world.connect(world.listen(), transport="tcp")


def test_a_server_that_is_not_accepting_refuses_only_newcomers(world):
    pair = world.pair()
    assert pair.server.accepting
    pair.server.accepting = False
    assert world.refusal(pair.server).reason is tw.Reason.REJECTED
    world.check_talks(pair)
    assert pair.server.peers == [pair.peer]
    pair.server.accepting = True
    world.join(pair.server)
    assert len(pair.server.peers) == 2


def test_a_full_server_has_room_again_when_a_player_leaves(world):
    server = world.listen(max_peers=2)
    first, second = world.join(server), world.join(server)
    assert world.refusal(server).reason is tw.Reason.FULL
    first.client.close()
    world.expect(server, tw.Disconnected)
    third = world.join(server)
    assert set(server.peers) == {second.peer, third.peer}


def test_a_rush_of_clients_never_overfills_a_server(world):
    server = world.listen(max_peers=3, authenticate=lambda attempt: "player")
    clients = [world.connect(server, wait=False) for _ in range(8)]
    world.until(lambda: all(world.events(client) for client in clients))
    world.run(0.5)
    failures = [event for client in clients for event in world.events(client, tw.ConnectFailed)]
    assert [failure.reason for failure in failures] == [tw.Reason.FULL] * 5
    assert len(server.peers) == sum(client.connected for client in clients) == 3


def test_an_id_is_never_reused(world):
    server = world.listen()
    ids = []
    for _ in range(4):
        pair = world.join(server)
        ids.append(pair.peer.id)
        pair.client.close()
        world.until(lambda: not server.peers)
    assert len(set(ids)) == 4
