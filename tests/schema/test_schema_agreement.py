"""Which differences between two builds keep them apart, and what the developer is told."""

from typing import Annotated

import msgspec
import pytest

import tickwire as tw


class Quiet(tw.Stage):
    changes_wire = False


def build(
    *,
    name="caves",
    version=41,
    channel=None,
    rules=None,
    fields=(("words", str),),
    more_channels=(),
    more_types=(),
    module="game",
    order=list,
):
    """A schema with fresh classes, as another build of the game would have."""
    shout = msgspec.defstruct("Shout", fields, module=module)
    buy = msgspec.defstruct("Buy", [("article", str)], module=module)
    lobby = tw.Channel("lobby", **{"delivery": tw.Delivery.RELIABLE, **(channel or {})})
    schema = tw.Schema(
        name,
        version,
        channels=order([lobby, tw.Channel("state", tw.Delivery.UNRELIABLE), *more_channels]),
        messages=order([tw.MessageType(shout, channel="lobby", **(rules or {})), buy, *more_types]),
    )
    return schema, shout, buy


DIFFERENCES = {
    "name": ({"name": "dunes"}, ["caves", "dunes"]),
    "version": ({"version": 42}, ["caves", "41", "42"]),
    "extra channel": ({"more_channels": [tw.Channel("voice", tw.Delivery.UNRELIABLE)]}, ["voice"]),
    "delivery": ({"channel": {"delivery": tw.Delivery.RELIABLE_UNORDERED}}, ["lobby"]),
    "capacity": ({"channel": {"capacity": 7}}, ["lobby"]),
    "stage": ({"channel": {"pipeline": [tw.Compress()]}}, ["lobby"]),
    "extra type": ({"more_types": [msgspec.defstruct("Trade", [])]}, ["Trade"]),
    "extra field": ({"fields": [("words", str), ("volume", int)]}, ["Shout"]),
    "field name": ({"fields": [("text", str)]}, ["Shout"]),
    "field type": ({"fields": [("words", bytes)]}, ["Shout"]),
    "constraint": ({"fields": [("words", Annotated[str, msgspec.Meta(max_length=9)])]}, ["Shout"]),
    "max_size": ({"rules": {"max_size": 99}}, ["Shout"]),
    "max_rate": ({"rules": {"max_rate": 3}}, ["Shout"]),
    "sender": ({"rules": {"sender": "server"}}, ["Shout"]),
}


def refusal(world, server_schema, client_schema):
    server = world.listen(schema=server_schema)
    with pytest.raises(tw.ConnectError) as error:
        world.connect(server, client_schema)
    assert error.value.reason is tw.Reason.SCHEMA_MISMATCH
    world.run(0.05)
    assert world.events(server) == []
    return error.value.detail


@pytest.mark.parametrize("difference", DIFFERENCES)
def test_a_mismatch_says_what_differs(world, difference):
    change, culprits = DIFFERENCES[difference]
    detail = refusal(world, build()[0], build(**change)[0])
    for culprit in culprits:
        assert culprit in detail
    assert "Buy" not in detail


@pytest.mark.parametrize("difference", ["extra channel", "extra type"])
def test_a_mismatch_names_what_only_the_server_has(world, difference):
    change, (culprit,) = DIFFERENCES[difference]
    assert culprit in refusal(world, build(**change)[0], build()[0])


def test_a_schema_on_one_end_only_is_a_mismatch(world):
    assert "caves" in refusal(world, build()[0], None)
    assert "caves" in refusal(world, None, build()[0])


def test_a_mismatch_is_found_among_hundreds_of_types(world):
    crowd = [msgspec.defstruct(f"Kind{number}", [("value", int)]) for number in range(300)]
    changed = build(more_types=crowd, rules={"max_size": 99})[0]
    assert "Shout" in refusal(world, build(more_types=crowd)[0], changed)


def test_a_mismatch_comes_promptly_as_an_event_without_wait(world):
    server = world.listen(schema=build()[0])
    client = world.connect(server, build(version=42)[0], wait=False)
    event = world.expect(client, tw.ConnectFailed, timeout=1.0)
    assert event.reason is tw.Reason.SCHEMA_MISMATCH
    assert world.kinds(client) == [tw.ConnectFailed]


def test_a_mismatched_client_never_reaches_authenticate(world):
    attempts = []
    server = world.listen(schema=build()[0], authenticate=attempts.append)
    with pytest.raises(tw.ConnectError, match="SCHEMA_MISMATCH"):
        world.connect(server, build(version=42)[0], login="ticket")
    assert attempts == []


@pytest.mark.parametrize(
    "change",
    [
        {"order": lambda declared: declared[::-1]},
        {"module": "renamed"},
        {"channel": {"pipeline": [Quiet()]}},
    ],
    ids=["declaration order", "module name", "one-sided stage"],
)
def test_builds_that_differ_only_off_the_wire_understand_each_other(world, change):
    ours, our_shout, our_buy = build()
    theirs, their_shout, their_buy = build(**change)
    server, client, _ = world.join(world.listen(schema=ours), schema=theirs)
    client.send(their_shout("hello"))
    client.send(their_buy("rope"), channel="state")
    world.receive(server, 2)
    assert world.messages(server, "lobby") == [our_shout("hello")]
    assert world.messages(server, "state") == [our_buy("rope")]
