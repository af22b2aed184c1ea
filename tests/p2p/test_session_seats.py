"""Seats in a session: every member agrees on them, and they outlive the host."""

import random

import pytest
from p2p_support import CUT, Party, peer_of

import tickwire as tw

QUICK = tw.Config(silence_timeout=4)


def gather(party, size, hold_seats=20, **options):
    """A full session, whose members' users are their first logins."""
    party.frame = 0.05
    options = {"config": QUICK, "authenticate": lambda attempt: attempt.login} | options
    members = [party.found(max_members=size, hold_seats=hold_seats, user="0", **options)]
    members += [party.enter(members[0], login=str(n), **options) for n in range(1, size)]
    party.meshed(members)
    return members


def come_back(party, member, **options):
    back = party.enter(member.code, ticket=member.ticket, config=QUICK, **options)
    party.run(0.3)
    return back


def story(party, member, seat):
    """What `member` has seen of one seat, after its first `Connected`."""

    def told(event):
        match event:
            case tw.Connected(peer):
                return "back" if peer.rejoined else "new"
            case tw.Disconnected(seat_held=held):
                return "held" if held else "gone"
        return "freed"

    events = party.events(member, (tw.Connected, tw.Disconnected, tw.SeatFreed))
    return [told(event) for event in events if event.peer.id == seat.id][1:]


def test_by_default_a_session_has_no_tickets(party):
    assert [(m.ticket, m.rejoined) for m in party.gather(2)] == [(None, False)] * 2


@pytest.mark.parametrize(("away", "reason"), [(0, "REPLACED"), (5, "TIMEOUT")])
def test_a_killed_member_gets_its_seat_back_in_a_full_and_closed_game(anywhere, away, reason):
    host, lost, other = gather(anywhere, 3)
    peer_of(other, lost).user = "as this game has it"
    anywhere.crash(lost)
    anywhere.run(away)
    assert anywhere.turned_away(host).reason is tw.Reason.FULL
    host.accepting = False
    began = anywhere.time()
    back = come_back(anywhere, lost)
    assert anywhere.time() - began < 2
    assert (back.id, back.rejoined, back.ticket, back.me.user) == (1, True, lost.ticket, "1")
    anywhere.check_mesh_talks([host, back, other])
    assert [peer_of(m, back).user for m in (host, other)] == ["1", "as this game has it"]
    assert not any(peer.rejoined for peer in back.peers)
    for member in (host, other):
        assert story(anywhere, member, lost) == ["held", "back"]
        assert anywhere.events(member, tw.Disconnected)[0].reason.name == reason


def test_a_member_whose_ticket_is_used_elsewhere_is_replaced(anywhere):
    host, first, other = gather(anywhere, 3)
    second = come_back(anywhere, first)
    assert anywhere.expect(first, tw.SessionEnded).reason is tw.Reason.REPLACED
    anywhere.check_mesh_talks([host, second, other])
    assert [story(anywhere, m, first) for m in (host, other)] == [["held", "back"]] * 2
    assert story(anywhere, first, other) == ["gone"]


def test_a_host_that_restarts_at_once_comes_back_last_in_the_succession(anywhere):
    host, one, two = gather(anywhere, 3, config=None, authenticate=None)
    anywhere.crash(host)
    back = come_back(anywhere, host)
    anywhere.check_mesh_talks([one, two, back])
    assert (back.id, back.rejoined, back.host_id, peer_of(two, back).user) == (0, True, 1, "0")
    assert [story(anywhere, m, host) for m in (one, two)] == [["held", "back"]] * 2
    one.close()
    anywhere.hosted_by(two, [two, back], timeout=1)
    two.close()
    anywhere.hosted_by(back, [back], timeout=1)
    late = anywhere.enter(back)
    assert (late.host_id, late.host.user, late.host.rejoined) == (0, "0", False)


def test_a_host_that_was_cut_off_and_succeeded_comes_back(party):
    host, one, two = gather(party, 3, config=None)
    party.hosts[host].online = False
    party.hosted_by(one, [one, two], timeout=11)
    party.hosts[host].online = True
    party.expect(host, tw.SessionEnded)
    back = come_back(party, host, host=party.hosts[host])
    party.check_mesh_talks([one, two, back])
    assert story(party, two, host) == ["held", "back"]


