"""Declared types: what arrives, on which channel, and what is refused at either end."""

import dataclasses
import enum
from typing import Annotated

import msgspec
import pytest

import tickwire as tw


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Gem(msgspec.Struct):
    colour: Colour
    carats: float


class Bag(msgspec.Struct):
    gems: list[Gem]
    coins: dict[str, int] = msgspec.field(default_factory=dict)
    corner: tuple[int, int] = (0, 0)
    seal: bytes | None = None


class Buy(msgspec.Struct):
    article: str
    amount: Annotated[int, msgspec.Meta(ge=1, le=99)] = 1


class Sell(msgspec.Struct):
    article: str
    amount: int = 1


class Ready(msgspec.Struct):
    pass


class Aim(msgspec.Struct, array_like=True, frozen=True):
    pitch: float
    yaw: float


@dataclasses.dataclass
class Chat:
    words: str


@dataclasses.dataclass(frozen=True, slots=True)
class Emote:
    gesture: int


class Position(msgspec.Struct):
    id: int
    x: float


class Health(msgspec.Struct):
    id: int
    points: int


class Undeclared(msgspec.Struct):
    article: str


class Discounted(Buy):
    percent: int = 10


GAME = tw.Schema(
    "caves",
    channels=[
        tw.Channel("chat", tw.Delivery.RELIABLE),
        tw.Channel("state", tw.Delivery.UNRELIABLE_SEQUENCED),
        tw.Channel("vitals", tw.Delivery.RELIABLE_SEQUENCED),
    ],
    messages=[
        Bag,
        Sell,
        Ready,
        Aim,
        Emote,
        tw.MessageType(Buy, sender="client"),
        tw.MessageType(Chat, channel="chat", max_size=256),
        tw.MessageType(Position, channel="state", sender="server", key="id"),
        tw.MessageType(Health, channel="vitals", key="id"),
    ],
)


def test_structs_dataclasses_and_bytes_arrive_as_what_they_were(world, direction):
    sender, receiver = world.pair(GAME).way(direction)
    sent = [
        Bag([Gem(Colour.RED, 1.5), Gem(Colour.BLUE, 0.25)], {"gold": 3}, (4, -5), b"\0\xff"),
        Bag([]),
        Ready(),
        Aim(0.5, -0.5),
        Emote(7),
        b"",
        bytes(range(256)),
    ]
    for message in sent:
        assert sender.send(message) == 1
    arrived = world.receive(receiver, len(sent))
    assert arrived == sent
    assert [type(message) for message in arrived] == [type(message) for message in sent]


def test_types_with_the_same_fields_are_told_apart(world):
    server, client, _ = world.pair(GAME)
    client.send(Buy("rope", 2))
    client.send(Sell("rope", 2))
    assert [type(message) for message in world.receive(server, 2)] == [Buy, Sell]


def test_a_message_is_encoded_at_the_call(world):
    server, client, _ = world.pair(GAME)
    bag = Bag([Gem(Colour.RED, 1.0)])
    client.send(bag)
    bag.gems.clear()
    assert world.receive(server, 1) == [Bag([Gem(Colour.RED, 1.0)])]


def test_a_schema_without_types_carries_plain_values(world):
    schema = tw.Schema("plain", channels=[tw.Channel("chat", tw.Delivery.RELIABLE)])
    server, client, _ = world.pair(schema)
    client.send({"say": ["hello", 1, None]}, channel="chat")
    world.receive(server, 1)
    assert world.messages(server, "chat") == [{"say": ["hello", 1, None]}]


@pytest.mark.parametrize(
    ("method", "message", "options", "channel"),
    [
        ("send", Chat("hi"), {}, "chat"),
        ("send", Position(1, 2.0), {}, "state"),
        ("send", Ready(), {}, "reliable"),
        ("send", b"raw", {}, "reliable"),
        ("send", b"raw", {"channel": "state"}, "state"),
        ("send", Chat("hi"), {"channel": "unreliable"}, "unreliable"),
        ("send_reliable", Chat("hi"), {}, "chat"),
        ("send_reliable", Chat("hi"), {"channel": "reliable"}, "reliable"),
        ("send_reliable", Ready(), {"channel": "chat"}, "chat"),
        ("send_unreliable", Ready(), {}, "unreliable"),
        ("send_unreliable_sequenced", Position(1, 2.0), {}, "state"),
    ],
)
def test_the_channel_is_the_one_named_else_the_types_else_the_built_in_one(
    world, method, message, options, channel
):
    _, client, peer = world.pair(GAME)
    getattr(peer, method)(message, **options)
    event = world.expect(client, tw.Received)
    assert (event.message, event.channel) == (message, channel)


