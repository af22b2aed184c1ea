"""A client whose address changes, and a game that stops polling."""

import socket

import pytest

import tickwire as tw
from relay import Relay
from support import Loopback, numbered


def trade(loop, pair, moves):
    """Keep up two-way traffic while each of `moves` changes the client's address."""
    sent = []

    def exchange():
        sent.append(numbered(len(sent), 100))
        for sender in (pair.client, pair.peer):
            sender.send_reliable(sent[-1])
            sender.send_unreliable(str(pair.peer.address))

    def resumed(old):
        exchange()
        new = pair.peer.address
        heard = (loop.messages(end, "unreliable")[-1:] for end in (pair.server, pair.client))
        return new != old and all(last == [str(new)] for last in heard)

    for move in moves:
        loop.run(0.2, exchange)
        old = pair.peer.address
        move()
        loop.until(lambda old=old: resumed(old))
    for endpoint in (pair.server, pair.client):
        loop.until(lambda end=endpoint: len(loop.messages(end, "reliable")) >= len(sent))
        assert loop.messages(endpoint, "reliable") == sent
        assert len(loop.events(endpoint, tw.Connected | tw.Disconnected)) == 1
    assert {event.peer for event in loop.events(pair.server)} == {pair.peer}


def test_a_nat_may_change_the_port_and_then_the_address(loopback):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            probe.bind(("127.0.0.2", 0))
        except OSError:
            pytest.skip("needs a second loopback address")
    loopback.frame = 0.01
    server = loopback.listen()
    with Relay(server.address) as relay:
        pair = loopback.join(server, server.invite(*relay.address))
        trade(loopback, pair, [relay.rebind, lambda: relay.rebind("127.0.0.2")])
        assert pair.peer.address[0] == "127.0.0.2"


def test_a_client_may_change_networks_on_a_lossy_path(world):
    pair = world.pair()
    world.net.link = tw.Link(latency=0.03, jitter=0.01, loss=0.1, duplicate=0.05, reorder=0.1)
    host = world.hosts[pair.client]
    ips = ["10.200.0.1", "10.200.0.2", "10.200.0.3"]
    trade(world, pair, [lambda ip=ip: setattr(host, "ip", ip) for ip in ips])
    assert pair.peer.address[0] == ips[-1]


def test_a_game_that_stops_polling_for_three_timeouts_stays_connected(world, direction):
    pair = world.pair(config=tw.Config(silence_timeout=3, retry=tw.RetryPolicy(0.3, 1.0, 2)))
    active, paused = pair.ends(direction)
    with world.unpolled(paused):
        active.send_reliable(b"while you were away")
        world.run(9)
    assert world.receive(paused, 1) == [b"while you were away"]
    assert world.kinds(active) == [tw.Connected]
    assert world.kinds(paused) == [tw.Connected, tw.Received]
    world.check_talks(pair)


def test_a_dead_peer_times_out_while_the_game_is_not_polling(world, direction):
    paused, victim = world.pair(config=tw.Config(silence_timeout=3)).ends(direction)
    with world.unpolled(paused):
        world.crash(victim)
        world.run(9)
    assert world.expect(paused, tw.Disconnected, timeout=0.05).reason is tw.Reason.TIMEOUT


STALLER = """
    import sys, time
    import tickwire as tw

    invite, stall = sys.argv[1:]
    server = tw.listen("127.0.0.1:0")
    clients = [tw.connect(invite, transport=name) for name in ("rudp", "quic")]
    print(server.invite())
    while len(server.peers) < 2:
        server.poll(1)
    end = time.monotonic() + 4.5
    while time.monotonic() < end:
        if stall == "asleep":
            time.sleep(0.5)
    for endpoint in (server, *clients):
        endpoint.poll()
        endpoint.send_reliable("back")
    sys.stdin.readline()
"""


@pytest.mark.parametrize("stall", ["asleep", "computing"])
def test_the_service_thread_carries_a_stalled_process(spawn, stall):
    """The other process is a server and a client, on both transports, all stalled at once."""
    config = tw.Config(silence_timeout=1.5, interrupt_after=1)
    with Loopback(frame=0.02) as loop:
        server = loop.listen(config=config)
        invite = spawn(STALLER, server.invite(), stall).stdout.readline().strip()
        clients = [loop.connect(invite, transport=name, config=config) for name in ("rudp", "quic")]
        assert loop.receive(server, 2) == ["back"] * 2
        for client in clients:
            assert loop.receive(client, 1) == ["back"]
        for endpoint in (server, *clients):
            assert not loop.events(endpoint, tw.Disconnected)
