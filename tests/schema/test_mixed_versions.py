"""Builds with different schemas in one game: who gets in, and what reaches whom."""

import dataclasses
import zlib
from fractions import Fraction
from typing import Literal, NamedTuple

import pytest
from msgspec import defstruct, msgpack
from schema_versions import release

import tickwire as tw
from support import noise
from tickwire._engine.versions import Screen
from tickwire._schema.schema import layout
from tickwire._schema.terms import unpack
from tickwire.testing import Network
from tickwire_transports import NO_KEY, Message


def pair(world, on_server, on_client):
    return world.join(world.listen(schema=on_server.schema), schema=on_client.schema)


def refusal(world, on_server, on_client):
    server = world.listen(schema=on_server.schema, authenticate=pytest.fail)
    with pytest.raises(tw.ConnectError) as error:
        world.connect(server, on_client.schema)
    assert error.value.reason is tw.Reason.SCHEMA_MISMATCH
    assert error.value.version == on_server.schema.version
    return error.value.detail


@pytest.mark.parametrize(("up", "down"), [(1, 2), (2, 1), (3, 1), (2, 3)])
def test_versions_play_together_on_a_bad_link(world, up, down):
    world.net.link = tw.Link(latency=0.02, jitter=0.02, loss=0.1)
    ours, theirs = release(up), release(down)
    server, client, peer = pair(world, ours, theirs)
    assert (peer.version, client.server.version) == (down, up)
    for sender, game, receiver, other in [
        (peer, ours, client, theirs),
        (client, theirs, server, ours),
    ]:
        for number in range(20):
            sender.send(game.Chat(str(number)))
            sender.send(game.Move(1, number))
            world.step()
        sender.send(noise(50_000), channel="world")
        world.run(3)
        assert world.messages(receiver, "lobby") == [other.Chat(str(n)) for n in range(20)]
        assert {type(move) for move in world.messages(receiver, "state")} == {other.Move}
        assert world.messages(receiver, "world") == [noise(50_000)]


def test_a_send_skips_a_peer_that_lacks_its_type_or_channel(world):
    new, old = release(2), release(1)
    server, client, peer = pair(world, new, old)
    assert [peer.accepts(cls) for cls in (new.Chat, bytes, new.Boost, dict)] == [1, 1, 0, 0]
    assert peer.send(new.Boost(1), receipt="type") == 0
    assert peer.send(new.Chat("hi"), channel="extras", receipt="channel") == 0
    assert server.send(b"hi", channel="extras", receipt="broadcast") == 0
    with pytest.raises(tw.UnknownMessage, match="lacks Boost"):
        peer.request(new.Boost(1))
    peer.send(new.Chat("bye", "sad"), receipt="shared")
    assert (peer.queued("extras"), peer.queued("lobby"), peer.queued("state")) == (0, 1, 0)
    assert (peer.progress("extras"), peer.stages("extras")) == (None, ())
    assert [type(stage) for stage in peer.stages("world")] == [tw.Compress]
    world.run(0.5)
    assert world.messages(client) == [old.Chat("bye")]
    outcomes = [(type(e), e.receipt) for e in world.events(server) if hasattr(e, "receipt")]
    assert outcomes == [
        *[(tw.Unconfirmed, receipt) for receipt in ("type", "channel", "broadcast")],
        (tw.Delivered, "shared"),
    ]
    assert peer.stats.dropped_on_send == 3


def test_requests_cross_versions_and_an_unknown_reply_fails_at_once(world):
    new, old = release(2), release(1)
    server, client, _ = pair(world, new, old)
    calls = [client.request(old.Chat(text)) for text in ("one", "two")]
    world.run(0.2)
    asked = [event for event in world.events(server) if isinstance(event, tw.Requested)]
    assert [event.message for event in asked] == [new.Chat("one"), new.Chat("two")]
    asked[0].call.reply(new.Wave())
    asked[1].call.reply(new.Boost(1))
    world.run(0.2)
    assert calls[0].result() == old.Wave()
    with pytest.raises(tw.RequestError, match="version"):
        calls[1].result()


