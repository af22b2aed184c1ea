"""Receipts: how a sender learns whether the other end's game was handed a message.

A message that wants one carries a receipt number. Its *outcome* is one integer: that number
shifted left by one bit, with the low bit set if the message was delivered.
"""

from typing import Final, final

MAX_RECEIPT: Final = 1 << 60  # exclusive; keeps an outcome within a varint

_DELIVERED: Final = 1
_MAX_PENDING: Final = 1 << 18


def encode_outcome(receipt: int, delivered: bool) -> int:
    return receipt << 1 | (_DELIVERED if delivered else 0)


def receipt_of(outcome: int) -> int:
    return outcome >> 1


def was_delivered(outcome: int) -> bool:
    return outcome & _DELIVERED != 0


@final
class Receipts:
    """The sending end's receipts. Every number that is issued gets exactly one outcome."""

    def __init__(self) -> None:
        self.outcomes: list[int] = []  # not yet taken by the SDK
        self._pending: dict[int, None] = {}  # an ordered set, oldest first
        self._last = 0

    def issue(self) -> int:
        """A new receipt number. When too many are pending, the oldest fail to make room."""
        if len(self._pending) >= _MAX_PENDING:
            self._fail_oldest(_MAX_PENDING // 8)
        self._last += 1
        self._pending[self._last] = None
        return self._last

    def resolve(self, outcome: int) -> None:
        """Record an outcome, unless its receipt is unknown or already has one."""
        receipt = receipt_of(outcome)
        if receipt in self._pending:
            del self._pending[receipt]
            self.outcomes.append(outcome)

    def fail(self, receipt: int) -> None:
        """Resolve `receipt` as not confirmed."""
        self.resolve(encode_outcome(receipt, False))

    def fail_all(self) -> None:
        self._fail_oldest(len(self._pending))

    def _fail_oldest(self, count: int) -> None:
        for receipt in list(self._pending)[:count]:
            self.fail(receipt)
