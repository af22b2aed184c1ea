"""A lane's queue of unsent messages, and how they are packed into frames.

- Messages are numbered as they leave the queue, so a dropped or replaced one leaves no gap.
- A message is *buffered*, and counts against its channel's capacity and the send buffer, from
  `push` until it is released: on its ack if it is reliable, or else when it is sent or dropped.
- A lane fragments one message at a time, and starts no other until that one has all gone.
- Small messages with no key or receipt are *packed*: they wait in their wire form, and not in
  `queue`. That lasts while nothing need be decided about any one of them. Then `unpack` moves them
  all to `queue`, so only one of the two ever holds messages.
"""

from collections.abc import Callable
from typing import Final

from tickwire_transports.channels.message import (
    NO_KEY,
    OVERHEAD,
    PLACEHOLDER,
    Message,
    read_message,
    write_header,
)
from tickwire_transports.channels.packed import PackedQueue
from tickwire_transports.channels.receipts import Receipts
from tickwire_transports.channels.send_buffer import SendBuffer
from tickwire_transports.channels.sent_frames import Fragmenter, PacketBuilder, SentFrame
from tickwire_transports.counters import Counters
from tickwire_transports.frames import MESSAGES
from tickwire_transports.settings import SHARED_SIZE, UNLIMITED, ChannelSpec
from tickwire_transports.wire import BYTE, Reader, varint

_MAX_FRAME_HEADER: Final = 12  # at most: kind, lane, first number, count
_MAX_PACKED_SIZE: Final = 1024

# Compiled code would otherwise look these up by name at each call.
_append: Final[Callable[[object, bytes, int], object]] = PackedQueue.append
_take: Final[Callable[[object, bytes, int, int, int], tuple[bytes, int, int]]] = PackedQueue.take


def count_drop(receipt: int, receipts: Receipts, counters: Counters) -> None:
    """Count a message that is dropped unsent, and fail its receipt if it has one."""
    counters.dropped_on_send += 1
    if receipt:
        receipts.fail(receipt)


