"""A schema with every kind of field. `every_field.generated.ts` is made from it:

tickwire schema web/test/schema/every_field.py:GAME \
    --typescript web/test/schema/every_field.generated.ts
"""

import datetime as dt
import enum
import uuid
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, NamedTuple, NotRequired, TypedDict, TypeVar

import msgspec
import numpy as np
import pygame
from msgspec import UNSET, Meta, Struct, UnsetType

import tickwire as tw
from tickwire.sync import OwnerOnly, Smooth

T = TypeVar("T")
NASTY = "\"'`${x}\\ */ \u2028\u2029\n</script>\0 \U0001f600"


class Team(enum.Enum):
    """Which side a player is on."""

    RED = "red"
    BLUE = "blue"
    AZURE = "blue"  # noqa: PIE796


class Level(enum.IntEnum):
    LOW = -1
    ZERO = 0
    HUGE = 2**62


class Rights(enum.Flag):
    KICK = 1
    BAN = 4


class Bits(enum.IntFlag):
    ONE = 1


class Numbers(Struct):
    whole: int
    real: float
    truth: bool
    nothing: None
    percent: Annotated[int, Meta(ge=0, le=100, description="Of the whole.")]
    tens: Annotated[int, Meta(gt=-50, lt=50, multiple_of=10)]
    account: Annotated[int, Meta(ge=0, le=2**63 - 1)]
    fraction: Annotated[float, Meta(gt=0, lt=1)]
    halves: Annotated[float, Meta(ge=-4, le=4, multiple_of=0.5)]


class Texts(Struct):
    text: str
    short: Annotated[str, Meta(min_length=1, max_length=3)]
    word: Annotated[str, Meta(pattern=r"^\w*$")]
    blob: bytes
    buffer: Annotated[bytearray, Meta(min_length=1, max_length=2)]
    view: memoryview


class Choices(Struct):
    team: Team
    level: Level
    rights: Rights
    bits: Bits
    mode: Literal["a", "b", 1, None]


class Moments(Struct):
    any_time: dt.datetime
    aware: Annotated[dt.datetime, Meta(tz=True)]
    naive: Annotated[dt.datetime, Meta(tz=False)]
    day: dt.date
    hour: dt.time
    local: Annotated[dt.time, Meta(tz=False)]
    span: dt.timedelta
    id: uuid.UUID
    price: Decimal


class Cell(NamedTuple):
    x: int
    y: int = 0


class Stats(TypedDict):
    kills: int
    note: NotRequired[str]


class Key(Struct, frozen=True):
    number: int


class Containers(Struct):
    items: Annotated[list[int], Meta(min_length=1, max_length=20)]
    pair: tuple[int, str]
    empty: tuple[()]
    floats: tuple[float, ...]
    tags: Annotated[set[str], Meta(max_length=3)]
    teams: frozenset[Team]
    scores: dict[int, float]
    names: Annotated[dict[str, list[str | None]], Meta(max_length=2)]
    grid: dict[tuple[int, int], Team]
    keyed: dict[Key, bool]
    cell: Cell
    stats: Stats


class Circle(Struct, tag=True):
    radius: float


class Square(Struct, tag="box", rename="camel"):
    side_length: float = 1.0


class Walk(Struct, tag=1, array_like=True):
    steps: int


class Wait(Struct, tag=2, array_like=True, forbid_unknown_fields=True):
    pass


class Unions(Struct):
    shape: Circle | Square | None
    order: Walk | Wait | Stats
    scalar: int | float | str | bool | None
    small: Annotated[int, Meta(le=1)] | float
    mixed: Literal[1, 2] | Literal["x"] | list[int] | Circle
    money: Decimal | int
    when: dt.datetime | msgspec.msgpack.Ext


class Untyped(Struct):
    anything: Any
    thing: object
    members: set[Any]
    table: dict
    ext: msgspec.msgpack.Ext
    raw: msgspec.Raw