def test_a_refused_send_names_its_cause_queues_nothing_and_keeps_the_connection(world):
    server, client, peer = world.pair(GAME)
    refusals = [
        (tw.UnknownMessage, "Undeclared", lambda: client.send(Undeclared("rope"))),
        (tw.UnknownMessage, "Discounted", lambda: client.send(Discounted("rope"))),
        (tw.UnknownMessage, "dict", lambda: client.send({"article": "rope"})),
        (tw.UnknownMessage, "Sell", lambda: client.send(Sell(object()))),
        (tw.UnknownMessage, "Position", lambda: client.send(Position(1, 2.0))),
        (tw.UnknownMessage, "Buy", lambda: peer.send(Buy("rope"))),
        (tw.UnknownMessage, "Buy", lambda: server.send(Buy("rope"))),
        (tw.WrongChannel, "gossip", lambda: client.send(Chat("hi"), channel="gossip")),
        (tw.WrongChannel, "chat", lambda: client.send_unreliable(Chat("hi"))),
        (tw.WrongChannel, "state", lambda: peer.send_reliable(Position(1, 2.0))),
        (tw.WrongChannel, "state", lambda: peer.send_reliable(b"raw", channel="state")),
        (tw.MessageTooLarge, "256", lambda: client.send(Chat("x" * 300))),
        (tw.MessageTooLarge, "256", lambda: server.send(Chat("x" * 300))),
    ]
    for error, culprit, send in refusals:
        with pytest.raises(error, match=culprit):
            send()
    client.send(Ready())
    peer.send(Ready())
    world.run(0.3)
    assert world.messages(server) == world.messages(client) == [Ready()]


def test_both_ends_agree_on_the_largest_message_that_max_size_allows(world):
    server, client, _ = world.pair(GAME)
    accepted = []
    with pytest.raises(tw.MessageTooLarge) as refusal:
        for length in range(220, 258):
            client.send(Chat("x" * length))
            accepted.append(Chat("x" * length))
    assert accepted
    assert (refusal.value.size, refusal.value.limit) == (257, 256)
    assert world.receive(server, len(accepted)) == accepted


@pytest.mark.parametrize(("kind", "channel"), [(Position, "state"), (Health, "vitals")])
def test_a_key_field_gives_each_entity_its_own_newest_message(world, kind, channel):
    _, client, peer = world.pair(GAME)
    for value in range(5):
        for entity in (0, 7, 2**40):
            peer.send(kind(entity, value))
    assert peer.queued(channel) == 3
    world.run(0.3)
    arrived = sorted(world.messages(client), key=lambda message: message.id)
    assert arrived == [kind(0, 4), kind(7, 4), kind(2**40, 4)]


def test_a_late_message_is_stale_only_against_its_own_key(world):
    _, client, peer = pair = world.pair(GAME)
    world.run(0.3)
    world.net.link = tw.Link(latency=0.06)
    peer.send(Position(1, 0.0))
    peer.send(Position(2, 0.0))
    pair.server.flush()
    world.step()
    world.net.link = tw.Link(latency=0.001)
    peer.send(Position(1, 1.0))
    world.run(0.3)
    assert world.messages(client) == [Position(1, 1.0), Position(2, 0.0)]


def test_a_key_field_that_holds_no_int_is_refused_at_the_call(world):
    _, _, peer = world.pair(GAME)
    with pytest.raises(tw.UnknownMessage, match="key"):
        peer.send(Position("seven", 0.0))
    assert peer.queued("state") == 0


@pytest.mark.parametrize(
    ("message", "field"),
    [
        (Sell(5), "article"),
        (Buy("rope", 0), "amount"),
        (Buy("rope", 100), "amount"),
        (Chat(None), "words"),
        (Emote("wave"), "gesture"),
        (Aim(0.0, "left"), "yaw"),
        (Bag([Gem("green", 1.0)]), "gems"),
    ],
    ids=repr,
)
def test_an_invalid_field_disconnects_and_both_ends_learn_the_type_and_field(world, message, field):
    server, client, _ = world.pair(GAME)
    assert client.send(message) == 1
    for endpoint in (server, client):
        event = world.expect(endpoint, tw.Disconnected)
        assert event.reason is tw.Reason.PROTOCOL_ERROR
        assert type(message).__name__ in event.detail
        assert field in event.detail
    assert world.messages(server) == []


def test_a_client_validates_what_the_server_sends(world):
    server, client, peer = world.pair(GAME, config=tw.Config(check_sends=False))
    peer.send(Health(1, "full"))
    for endpoint in (client, server):
        event = world.expect(endpoint, tw.Disconnected)
        assert event.reason is tw.Reason.PROTOCOL_ERROR
        assert "Health" in event.detail
        assert "points" in event.detail
    assert world.messages(client) == []


def test_an_invalid_message_ends_its_senders_messages_and_nobody_elses(world):
    server, culprit, _ = world.pair(GAME)
    _, bystander, bystander_peer = world.join(server, schema=GAME)
    for message in (Sell("before"), Sell(5), Sell("after")):
        culprit.send(message)
    world.expect(server, tw.Disconnected)
    bystander.send(Sell("other"))
    world.run(0.3)
    assert world.messages(server) == [Sell("before"), Sell("other")]
    assert server.peers == [bystander_peer]


def test_a_value_quoted_in_the_detail_cannot_steer_a_terminal(world):
    server, client, _ = world.pair(GAME)
    client.send(Bag([Gem("\x1b[2J\nforged" * 500, 1.0)]))
    for endpoint in (server, client):
        event = world.expect(endpoint, tw.Disconnected)
        assert event.reason is tw.Reason.PROTOCOL_ERROR
        assert event.detail.isprintable()
