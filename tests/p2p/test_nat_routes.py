"""Which way members' datagrams go, and what happens when that changes."""

import itertools

import pytest
from p2p_support import CUT, NATS, Party, documented_route, peer_of

import tickwire as tw
from support import RELIABLE, numbered


@pytest.mark.once
@pytest.mark.parametrize(("one", "other"), list(itertools.product(NATS, NATS)))
def test_each_pairing_takes_the_route_in_the_docs(one, other):
    blocked = "symmetric" in (one, other) and {one, other} <= {"symmetric", "port-restricted"}
    route = "relay" if blocked else "direct"
    assert documented_route(one, other) == route
    for seed in range(10):
        with Party(tw.Link(latency=0.03, jitter=0.01, loss=0.1), seed=seed, frame=0.1) as party:
            host = party.found(nat=one)
            members = [host, party.enter(host, nat=other)]
            party.meshed(members)
            if blocked:
                party.run(4)
            else:
                party.until(lambda members=members: all(map(party.routes, members)), 4)
            party.check_mesh_talks(members)
            assert [member.peers[0].route for member in members] == [route] * 2, seed
            assert [party.routes(m) for m in members] == [[] if blocked else ["direct"]] * 2, seed


@pytest.mark.once
def test_members_who_punch_at_each_other_get_exactly_one_connection():
    for seed in range(200):
        with Party(tw.Link(latency=0.02, loss=0.2), seed=seed, frame=0.1) as party:
            host = party.found()
            members = [host, party.enter(host)]
            party.until(lambda members=members: all(map(party.routes, members)))
            for member in members:
                news = sorted(kind.__name__ for kind in party.story(member))
                assert news == ["Connected", "SessionStarted"], seed
                assert party.routes(member) == ["direct"], seed


@pytest.mark.once
def test_members_who_join_in_the_same_tick_get_exactly_one_connection():
    for seed in range(20):
        with Party(tw.Link(latency=0.02, loss=0.2), seed=seed, frame=0.1) as party:
            config = tw.Config(connect_timeout=30)
            host = party.found(config=config)
            pair = [party.enter(host, wait=False, config=config) for _ in range(2)]
            party.check_mesh_talks([host, *pair])
            for member in pair:
                met = sorted(event.peer.id for event in party.events(member, tw.Connected))
                assert met == sorted({0, 1, 2} - {member.id}), seed
                assert not party.events(member, tw.Disconnected), seed


def test_members_start_on_the_relay_and_lose_nothing_in_the_move(party):
    host = party.found()
    guest = party.enter(host)
    assert guest.peers[0].route == "relay"
    sent = [numbered(number) for number in range(50)]
    for message in sent:
        guest.send_unreliable(message)
        party.step()
    assert sorted(party.receive(host, 50, timeout=1)) == sent
    assert party.routes(guest) == party.routes(host) == ["direct"]
    assert guest.peers[0].address[0] == party.hosts[host].ip


def test_two_members_behind_one_router_use_their_lan_addresses(party):
    host = party.found(nat="symmetric")
    sibling = party.enter(host, nat=party.hosts[host])
    stranger = party.enter(host, nat="symmetric")
    party.run(2)
    for one, other in ((host, sibling), (sibling, host)):
        peer = peer_of(one, other)
        assert peer.route == "direct"
        assert peer.address[0].startswith("192.168.")
    assert [peer.route for peer in stranger.peers] == ["relay", "relay"]
    party.check_mesh_talks([host, sibling, stranger])


def test_relay_only_shows_its_address_to_nobody_and_learns_none(party):
    attempts = []
    host = party.found(nat="full-cone", authenticate=attempts.append)
    shy = party.enter(host, nat="full-cone", relay_only=True)
    other = party.enter(host, nat="full-cone")
    party.run(6)
    relay = {attempt.address for attempt in attempts}
    hidden = [*shy.peers, peer_of(host, shy), peer_of(other, shy)]
    assert {(peer.route, peer.address) for peer in hidden} == {("relay", *relay)}
    assert peer_of(host, other).route == "direct"
    assert [member.stats.refused["unknown"] for member in (host, shy, other)] == [0, 0, 0]


@pytest.mark.once
def test_a_slow_lossy_direct_path_is_kept_until_it_is_cut():
    with Party(tw.Link(latency=0.1), frame=0.1) as party:
        here, there = party.net.host(nat="restricted"), party.net.host(nat="port-restricted")
        party.net.set_link(here, there, tw.Link(latency=0.165, loss=0.05))
        host = party.found(host=here)
        guest = party.enter(host, host=there)
        sent = [numbered(number) for number in range(700)]
        party.stream(RELIABLE, guest, sent[:600])
        assert party.routes(host) == party.routes(guest) == ["direct"]
        party.cut(host, guest)
        party.stream(RELIABLE, guest, sent[600:])
        assert party.receive(host, 700, timeout=2) == sent
        assert party.routes(host) == party.routes(guest) == ["direct", "relay"]
        assert not party.events(guest, tw.HostChanged)


