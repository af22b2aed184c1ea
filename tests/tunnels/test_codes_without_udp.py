"""Hosting and joining by a code, through the rendezvous's tunnel."""

import pytest
from tunnel_support import Chatter

import tickwire as tw
from support import Pair, World
from tickwire.p2p.rendezvous._node import Rendezvous
from tickwire.p2p.rendezvous._registry import MemoryRegistry
from tickwire_transports.net.tunnel_client import TunnelClient


@pytest.fixture
def world():
    with World("rudp", tw.Link(latency=0.02), frame=0.02) as world:
        yield world


@pytest.fixture
def rendezvous(world):
    return world.net.rendezvous(web=True)


def home(world, udp=True):
    return world.net.host(nat="port-restricted", udp=udp)


def join(world, server, rendezvous, **options):
    return world.join(server, server.code, rendezvous=rendezvous, **options)


@pytest.mark.parametrize(("host_udp", "guest_udp"), [(True, False), (False, True), (False, False)])
def test_a_server_with_no_web_is_joined_through_the_relay(world, rendezvous, host_udp, guest_udp):
    server = world.listen(":0", host=home(world, host_udp), rendezvous=rendezvous)
    pair = join(world, server, rendezvous, host=home(world, guest_udp))
    world.run(2)
    world.check_talks(pair)
    assert [pair.peer.route, pair.client.server.route] == ["relay", "relay"]
    vias = ["udp" if udp else "websocket" for udp in (host_udp, guest_udp)]
    assert [pair.peer.via, pair.client.server.via] == vias


def test_via_applies_to_the_rendezvous(world, rendezvous):
    server = world.listen(":0", host=home(world), rendezvous=rendezvous)
    pair = join(world, server, rendezvous, host=home(world), via="websocket")
    world.run(6)
    assert (pair.client.server.via, pair.client.server.route) == ("websocket", "relay")
    options = {"rendezvous": rendezvous, "host": home(world, udp=False), "via": "udp"}
    assert world.refusal(server.code, **options).reason is tw.Reason.UNREACHABLE


def test_the_old_form_of_the_invite_offers_no_tunnel(world, rendezvous):
    old = world.net.rendezvous()
    assert old == rendezvous.replace("?web", "")
    with pytest.raises(tw.ConnectError):
        world.listen(":0", host=home(world, udp=False), rendezvous=old)


def test_a_direct_connection_falls_back_to_the_tunnel_and_comes_back(world, rendezvous):
    server = world.listen(":0", host=home(world), rendezvous=rendezvous)
    pair = join(world, server, rendezvous, host=home(world))
    chatter, to_server = Chatter(world, pair), pair.client.server
    world.until(lambda: to_server.route == "direct")
    world.hosts[pair.client].udp = False
    world.until(lambda: chatter() or to_server.via == "websocket", 6)
    world.run(2, chatter)
    world.hosts[pair.client].udp = True
    world.until(lambda: (to_server.via, to_server.route) == ("udp", "direct"), 10)
    chatter.check_all_arrived()


def test_a_server_both_takes_tunnels_and_dials_one(world, rendezvous):
    server = world.listen(host=world.net.host(udp=False), rendezvous=rendezvous, web=True)
    by_invite, by_code = world.join(server), join(world, server, rendezvous)
    assert [by_invite.peer.route, by_code.peer.route] == ["direct", "relay"]
    for pair in (by_invite, by_code):
        world.forget(server)
        world.check_talks(pair)


def test_a_session_without_udp_plays_and_changes_hosts(world, rendezvous):
    hosts = [home(world, udp) for udp in (False, False, True)]
    first = world.add(tw.host_session(rendezvous=rendezvous, network=hosts[0]))
    second, third = (
        world.add(tw.join_session(first.code, rendezvous=rendezvous, network=host))
        for host in hosts[1:]
    )
    world.until(lambda: len(first.peers) == len(second.peers) == 2)
    assert [second.host.via, third.host.via, second.me.via] == ["websocket", "udp", "local"]
    first.close()
    world.until(lambda: second.is_host and third.host_id == second.id)
    third.host.send_reliable(b"hello")
    assert world.receive(second, 1) == [b"hello"]


def test_public_listings_come_through_the_tunnel_and_lan_listings_keep_the_old_form(
    world, rendezvous
):
    server = world.listen(rendezvous=rendezvous, web=True)
    server.advertise("Caves", public=True)
    session = world.add(tw.host_session(rendezvous=rendezvous, network=world.net.host()))
    session.advertise("Party")
    with tw.discover(network=world.net.host()) as lan:
        world.until(lambda: len(lan.poll()) == 2)
        assert {each.invite for each in lan.poll()} == {
            server.invite(web=False),
            world.net.rendezvous(),
        }
    guest = home(world, udp=False)
    with tw.discover(rendezvous=rendezvous, network=guest) as public:
        [listing] = world.until(public.poll)
    client = world.connect(listing.code, rendezvous=listing.invite, host=guest)
    world.check_talks(Pair(server, client, world.expect(server, tw.Connected).peer))


@pytest.fixture
def nodes(world):
    """Two nodes of one rendezvous, and their registry."""
    identity, registry = tw.Identity.generate(), MemoryRegistry(world.time)
    options = {"registry": registry, "web": tw.Web(webtransport=False)}
    made = [Rendezvous(world.net.host()._runtime, ":7700", identity, **options) for _ in range(2)]
    world.run(1.5)
    return *made, registry


def test_players_without_udp_are_sent_to_the_games_node_and_outlive_it(world, nodes):
    first, second, _ = nodes
    server = world.listen(":0", host=home(world, False), rendezvous=first.invite)
    pair = join(world, server, second.invite, host=home(world, False))
    assert second.stats.redirects == 1
    chatter = Chatter(world, pair)
    world.run(0.5, chatter)
    first.close()
    world.run(3, chatter)
    chatter.check_all_arrived()
    assert second.stats.relayed_datagrams > 0


@pytest.mark.parametrize("host", ["a\r\nb", "[", "user@a", "", "a/reboot?", "a?b"])
def test_a_node_whose_address_is_nonsense_is_passed_over(world, nodes, host, monkeypatch):
    dialled, address_of = set(), TunnelClient.address_of

    def noting(self, url):
        dialled.add(url.port)
        return address_of(self, url)

    monkeypatch.setattr(TunnelClient, "address_of", noting)
    first, _, registry = nodes
    registry.announce((host, 1), 60, lambda nodes: None)
    server = world.listen(":0", host=home(world, False), rendezvous=first.invite)
    world.run(1.5)
    with world.blackout():  # so that it dials every node that it knows
        world.run(7)
    world.run(4)
    world.check_talks(join(world, server, first.invite))
    assert dialled == {7700}
