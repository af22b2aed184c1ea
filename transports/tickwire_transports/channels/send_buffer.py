"""Counts what one connection has queued or unacknowledged, against its own and the total limit."""

from typing import Final, final

from tickwire_transports.channels.message import OVERHEAD, Message
from tickwire_transports.counters import Budget
from tickwire_transports.settings import SHARED_SIZE


@final
class SendBuffer:
    """The cost of the messages in all of a connection's lanes. The lanes hold the messages.

    Every message counts in `used`. In the endpoint's `total`, a payload above `SHARED_SIZE` counts
    once, however many messages and connections hold that same `bytes` object.
    """

    def __init__(self, total: Budget) -> None:
        self.total: Final = total
        self.used = 0
        self._unshared = 0  # the part of `used` that is messages up to `SHARED_SIZE`
        self._shared: set[Message] = set()

    def total_admits(self, message: Message) -> bool:
        """Whether the endpoint's total has room for `message`, within this connection's share."""
        total = self.total
        cost = len(message.data) + OVERHEAD
        return id(message.data) in total.ref_counts or total.admits(self.used, cost)

    def charge(self, message: Message) -> None:
        cost = len(message.data) + OVERHEAD
        self.used += cost
        if cost <= SHARED_SIZE + OVERHEAD:
            self._unshared += cost
            self.total.used += cost
            return
        payload = id(message.data)
        holders = self.total.ref_counts.get(payload, 0)
        if not holders:
            self.total.used += cost
        self.total.ref_counts[payload] = holders + 1
        self._shared.add(message)

    def refund(self, message: Message) -> None:
        cost = len(message.data) + OVERHEAD
        if cost <= SHARED_SIZE + OVERHEAD:
            self.refund_small(cost)
            return
        self.used -= cost
        self._shared.remove(message)
        payload = id(message.data)
        holders = self.total.ref_counts.pop(payload) - 1
        if holders:
            self.total.ref_counts[payload] = holders
        else:
            self.total.used -= cost

    def refund_small(self, cost: int) -> None:
        """Refund messages up to `SHARED_SIZE`, by their combined cost."""
        self.used -= cost
        self._unshared -= cost
        self.total.used -= cost

    def refund_all(self) -> None:
        self.refund_small(self._unshared)
        for message in list(self._shared):
            self.refund(message)
