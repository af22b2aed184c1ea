"""What a game keeps from one version to the next: keys and schemas. It runs in a `Worker`."""

import datetime
import decimal
import enum
import uuid
from dataclasses import dataclass, field
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypedDict, TypeVar

from msgspec import UNSET, Meta, Struct, UnsetType
from release_game import SCHEMA, Chat, Position

import tickwire as tw
from tickwire import fleet

T = TypeVar("T")


def save_identity(path):
    identity = tw.Identity.generate()
    identity.save(path)
    return identity.fingerprint


def load_identity(path):
    return tw.Identity.load(path).fingerprint


def save_token_key(path):
    fleet.TokenKey.generate().save(path)


def load_token_key(path):
    key = fleet.TokenKey.load(path)
    return key.id, key.export_private("jwk"), key.export_private("pem"), key.export_public()


def issue_token(path, fingerprint):
    key = fleet.TokenKey.load(path)
    return key.export_public(), key.issue(fingerprint, "ann", claims={"team": "red"})


def check_token(public_key, token, fingerprint):
    checker = fleet.TokenChecker(fingerprint, public_key, issued_after=0)
    return checker(tw.Attempt(token, ("127.0.0.1", 1)))


class Team(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Slot(enum.IntEnum):
    HAND = 1
    BELT = 2


class Point(NamedTuple):
    x: float
    y: float = 0.0


class Options(TypedDict, total=False):
    volume: int


class Scalars(Struct):
    flag: bool
    text: str
    data: bytes
    buffer: bytearray
    nothing: None
    anything: Any
    whatever: object
    when: datetime.datetime
    day: datetime.date
    span: datetime.timedelta
    token: uuid.UUID
    price: decimal.Decimal


class Collections(Struct):
    row: list[int]
    pair: tuple[int, str]
    any_length: tuple[float, ...]
    tags: set[str]
    fixed_tags: frozenset[int]
    scores: dict[str, list[int | None]]
    point: Point
    options: Options


class Limited(Struct, forbid_unknown_fields=True):
    health: Annotated[int, Meta(ge=0, le=100, multiple_of=5)]
    speed: Annotated[float, Meta(gt=0.0, lt=9.5, description="Not in the fingerprint.")]
    name: Annotated[str, Meta(min_length=1, max_length=16, pattern="^[a-z\u00e9]+$")]
    team: Team
    slot: Slot
    mode: Literal["duel", "race", 3]


class Sparse(Struct, omit_defaults=True, rename="camel"):
    hit_points: int = 100
    home_team: Team = Team.RED
    nick_name: str | UnsetType = UNSET


class Sword(Struct, tag=True):
    damage: int


class Potion(Struct, tag="drink"):
    heals: int


class Box(Struct, Generic[T]):
    content: T


class Loot(Struct):
    item: Sword | Potion | None
    coins: Box[int]
    notes: Box[str]


@dataclass
class Tree:
    label: str = ""
    children: "list[Tree]" = field(default_factory=list)


class Scramble(tw.Stage):
    pass


class Watch(tw.Stage):
    changes_wire = False


def fingerprints():
    channels = [tw.Channel(f"my {each.name}", each) for each in tw.Delivery]
    pipeline = [Scramble(), Watch(), tw.Compress()]
    tuned = tw.Channel("tuned", tw.Delivery.RELIABLE, capacity=7, priority=2, pipeline=pipeline)
    rules = [
        tw.MessageType(Chat, channel="reliable", max_size=200, sender="client", max_rate=2.5),
        tw.MessageType(Position, key="entity", sender="server", max_rate=60),
    ]
    schemas = {
        "empty": tw.Schema("game"),
        "named": tw.Schema("j\u00e9u \U0001f3b2", 70_000),
        "deliveries": tw.Schema("game", channels=channels),
        "tuned channel": tw.Schema("game", channels=[tuned]),
        "rules": tw.Schema("game", messages=rules),
        "whole game": SCHEMA,
    }
    for cls in Scalars, Collections, Limited, Sparse, Loot, Tree:
        schemas[cls.__name__] = tw.Schema("game", messages=[cls])
    return {name: schema.fingerprint for name, schema in schemas.items()}
