"""A server's seats: holding them, tickets, and `attempt.reclaim`."""

import logging
import subprocess
import sys

import pytest
from msgspec import Struct

import tickwire as tw
from support import Loopback, check_sentence
from tickwire._engine.ticket_holder import TicketHolder

QUICK = tw.Config(silence_timeout=3)
SEAT_EVENTS = (tw.Connected, tw.Disconnected, tw.SeatFreed)


class Count(Struct):
    number: int


PICKY = tw.Schema("picky", messages=[Count])


def serve(world, **options):
    return world.listen(**{"hold_seats": 10, "config": QUICK} | options)


def lose(world, pair):
    """Kill the client, and run until the server has noticed."""
    world.crash(pair.client)
    world.until(lambda: not pair.peer.connected)


def story(world, server):
    """Such as "+1", "-1 held", "+1 again" and "1 freed"."""

    def told(event):
        match event:
            case tw.Connected(peer):
                return f"+{peer.id}" + " again" * peer.rejoined
            case tw.Disconnected(peer, seat_held=held):
                return f"-{peer.id}" + " held" * held
        return f"{event.peer.id} freed"

    return [told(event) for event in world.events(server, SEAT_EVENTS)]


def peer_for(world, server, client):
    world.run(0.2)
    (peer,) = [peer for peer in server.peers if peer.id == client.id]
    return peer


def test_by_default_no_seat_is_held_and_there_is_no_ticket(world):
    asked = []
    server = world.listen(config=QUICK, max_peers=1, authenticate=asked.append)
    pair = world.join(server)
    assert (pair.client.ticket, pair.client.rejoined, pair.peer.rejoined) == (None, False, False)
    assert world.refusal(server).reason is tw.Reason.FULL
    assert len(asked) == 1
    with pytest.raises(tw.UsageError, match="hold_seats"):
        asked[0].reclaim(pair.peer)
    lose(world, pair)
    world.join(server)
    assert story(world, server) == ["+1", "-1", "+2"]


def test_a_ticket_takes_the_seat_back_past_every_door(world):
    logins = []
    server = serve(world, max_peers=2, authenticate=lambda attempt: logins.append(attempt.login))
    pair, _ = world.join(server, login="ann"), world.join(server, login="bob")
    ticket, team = pair.client.ticket, server.group()
    team.add(pair.peer)
    lose(world, pair)
    pair.peer.user = "set while away"
    assert world.refusal(server, login="cat").reason is tw.Reason.FULL
    server.accepting = False
    for transport in ("rudp", "quic"):
        client = world.connect(server, ticket=f" {ticket}\n", login="unread", transport=transport)
        peer = peer_for(world, server, client)
        assert (client.id, client.rejoined, client.ticket) == (1, True, ticket)
        assert (peer.user, peer.rejoined, list(team)) == ("set while away", True, [])
        world.check_talks(pair._replace(client=client, peer=peer))
    world.run(11)
    assert logins == ["ann", "bob", "cat"]
    assert story(world, server) == ["+1", "+2", "-1 held", "+1 again", "-1 held", "+1 again"]


def test_seats_are_freed_on_time_and_their_tickets_make_ordinary_joins(world):
    server = serve(world, max_peers=2)
    one, two = world.join(server), world.join(server)
    lose(world, one)
    lose(world, two)
    world.until(lambda: len(world.events(server, tw.SeatFreed)) == 2)
    assert world.events(server, tw.SeatFreed) == [tw.SeatFreed(one.peer), tw.SeatFreed(two.peer)]
    expected = [when + 10 for when in world.times(server, tw.Disconnected)]
    assert world.times(server, tw.SeatFreed) == pytest.approx(expected, abs=0.1)
    client = world.connect(server, ticket=one.client.ticket)
    assert (client.id, client.rejoined) == (3, False)
    assert client.ticket not in (None, one.client.ticket)


def test_an_open_connection_is_replaced_and_its_receipts_say_what_was_lost(world):
    server = serve(world, max_peers=1)
    pair = world.join(server)
    world.hosts[pair.client].online = False
    pair.peer.send("lost", receipt="mine")
    client = world.connect(server, ticket=pair.client.ticket)
    world.hosts[pair.client].online = True
    peer_for(world, server, client)
    assert world.events(server)[1:3] == [
        tw.Unconfirmed(pair.peer, "mine"),
        tw.Disconnected(pair.peer, tw.Reason.REPLACED, world.events(server)[2].detail, True),
    ]
    ghost = world.expect(pair.client, tw.Disconnected)
    assert (ghost.reason, ghost.seat_held) == (tw.Reason.REPLACED, False)
    check_sentence(ghost.detail)
    assert world.messages(client) == []


