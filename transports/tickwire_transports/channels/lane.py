"""A channel's queue of unsent messages, and how it is cut into pieces.

Messages are numbered as they leave the queue, so one that is dropped or replaced leaves no gap.
"""

from typing import Final

from tickwire_transports.channels.ledger import Ledger
from tickwire_transports.channels.message import (
    NO_KEY,
    NOTHING,
    OVERHEAD,
    Message,
    write_header,
)
from tickwire_transports.channels.sent_frames import PacketBuilder, SentFrame, Transfer
from tickwire_transports.frames import MESSAGES
from tickwire_transports.settings import SHARED_SIZE, UNLIMITED, ChannelSpec
from tickwire_transports.wire import BYTE, varint

_RUN_HEADER: Final = 12  # at most: kind, lane, first number, count


class Lane:
    def __init__(self, number: int, spec: ChannelSpec, ledger: Ledger) -> None:
        self.number = number
        self.spec = spec
        self.ledger = ledger
        self.held = 0  # messages that count against the capacity
        self.used = 0  # and what they cost
        self.streamed = False  # a stream carries it, and does its own resending
        self.listed = False  # among those that the sender looks after
        self.scheduled = False
        self.passed_over = 0
        self.queue: list[Message] = []
        self.head = 0  # everything in `queue` before this has left
        self.trimmed = 0  # how many have been cut from the front of `queue`
        self.transfer: Transfer | None = None
        self._places: dict[int, int] = {}  # by key, the unsent message that may be replaced
        self.next_number = 0
        self._prefix = BYTE[MESSAGES] + BYTE[number]
        self._last_header = b""
        self._last_size = self._last_tag = -1

    def ready(self) -> bool:
        """Whether an empty packet would get anything."""
        raise NotImplementedError

    def fill(self, builder: PacketBuilder) -> None:
        raise NotImplementedError

    def push(self, message: Message) -> None:
        self.ledger.charge(message)
        self.used += len(message.data) + OVERHEAD
        self.held += 1
        if message.key != NO_KEY and self.spec.sequenced:
            place = self._places.get(message.key, -1)
            if place >= 0:
                replaced = self.queue[place - self.trimmed]
                self.queue[place - self.trimmed] = message
                self.release(replaced)
                self.ledger.count_drop(replaced.receipt)
                return
            self._places[message.key] = self.trimmed + len(self.queue)
        self.queue.append(message)

    def replaces(self, key: int) -> bool:
        return key in self._places

    def pin(self, place: int) -> None:
        """Keep the message at that place in `queue` from being replaced."""
        key = self.queue[place].key
        if key != NO_KEY and self._places.get(key, -1) == self.trimmed + place:
            del self._places[key]

    def pop(self) -> Message:
        message = self.queue[self.head]
        self.pin(self.head)
        self.queue[self.head] = NOTHING
        self._advance(self.head + 1)
        return message

    def _advance(self, head: int) -> None:
        self.head = head
        if head == len(self.queue):
            self.queue.clear()
        elif head > 256 and head * 2 > len(self.queue):
            del self.queue[:head]
        else:
            return
        self.trimmed += head
        self.head = 0

    def _header(self, message: Message) -> bytes:
        """Games send runs of like messages, so the last header usually serves again."""
        if message.key != NO_KEY or message.receipt:
            return write_header(message)
        if len(message.data) != self._last_size or message.tag != self._last_tag:
            self._last_size = len(message.data)
            self._last_tag = message.tag
            self._last_header = write_header(message)
        return self._last_header

    def release(self, message: Message) -> None:
        self.held -= 1
        self.used -= len(message.data) + OVERHEAD
        self.ledger.refund(message)

    def release_run(self, frame: SentFrame) -> None:
        self.held -= frame.messages
        self.used -= frame.cost
        self.ledger.refund_small(frame.cost)

    def begin_transfer(self, builder: PacketBuilder) -> bool:
        """If the next message is too large for any batch, start to send it in fragments."""
        message = self.queue[self.head]
        size = len(message.data)
        if (
            size <= SHARED_SIZE
            and size + len(self._header(message)) <= builder.capacity - _RUN_HEADER
        ):
            return False
        self.transfer = Transfer(
            self.number, self.next_number, self.pop(), builder.capacity, builder.now
        )
        self.next_number += 1
        return True

    def cut_fragment(self, transfer: Transfer, builder: PacketBuilder) -> SentFrame | None:
        if transfer.next_size() > builder.room:
            return None
        frame = SentFrame(self.number, transfer.next_frame(builder.now), self.spec.reliable)
        frame.transfer = transfer
        frame.first = transfer.number
        if transfer.index == transfer.count:
            self.transfer = None
        return frame

    def cut_run(self, builder: PacketBuilder, most: int, credit: int) -> SentFrame | None:
        """Up to `most` whole messages that cost at most `credit`, as one frame."""
        spec = self.spec
        queue = self.queue
        parts = [self._prefix, varint(self.next_number), b""]
        alike = [b""]  # the latest messages, which all have the header `common`
        common = b""
        receipts: list[int] | None = None
        room = builder.room - _RUN_HEADER
        share = spec.bytes_per_packet
        most = min(min(most, spec.messages_per_packet), len(queue) - self.head)
        count = cost = 0
        while count < most:
            message = queue[self.head + count]
            size = len(message.data)
            header = self._header(message)
            room -= size + len(header)
            share -= size
            if room < 0 or (share < 0 and count) or cost + size + OVERHEAD > credit:
                break
            if size > SHARED_SIZE:
                break
            if header is not common:
                if count:
                    parts.append(common.join(alike))
                    alike = [b""]
                common = header
            alike.append(message.data)
            if message.key != NO_KEY:
                self.pin(self.head + count)
            if message.receipt and not spec.reliable:
                receipts = receipts or []
                receipts.append(message.receipt)
            cost += size + OVERHEAD
            count += 1
        if not count:
            return None
        if spec.bytes_per_packet != UNLIMITED or spec.messages_per_packet != UNLIMITED:
            builder.rationed = True
        parts[2] = varint(count)
        parts.append(common.join(alike))
        frame = SentFrame(self.number, b"".join(parts), spec.reliable)
        frame.first = self.next_number
        frame.messages = count
        frame.cost = cost
        frame.receipts = receipts
        self.next_number += count
        self._advance(self.head + count)
        return frame
