"""Everything that crosses the wire, and the promise that each message needs.

The annotations are the server's first line of defence. tickwire checks every field on receipt and
disconnects a peer that breaks a bound, so the game never sees a NaN or a stick pushed to 1000.
"""

import math
from typing import Annotated

from msgspec import Meta, Struct

import tickwire as tw
from tickwire import sync

WIDTH, HEIGHT = 1280, 664
STARS_SIZE = (WIDTH // 2, HEIGHT // 2)
CLOUDS_SIZE = (10, 6)
MAX_PLAYERS = 8
MAX_NAME = 12
MAX_CHAT = 60
TICK_RATE = 60
SILENCE = 20.0  # seconds without a packet, after which a connection counts as lost
HOLD_SEAT = 60.0  # for how much longer the server then keeps that player's ship and score

Axis = Annotated[int, Meta(ge=-1, le=1)]
Angle = Annotated[float, Meta(ge=-math.pi, le=math.pi)]
Moment = Annotated[float, Meta(ge=-1e9, le=1e9)]  # on the server's clock
Colour = Annotated[int, Meta(ge=0, lt=MAX_PLAYERS)]
Pixels = Annotated[float, sync.Smooth(step=0.5)]
Line = Annotated[str, Meta(max_length=MAX_CHAT)]


def printable(text: str) -> str:
    """`text` without the control characters that would upset a font or a terminal."""
    return "".join(filter(str.isprintable, text))


class Record(Struct, frozen=True, array_like=True):
    """Goes on the wire as a list of values, without the names of its fields."""


# From client to server. A client says what its player pressed, and never where its ship is.


class Command(Record, frozen=True):
    """The controls during one tick."""

    x: Axis = 0
    y: Axis = 0
    aim: Angle = 0.0
    fire: bool = False
    dash: bool = False


class Say(Record, frozen=True):
    text: Line


# From server to client.


class Wall(Record, frozen=True):
    left: int
    top: int
    right: int
    bottom: int


class Level(Record, frozen=True):
    """The map. Its sky is two images of one byte a pixel, which make it a real download."""

    name: Line
    walls: tuple[Wall, ...]
    clouds: bytes
    stars: bytes

    def __post_init__(self) -> None:  # runs on receipt too
        if (len(self.clouds), len(self.stars)) != (math.prod(CLOUDS_SIZE), math.prod(STARS_SIZE)):
            raise ValueError("the sky has the wrong size")


class Hit(Record, frozen=True):
    shooter: int
    victim: int
    x: int
    y: int
    fatal: bool


class Score(Record, frozen=True):
    id: int
    name: Line
    colour: Colour
    points: int
    away: bool


class Scoreboard(Record, frozen=True):
    scores: tuple[Score, ...]  # the leader first
    playing: bool  # False in the pause between rounds
    until: Moment
    code: Line | None = None  # the join code, so that any player can pass it on


class Chat(Record, frozen=True):
    name: Line  # empty for the server's own announcements
    colour: Colour
    text: Line


# Entities. The server changes them in place, and `tickwire.sync` sends what has changed.


class Ship(Struct):
    """Others get what it takes to draw it. Its owner gets all that prediction needs, exactly."""

    player: int
    colour: Colour
    x: Pixels = 0.0
    y: Pixels = 0.0
    aim: Annotated[float, sync.Smooth(step=math.tau / 360, wrap=math.tau)] = 0.0
    health: int = 0
    away: bool = False  # its player has lost the connection, so bullets pass through it
    vx: Annotated[float, sync.OwnerOnly] = 0.0
    vy: Annotated[float, sync.OwnerOnly] = 0.0
    reload: Annotated[int, sync.OwnerOnly] = 0  # ticks until it can fire
    recharge: Annotated[int, sync.OwnerOnly] = 0  # ticks until it can dash
    power: Annotated[int, sync.OwnerOnly] = 0  # ticks of triple shot that are left


class Bullet(Struct):
    colour: Colour
    x: Pixels
    y: Pixels
    angle: float  # not Smooth, because a bounce is sudden
    bounces: int = 1


class Prize(Struct):
    x: int
    y: int


ARENA = tw.Schema(
    "arena",
    version=2,
    entities=[Ship, Bullet, Prize],
    input=Command,
    tick_rate=TICK_RATE,
    channels=[
        tw.Channel("hits", tw.Delivery.RELIABLE_UNORDERED),
        tw.Channel("scores", tw.Delivery.RELIABLE_SEQUENCED),
        tw.Channel("chat", tw.Delivery.RELIABLE, capacity=64),
        tw.Channel("map", tw.Delivery.RELIABLE, priority=-1),
    ],
    messages=[
        tw.MessageType(Say, channel="chat", sender="client", max_size=256, max_rate=2),
        tw.MessageType(Level, channel="map", sender="server"),
        tw.MessageType(Hit, channel="hits", sender="server"),
        tw.MessageType(Scoreboard, channel="scores", sender="server"),
        tw.MessageType(Chat, channel="chat", sender="server"),
    ],
)