class Lane:
    """What reliable and unreliable lanes share."""

    def __init__(
        self,
        number: int,
        spec: ChannelSpec,
        buffer: SendBuffer,
        receipts: Receipts,
        counters: Counters,
    ) -> None:
        self.number = number
        self.spec: Final = spec
        self.buffer: Final = buffer
        self.receipts = receipts
        self.counters = counters
        self.buffered = 0  # messages pushed and not yet released
        self.used = 0  # their cost
        self.streamed = False  # a QUIC stream carries it, so QUIC does the resending
        self.bulk = False  # it has a reliable backlog, which can wait for interactive traffic
        self.active = False  # on the sender's list of lanes to visit
        self.scheduled = False  # in a scheduler
        self.skipped = 0  # packets in a row that took nothing from it while it was scheduled
        self.packed = 0  # how many messages are
        self._packed_queue: Final[object] = PackedQueue()
        self._capped = spec.bytes_per_packet != UNLIMITED or spec.messages_per_packet != UNLIMITED
        self.queue: list[Message] = []
        self.head = 0  # the index in `queue` of the next message to leave
        self.trimmed = 0  # entries removed from the front of `queue` so far
        self.fragmenter: Fragmenter | None = None
        # For each key, `trimmed` + the index of the queued message that a newer one would replace.
        self._replaceable: dict[int, int] = {}
        self.next_number = 0
        self._prefix: Final = BYTE[MESSAGES] + BYTE[number]
        self._last_header = b""
        self._last_size = self._last_tag = -1

    def ready(self) -> bool:
        """Whether an empty packet would get anything."""
        raise NotImplementedError

    def fill(self, builder: PacketBuilder) -> None:
        """Add to the packet what this lane may send and what fits."""
        raise NotImplementedError

    def has_credit(self) -> bool:
        """Whether flow control lets all that is buffered be sent."""
        return True

    def push(self, message: Message) -> None:
        """Queue a message. On a sequenced lane it replaces an unsent one with the same key."""
        self.buffer.charge(message)
        size = len(message.data)
        self.used += size + OVERHEAD
        self.buffered += 1
        plain = size <= _MAX_PACKED_SIZE and message.key == NO_KEY and not message.receipt
        if plain and (self.packed or self._may_begin_packing()) and self.has_credit():
            _append(self._packed_queue, message.data, message.tag)
            self.packed += 1
            return
        self.unpack()
        if message.key != NO_KEY and self.spec.sequenced:
            index = self._replaceable.get(message.key, -1)
            if index >= 0:
                replaced = self.queue[index - self.trimmed]
                self.queue[index - self.trimmed] = message
                self.drop(replaced)
                self.handle_replaced(index)
                return
            self._replaceable[message.key] = self.trimmed + len(self.queue)
        self.queue.append(message)

    def _may_begin_packing(self) -> bool:
        return not self.queue and self.fragmenter is None and not self._capped

    def unpack(self) -> None:
        if self.packed:
            frame, count, _ = _take(self._packed_queue, b"", 0, UNLIMITED, self.packed)
            reader = Reader(frame, len(varint(0) + varint(count)))
            self.queue = [read_message(reader, self.number, reader.varint()) for _ in range(count)]
            self.packed = 0

    def take_packed(self, builder: PacketBuilder, max_messages: int) -> SentFrame | None:
        """One MESSAGES frame of packed messages. If none fits, they are unpacked instead."""
        data, count, size = _take(
            self._packed_queue,
            self._prefix,
            self.next_number,
            max(0, builder.room - _MAX_FRAME_HEADER),
            min(max_messages, self.packed),
        )
        if not count:
            self.unpack()  # the first may have to go in fragments
            return None
        self.packed -= count
        self.trimmed += count
        return self._messages_frame(data, count, size + count * OVERHEAD)

    def _messages_frame(self, data: bytes, count: int, cost: int) -> SentFrame:
        frame = SentFrame(self.number, data, self.spec.reliable)
        frame.first = self.next_number
        frame.messages = count
        frame.cost = cost
        self.next_number += count
        return frame

    def handle_replaced(self, position: int) -> None:
        """A newer message has taken the place at `trimmed` + an index in `queue`."""

    def replace_queue(self, messages: list[Message]) -> None:
        """Make these the unsent messages of a sequenced lane. The head keeps its position."""
        self.trimmed += self.head
        self.head = 0
        self.queue = messages
        self._replaceable = {}
        for index, message in enumerate(messages):
            if message.key != NO_KEY:
                self._replaceable[message.key] = self.trimmed + index

    def replaces(self, key: int) -> bool:
        return key in self._replaceable

    def forbid_replacing(self, index: int) -> None:
        """Keep the message at `index` in `queue` from being replaced by a newer one."""
        key = self.queue[index].key
        if key != NO_KEY and self._replaceable.get(key, -1) == self.trimmed + index:
            del self._replaceable[key]

    def pop(self) -> Message:
        message = self.queue[self.head]
        self.forbid_replacing(self.head)
        self.queue[self.head] = PLACEHOLDER
        self._advance(self.head + 1)
        return message

    def _advance(self, head: int) -> None:
        """Move `head`, and trim the queue once most of it has left."""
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
        """The message's header. Games send many like messages, so the last one is cached."""
        if message.key != NO_KEY or message.receipt:
            return write_header(message)
        if len(message.data) != self._last_size or message.tag != self._last_tag:
            self._last_size = len(message.data)
            self._last_tag = message.tag
            self._last_header = write_header(message)
        return self._last_header

    def release(self, message: Message) -> None:
        self.buffered -= 1
        self.used -= len(message.data) + OVERHEAD
        self.buffer.refund(message)

    def drop(self, message: Message) -> None:
        """Release a message that will never be sent."""
        self.release(message)
        count_drop(message.receipt, self.receipts, self.counters)

    def release_frame(self, frame: SentFrame) -> None:
        """Release all the whole messages in `frame` at once."""
        self.buffered -= frame.messages
        self.used -= frame.cost
        self.buffer.refund_small(frame.cost)

    def start_fragmenting(self, builder: PacketBuilder) -> bool:
        """Start to fragment the next message if it cannot go whole. Returns whether it did."""
        message = self.queue[self.head]
        size = len(message.data)
        if (
            size <= SHARED_SIZE
            and size + len(self._header(message)) <= builder.capacity - _MAX_FRAME_HEADER
        ):
            return False
        self.fragmenter = Fragmenter(
            self.number, self.next_number, self.pop(), builder.capacity, builder.now
        )
        self.next_number += 1
        return True

    def next_fragment(self, fragmenter: Fragmenter, builder: PacketBuilder) -> SentFrame | None:
        if not builder.fits(fragmenter.next_size()):
            return None
        frame = SentFrame(self.number, fragmenter.next_frame(builder.now), self.spec.reliable)
        frame.fragmenter = fragmenter
        frame.first = fragmenter.number
        if fragmenter.index == fragmenter.count:
            self.fragmenter = None
        return frame

    def take_queued(
        self, builder: PacketBuilder, max_messages: int, credit: int
    ) -> SentFrame | None:
        """One MESSAGES frame of up to `max_messages` that cost at most `credit`, if any fit."""
        spec = self.spec
        queue = self.queue
        parts = [self._prefix, varint(self.next_number), b""]
        # Consecutive messages with one header are written by one `shared_header.join(...)`. The
        # empty first item puts a header before the first of them too.
        same_header = [b""]
        shared_header = b""
        receipts: list[int] | None = None
        room = builder.room - _MAX_FRAME_HEADER
        bytes_left = spec.bytes_per_packet
        max_messages = min(min(max_messages, spec.messages_per_packet), len(queue) - self.head)
        count = cost = 0
        while count < max_messages:
            message = queue[self.head + count]
            size = len(message.data)
            header = self._header(message)
            room -= size + len(header)
            bytes_left -= size
            if room < 0 or (bytes_left < 0 and count) or cost + size + OVERHEAD > credit:
                break
            if size > SHARED_SIZE:
                break
            if header is not shared_header:
                if count:
                    parts.append(shared_header.join(same_header))
                    same_header = [b""]
                shared_header = header
            same_header.append(message.data)
            if message.key != NO_KEY:
                self.forbid_replacing(self.head + count)
            if message.receipt and not spec.reliable:
                receipts = receipts or []
                receipts.append(message.receipt)
            cost += size + OVERHEAD
            count += 1
        if not count:
            return None
        if self._capped:
            builder.capped = True
        parts[2] = varint(count)
        parts.append(shared_header.join(same_header))
        frame = self._messages_frame(b"".join(parts), count, cost)
        frame.receipts = receipts
        self._advance(self.head + count)
        return frame
