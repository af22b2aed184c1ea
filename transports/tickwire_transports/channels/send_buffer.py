"""The books that all of one connection's sending lanes share."""

from typing import Final, final

from tickwire_transports.channels.message import OVERHEAD, Message
from tickwire_transports.counters import Budget, Counters
from tickwire_transports.settings import SHARED_SIZE

_MAX_UNSETTLED: Final = 1 << 18


@final
class SendBuffer:
    def __init__(self, total: Budget, counters: Counters) -> None:
        self.total = total
        self.counters = counters
        self.used = 0
        self.outcomes: list[int] = []  # receipts for the SDK: the number * 2, + 1 if delivered
        self._unsettled: dict[int, None] = {}  # oldest first
        self._last_receipt = 0
        self.awaited = 0  # pieces whose silence counts towards giving up
        self.stalled_since = 0.0
        self._unshared = 0
        self._shared: set[Message] = set()

    def charge(self, message: Message) -> None:
        cost = len(message.data) + OVERHEAD
        self.used += cost
        if cost <= SHARED_SIZE + OVERHEAD:
            self._unshared += cost
            self.total.used += cost
            return
        if not message.ref_count:
            self.total.used += cost
        message.ref_count += 1
        self._shared.add(message)

    def refund(self, message: Message) -> None:
        cost = len(message.data) + OVERHEAD
        if cost <= SHARED_SIZE + OVERHEAD:
            self.refund_small(cost)
            return
        self.used -= cost
        self._shared.remove(message)
        message.ref_count -= 1
        if not message.ref_count:
            self.total.used -= cost

    def refund_small(self, cost: int) -> None:
        self.used -= cost
        self._unshared -= cost
        self.total.used -= cost

    def refund_all(self) -> None:
        self.refund_small(self._unshared)
        for message in list(self._shared):
            self.refund(message)
        self.awaited = 0
        self._give_up_on(len(self._unsettled))

    def count_drop(self, receipt: int) -> None:
        self.counters.dropped_on_send += 1
        if receipt:
            self.settle(receipt * 2)

    def new_receipt(self) -> int:
        """A number that will appear in `outcomes` exactly once."""
        if len(self._unsettled) >= _MAX_UNSETTLED:
            self._give_up_on(_MAX_UNSETTLED // 8)
        self._last_receipt += 1
        self._unsettled[self._last_receipt] = None
        return self._last_receipt

    def settle(self, outcome: int) -> None:
        if outcome >> 1 in self._unsettled:
            del self._unsettled[outcome >> 1]
            self.outcomes.append(outcome)

    def _give_up_on(self, count: int) -> None:
        for receipt in list(self._unsettled)[:count]:
            self.settle(receipt * 2)

    def await_frame(self, now: float) -> None:
        if not self.awaited:
            self.stalled_since = now
        self.awaited += 1
