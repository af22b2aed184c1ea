import datetime
import enum
import pickle
import threading
import uuid
from collections.abc import Callable
from dataclasses import InitVar, dataclass, make_dataclass
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, TypedDict, TypeVar

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Meta, defstruct

import tickwire as tw
from tickwire._schema.outline import differences
from tickwire._schema.schema import layout

T = TypeVar("T")
RELIABLE, STATE = tw.Delivery.RELIABLE, tw.Delivery.UNRELIABLE_SEQUENCED


class Chat(msgspec.Struct):
    text: Annotated[str, Meta(max_length=200)]


@dataclass
class Position:
    id: int
    x: float


class Tree(msgspec.Struct):
    children: "list[Tree]"


class Box(msgspec.Struct, Generic[T], omit_defaults=True):
    item: T | None = None


class Cell(NamedTuple):
    x: int
    y: int


class Options(TypedDict):
    loud: bool


class Team(enum.IntEnum):
    RED = 1
    BLUE = 2


class Sprite:
    pass


class Meter(tw.Stage):
    changes_wire = False


def game(version=1, chat=None, rules=None, extra=()):
    return tw.Schema(
        "caves",
        version,
        channels=[
            tw.Channel("state", STATE),
            tw.Channel("chat", **{"delivery": RELIABLE, **(chat or {})}),
        ],
        messages=[
            tw.MessageType(Position, **{"channel": "state", "key": "id", **(rules or {})}),
            Chat,
            *extra,
        ],
    )


def of(*fields, **options):
    return tw.Schema("caves", messages=[defstruct("Move", fields, **options)])


def explain(ours, theirs):
    return differences(layout(ours).outline, layout(theirs).outline)


def test_a_layout_lists_built_in_channels_then_everything_by_name():
    found = layout(game())
    assert [channel.name for channel in found.channels] == [
        *("reliable", "reliable_unordered", "reliable_sequenced"),
        *("unreliable", "unreliable_sequenced", "chat", "state"),
    ]
    assert [(c.delivery.value, c.capacity) for c in found.channels[:5]] == [
        (index, 32768) for index in range(5)
    ]
    assert [message.type for message in found.types] == [Chat, Position]
    assert found.forms[1].decode(msgspec.msgpack.encode(Position(1, 2))) == Position(1, 2)


def test_a_layout_is_made_once_and_only_for_a_schema():
    schema = game()
    assert layout(schema) is layout(schema)
    assert layout(None).channels == layout(schema).channels[:5]
    with pytest.raises(tw.ConfigError, match="Schema"):
        layout([Chat])


def test_overflow_defaults_by_delivery():
    found = [tw.Channel("c", delivery).overflow for delivery in tw.Delivery]
    assert found == [tw.Overflow.FAIL] * 3 + [tw.Overflow.DROP_OLDEST] * 2


def test_a_schema_can_be_passed_to_another_process():
    assert pickle.loads(pickle.dumps(game())).fingerprint == game().fingerprint


def test_there_may_be_64_channels_and_no_more():
    channels = [tw.Channel(f"c{index}", RELIABLE) for index in range(65)]
    assert len(layout(tw.Schema("caves", channels=channels[:64])).channels) == 69
    with pytest.raises(tw.ConfigError, match="65 channels"):
        tw.Schema("caves", channels=channels)


class Locked(tw.Stage):
    def __init__(self):
        self.lock = threading.Lock()


@pytest.mark.parametrize(
    ("make", "culprit"),
    [
        (lambda: game(extra=[defstruct("Chat", [])]), "duplicate name, Chat"),
        (lambda: tw.Schema("g", channels=[tw.Channel("a", STATE)] * 2), "duplicate name, 'a'"),
        (lambda: tw.Schema("g", channels=[tw.Channel("reliable", RELIABLE)]), "built-in"),
        (lambda: game(rules={"channel": "stat"}), "Position names the channel 'stat'"),
        (lambda: game(rules={"channel": "chat"}), "Position has the key 'id'.*sequenced"),
        (lambda: game(rules={"key": "uid"}), "Position has no field 'uid'"),
        (lambda: game(rules={"key": "x"}), "Position.x.*int"),
        (lambda: game(chat={"overflow": tw.Overflow.DROP_NEWEST}), "'chat' is reliable"),
        (lambda: game(chat={"pipeline": [Locked()]}), "'chat'.*Locked cannot be copied"),
        (lambda: tw.Channel("state", STATE, resend_interval=1), "'state'.*never resends"),
        (lambda: game(extra=[Sprite]), "Sprite"),
        (lambda: game(extra=[Position(1, 2)]), "class.*Position"),
        (lambda: game(extra=[make_dataclass("Seed", [("n", InitVar[int])])]), "Seed"),
    ],
)
def test_a_schema_that_cannot_work_names_the_culprit(make, culprit):
    with pytest.raises(tw.ConfigError, match=culprit):
        make()


@pytest.mark.parametrize(
    "annotation",
    [
        *(Sprite, complex, Callable[[], int], list[dict[str, Sprite | None]], Box[Sprite]),
        *("Undefined", "list[", Chat | Position, set[list[int]], dict[Position, int]),
        set[defstruct("Bag", [("items", list[int])], frozen=True)],
    ],
    ids=str,
)
def test_a_field_that_could_not_be_decoded_is_refused_at_any_depth(annotation):
    with pytest.raises(tw.ConfigError, match="Move"):
        of(("inner", defstruct("Inner", [("field", annotation)])))


