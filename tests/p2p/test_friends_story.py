"""An evening among friends, where codes, seats and mixed versions meet."""

import logging

import pytest
from friends_game import LAST_MONTH, LAST_YEAR, TODAY
from p2p_support import Party, peer_of

import tickwire as tw

HOME = tw.Link(latency=0.03, jitter=0.01, loss=0.02)


def said(party, endpoint, player_id):
    events = party.events(endpoint, tw.Received)
    return [event.message.number for event in events if event.peer.id == player_id]


def test_friends_stay_in_one_game(caplog):
    caplog.set_level(logging.DEBUG)
    with Party(HOME, frame=0.05) as party:
        # A host who also plays is behind a NAT.
        server = party.serve(
            TODAY.schema, max_peers=3, hold_seats=60, authenticate=lambda attempt: attempt.login
        )
        me = party.add(server.connect_local(login="host"))
        party.expect(me, tw.Connected)

        # Two players join by its code. One has last month's schema, and can only be relayed.
        ann = party.visit(server, TODAY.schema, login="ann")
        bob = party.visit(server, LAST_MONTH.schema, login="bob", nat="symmetric")
        party.until(lambda: ann.peer.route == "direct")
        assert [(peer.user, peer.version, peer.route) for peer in server.peers] == [
            ("host", 3, "direct"),
            ("ann", 3, "direct"),
            ("bob", 2, "relay"),
        ]

        # The host's Wi-Fi drops for 8 s, and nobody loses a reliable message.
        players, sent = {me: TODAY, ann.client: TODAY, bob.client: LAST_MONTH}, []

        def play():
            sent.append(len(sent))
            assert server.send(TODAY.Chat(sent[-1])) == 3
            for player, game in players.items():
                player.send(game.Chat(sent[-1]))

        party.run(1, play)
        party.hosts[server].online = False
        party.run(8, play)
        party.hosts[server].online = True
        party.run(1, play)
        party.receive(server, 3 * len(sent))
        for player, game in players.items():
            assert party.receive(player, len(sent)) == [game.Chat(number) for number in sent]
            assert said(party, server, player.id) == sent
        assert not any(party.events(end, tw.Disconnected) for end in (server, *players))

        # A player is killed in the full game, and is back within 2 s of restarting.
        bob.peer.user = {"name": "bob", "gold": 7}
        machine = party.crash(bob.client)
        with pytest.raises(tw.ConnectError) as stranger:
            party.visit(server, TODAY.schema, login="eve")
        assert stranger.value.reason is tw.Reason.FULL
        machine.online, restarted = True, party.time()
        ticket = bob.client.ticket
        back = party.connect(
            server.code,
            LAST_MONTH.schema,
            host=machine,
            rendezvous=party.net.rendezvous(),
            ticket=ticket,
        )
        back.send(LAST_MONTH.Chat(-1))
        party.until(lambda: said(party, server, bob.peer.id)[-1] == -1)
        assert party.time() - restarted < 2
        peer = peer_of(server, back)
        assert (back.id, back.rejoined, peer.rejoined) == (bob.peer.id, True, True)
        assert peer.user == {"name": "bob", "gold": 7}

        # A player on too old a version reads that they must update.
        with pytest.raises(tw.ConnectError, match=r"^You must update the game") as too_old:
            party.visit(server, LAST_YEAR.schema, login="carl")
        assert (too_old.value.reason, too_old.value.version) == (tw.Reason.SCHEMA_MISMATCH, 3)

        shown = [back, peer, server, *party.events(server), *party.events(back)]
        assert ticket.partition(".")[2] not in caplog.text + repr(shown)


@pytest.fixture(params=["server", "session"])
def door(request, party):
    """A game of today's version with two seats that it holds, and a way to join it, relayed."""
    party.frame = 0.05
    if request.param == "server":
        game = party.serve(TODAY.schema, max_peers=2, hold_seats=60)
    else:
        game = party.found(TODAY.schema, max_members=3, hold_seats=60, host_timeout=3)

    def enter(release, **options):
        call = tw.connect if request.param == "server" else tw.join_session
        player = party._open(call, game.code, release.schema, relay_only=True, **options)
        party.run(0.3)
        return player

    return game, enter


