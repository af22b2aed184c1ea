"""The sending side of an unreliable channel: a short queue that forgets what it has sent."""

from typing import Final, final

from tickwire_transports.channels.lane import Lane
from tickwire_transports.channels.ledger import Ledger
from tickwire_transports.channels.sent_frames import PacketBuilder
from tickwire_transports.settings import UNLIMITED, ChannelSpec
from tickwire_transports.wire import NEVER

_SHELF_LIFE: Final = 1.0


@final
class UnreliableLane(Lane):
    def __init__(self, number: int, spec: ChannelSpec, ledger: Ledger) -> None:
        super().__init__(number, spec, ledger)
        self._stamped = 0

    def ready(self) -> bool:
        return self.held > 0

    def fill(self, builder: PacketBuilder) -> None:
        if self.transfer is None and not self.begin_transfer(builder):
            run = self.cut_run(builder, UNLIMITED, UNLIMITED)
            if run is not None:
                self.release_run(run)
                builder.add(run)
            return
        transfer = self.transfer
        assert transfer is not None
        fragment = self.cut_fragment(transfer, builder)
        if fragment is None:
            return
        if transfer.message.receipt:
            fragment.receipts = [transfer.message.receipt]
        if self.transfer is None:
            self.release(transfer.message)
        fragment.transfer = None
        builder.add(fragment)

    def drop_oldest(self) -> bool:
        """Drop the oldest message that has not begun to leave, if there is one."""
        if self.head == len(self.queue):
            return False
        message = self.pop()
        self.release(message)
        self.ledger.count_drop(message.receipt)
        return True

    def note_waiting(self, now: float) -> float:
        """Start the clock of what the path has just held back. Returns when to `expire`."""
        for place in range(max(self.head, self._stamped - self.trimmed), len(self.queue)):
            self.queue[place].waiting_since = now
        self._stamped = self.trimmed + len(self.queue)
        oldest = NEVER if self.transfer is None else self.transfer.moved
        if self.head < len(self.queue):
            first = self.queue[self.head]
            if first.waiting_since < 0:  # it has replaced one that was stamped
                first.waiting_since = now
            oldest = min(oldest, first.waiting_since)
        return oldest + _SHELF_LIFE

    def expire(self, now: float) -> None:
        transfer = self.transfer
        if transfer is not None and transfer.moved + _SHELF_LIFE <= now:
            self.transfer = None
            self.release(transfer.message)
            self.ledger.count_drop(transfer.message.receipt)
        while self.head < len(self.queue):
            since = self.queue[self.head].waiting_since
            if since < 0 or since + _SHELF_LIFE > now:
                break
            self.drop_oldest()