@pytest.mark.parametrize("ending", ["goodbye", "kick", "disconnect", "protocol error"])
@pytest.mark.parametrize("polling", [True, False])
def test_no_seat_is_held_for_a_player_who_was_not_lost(world, ending, polling):
    server = serve(world, schema=PICKY)
    pair = world.join(server, schema=PICKY)
    {
        "goodbye": pair.client.close,
        "kick": lambda: server.kick(pair.peer),
        "disconnect": pair.peer.disconnect,
        "protocol error": lambda: pair.client.send(Count("many")) and world.run(0.5),
    }[ending]()
    if polling:
        world.run(1)
    client = world.connect(server, PICKY, ticket=pair.client.ticket)
    world.run(11)
    assert not client.rejoined
    assert sorted(story(world, server)) == ["+1", "+2", "-1"]


def test_a_kick_frees_a_held_seat_at_once(world):
    server = serve(world, max_peers=1)
    pair = world.join(server)
    lose(world, pair)
    server.kick(pair.peer)
    assert server.poll() == [tw.SeatFreed(pair.peer)]
    assert not world.connect(server, ticket=pair.client.ticket).rejoined


def test_a_kick_of_an_earlier_peer_of_the_seat_bans_its_player(world):
    server = serve(world)
    pair = world.join(server)
    back = world.connect(server, ticket=pair.client.ticket)
    peer_for(world, server, back)
    server.kick(pair.peer, "Banned.")
    assert world.expect(back, tw.Disconnected).reason is tw.Reason.KICKED
    assert not world.connect(server, ticket=back.ticket).rejoined


def test_rejoins_work_while_the_server_is_not_polling_and_only_the_last_is_reported(world):
    server = serve(world, authenticate=lambda attempt: "ann")
    pair = world.join(server)
    clients = [pair.client]
    with world.unpolled(server):
        for number in range(3):
            clients[-1].send(number)
            world.run(0.2)
            clients.append(world.connect(server, ticket=pair.client.ticket, wait=False))
            world.expect(clients[-1], tw.Connected)
        clients[-1].send("last")
        world.run(0.2)
        clients[-1].close()
    for event in server.poll():
        if isinstance(event, tw.Disconnected):
            event.peer.user = "set at the last moment"
    world.run(11)
    assert story(world, server) == ["+1", "+1 again", "-1"]
    assert world.messages(server) == ["last"]
    assert world.events(server, tw.Connected)[-1].peer.user == "set at the last moment"


def test_closing_the_server_frees_the_held_seats(world):
    server = serve(world)
    lose(world, world.join(server))
    world.join(server)
    server.close()
    world.run(0.1)
    assert sorted(story(world, server)[3:]) == ["-2", "1 freed"]


def test_wrong_and_malformed_tickets_make_ordinary_joins_and_are_never_logged(world, caplog):
    caplog.set_level(logging.DEBUG)
    identity = tw.Identity.generate()
    server = serve(world, identity=identity)
    good = world.join(server).client.ticket
    twins = [world.join(serve(world, identity=each)).client.ticket for each in (identity, None)]
    forged = good[:-10] + good[-10:].swapcase()[::-1]
    tickets = [*twins, forged, good[:-1], good + "A", "twticket2." + good[10:], "", "\ud800 ?"]
    for ticket in tickets:
        client = world.connect(server, ticket=ticket)
        assert not client.rejoined
        assert client.ticket not in (None, good, ticket)
    assert not world.events(server, tw.Disconnected)
    assert "ordinary join" in caplog.text
    assert good[22:40] not in caplog.text + repr(server.peers)
    with pytest.raises(tw.ConfigError, match="ticket must be a str") as caught:
        world.connect(server, ticket=good.encode())
    assert good[22:40] not in str(caught.value)