@pytest.mark.parametrize("channel", ["lobby", "world"])
def test_a_broadcast_to_mixed_versions_is_encoded_once(world, channel):
    encoded = []
    ratio = tw.Converter(Fraction, str, lambda x: encoded.append(x) or str(x), Fraction)
    odds = defstruct("Odds", [("chance", Fraction)])
    games = [release(version, more=[odds], converters=[ratio]) for version in (1, 2, 3)]
    server = world.listen(schema=games[1].schema)
    clients = [world.join(server, schema=game.schema).client for game in games]
    assert server.send(odds(Fraction(1, 3)), channel=channel) == 3
    assert len(encoded) == 1
    assert server.send(games[1].Boost(5), channel=channel) == 2
    assert server.send(games[1].Wave(), channel=channel) == 2
    world.run(0.3)
    assert [[type(m).__name__ for m in world.messages(c, channel)] for c in clients] == [
        ["Odds", "Wave"],
        ["Odds", "Boost", "Wave"],
        ["Odds", "Boost"],
    ]


def test_a_sender_keeps_to_the_receivers_max_size(world):
    new, old = release(2, rules={"max_size": 500}), release(1, rules={"max_size": 50})
    server, client, peer = pair(world, new, old)
    other = world.join(server, schema=new.schema).client
    long = new.Chat("x" * 100)
    for send in (peer.send, peer.request):
        with pytest.raises(tw.MessageTooLarge, match="limit is 50"):
            send(long)
    assert server.send(long) == 1
    assert server.send(new.Chat("hi")) == 2
    world.run(0.3)
    assert (world.messages(client), len(world.messages(other))) == ([old.Chat("hi")], 2)


@pytest.mark.parametrize("direction", ["up", "down"])
def test_a_sender_keeps_to_the_receivers_capacity_and_max_rate(world, direction):
    free, strict = release(2), release(1, rules={"max_rate": 2}, channel={"capacity": 5})
    games = (strict, free) if direction == "up" else (free, strict)
    sender, receiver = pair(world, *games).way(direction)

    def fill():
        for count in range(100):
            try:
                sender.send(free.Chat("hi"))
            except tw.QueueFull:
                return count
        return None

    assert fill() == 5
    world.run(0.2)
    assert sender.queued("lobby") == 0
    assert fill() in (2, 3)  # the receiver is still holding the others back
    assert len(world.messages(receiver)) == 2


def chat(*fields, **options):
    return {"chat": {"fields": [("text", str), *fields], **options}}


def nested(*fields, make=dataclasses.make_dataclass):
    return chat(("inner", make("Inner", [("a", int), *fields])))


EXTRA = ("extra", int, 0)
Point = NamedTuple("Point", [("x", int)])  # noqa: UP014


class Point2(NamedTuple):
    x: int
    y: int = 0


Point2.__name__ = "Point"
INNER = dataclasses.make_dataclass("Inner", [("a", int)])
COMPATIBLE = {
    "the last field of an array": (chat(array_like=True), chat(EXTRA, array_like=True)),
    "a nested field": (nested(), nested(EXTRA)),
    "an omitted default": (chat(), chat(EXTRA, omit_defaults=True)),
    "one field for another": (chat(EXTRA), chat(("other", str, ""))),
    "a nested type made a message": (nested(), {**chat(("inner", INNER)), "more": [INNER]}),
}
INCOMPATIBLE = {
    "field extra": (chat(), chat(("extra", int))),
    "float (optional)": (chat(EXTRA), chat(("extra", float, 0))),
    "is int on": (chat(EXTRA), chat(("extra", int))),
    "literal": (chat(("a", Literal[1])), chat(("a", Literal[1, 2]))),
    "exists only": (chat(forbid_unknown_fields=True), chat(EXTRA)),
    "array order": (chat(EXTRA, array_like=True), chat(("a", int, 0), EXTRA, array_like=True)),
    "field y": (chat(("at", Point)), chat(("at", Point2))),
    "sender": ({}, {"rules": {"sender": "server"}}),
    "channel is": ({}, {"rules": {"channel": "world"}}),
    "delivery": ({}, {"channel": {"delivery": tw.Delivery.UNRELIABLE}}),
    "pipeline": ({}, {"channel": {"pipeline": [tw.Compress()]}}),
    "raw_bytes": ({}, {"raw_bytes": False}),
    "other": ({}, {"name": "other"}),
}


@pytest.mark.parametrize("change", COMPATIBLE)
def test_a_compatible_change_connects_either_way_round(world, change):
    games = [release(1, **options) for options in COMPATIBLE[change]]
    for ours, theirs in (games, games[::-1]):
        server, client, _ = pair(world, ours, theirs)
        inner = [{"a": 1}] if "inner" in theirs.Chat.__struct_fields__ else []
        client.send(theirs.Chat("hi", *inner))
        assert type(world.receive(server, 1)[0]) is ours.Chat