@pytest.mark.slow
def test_a_held_seat_keeps_its_time_through_migrations(anywhere):
    first, second, third, lost = gather(anywhere, 4, hold_seats=6)
    anywhere.crash(lost)
    anywhere.expect(first, tw.Disconnected)
    began = anywhere.time()
    for host in (first, second):
        anywhere.run(2)
        host.close()
    assert anywhere.expect(third, tw.SeatFreed).peer.id == lost.id
    assert anywhere.time() - began == pytest.approx(6, abs=0.4)
    assert story(anywhere, second, lost) == ["held", "freed"]  # when it closed
    assert story(anywhere, third, first) == ["gone"]
    assert not come_back(anywhere, lost).rejoined


def test_a_host_that_joined_after_the_loss_gives_the_seat_back(party):
    host, leaver, lost = gather(party, 3)
    party.crash(lost)
    leaver.close()
    party.run(5)
    late = party.enter(host)  # it has no authenticate, and needs none for a ticket
    host.close()
    party.hosted_by(late, [late], timeout=1)
    back = come_back(party, lost)
    party.check_mesh_talks([late, back])
    assert [(peer.id, peer.user, peer.rejoined) for peer in late.peers] == [(2, "2", True)]


@pytest.mark.parametrize("ending", ["goodbye", "kick", "kick when lost", "disconnect"])
def test_a_ticket_is_void_after_a_goodbye_or_a_kick_even_with_a_later_host(party, ending):
    host, other, goner = gather(party, 3)
    peer = peer_of(host, goner)
    if ending == "kick when lost":
        party.crash(goner)
        party.run(5)
    actions = {"goodbye": goner.close, "disconnect": peer.disconnect}
    actions.get(ending, lambda: host.kick(peer))()
    party.run(1)
    expected = ["held", "freed"] if ending == "kick when lost" else ["gone"]
    assert [story(party, m, goner) for m in (host, other)] == [expected] * 2
    host.close()
    back = come_back(party, goner, login="again")
    assert (back.rejoined, back.id > 2, back.me.user) == (False, True, "again")


def test_the_ticket_of_a_living_host_or_of_another_session_makes_an_ordinary_join(party):
    host, elsewhere = party.found(hold_seats=20), party.found(hold_seats=20)
    for ticket in (host.ticket, party.enter(elsewhere).ticket):
        assert not party.enter(host, ticket=ticket).rejoined
    assert not party.events(host, tw.Disconnected)


def test_authenticate_may_reclaim_a_seat_of_a_full_session(party):
    def authenticate(attempt):
        for peer in [*members[0].peers, members[0].me] if members else []:
            if peer.user == attempt.login:
                attempt.reclaim(peer)
        return attempt.login

    members = []
    members += gather(party, 3, authenticate=authenticate)
    host, lost, other = members
    party.crash(lost)
    assert party.turned_away(host, login="9").reason is tw.Reason.FULL
    assert party.turned_away(host, login="0").reason is tw.Reason.REJECTED
    back = party.enter(host, login="1")
    assert (back.id, back.rejoined) == (1, True)
    assert party.turned_away(host, ticket=lost.ticket, login="9").reason is tw.Reason.FULL
    party.check_mesh_talks([host, come_back(party, back), other])


def test_a_mended_link_between_two_members_is_a_rejoin_to_both(lan):
    _, one, two = members = gather(lan, 3)
    lan.cut(one, two, CUT)
    lan.run(5)
    lan.cut(one, two, None)
    lan.check_mesh_talks(members)
    assert story(lan, one, two) == story(lan, two, one) == ["held", "back"]


def test_a_member_that_is_not_polling_hears_in_order_of_a_host_who_came_back(party):
    host, one = gather(party, 2)
    party.forget(one)
    party.crash(host)
    with party.unpolled(one):
        party.run(5)
        back = come_back(party, host)
        back.send("hello again")
        party.run(0.5)
    party.receive(one, 1)
    assert party.story(one) == [tw.Disconnected, tw.HostChanged, tw.Connected, tw.Received]