def test_a_path_that_is_cut_falls_back_and_returns_when_it_mends(party):
    host, guest = members = party.gather(2)
    party.cut(host, guest)
    host.send(bytes(100_000))
    party.until(lambda: all(m.peers[0].route == "relay" for m in members), 3)
    assert party.receive(guest, 1, timeout=3) == [bytes(100_000)]
    party.cut(host, guest, None)
    party.until(lambda: all(m.peers[0].route == "direct" for m in members), 8)
    assert party.routes(host) == party.routes(guest) == ["direct", "relay", "direct"]


@pytest.mark.once
def test_a_path_that_keeps_breaking_is_shunned_for_ever_longer():
    with Party(frame=0.1, nat="full-cone") as party:
        host, guest = party.gather(2)
        spells = []
        for _ in range(5):
            party.cut(host, guest)
            party.until(lambda: guest.peers[0].route == host.peers[0].route == "relay")
            began = party.time()
            party.cut(host, guest, None)
            party.until(lambda: guest.peers[0].route == host.peers[0].route == "direct")
            spells.append(party.time() - began)
        assert spells == sorted(spells)
        assert spells[-1] > 15


@pytest.mark.once
def test_punching_stops_where_it_cannot_succeed():
    with Party(frame=0.5, nat="symmetric") as party:
        host, _ = party.gather(2)
        counts = []
        for seconds in (75, 30):
            before = host.stats.packets_sent - host.peers[0].stats.packets_sent
            party.run(seconds)
            counts.append(host.stats.packets_sent - host.peers[0].stats.packets_sent - before)
        assert counts[0] < 75 * 2 + 4 * 70
        assert counts[1] <= 30 * 2  # the keep-alives to the rendezvous


def test_a_total_blackout_does_not_move_a_route(party):
    members = party.gather(3)
    with party.blackout():
        party.run(5)
    party.run(4)
    assert [party.routes(member) for member in members] == [["direct", "direct"]] * 3


@pytest.mark.parametrize("mover", [0, 1], ids=["host", "guest"])
def test_a_member_whose_address_changes_stays_the_same_peer(anywhere, mover):
    members = anywhere.gather(2)
    peers = [member.peers[0] for member in members]
    route = peers[0].route
    sent = [numbered(number) for number in range(100)]
    for number, message in enumerate(sent):
        if number == 10:
            anywhere.hosts[members[mover]].ip = "10.9.9.9"
        for member in members:
            member.send(message)
        anywhere.step()
    for member in members:
        assert anywhere.receive(member, 100, timeout=3) == sent
    anywhere.run(3)
    assert [member.peers[0] for member in members] == peers
    assert [peer.route for peer in peers] == [route] * 2
    assert (peers[1 - mover].address[0] == "10.9.9.9") == (route == "direct")


def test_no_datagram_passes_the_packet_budget(anywhere):
    anywhere.net.link = tw.Link(latency=0.02, mtu=600)
    host, guest = anywhere.gather(2, config=tw.Config(packet_budget=600))
    host.send(bytes(30_000))
    assert anywhere.receive(guest, 1, timeout=3) == [bytes(30_000)]
    assert host.peers[0].stats.packets_lost == 0


def test_a_router_lets_in_only_answers(world):
    server = world.listen(host=world.net.host(nat="full-cone"))
    unasked = world.refusal(
        server.invite(world.hosts[server].ip), config=tw.Config(connect_timeout=1)
    )
    assert unasked.reason is tw.Reason.UNREACHABLE
    home = world.net.host(nat="symmetric")
    pair = world.join(world.listen(), host=home)
    assert pair.peer.address[0] == home.ip
    world.check_talks(pair)


def test_a_router_or_link_that_cannot_be_is_refused(party):
    net, plain = party.net, party.net.host()
    for mistake, cause in [
        (lambda: net.host(nat="cone"), "port-restricted"),
        (lambda: net.host(nat=plain), "share a router"),
        (lambda: net.host(net.host(nat="symmetric").ip), "Another host"),
        (lambda: net.set_link(plain, Party().net.host(), CUT), "of this network"),
    ]:
        with pytest.raises(tw.ConfigError, match=cause):
            mistake()
