"""The sending side of an unreliable lane. Nothing is kept once it is sent.

A message that congestion control holds back for `_MAX_QUEUE_TIME` is stale, and is dropped.
"""

from typing import Final, final

from tickwire_transports.channels.lane import Lane
from tickwire_transports.channels.receipts import Receipts
from tickwire_transports.channels.send_buffer import SendBuffer
from tickwire_transports.channels.sent_frames import PacketBuilder
from tickwire_transports.counters import Counters
from tickwire_transports.settings import UNLIMITED, ChannelSpec
from tickwire_transports.wire import NEVER

_MAX_QUEUE_TIME: Final = 1.0


@final
class UnreliableLane(Lane):
    def __init__(
        self,
        number: int,
        spec: ChannelSpec,
        buffer: SendBuffer,
        receipts: Receipts,
        counters: Counters,
    ) -> None:
        super().__init__(number, spec, buffer, receipts, counters)
        self._stamped = 0  # `trimmed` + the index of the first message with no expiry timer

    def ready(self) -> bool:
        return self.buffered > 0

    def fill(self, builder: PacketBuilder) -> None:
        if self.fragmenter is None and not self.start_fragmenting(builder):
            frame = self.pack_messages(builder, UNLIMITED, UNLIMITED)
            if frame is not None:
                self.release_frame(frame)
                builder.add(frame)
            return
        fragmenter = self.fragmenter
        assert fragmenter is not None
        fragment = self.next_fragment(fragmenter, builder)
        if fragment is None:
            return
        if fragmenter.message.receipt:
            fragment.receipts = [fragmenter.message.receipt]
        if self.fragmenter is None:
            self.release(fragmenter.message)
        fragment.fragmenter = None
        builder.add(fragment)

    def drop_oldest(self) -> bool:
        """Drop the oldest message that has not begun to leave, if there is one."""
        if self.head == len(self.queue):
            return False
        self.drop(self.pop())
        return True

    def start_expiry_timers(self, now: float) -> float:
        """Start the timer of each message that could not leave. Returns when to call `expire`."""
        for index in range(max(self.head, self._stamped - self.trimmed), len(self.queue)):
            self.queue[index].waiting_since = now
        self._stamped = self.trimmed + len(self.queue)
        oldest = NEVER if self.fragmenter is None else self.fragmenter.progressed_at
        if self.head < len(self.queue):
            first = self.queue[self.head]
            if first.waiting_since < 0:  # it replaced a message whose timer had started
                first.waiting_since = now
            oldest = min(oldest, first.waiting_since)
        return oldest + _MAX_QUEUE_TIME

    def expire(self, now: float) -> None:
        fragmenter = self.fragmenter
        if fragmenter is not None and fragmenter.progressed_at + _MAX_QUEUE_TIME <= now:
            self.fragmenter = None
            self.drop(fragmenter.message)
        while self.head < len(self.queue):
            since = self.queue[self.head].waiting_since
            if since < 0 or since + _MAX_QUEUE_TIME > now:
                break
            self.drop_oldest()