class Tree(Struct):
    children: list["Tree"] = []


class Box(Struct, Generic[T]):
    value: T


@dataclass
class Crate(Generic[T]):
    values: list[T] = field(default_factory=list)


class Generics(Struct):
    number: Box[int]
    text: Box[str]
    crate: Crate[Team]


@dataclass
class Defaults:
    needed: int
    count: int = 3
    team: Team = Team.BLUE
    maybe: str | None = None
    bag: list[int] = field(default_factory=list)
    place: pygame.Vector2 = field(default_factory=lambda: pygame.Vector2(1, 2))
    words: frozenset[str] = frozenset("abcdefgh")
    fresh: uuid.UUID = field(default_factory=uuid.uuid4)


class Sparse(Struct, omit_defaults=True, forbid_unknown_fields=True):
    count: int = 0
    bag: list[int] = []
    unset: int | UnsetType = UNSET
    invalid: Annotated[str, Meta(min_length=1)] = ""


class Move(Struct, array_like=True, omit_defaults=True):
    id: int
    x: float = 0.0
    y: float = 0.0


class Hex:
    def __init__(self, q, r):
        self.q, self.r = q, r


class Libraries(Struct):
    hex: Hex | None
    place: pygame.Vector2
    point: pygame.Vector3
    rect: pygame.Rect
    color: pygame.Color
    array: np.ndarray


class Map(Struct):
    """Its name is one of JavaScript's own. */ throw new Error(); /*

    @ts-expect-error
    """

    tiles: dict[int, int]


Odd = enum.Enum("Odd", {"__proto": "__proto__", "a b": NASTY, "constructor": "toString"})
Loose = TypedDict("Loose", {"__proto__": int, "$type": str, NASTY: NotRequired[int], "1": int})
Twin = msgspec.defstruct("Circle", [("radius", int)], tag="twin")
Quoted = msgspec.defstruct('a"b */', [("x", int)])
Hostile = msgspec.defstruct(
    "delete",
    [
        ("__proto__", Loose),
        ("default", Odd),
        ("名前", Literal[NASTY]),
        ("twins", Circle | Twin),
        ("quoted", Quoted),
        ("constructor", Annotated[str, Meta(description=NASTY)], NASTY),
        ("valueOf", int | UnsetType, UNSET),
    ],
    rename={"default": "a'\u2028 */"},
)


class Notice(Struct):
    text: str


class Buy(Struct):
    item: str
    amount: int = 1


class Ship(Struct):
    x: Annotated[float, Meta(ge=0), Smooth(step=0.5)]
    angle: Annotated[float, Smooth(wrap=360)] = 0.0
    name: str = ""
    alive: bool = True
    gold: Annotated[int, OwnerOnly] = 0


class Steer(Struct):
    turn: float = 0.0


ANY_WAY = [
    *(Numbers, Texts, Choices, Moments, Containers, Unions, Untyped, Tree, Generics),
    *(Defaults, Sparse, Libraries, Map, Hostile, Circle, Walk),
]
GAME = tw.Schema(
    "caves \"'`${x}\\ */",
    3,
    channels=[
        tw.Channel("bulk", tw.Delivery.RELIABLE, pipeline=[tw.Compress()], priority=-1),
        tw.Channel("__proto__", tw.Delivery.UNRELIABLE_SEQUENCED, capacity=8, max_age=0.5),
    ],
    messages=[
        *ANY_WAY,
        tw.MessageType(Move, channel="__proto__", key="id"),
        tw.MessageType(Notice, sender="server", max_size=100, max_rate=2),
        tw.MessageType(Buy, sender="client", max_size=40, max_rate=5),
    ],
    converters=[tw.Converter(Hex, tuple[int, int], lambda at: (at.q, at.r), lambda at: Hex(*at))],
    entities=[Ship],
    input=Steer,
    tick_rate=20,
)