def test_every_supported_field_type_has_a_fingerprint_of_its_own():
    annotations = [
        *(int, float, str, bytes, bool, None, Any, int | None, uuid.UUID, datetime.datetime),
        *(list[int], list[str], set[Cell], tuple[int, int], tuple[int, ...], dict[Cell, Team]),
        *(Tree, Box[int], Box[str], Cell, Options, Team, Literal[1], Literal["1"], Position),
        *(Annotated[int, Meta(ge=0)], Annotated[int, Meta(gt=0)], msgspec.Raw),
    ]
    assert len({of(("field", one)).fingerprint for one in annotations}) == len(annotations)


@pytest.mark.parametrize("annotation", [Team, NewType("Id", int), Annotated[int, Meta(title="t")]])
def test_a_key_may_be_any_kind_of_int(annotation):
    assert tw.MessageType(defstruct("Move", [("id", annotation)]), key="id").key == "id"


def test_the_fingerprint_never_changes_between_releases():
    schema = game(chat={"pipeline": [tw.Compress()]}, extra=[Tree])
    assert schema.fingerprint == "pagl7pethtg4effoek26fafbrvzpmbpq"


def test_the_fingerprint_ignores_order_modules_and_documentation():
    schema = game()
    backwards = tw.Schema("caves", channels=schema.channels[::-1], messages=schema.messages[::-1])
    assert backwards.fingerprint == schema.fingerprint
    one = of(("a", Literal[1, 2] | str), ("b", Annotated[float, Meta(ge=0)]), module="client")
    other = of(("b", Annotated[float, Meta(ge=0.0, title="B")]), ("a", str | Literal[2, 1]))
    assert one.fingerprint == other.fingerprint


def test_the_fingerprint_ignores_local_settings():
    local = {"priority": 3, "resend_interval": 1, "packet_budget": 99, "pipeline": [Meter()]}
    assert game(chat=local).fingerprint == game().fingerprint


def test_nested_types_that_share_a_name_are_told_apart():
    def pair(kind):
        return of(("a", defstruct("P", [("x", int)])), ("b", defstruct("P", [("x", kind)])))

    assert pair(int).fingerprint == pair(int).fingerprint != pair(str).fingerprint


@pytest.mark.parametrize(
    ("ours", "theirs", "text"),
    [
        (game(), game(2), "'caves' version 1 here, 'caves' version 2 there"),
        (game(), None, "'caves' version 1 here, no schema there"),
        (game(), game(chat={"capacity": 2}), "'chat': capacity is 1024 here but 2 there"),
        (game(), game(chat={"delivery": STATE}), "'chat': delivery is RELIABLE here"),
        (game(), game(chat={"pipeline": [tw.Compress()]}), "(Compress) exists only there"),
        (game(extra=[Tree]), game(), "Type Tree exists only here"),
        (game(), game(rules={"sender": "server"}), "Position: sender is any here but server"),
        (game(), game(rules={"max_size": 64}), "Position: max_size (64)"),
        (game(), game(rules={"max_rate": 5}), "Position: max_rate (5.0)"),
        (game(), game(rules={"key": None}), "Position: key (id) exists only here"),
        (of(("x", int)), of(("x", float)), "Move: field x is int here but float there"),
        (of(("x", int)), of(("x", int), rename="upper"), "field X (int) exists only there"),
        (of(), of(tag=7), "tag (type=7)"),
        (of("x", "y", array_like=True), of("y", "x", array_like=True), "x, y here but y, x"),
        (of(("x", int, 1), omit_defaults=True), of(("x", int, 2), omit_defaults=True), "int = 2"),
        (of(("x", Literal[*range(99)])), of(("x", Literal[*range(100)])), "98, 99] there"),
    ],
)
def test_a_mismatch_says_what_differs(ours, theirs, text):
    assert layout(ours).fingerprint != layout(theirs).fingerprint
    assert text in explain(ours, theirs)


@pytest.mark.parametrize(("count", "text"), [(100, "differs"), (500, "too large to compare")])
def test_a_huge_schema_is_abridged_but_still_told_apart(count, text):
    types = [defstruct(f"T{index:0120}", [("f" * 600, int)]) for index in range(count)]
    ours, theirs = (
        tw.Schema("caves", messages=[*types, defstruct("Move", [("x", kind)])])
        for kind in (int, str)
    )
    assert len(layout(ours).outline) <= 60_000
    assert ours.fingerprint != theirs.fingerprint
    assert text in explain(ours, theirs)


OUTLINE = layout(game()).outline
words = st.sampled_from(["type Chat", "field text", "\x1b[2J\n" * 99, "ß\u200d"]) | st.text()
forged = st.tuples(
    st.just(1),
    words,
    st.integers(-(2**63), 2**64 - 1),
    st.none() | st.dictionaries(words, st.dictionaries(words, words, max_size=4), max_size=4),
    st.dictionaries(words, st.binary(), max_size=2),
).map(msgspec.msgpack.encode)
damaged = st.builds(
    lambda at, junk: OUTLINE[:at] + junk + OUTLINE[at + 1 :],
    st.integers(0, len(OUTLINE)),
    st.binary(max_size=2),
)


@given(forged | damaged | st.just(b"\x91" * 59_000))
def test_any_outline_gives_a_short_printable_text(theirs):
    text = differences(OUTLINE, theirs)
    assert "'caves' version 1 here" in text
    assert text.isprintable()
    assert len(text) < 500


def test_differences_that_do_not_fit_are_counted():
    text = explain(of(*(f"field{index}" for index in range(50))), of())
    assert len(text) < 500
    assert text.endswith(f" And {50 - text.count('exists only here')} more.")
