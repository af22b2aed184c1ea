"""Frames on their way out: cutting them, collecting them for a packet, and tracking them.

The sender keeps its records by frame, not by message, however many messages a frame holds.
"""

from typing import Final, final

from mypy_extensions import mypyc_attr

from tickwire_transports.channels.message import Message, write_header
from tickwire_transports.frames import FRAGMENT
from tickwire_transports.wire import BYTE, varint

_ACK_ROOM: Final = 16  # so that a full fragment can share its packet with a short ack block
_FRAGMENT_FIELDS: Final = 8  # at most: the fragment size and index


@final
@mypyc_attr(acyclic=True)
class Fragmenter:
    """Cuts one message into FRAGMENT frames, each of which fits in `room` bytes."""

    def __init__(self, lane: int, number: int, message: Message, room: int, now: float) -> None:
        prefix = BYTE[FRAGMENT] + BYTE[lane] + varint(number) + write_header(message)
        self.number = number
        self.message = message
        self.fragment_size = room - len(prefix) - _FRAGMENT_FIELDS - _ACK_ROOM
        self.count = (len(message.data) + self.fragment_size - 1) // self.fragment_size
        self.unacknowledged = self.count
        self.index = 0  # of the next fragment
        self.progressed_at = now
        self._prefix = prefix + varint(self.fragment_size)

    def next_size(self) -> int:
        remaining = len(self.message.data) - self.index * self.fragment_size
        return len(self._prefix) + len(varint(self.index)) + min(self.fragment_size, remaining)

    def next_frame(self, now: float) -> bytes:
        start = self.index * self.fragment_size
        chunk = self.message.data[start : start + self.fragment_size]
        frame = b"%b%b%b" % (self._prefix, varint(self.index), chunk)
        self.index += 1
        self.progressed_at = now
        return frame


@final
@mypyc_attr(acyclic=True)
class SentFrame:
    """An encoded MESSAGES, FRAGMENT or feedback frame. A resend repeats the same bytes."""

    def __init__(self, lane: int, data: bytes, reliable: bool) -> None:
        self.lane = lane
        self.data = data
        self.reliable = reliable
        self.first = 0  # the number of its first message
        self.messages = 0  # how many whole messages it holds
        self.cost = 0
        self.fragmenter: Fragmenter | None = None
        self.receipts: list[int] | None = None  # unreliable only: these fail if it is lost
        self.watched = False  # counted by the `StallTimer`
        self.acknowledged = False
        self.queued = False  # waiting for its turn to be sent, or sent again
        self.sends = 0
        self.sent_at = 0.0
        self.packet_number = -1  # of the latest packet that carried it


@final
@mypyc_attr(acyclic=True, free_list_len=1)
class PacketBuilder:
    """Collects the frames for one packet, or for one write to the QUIC streams."""

    def __init__(self, capacity: int, room: int, now: float) -> None:
        self.capacity = capacity  # the room that it would have with nothing in it
        self.room = room
        self.now = now
        self.frames: list[SentFrame] = []
        self.with_bulk = True  # bulk lanes may add to it
        self.urgent = False  # the packet should ask for an immediate ack
        self.capped = False  # it holds a channel that limits its bytes or messages per packet

    def fits(self, size: int) -> bool:
        """An empty packet takes any frame: one made before the packet size fell is too large."""
        return size <= self.room or self.room == self.capacity

    def add(self, frame: SentFrame) -> None:
        self.frames.append(frame)
        self.room -= len(frame.data)
        frame.sends += 1
        frame.sent_at = self.now
