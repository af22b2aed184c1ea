"""The sending side of a reliable channel.

A message starts only when its whole cost is within the receiver's credit, which is cumulative.
Each piece is kept until it is acknowledged. The oldest of them carries the lane's resend timer.
"""

from typing import Final, final

from tickwire_transports.channels.lane import Lane
from tickwire_transports.channels.ledger import Ledger
from tickwire_transports.channels.message import OVERHEAD, SPAN
from tickwire_transports.channels.sent_frames import PacketBuilder, SentFrame
from tickwire_transports.settings import Backoff, ChannelSpec
from tickwire_transports.wire import NEVER

_FEW_FRAMES: Final = 8
_SHORT_INTERVAL: Final = 0.1


@final
class ReliableLane(Lane):
    def __init__(self, number: int, spec: ChannelSpec, ledger: Ledger, credit: int) -> None:
        super().__init__(number, spec, ledger)
        self.credit = credit
        self._spent = 0
        self._asked = 0
        self._started = 0  # messages sent, in whole or part, and not yet acknowledged
        self._started_cost = 0
        self._sent: list[SentFrame] = []
        self._oldest = 0  # everything in `_sent` before this is acknowledged
        self._repairs: list[SentFrame] = []
        self._timeouts = 0
        self._progressed = 0.0

    def ready(self) -> bool:
        return len(self._repairs) > 0 or self.transfer is not None or self._may_start()

    def settled(self) -> bool:
        return not self.held and self._oldest == len(self._sent)

    def unsettled_frames(self) -> int:
        """How many are kept: all from the oldest that is unacknowledged."""
        return len(self._sent) - self._oldest

    def _openings(self) -> int:
        """How many more messages may start. One that is never acknowledged stops the rest."""
        openings = self.spec.capacity - self._started
        if self._oldest == len(self._sent):
            return min(openings, SPAN)
        if self.unsettled_frames() > SPAN:
            return 0
        return min(openings, self._sent[self._oldest].first + SPAN - self.next_number)

    def _may_start(self) -> bool:
        return (
            self.head < len(self.queue)
            and self._openings() > 0
            and self._spent + len(self.queue[self.head].data) + OVERHEAD <= self.credit
        )

    def fill(self, builder: PacketBuilder) -> None:
        spec = self.spec
        if self.held * 4 > spec.capacity or 0 < spec.resend_interval < _SHORT_INTERVAL:
            builder.urgent = True
        if self._repairs and self._repair(builder):
            return
        frame = self._cut(builder)
        if frame is not None:
            frame.awaited = True
            self.ledger.await_frame(builder.now)
            self._sent.append(frame)
            builder.add(frame)

    def _repair(self, builder: PacketBuilder) -> bool:
        """Add the pieces that are due again. Returns whether new data must wait."""
        share = self.spec.bytes_per_packet
        most = self.spec.messages_per_packet
        taken = done = 0
        for frame in self._repairs:
            if not frame.acknowledged:
                size = len(frame.data)
                if size > builder.room or (taken and (size > share or frame.messages > most)):
                    break
                if frame.sends:
                    self.ledger.counters.bytes_resent += size
                share -= size
                most -= frame.messages
                taken += 1
                frame.queued = False
                builder.add(frame)
            done += 1
        del self._repairs[:done]
        return taken > 0 or len(self._repairs) > 0

    def _cut(self, builder: PacketBuilder) -> SentFrame | None:
        if self.transfer is None:
            if not self._may_start():
                return None
            cost = len(self.queue[self.head].data) + OVERHEAD
            if not self.begin_transfer(builder):
                run = self.cut_run(builder, self._openings(), self.credit - self._spent)
                if run is not None:
                    self._start(run.messages, run.cost)
                return run
            self._start(1, cost)
        assert self.transfer is not None
        return self.cut_fragment(self.transfer, builder)

    def _start(self, messages: int, cost: int) -> None:
        self._started += messages
        self._started_cost += cost
        self._spent += cost

    def post(self, frame: SentFrame) -> None:
        """Send a frame that is already made."""
        self._sent.append(frame)
        self.resend(frame)

    def resend(self, frame: SentFrame) -> None:
        if not frame.queued and not frame.acknowledged:
            frame.queued = True
            self._repairs.append(frame)

    def acknowledge(self, frame: SentFrame, now: float) -> None:
        frame.acknowledged = True
        frame.data = b""
        self._timeouts = 0
        self._progressed = now
        if frame.awaited:
            self.ledger.awaited -= 1
            self.ledger.stalled_since = now
        transfer = frame.transfer
        if transfer is None:
            self._started -= frame.messages
            self._started_cost -= frame.cost
            self.release_run(frame)
        else:
            frame.transfer = None
            transfer.unacknowledged -= 1
            if not transfer.unacknowledged:
                self._started -= 1
                self._started_cost -= len(transfer.message.data) + OVERHEAD
                self.release(transfer.message)
        sent = self._sent
        while self._oldest < len(sent) and sent[self._oldest].acknowledged:
            self._oldest += 1
        if self._oldest == len(sent):
            sent.clear()
            self._oldest = 0
        elif self._oldest > 512 and self._oldest * 2 > len(sent):
            del sent[: self._oldest]
            self._oldest = 0

    def want(self, ahead: int) -> int:
        """The credit to ask for now, or 0. It ends where a message does, so all of it is used."""
        waiting = self.used - self._started_cost
        unspent = self.credit - self._spent
        if waiting <= unspent or self._asked > self.credit:
            return 0
        wanted = len(self.queue[self.head].data) + OVERHEAD
        if self.spec.sequenced:
            if wanted > unspent:
                self.pin(self.head)
        elif unspent < ahead // 2:
            last = min(len(self.queue), self.head + self.spec.capacity)
            for place in range(self.head + 1, last):
                cost = len(self.queue[place].data) + OVERHEAD
                if wanted + cost > ahead:
                    break
                wanted += cost
        if wanted <= unspent:
            return 0
        self._asked = self._spent + wanted
        return self._asked

    def resend_time(self, backoff: Backoff, measured: float) -> float:
        if self.streamed or self._oldest == len(self._sent):
            return NEVER
        oldest = self._sent[self._oldest]
        if oldest.queued:
            return NEVER
        since = oldest.sent_at
        if len(self._sent) - self._oldest > _FEW_FRAMES:
            # A long train that is still being acknowledged is queued on the path, not lost.
            since = max(since, self._progressed)
        return since + (self.spec.resend_interval or backoff.wait(self._timeouts, measured))

    def time_out(self, room: int) -> None:
        """Resend the oldest pieces, `room` bytes of them. Their acks will bring up the rest."""
        self._timeouts += 1
        first = self._sent[self._oldest]
        overdue: list[SentFrame] = []
        for place in range(self._oldest, len(self._sent)):
            frame = self._sent[place]
            room -= len(frame.data)
            if room < 0 and frame is not first:
                break
            if not frame.acknowledged and not frame.queued:
                frame.queued = True
                overdue.append(frame)
        self._repairs = overdue + self._repairs
