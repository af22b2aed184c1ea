"""The game of the replica's tests. game.generated.ts is made from `GAME`."""

from dataclasses import dataclass, field
from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType, defstruct

import tickwire as tw
from tickwire import sync


class Ship(Struct):
    x: Annotated[float, sync.Smooth(step=1 / 16)] = 0.0
    angle: Annotated[float, sync.Smooth(wrap=360)] = 0.0
    hp: Annotated[int, Meta(ge=0)] = 100
    ammo: Annotated[int, sync.OwnerOnly] = 9
    at: Annotated[tuple[float, float], sync.Smooth()] = (0.0, 0.0)
    size: Annotated[int, sync.Smooth()] = 0
    fuel: Annotated[float, Meta(ge=0, le=1), sync.Smooth(step=0.375)] = 0.0


@dataclass
class Chest:
    name: str = ""
    rows: list[list[int]] = field(default_factory=list)
    locked: bool = False
    code: Annotated[str, sync.OwnerOnly] = "?"


class Sign(Struct, rename="upper"):
    text: str | UnsetType = UNSET


class Move(Struct):
    dx: Annotated[int, Meta(ge=-1, le=1)] = 0
    aim: float = 0.0
    note: str = ""


class Boom(Struct):
    id: int


def schema(version, entities):
    return tw.Schema("caves", version, messages=[Boom], oldest=1, entities=entities, input=Move)


GAME = schema(1, [Ship, Chest, Sign])

# The next version has a new entity type. Its Chest has gained a field, and lost `locked`.
Bat = defstruct("Bat", [("wings", int, 2)])
NewChest = defstruct(
    "Chest",
    [
        ("weight", int, 0),
        ("name", str, ""),
        ("rows", list[list[int]], []),
        ("code", Annotated[str, sync.OwnerOnly], "?"),
    ],
)
NEXT_GAME = schema(2, [Bat, Ship, NewChest, Sign])
