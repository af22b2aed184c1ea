"""The schema of the client's tests. `tickwire schema` makes game.generated.ts from it."""

from msgspec import Struct

import tickwire as tw


class Note(Struct):
    number: int
    key: int = 0
    pad: bytes = b""


class Command(Struct):
    name: str
    amount: int = 0


class Report(Struct):
    notes: dict[str, list[tuple[int, int, int]]]  # by channel: number, key and CRC-32 of the pad
    log: list[str]
    time: float


class Shout(Struct):
    number: int


class Patched(Struct):
    number: int


MESSAGES = [Note, Command, Report, tw.MessageType(Shout, channel="narrow", max_rate=10)]
CHANNELS = [
    tw.Channel("packed", tw.Delivery.RELIABLE, pipeline=[tw.Compress()]),
    tw.Channel("narrow", tw.Delivery.RELIABLE, capacity=4),
    tw.Channel("first", tw.Delivery.RELIABLE, priority=1, max_messages_per_packet=2),
    tw.Channel("newest", tw.Delivery.UNRELIABLE, capacity=4),
    tw.Channel("oldest", tw.Delivery.UNRELIABLE, capacity=4, overflow=tw.Overflow.DROP_NEWEST),
    tw.Channel("strict", tw.Delivery.UNRELIABLE, capacity=4, overflow=tw.Overflow.FAIL),
]

GAME = tw.Schema("notes", version=2, oldest=1, messages=MESSAGES, channels=CHANNELS)
# What a server may run instead. Its numbers differ: it has another type, and lacks a channel.
PATCHED = tw.Schema(
    "notes",
    version=3,
    oldest=2,
    messages=[*MESSAGES, Patched],
    channels=CHANNELS[:2] + CHANNELS[3:],
)
NEWER = tw.Schema("notes", version=4, oldest=4, messages=MESSAGES, channels=CHANNELS)
OTHER = tw.Schema("chess", messages=[Note])
