"""Checks one direction of one connection: records what was sent, and verifies what arrives.

A message starts with its number. Numbers rise through a whole run, so a lower one was sent earlier.
"""

from collections import deque
from typing import NamedTuple

import tickwire as tw
from tickwire import Delivery


class Numbering(tw.Stage):
    """Refuses a message unless it has seen all the earlier ones, once each."""

    def __init__(self) -> None:
        self._sent = self._received = 0

    def outgoing(self, data: bytes) -> bytes:
        self._sent += 1
        return data + self._sent.to_bytes(4, "big")

    def incoming(self, data: bytes) -> bytes:
        self._received += 1
        if data[-4:] != self._received.to_bytes(4, "big"):
            raise ValueError("the stages are out of step")
        return data[:-4]


def _schema(version: int, capacity: int, *added: tw.Channel) -> tw.Schema:
    channels = [
        *added,
        tw.Channel("narrow", Delivery.RELIABLE, capacity=capacity, priority=1),
        tw.Channel("packed", Delivery.RELIABLE_UNORDERED, pipeline=[tw.Compress()]),
        tw.Channel("staged", Delivery.RELIABLE, pipeline=[tw.Compress(), Numbering()]),
    ]
    return tw.Schema("soak", version, channels=channels, oldest=1)


SCHEMA = _schema(1, 16)
# The later version's new channel sorts first, so the two number the shared ones differently.
VERSIONS = [SCHEMA, _schema(2, 24, tw.Channel("added", Delivery.UNRELIABLE))]


class Broken(Exception):
    """A promise was not kept."""


class Lane(NamedTuple):
    name: str
    ordered: bool  # all arrive, in order
    complete: bool  # all arrive
    sequenced: bool
    reliable: bool


def _lane(name: str, delivery: Delivery) -> Lane:
    return Lane(
        name,
        delivery is Delivery.RELIABLE,
        delivery in (Delivery.RELIABLE, Delivery.RELIABLE_UNORDERED),
        delivery in (Delivery.RELIABLE_SEQUENCED, Delivery.UNRELIABLE_SEQUENCED),
        delivery not in (Delivery.UNRELIABLE, Delivery.UNRELIABLE_SEQUENCED),
    )


LANES = [_lane(delivery.name.lower(), delivery) for delivery in Delivery] + [
    _lane(channel.name, channel.delivery) for channel in SCHEMA.channels
]


class Flow:
    def __init__(self) -> None:
        self.arrived = 0
        self.receipts = 0
        self._missing: dict[int, tuple[bytes, Lane, int | None]] = {}
        self._order: dict[str, deque[int]] = {lane.name: deque() for lane in LANES}
        self._newest_sent: dict[int | None, int] = {}  # of the reliable sequenced, by key
        self._newest: dict[tuple[str, int | None], int] = {}
        self._unsettled: dict[int, Lane] = {}
        self._unconfirmed: list[int] = []  # reliable, and yet unconfirmed

    def sent(self, number: int, message: bytes, lane: Lane, key: int | None, receipt: bool) -> None:
        self._missing[number] = (message, lane, key)
        if lane.ordered:
            self._order[lane.name].append(number)
        elif lane.sequenced and lane.reliable:
            self._newest_sent[key] = number
        if receipt:
            self._unsettled[number] = lane

    def received(self, message: bytes, channel: str) -> None:
        number = int.from_bytes(message[:4], "big")
        entry = self._missing.pop(number, None)
        if entry is None:
            raise Broken(f"message {number} on {channel} came twice, or was never sent")
        expected, lane, key = entry
        if message != expected or channel != lane.name:
            raise Broken(f"message {number} of {lane.name} came altered, on {channel}")
        if lane.ordered:
            due = self._order[channel].popleft()
            if due != number:
                raise Broken(f"message {number} on {channel} came before {due}")
        elif lane.sequenced:
            if self._newest.get((channel, key), -1) > number:
                raise Broken(f"message {number} on {channel} came after a newer one")
            self._newest[channel, key] = number
        self.arrived += 1

    def settled(self, number: int, delivered: bool) -> None:
        lane = self._unsettled.pop(number, None)
        if lane is None:
            raise Broken(f"receipt {number} came twice, or was never asked for")
        if delivered and number in self._missing:
            raise Broken(f"message {number} on {lane.name} was Delivered before any poll had it")
        if lane.complete and not delivered:
            self._unconfirmed.append(number)
        self.receipts += 1

    def owed(self, unreliable_too: bool = False) -> list[int]:
        """The messages that must still arrive, if the connection lasts."""
        newest = set(self._newest_sent.values())
        return [
            number
            for number, (_, lane, _) in self._missing.items()
            if lane.complete
            or number in newest
            or (unreliable_too and not lane.reliable and not lane.sequenced)
        ]

    def drained(self, unreliable_too: bool) -> bool:
        """Whether all has arrived, and been answered. Only for a connection that is still up."""
        if self._unconfirmed:
            raise Broken(f"reliable message {self._unconfirmed[0]} was Unconfirmed on a live link")
        waiting = self._unsettled or any(self._order.values())
        return not waiting and not self.owed(unreliable_too)

    def check_receipts(self) -> None:
        if self._unsettled:
            raise Broken(f"{len(self._unsettled)} receipts had not come by Disconnected")
