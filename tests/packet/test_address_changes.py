"""A connection follows a client whose address changes."""

import tickwire as tw
from relay import Relay
from support import can_bind, numbered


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


def test_a_nat_may_change_the_port_and_then_the_address(loopback, needs):
    needs(can_bind("127.0.0.2"), "a second loopback address")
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


def test_a_connection_follows_its_client_from_address_to_address(world):
    pair = world.pair()
    for ip in ("10.200.0.1", "10.200.0.2", "10.200.0.1"):
        world.hosts[pair.client].ip = ip
        world.check_talks(pair)
        assert pair.peer.address[0] == ip
    assert len(world.events(pair.server, tw.Connected)) == 1


def test_an_idle_client_is_followed_to_a_new_address(world):
    pair = world.pair()
    world.run(1)
    world.hosts[pair.client].ip = "10.200.0.1"
    pair.peer.send_reliable(b"where are you?")
    assert world.receive(pair.client, 1, timeout=10) == [b"where are you?"]
    assert pair.peer.address[0] == "10.200.0.1"
