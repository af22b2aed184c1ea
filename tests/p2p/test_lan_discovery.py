"""Browsing a simulated LAN."""

import pytest

import tickwire as tw

CAVES = tw.Schema("caves")


def browse(lan, schema=CAVES, host=None, seconds=1):
    with tw.discover(schema, network=host or lan.net.host()) as discovery:
        lan.run(seconds)
        return discovery.poll()


def test_a_server_is_listed_and_its_invite_works(lan):
    server = lan.listen(schema=CAVES, max_peers=8)
    assert browse(lan) == []
    server.advertise("Ann's cave", {"map": "deep"})
    (listing,) = browse(lan)
    assert listing == tw.Listing("Ann's cave", {"map": "deep"}, server.invite(), None, 0, 8, True)
    lan.join(server, listing.invite, schema=CAVES)
    assert browse(lan)[0].players == 1
    assert not browse(lan, tw.Schema("caves", version=2))[0].compatible


def test_a_listing_is_updated_and_goes_when_it_is_withdrawn(lan):
    server = lan.listen()
    server.advertise("Lobby")
    with tw.discover(network=lan.net.host()) as discovery:
        assert [listing.name for listing in discovery.poll(timeout=1)] == ["Lobby"]
        server.advertise("Lobby", "in play")
        lan.run(1)
        assert [listing.info for listing in discovery.poll()] == ["in play"]
        server.advertise("Round 2")
        lan.run(1)
        assert [listing.name for listing in discovery.poll()] == ["Round 2"]
        server.advertise(None)
        lan.run(3.1)
        began = lan.time()
        assert discovery.poll(timeout=0.5) == []
        assert lan.time() - began == pytest.approx(0.5)
    assert discovery.poll() == []


def test_a_session_is_listed_once_by_whoever_hosts(lan):
    host, guest = lan.gather(2, CAVES)
    for member in (host, guest):
        member.advertise(f"Hosted by {member.id}")
    assert browse(lan) == [tw.Listing("Hosted by 0", None, None, host.code, 2, 16, True)]
    host.close()
    assert browse(lan) == [tw.Listing("Hosted by 1", None, None, host.code, 1, 16, True)]


def test_a_listed_session_with_a_rendezvous_is_joined_through_it(party):
    host = party.found()
    host.advertise("Living room")
    neighbour = party.net.host(nat=party.hosts[host])
    (listing,) = browse(party, None, neighbour)
    assert listing.invite == party.net.rendezvous()
    assert party.enter(listing.code, host=neighbour, rendezvous=listing.invite).connected


def test_games_on_one_machine_share_the_discovery_port(lan):
    machine = lan.net.host()
    sessions = [lan.found(host=machine) for _ in range(2)]
    for port in (7777, 7778):
        lan.listen(f":{port}", host=machine, identity=lan.identity).advertise("Twin")
    assert len(browse(lan, host=machine)) == 2
    for session in sessions:
        lan.check_mesh_talks([session, lan.enter(session, host=machine), lan.enter(session)])
        lan.step()


def test_other_networks_see_nothing(lan):
    lan.listen().advertise("Ours")
    code = lan.found().code
    for outsider in (lan.net.host("192.0.2.7"), lan.net.host(nat="full-cone")):
        assert browse(lan, host=outsider) == []
        assert lan.turned_away(code, host=outsider).reason is tw.Reason.NOT_FOUND


def test_a_server_on_loopback_is_not_offered_to_the_lan(lan):
    lan.listen("127.0.0.1:7777").advertise("Private")
    assert browse(lan) == []


def test_the_largest_advert_fits_and_a_larger_one_is_refused(party):
    host = party.found(CAVES)
    host.advertise("n" * 128, bytes(381))
    (listing,) = browse(party, host=party.net.host(nat=party.hosts[host]))
    assert listing.info == bytes(381)
    for name, info in [("n" * 128, bytes(382)), ("", None), ("a\nb", None), ("ok", object())]:
        with pytest.raises(tw.ConfigError):
            host.advertise(name, info)


def test_a_taken_discovery_port_is_named(lan):
    server = lan.listen(":47474")
    for attempt in (lambda: server.advertise("Blocked"), lambda: lan.found(host=lan.hosts[server])):
        with pytest.raises(tw.ListenError, match="47474"):
            attempt()