def test_a_proof_is_good_only_for_the_handshake_that_it_was_made_for(world, monkeypatch):
    server = serve(world)
    pair = world.join(server)
    sign, seen = TicketHolder.sign, []
    monkeypatch.setattr(TicketHolder, "sign", lambda *given: seen.append(sign(*given)) or seen[0])
    assert world.connect(server, ticket=pair.client.ticket).rejoined
    replayer = world.connect(server)
    assert (replayer.id, replayer.rejoined, replayer.ticket) == (2, False, None)


def test_authenticate_may_give_a_seat_to_a_verified_player_of_a_full_game(world):
    by_name = {}

    def authenticate(attempt):
        name, password = attempt.login
        if name in by_name:
            attempt.reclaim(by_name[name])
        if password != "right":
            raise tw.Reject("Wrong password.")
        return name

    server = serve(world, max_peers=1, authenticate=authenticate)
    pair = world.join(server, login=["ann", "right"])
    by_name["ann"], pair.peer.user = pair.peer, "ann's ship"
    assert world.refusal(server, login=["bob", "right"]).reason is tw.Reason.FULL
    assert world.refusal(server, login=["ann", "wrong"]).reason is tw.Reason.REJECTED
    assert pair.peer.connected
    client = world.connect(server, login=["ann", "right"])
    assert (client.id, client.rejoined) == (1, True)
    assert peer_for(world, server, client).user == "ann's ship"
    stale = world.refusal(server, ticket=pair.client.ticket, login=["bob", "right"])
    assert stale.reason is tw.Reason.FULL
    last = world.connect(server, ticket=client.ticket)
    server.kick(peer_for(world, server, last))
    assert not world.connect(server, login=["ann", "right"]).rejoined
    world.run(0.2)
    assert story(world, server) == ["+1", *["-1 held", "+1 again"] * 2, "-1", "+2"]


def test_a_local_player_has_a_ticket_too(world):
    server = serve(world)
    local = world.add(server.connect_local())
    assert world.connect(server, ticket=local.ticket).rejoined
    assert world.expect(local, tw.Disconnected).reason is tw.Reason.REPLACED


@pytest.mark.parametrize("seconds", [-1, None, "10", float("nan")])
def test_hold_seats_must_be_a_time(seconds):
    for opener in (lambda **options: tw.listen("127.0.0.1:0", **options), tw.host_session):
        with pytest.raises(tw.ConfigError, match="hold_seats"):
            opener(hold_seats=seconds)


@pytest.mark.parametrize(
    ("error", "hold_seats", "expected"),
    [
        (ZeroDivisionError, 10, ["+1", "-1 held", "+1 again"]),
        (KeyboardInterrupt, 10, ["+1", "-1", "+2"]),
        (SystemExit, 10, ["+1", "-1", "+2"]),
        (ZeroDivisionError, 0, ["+1", "-1", "+2"]),
    ],
)
def test_an_exception_keeps_the_seat_and_quitting_gives_it_up(world, error, hold_seats, expected):
    server = serve(world, hold_seats=hold_seats)
    client = world.join(server).client
    with pytest.raises(error), client:
        raise error
    gone = world.expect(server, tw.Disconnected, timeout=0.5)
    assert gone.reason is (tw.Reason.TIMEOUT if gone.seat_held else tw.Reason.CLOSED_BY_PEER)
    world.connect(server, ticket=client.ticket)
    world.run(0.2)
    assert story(world, server) == expected


CRASHING = """
import asyncio, code, sys, tickwire as tw, tickwire.aio

async def main():
    async with tw.aio.connect(sys.argv[1]):
        1 / 0
"""
SHOWN_AND_SURVIVED = "code.InteractiveInterpreter().runsource('1 / 0')"  # as in a game's console


@pytest.mark.once
@pytest.mark.parametrize(
    ("program", "held"),
    [
        ("client = tw.connect(sys.argv[1]); 1 / 0", True),
        ("asyncio.run(main())", True),
        ("client = tw.connect(sys.argv[1]); sys.exit(1)", False),
        (f"client = tw.connect(sys.argv[1]); {SHOWN_AND_SURVIVED}; sys.exit(1)", False),
    ],
)
def test_a_process_that_dies_of_an_uncaught_exception_keeps_its_seat(program, held):
    with Loopback() as loop:
        server = loop.listen(hold_seats=10)
        command = [sys.executable, "-c", CRASHING + program, server.invite()]
        assert subprocess.run(command, capture_output=True, timeout=60).returncode == 1
        assert loop.expect(server, tw.Disconnected, timeout=5).seat_held is held