def test_a_ticket_outlasts_a_patch_and_a_version_that_is_refused(party, door):
    game, enter = door
    lost, _ = enter(LAST_MONTH), enter(TODAY)
    party.crash(lost)
    with pytest.raises(tw.ConnectError, match=r"^You must update"):
        enter(LAST_YEAR, ticket=lost.ticket)
    back = enter(TODAY, ticket=lost.ticket)
    assert (back.id, back.rejoined, peer_of(game, back).version) == (lost.id, True, 3)
    game.send(TODAY.Chat(1, "glad"))
    assert party.receive(back, 1) == [TODAY.Chat(1, "glad")]


@pytest.mark.parametrize("away", [4.5, 6])
def test_a_relayed_player_who_is_kicked_while_offline_reads_why_and_has_no_seat(party, door, away):
    game, enter = door
    cheat, _ = enter(TODAY), enter(TODAY)
    party.hosts[cheat].online = False
    game.kick(peer_of(game, cheat), "No cheating.")
    party.run(away)
    party.hosts[cheat].online = True
    ending = party.expect(cheat, tw.Disconnected if type(cheat) is tw.Client else tw.SessionEnded)
    assert (ending.reason, ending.detail) == (tw.Reason.KICKED, "No cheating.")
    game.accepting = False
    with pytest.raises(tw.ConnectError, match="not accepting"):
        enter(TODAY, ticket=cheat.ticket)


def test_a_held_seat_keeps_its_place_under_the_rendezvouss_limit(party):
    party.start_node(max_members=2)
    quick = tw.Config(silence_timeout=2)
    server = party.serve(hold_seats=10, config=quick)
    lost, _ = party.visit(server).client, party.visit(server)
    party.crash(lost)
    assert party.expect(server, tw.Disconnected).seat_held
    with pytest.raises(tw.ConnectError, match="at most 2"):
        party.visit(server)
    back = party.visit(server, ticket=lost.ticket).client
    assert back.rejoined
    party.crash(back)
    party.expect(server, tw.SeatFreed)
    party.check_talks(party.visit(server))


def test_a_host_who_never_met_a_lost_player_keeps_its_user_and_its_version(party):
    """The successor joined after that player had crashed, and before its seat was held."""
    party.frame = 0.05
    options = {"authenticate": lambda attempt: attempt.login}
    host = party.found(TODAY.schema, hold_seats=60, **options)
    lost = party.enter(host, LAST_MONTH.schema, login="bob")
    party.crash(lost)
    heir = party.enter(host, TODAY.schema, **options)
    host.close()
    party.hosted_by(heir, [heir], timeout=5)
    next_month = tw.Schema("caves", 4, messages=[TODAY.Chat], oldest=3)
    assert party.turned_away(heir, next_month).detail.startswith("A player in this game has an old")
    back = party.enter(heir, LAST_MONTH.schema, ticket=lost.ticket)
    party.meshed([heir, back])
    assert (back.id, back.me.user, peer_of(heir, back).user) == (lost.id, "bob", "bob")


@pytest.mark.once
def test_one_address_cannot_hold_every_place_for_a_guest(party, monkeypatch):
    monkeypatch.setattr("tickwire.p2p.rendezvous._rooms._MAX_GUESTS", 4)
    node, machine = party.start_node(max_members=2), party.net.host()
    server = party.serve(authenticate=lambda attempt: None)
    with party.unpolled(server):  # so that they all stay guests
        options = {"host": machine, "rendezvous": party.invite, "wait": False}
        crowd = [party.connect(server.code, **options) for _ in range(6)]
        party.run(1)
        assert node.stats.refusals["members"] == 1
        friend = party.connect(server.code, rendezvous=party.invite, wait=False)
        party.run(1)
        assert sum(bool(party.events(each, tw.ConnectFailed)) for each in crowd) == 2
        for each in crowd:
            each.close(wait=False)
        party.run(0.5)
    party.expect(friend, tw.Connected)