@pytest.mark.parametrize("culprit", INCOMPATIBLE)
def test_any_other_change_is_refused_in_the_handshake_and_logged(world, culprit, caplog):
    games = [release(1, **options) for options in INCOMPATIBLE[culprit]]
    assert culprit in refusal(world, *games)
    assert culprit in caplog.text
    refusal(world, *games[::-1])


@pytest.mark.parametrize(
    ("on_server", "on_client", "start"),
    [
        ((3, 2), (1, 1), "You must update the game"),
        ((1, 1), (3, 2), "The server has an older version"),
        ((2, 1), (1, None), "You must update the game"),
        ((1, None), (2, 1), "The server has an older version"),
    ],
)
def test_a_refusal_says_who_must_update(world, caplog, on_server, on_client, start):
    ours, theirs = release(*on_server), release(*on_client)
    assert refusal(world, ours, theirs).startswith(start)
    assert f"version {on_client[0]}" in caplog.text
    client = world.connect(world.listen(schema=ours.schema), theirs.schema, wait=False)
    assert world.expect(client, tw.ConnectFailed).version == on_server[0]


def test_refusals_cannot_flood_the_log(world, caplog):
    server, schema = world.listen(schema=release(2, None).schema), release(1).schema
    for _ in range(25):
        with pytest.raises(tw.ConnectError):
            world.connect(server, schema)
    assert len(caplog.records) == 10


def test_oldest_is_not_in_the_fingerprint_and_cannot_pass_the_version():
    assert release(2, 1).schema.fingerprint == release(2, None).schema.fingerprint
    with pytest.raises(tw.ConfigError, match="oldest"):
        release(2, 3)


@pytest.mark.parametrize("plain_is_server", [True, False])
def test_a_first_message_type_is_a_compatible_change(world, plain_is_server):
    old, new = release(1), release(2)
    old.schema = dataclasses.replace(old.schema, messages=())
    server, client, peer = pair(world, *((old, new) if plain_is_server else (new, old)))
    to_new, to_old = (peer, client.server) if plain_is_server else (client.server, peer)
    assert (to_new.accepts(dict), to_old.accepts(new.Chat)) == (False, False)
    assert (to_new.send({"say": "hi"}), to_old.send(new.Chat("hi"))) == (0, 0)
    with pytest.raises(tw.UnknownMessage, match="lacks dict"):
        to_new.request({"ask": 1})
    if plain_is_server:
        assert server.send("to all") == 0
    to_new.send(b"still here")
    to_old.send(b"still here")
    world.run(0.5)
    assert world.messages(server) == world.messages(client) == [b"still here"]


def test_two_versions_with_no_message_types_share_plain_values(world):
    old, new = release(1), release(2)
    for each in (old, new):
        each.schema = dataclasses.replace(each.schema, messages=())
    _, client, peer = pair(world, new, old)
    assert peer.accepts(dict)
    peer.send({"say": "hi"})
    assert world.receive(client, 1) == [{"say": "hi"}]


def test_terms_from_a_stranger_are_bounded():
    terms = layout(release(1).schema).terms
    assert unpack(b"\1" + zlib.compress(msgpack.encode(terms))) == terms
    bomb = msgpack.encode({**msgpack.decode(msgpack.encode(terms)), "name": "x" * (8 << 20)})
    for packed in (
        b"",
        b"\1junk",
        b"\1" + zlib.compress(bomb),
        b"\1" + zlib.compress(b"\x91" * 999),
    ):
        assert unpack(packed) is None


class Table:
    """A session on a simulated LAN."""

    def __init__(self, game, **options):
        self.net = Network()
        self.events = {tw.host_session(game.schema, network=self.net.host(), **options): []}
        [self.host] = self.events
        self.code = self.host.code
        self.hosts = {}

    def join(self, game, **options):
        host = self.net.host()
        member = tw.join_session(self.code, game.schema, network=host, wait=False, **options)
        self.events[member], self.hosts[member] = [], host
        self.run(1)
        return member

    def run(self, seconds):
        for _ in range(int(seconds / 0.02)):
            self.net.advance(0.02)
            for member, events in self.events.items():
                events += member.poll()

    def leave(self, member):
        del self.events[member]
        member.close(linger=0)
        self.run(5)

    def received(self, member):
        return [event.message for event in self.events[member] if isinstance(event, tw.Received)]


@pytest.fixture
def table():
    tables = []
    yield lambda *args, **options: tables.append(Table(*args, **options)) or tables[-1]
    for member in tables[0].events:
        member.close(linger=0)


