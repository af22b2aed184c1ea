"""Everything that crosses the wire, and the promise that each message needs.

The annotations are the server's first line of defence. tickwire checks every field on receipt and
disconnects a peer that breaks a bound, so the game never sees a NaN or a stick pushed to 1000.
"""

import math
from typing import Annotated

from msgspec import Meta, Struct

import tickwire as tw

WIDTH, HEIGHT = 1280, 664
STARS_SIZE = (WIDTH // 2, HEIGHT // 2)
CLOUDS_SIZE = (10, 6)
MAX_PLAYERS = 8
MAX_NAME = 12
MAX_CHAT = 60
MAX_COMMANDS = 16

Axis = Annotated[int, Meta(ge=-1, le=1)]
Angle = Annotated[float, Meta(ge=-math.pi, le=math.pi)]  # a bare float would let NaN through
Moment = Annotated[float, Meta(ge=-1e9, le=1e9)]  # on the server's clock
Colour = Annotated[int, Meta(ge=0, lt=MAX_PLAYERS)]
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


class Inputs(Record, frozen=True):
    """The commands that the server has not confirmed, so that a lost packet costs nothing."""

    first: Annotated[int, Meta(ge=1, le=2**31)]  # the number of commands[0]
    commands: Annotated[tuple[Command, ...], Meta(max_length=MAX_COMMANDS)]
    seeing: Moment  # the moment at which the client is drawing the other ships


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


class Ship(Record, frozen=True):
    """All that prediction needs, at full precision. Only its owner is sent it."""

    x: float
    y: float
    health: int
    vx: float = 0.0
    vy: float = 0.0
    aim: float = 0.0
    reload: int = 0  # ticks until it can fire
    recharge: int = 0  # ticks until it can dash
    power: int = 0  # ticks of triple shot that are left


class Pose(Record, frozen=True):
    """Enough to draw a ship or a bullet, in whole pixels and degrees."""

    id: int
    colour: Colour
    x: int
    y: int
    degrees: int
    health: int = 0


class Snapshot(Record, frozen=True):
    """The world at one tick. It stands alone, so a lost one is never worth sending again."""

    time: Moment
    confirmed: int  # the number of this client's last command that `you` includes
    you: Ship
    ships: tuple[Pose, ...]
    bullets: tuple[Pose, ...]
    prize: tuple[int, int] | None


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


class Scoreboard(Record, frozen=True):
    scores: tuple[Score, ...]  # the leader first
    playing: bool  # False in the pause between rounds
    until: Moment


class Chat(Record, frozen=True):
    name: Line  # empty for the server's own announcements
    colour: Colour
    text: Line


ARENA = tw.Schema(
    "arena",
    version=1,
    channels=[
        tw.Channel("inputs", tw.Delivery.UNRELIABLE_SEQUENCED, priority=1),
        tw.Channel("state", tw.Delivery.UNRELIABLE_SEQUENCED, priority=1),
        tw.Channel("hits", tw.Delivery.RELIABLE_UNORDERED),
        tw.Channel("scores", tw.Delivery.RELIABLE_SEQUENCED),
        tw.Channel("chat", tw.Delivery.RELIABLE, capacity=64),
        tw.Channel("map", tw.Delivery.RELIABLE, priority=-1),
    ],
    messages=[
        tw.MessageType(Inputs, channel="inputs", sender="client", max_size=512, max_rate=90),
        tw.MessageType(Say, channel="chat", sender="client", max_size=256, max_rate=2),
        tw.MessageType(Level, channel="map", sender="server"),
        tw.MessageType(Snapshot, channel="state", sender="server"),
        tw.MessageType(Hit, channel="hits", sender="server"),
        tw.MessageType(Scoreboard, channel="scores", sender="server"),
        tw.MessageType(Chat, channel="chat", sender="server"),
    ],
)
