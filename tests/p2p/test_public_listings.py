"""Games that are listed at a rendezvous, and browsing them."""

import asyncio

import pytest

import tickwire as tw
from support import KIB
from tickwire import aio
from tickwire._runtime.threads import BLOCKING_RUNTIME
from tickwire.p2p.rendezvous._node import Rendezvous
from tickwire.p2p.rendezvous._registry import MemoryRegistry

GAME = tw.Schema("caves")


@pytest.fixture
def browse(party):
    opened = []

    def discover(schema=GAME, invite=None, host=None):
        invite = invite or party.invite or party.net.rendezvous()
        opened.append(tw.discover(schema, rendezvous=invite, network=host or party.net.host()))
        return opened[-1]

    yield discover
    for discovery in opened:
        discovery.close()


def listed(party, name, info=None, schema=GAME, **options):
    server = party.serve(schema, **options)
    server.advertise(name, info, public=True)
    return server


def shows(party, discovery, names, timeout=4):
    party.until(lambda: [each.name for each in discovery.poll()] == names, timeout)


def test_a_games_public_servers_and_sessions_are_listed_newest_first(party, browse):
    server = listed(party, "Server", {"map": 3}, max_peers=8)
    session = party.found(GAME, max_members=4)
    session.advertise("Session", public=True)
    listed(party, "Patched", schema=tw.Schema("caves", 2))
    listed(party, "Another game", schema=tw.Schema("rivers"))
    party.serve(GAME).advertise("Private")
    discovery, invite = browse(), party.net.rendezvous()
    shows(party, discovery, ["Patched", "Session", "Server"])
    patched, *others = found = discovery.poll()
    assert [each.kind for each in found] == ["server", "session", "server"]
    assert not patched.compatible
    assert others == [
        tw.Listing("Session", None, invite, session.code, 1, 4, True),
        tw.Listing("Server", {"map": 3}, invite, server.code, 0, 8, True),
    ]
    party.visit(server, GAME, typed=found[2].code, rendezvous=found[2].invite)
    party.until(lambda: discovery.poll()[2].players == 1, 3)


def test_a_servers_lan_listing_keeps_its_invite(party):
    server = listed(party, "Both", host=party.net.host())
    with tw.discover(GAME, network=party.net.host()) as discovery:
        (game,) = discovery.poll(2)
    assert (game.kind, game.code, game.invite) == ("server", None, server.invite())


@pytest.mark.parametrize("how", ["stops", "goes private", "closes", "crashes"])
def test_a_listing_goes_with_its_game(party, browse, how):
    server, discovery = listed(party, "Going"), browse()
    shows(party, discovery, ["Going"])
    {
        "stops": lambda: server.advertise(None),
        "goes private": lambda: server.advertise("Going"),
        "closes": server.close,
        "crashes": lambda: party.crash(server),
    }[how]()
    shows(party, discovery, [])


def test_a_session_is_listed_by_whoever_hosts(party, browse):
    members = party.gather(2, GAME)
    for member in members:
        member.advertise(f"Hosted by {member.id}", public=True)
    discovery = browse()
    shows(party, discovery, ["Hosted by 0"])
    members[0].close()
    shows(party, discovery, ["Hosted by 1"])


def test_advertising_again_does_not_move_a_game_up(party, browse):
    older, _ = listed(party, "Older"), listed(party, "Newer")
    older.advertise(None)
    party.run(2)
    older.advertise("Renamed", public=True)
    shows(party, browse(), ["Newer", "Renamed"])


@pytest.mark.parametrize("nodes", [1, 2])
def test_one_address_has_four_listings_which_outlive_a_node(party, browse, nodes):
    registry = MemoryRegistry(party.time)
    first, *others = cluster = [party.start_node(registry=registry) for _ in range(nodes)]
    party.run(1.1)
    home = party.net.host(nat="restricted")
    listed(party, "Alone")
    for number in range(6):
        party.net.advance(1.5)
        listed(party, f"Home {number}", nat=home, rendezvous=cluster[number % nodes].invite)
    names = ["Home 5", "Home 4", "Home 3", "Home 2", "Alone"]
    discovery = browse()
    shows(party, discovery, names)
    machine = party.kill_node(first)
    shows(party, discovery, [])
    if not others:
        party.start_node(machine)
    shows(party, discovery, names, timeout=8)


@pytest.mark.slow
@pytest.mark.once
def test_the_newest_hundred_are_listed_and_an_address_is_sent_only_so_much(party, browse):
    party.net.link, party.frame = None, 0.5
    node = party.start_node()
    servers = [listed(party, "Old", bytes(500), wait=False) for _ in range(100)]
    party.run(2)
    newest = listed(party, "New", bytes(500))
    home, began = party.net.host(), party.time()
    discoveries = [browse(host=home) for _ in range(11)]
    party.run(2, lambda: servers[0].advertise("Old", party.time(), public=True))
    party.until(lambda: all(len(each.poll()) == 100 for each in discoveries), 6)
    party.until(lambda: any(each.poll()[0].code == newest.code for each in discoveries), 6)
    connections = [each for each in node.core.endpoint.connections() if each.address[0] == home.ip]
    sent = sum(each.counters.bytes_sent for each in connections)
    assert 11 * 50 * KIB < sent < (600 + 64 * (party.time() - began)) * KIB


def test_a_rendezvous_that_is_away_is_logged_and_a_false_one_raises(party, browse, caplog):
    node = party.start_node()
    machine = party.kill_node(node)
    discovery = browse()
    assert discovery.poll(30) == []
    (warning,) = caplog.messages
    assert "did not answer" in warning
    party.identity = tw.Identity.generate()
    party.start_node(machine)
    with pytest.raises(tw.ConnectError, match="not the one that the game expected"):
        discovery.poll(5)


def test_public_needs_a_rendezvous(lan):
    for game in (lan.listen(), lan.found()):
        with pytest.raises(tw.ConfigError, match="needs a rendezvous"):
            game.advertise("Nowhere", public=True)


def test_under_asyncio_on_real_sockets():
    async def find(invite):
        async with (
            asyncio.timeout(20),
            aio.listen("127.0.0.1:0", GAME, rendezvous=invite) as server,
            aio.discover(GAME, rendezvous=invite) as discovery,
        ):
            server.advertise("Awaited", public=True)
            while not (found := discovery.poll()):
                await asyncio.sleep(0.02)
            assert [each.code for each in found] == [server.code]

    node = Rendezvous(BLOCKING_RUNTIME, "127.0.0.1:0")
    try:
        asyncio.run(find(node.invite))
    finally:
        node.close()
