"""The sending side of a reliable lane.

- A message *starts* when its first byte is sent, and only if its whole cost fits in the credit.
  Credit is cumulative, like MAX_STREAM_DATA in RFC 9000 section 4.1.
- Each frame is kept until it is acknowledged. Retransmissions go before new data.
- The lane has one resend timer, which runs for its oldest unacknowledged frame.
"""

from typing import Final, final

from tickwire_transports.channels.lane import Lane
from tickwire_transports.channels.message import MAX_SPAN, OVERHEAD
from tickwire_transports.channels.receipts import Receipts
from tickwire_transports.channels.send_buffer import SendBuffer
from tickwire_transports.channels.sent_frames import PacketBuilder, SentFrame
from tickwire_transports.channels.stall import StallTimer
from tickwire_transports.counters import Counters
from tickwire_transports.settings import (
    SHARED_SIZE,
    SMALL_SIZE,
    Backoff,
    ChannelSpec,
    needs_immediate_acks,
)
from tickwire_transports.wire import NEVER

_FEW_FRAMES: Final = 8


@final
class ReliableLane(Lane):
    def __init__(
        self,
        number: int,
        spec: ChannelSpec,
        buffer: SendBuffer,
        receipts: Receipts,
        counters: Counters,
        stall: StallTimer,
        credit: int,
    ) -> None:
        super().__init__(number, spec, buffer, receipts, counters)
        self.credit = credit
        self._stall: Final = stall
        self._credit_used = 0  # the cost of every message ever started
        self._credit_requested = 0  # in the latest WANT
        self._started = 0  # messages started and not yet acknowledged
        self._started_cost = 0
        self._sent: Final[list[SentFrame]] = []
        self._oldest = 0  # everything in `_sent` before this is acknowledged
        self._retransmits: list[SentFrame] = []
        self._timeouts = 0  # in a row, since the last ack
        self._progressed_at = 0.0

    def ready(self) -> bool:
        return len(self._retransmits) > 0 or self.fragmenter is not None or self._may_start()

    def has_credit(self) -> bool:
        return self.used - self._started_cost <= self.credit - self._credit_used

    def has_backlog(self) -> bool:
        """Whether it has much to send. A sequenced lane carries state, so needs more to count."""
        unsent = self.used - self._started_cost
        if self.fragmenter is not None:
            unsent += len(self.fragmenter.message.data)
        return unsent > (SHARED_SIZE if self.spec.sequenced else SMALL_SIZE) + OVERHEAD

    def is_idle(self) -> bool:
        """Whether it has nothing to send, even with more credit."""
        return self.buffered == self._started and not self.ready()

    def all_acked(self) -> bool:
        return not self.buffered and self._oldest == len(self._sent)

    def retained_frames(self) -> int:
        """How many frames are kept: the oldest unacknowledged one, and all after it."""
        return len(self._sent) - self._oldest

    def _startable(self) -> int:
        """How many more messages may start, within the capacity and `MAX_SPAN`."""
        startable = self.spec.capacity - self._started
        if self._oldest == len(self._sent):
            return min(startable, MAX_SPAN)
        if self.retained_frames() > MAX_SPAN:
            return 0
        return min(startable, self._sent[self._oldest].first + MAX_SPAN - self.next_number)

    def _may_start(self) -> bool:
        if self.buffered == self._started:
            return False
        if self.packed:
            return self._startable() > 0
        return (
            self._startable() > 0
            and self._credit_used + len(self.queue[self.head].data) + OVERHEAD <= self.credit
        )

    def fill(self, builder: PacketBuilder) -> None:
        spec = self.spec
        if self.buffered * 4 > spec.capacity or needs_immediate_acks(spec.resend_interval):
            builder.urgent = True
        if self._retransmits and self._retransmit(builder):
            return
        frame = self._next_frame(builder)
        if frame is not None:
            frame.watched = True
            self._stall.handle_sent(builder.now)
            self._sent.append(frame)
            builder.add(frame)

    def _retransmit(self, builder: PacketBuilder) -> bool:
        """Add the frames that are due to be resent. Returns whether new data must wait."""
        bytes_left = self.spec.bytes_per_packet
        max_messages = self.spec.messages_per_packet
        taken = done = 0
        for frame in self._retransmits:
            if not frame.acknowledged:
                size = len(frame.data)
                if not builder.fits(size) or (
                    taken and (size > bytes_left or frame.messages > max_messages)
                ):
                    break
                if frame.sends:
                    self.counters.bytes_resent += size
                bytes_left -= size
                max_messages -= frame.messages
                taken += 1
                frame.queued = False
                builder.add(frame)
            done += 1
        del self._retransmits[:done]
        return taken > 0 or len(self._retransmits) > 0

    def _next_frame(self, builder: PacketBuilder) -> SentFrame | None:
        fragmenter = self.fragmenter
        if fragmenter is None:
            if not self._may_start():
                return None
            frame = self.take_packed(builder, self._startable()) if self.packed else None
            if frame is None and not self.start_fragmenting(builder):
                credit_left = self.credit - self._credit_used
                frame = self.take_queued(builder, self._startable(), credit_left)
            if frame is not None:
                self._start(frame.messages, frame.cost)
            fragmenter = self.fragmenter
            if fragmenter is None:
                return frame
            self._start(1, len(fragmenter.message.data) + OVERHEAD)
        return self.next_fragment(fragmenter, builder)

    def _start(self, messages: int, cost: int) -> None:
        self._started += messages
        self._started_cost += cost
        self._credit_used += cost

    def push_frame(self, frame: SentFrame) -> None:
        """Queue a frame that is already encoded."""
        self._sent.append(frame)
        self.resend(frame)

    def resend(self, frame: SentFrame) -> None:
        if not frame.queued and not frame.acknowledged:
            frame.queued = True
            self._retransmits.append(frame)

    def handle_acked(self, frame: SentFrame, now: float) -> None:
        frame.acknowledged = True
        frame.data = b""
        self._timeouts = 0
        self._progressed_at = now
        if frame.watched:
            self._stall.handle_acked(now)
        fragmenter = frame.fragmenter
        if fragmenter is None:
            self._started -= frame.messages
            self._started_cost -= frame.cost
            self.release_frame(frame)
        else:
            frame.fragmenter = None
            fragmenter.unacknowledged -= 1
            if not fragmenter.unacknowledged:
                self._started -= 1
                self._started_cost -= len(fragmenter.message.data) + OVERHEAD
                self.release(fragmenter.message)
        sent = self._sent
        while self._oldest < len(sent) and sent[self._oldest].acknowledged:
            self._oldest += 1
        if self._oldest == len(sent):
            sent.clear()
            self._oldest = 0
        elif self._oldest > 512 and self._oldest * 2 > len(sent):
            del sent[: self._oldest]
            self._oldest = 0

    def credit_to_request(self, lookahead: int) -> int:
        """The credit to ask for in a WANT now, or 0.

        The amount ends exactly at the end of a queued message, so none of the grant is left unused.
        It covers several messages, up to `lookahead` bytes, except on a sequenced lane, where the
        later ones may still be replaced.
        """
        if self.has_credit() or self._credit_requested > self.credit:
            return 0
        credit_left = self.credit - self._credit_used
        wanted = len(self.queue[self.head].data) + OVERHEAD
        if self.spec.sequenced:
            if wanted > credit_left:
                self.forbid_replacing(self.head)
        elif credit_left < lookahead // 2:
            last = min(len(self.queue), self.head + self.spec.capacity)
            for index in range(self.head + 1, last):
                cost = len(self.queue[index].data) + OVERHEAD
                if wanted + cost > lookahead:
                    break
                wanted += cost
        if wanted <= credit_left:
            return 0
        self._credit_requested = self._credit_used + wanted
        return self._credit_requested

    def resend_time(self, backoff: Backoff, pto: float) -> float:
        """When `handle_timeout` is due."""
        if self.streamed or self._oldest == len(self._sent):
            return NEVER
        oldest = self._sent[self._oldest]
        if oldest.queued:
            return NEVER
        since = oldest.sent_at
        if len(self._sent) - self._oldest > _FEW_FRAMES:
            # While acks keep coming for a long backlog, its oldest frame is probably in a queue on
            # the path and not lost. So time it from the latest ack.
            since = max(since, self._progressed_at)
        return since + (self.spec.resend_interval or backoff.wait(self._timeouts, pto))

    def handle_timeout(self, room: int) -> None:
        """Resend up to `room` bytes of the oldest frames. Their ack shows what else was lost."""
        self._timeouts += 1
        first = self._sent[self._oldest]
        overdue: list[SentFrame] = []
        for index in range(self._oldest, len(self._sent)):
            frame = self._sent[index]
            room -= len(frame.data)
            if room < 0 and frame is not first:
                break
            if not frame.acknowledged and not frame.queued:
                frame.queued = True
                overdue.append(frame)
        self._retransmits = overdue + self._retransmits