@pytest.mark.slow
@pytest.mark.once
@pytest.mark.parametrize("seed", range(3))
def test_through_minutes_of_crashes_every_held_seat_has_exactly_one_outcome(seed):
    rng = random.Random(seed)
    link = tw.Link(latency=0.03, jitter=0.01, loss=0.03)
    with Party(link, seed=seed, lan=seed % 3 == 0) as party:
        members = gather(party, 5, hold_seats=30, authenticate=None)
        everybody = list(members)
        for _ in range(15):
            victim = members.pop(rng.randrange(5))
            party.crash(victim)
            party.run(rng.choice([0, 1, 3.9, 4.2, 9]))
            with party.unpolled(*rng.sample(members, 2)):
                members.append(come_back(party, victim))
                party.run(rng.choice([0, 1]))
            party.run(0.5)
            everybody.append(members[-1])
            assert (members[-1].id, members[-1].rejoined) == (victim.id, True)
            party.check_mesh_talks(members)
            party.hosted_by(members[0], members, timeout=1)
        for member in everybody:
            for seat in members:
                told = story(party, member, seat)
                assert told == ["held", "back"] * (len(told) // 2)


@pytest.mark.parametrize("nat", ["port-restricted", "symmetric"])
def test_a_player_who_came_by_a_servers_code_gets_back_in_by_it(party, nat):
    options = {"rendezvous": party.net.rendezvous()}
    server = party.listen(host=party.net.host(nat=nat), max_peers=1, hold_seats=60, **options)
    pair = party.join(server, server.code, host=party.net.host(nat=nat), **options)
    pair.peer.user = "ann"
    party.crash(pair.client)
    began = party.time()
    options["ticket"] = pair.client.ticket
    back = party.connect(server.code, host=party.net.host(nat=nat), **options)
    assert party.time() - began < 2
    party.frame = 0.25
    party.run(35)  # longer than the rendezvous relays for a player who is not admitted
    (peer,) = server.peers
    assert (peer.id, peer.user, peer.rejoined, back.rejoined) == (1, "ann", True, True)
    assert peer.route == ("relay" if nat == "symmetric" else "direct")
    party.check_talks(pair._replace(client=back, peer=peer))


@pytest.mark.slow
def test_with_a_long_silence_timeout_a_member_outlasts_its_outage(anywhere):
    members = anywhere.gather(3, config=tw.Config(silence_timeout=60))
    anywhere.frame = 0.25
    anywhere.hosts[members[1]].online = False
    assert [member.send("meanwhile") for member in members] == [2, 2, 2]
    anywhere.run(45)
    anywhere.hosts[members[1]].online = True
    anywhere.until(lambda: all(anywhere.count(member) == 2 for member in members), 5)
    assert not any(anywhere.events(m, (tw.Disconnected, tw.HostChanged)) for m in members)


@pytest.mark.parametrize("kind", ["session", "server"])
def test_a_rejoin_that_is_called_off_at_any_moment_keeps_the_seat(party, kind):
    if kind == "session":
        game = party.found(hold_seats=60)
        target, dial = game.code, party.enter
    else:
        game = party.listen(hold_seats=60)
        target, dial = game.invite(), party.connect
    ticket = dial(target).ticket
    for frames in range(30):
        attempt = dial(target, ticket=ticket, wait=False)
        party.run(frames * party.frame)
        if attempt.ticket is not None:
            break
        attempt.close(wait=False)
        party.run(0.3)
    assert frames > 3
    assert attempt.rejoined
    assert all(event.seat_held for event in party.events(game, tw.Disconnected))


@pytest.mark.parametrize("who", [0, 1], ids=["host", "guest"])
def test_a_member_that_dies_of_an_exception_keeps_its_seat(anywhere, who):
    members = gather(anywhere, 3)
    crashed = members.pop(who)
    seat, ticket = crashed.id, crashed.ticket
    with pytest.raises(ZeroDivisionError), crashed:
        raise ZeroDivisionError
    anywhere.run(1)
    back = come_back(anywhere, crashed)
    assert (back.id, back.rejoined, back.ticket) == (seat, True, ticket)
    anywhere.check_mesh_talks([*members, back])
    for member in members:
        assert story(anywhere, member, crashed) == ["held", "back"]