def test_a_sessions_members_each_speak_to_each_other_version(table):
    games = [release(version) for version in (2, 1, 3, 1)]
    session = table(games[0])
    members = [session.host, *map(session.join, games[1:])]
    assert [peer.version for peer in members[2].peers] == [2, 1, 1]
    for member, game in zip(members, games, strict=True):
        assert member.send(game.Chat("hi")) == 3
    assert members[2].send(games[2].Boost(1)) == 1
    session.run(0.5)
    assert session.received(members[0]).count(games[0].Boost(1)) == 1
    for member, game in zip(members[1:], games[1:], strict=True):
        assert session.received(member) == [game.Chat("hi")] * 3


@pytest.mark.parametrize("joiner", [(3, 2), (2, 2), (2, None)])
@pytest.mark.parametrize("migrated", [False, True])
def test_a_joiner_must_suit_every_member(table, joiner, migrated):
    session = table(release(2))
    session.join(release(2))
    old = session.join(release(1))
    if migrated:
        session.leave(session.host)
    [failure] = session.events[session.join(release(*joiner))]
    assert (failure.reason, failure.version) == (tw.Reason.SCHEMA_MISMATCH, 2)
    assert failure.detail.startswith("A player in this game has an older version")
    session.leave(old)
    assert session.join(release(*joiner)).connected


@pytest.mark.parametrize("migrated", [False, True])
def test_a_members_own_oldest_counts_though_its_fingerprint_is_the_hosts(table, migrated):
    session = table(release(2))
    session.join(release(2))
    session.join(release(2, 2))
    if migrated:
        session.leave(session.host)
    [failure] = session.events[session.join(release(1))]
    assert failure.detail.startswith("You must update the game, as a player")


@pytest.mark.parametrize("migrated", [False, True])
def test_a_joiner_must_suit_a_held_seat_even_under_a_host_that_never_met_its_player(
    table, migrated
):
    session = table(release(2), hold_seats=600)
    old = session.join(release(1))
    ticket = old.ticket
    session.hosts[old].online = False
    session.leave(old)
    session.run(25)
    assert session.host.peers == []
    assert session.join(release(2)).connected
    if migrated:
        session.leave(session.host)
    [failure] = session.events[session.join(release(3, 2))]
    assert failure.detail.startswith("A player in this game has an older version")
    assert session.join(release(3, 2), ticket=ticket).id == old.id  # it has updated


def test_a_player_comes_back_to_its_seat_with_another_version(world):
    new = release(2)
    server = world.listen(schema=new.schema, hold_seats=60)
    _, client, peer = world.join(server, schema=release(1).schema)
    ticket = client.ticket
    world.crash(client)
    patched = release(3)
    client = world.connect(server, patched.schema, ticket=ticket)
    world.run(0.2)
    [again] = server.peers
    assert (again.id, again.version, peer.version) == (peer.id, 3, 1)
    server.send(new.Boost(1))
    assert world.receive(client, 1) == [patched.Boost(1)]


def test_a_listing_is_compatible_if_the_versions_would_pass(table):
    session = table(release(2))
    session.host.advertise("Ann's game")
    games = [release(1), release(3, 2), release(2, None), release(3, 3), release(1, name="other")]
    found = []
    for game in games:
        with tw.discover(game.schema, network=session.net.host()) as browser:
            session.run(0.2)
            found += [listing.compatible for listing in browser.poll()]
    assert found == [True, True, True, False, False]


@pytest.mark.parametrize("end", ["server", "client"])
def test_terms_that_cannot_be_read_end_only_that_attempt(world, end):
    games = {"server": release(2), "client": release(1)}
    object.__setattr__(layout(games[end].schema), "packed_terms", b"\1junk")
    server = world.listen(schema=games["server"].schema)
    with pytest.raises(tw.ConnectError, match=r"schema could not be read.*PROTOCOL_ERROR"):
        world.connect(server, games["client"].schema)
    assert world.join(server, schema=games["server"].schema).peer.version == 2


def test_a_server_that_sends_before_the_channels_are_agreed_is_left(world, monkeypatch):
    passes = Screen.passes

    def hasty(screen, connection, *arguments):
        connection.send(Message(0, b"early", 0, NO_KEY, 0))
        return passes(screen, connection, *arguments)

    monkeypatch.setattr(Screen, "passes", hasty)
    with pytest.raises(tw.ConnectError, match="before the channels were agreed"):
        world.connect(world.listen(schema=release(1).schema), release(2).schema)
