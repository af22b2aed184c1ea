"""A token bucket that spaces packets out at a rate (RFC 9002 section 7.7)."""

from typing import Final, final

_BURST_TIME: Final = 0.02  # an idle sender saves up this much sending: about a game frame
_LATE_WAKE_TIME: Final = 0.05  # and one that was waiting may make up for a timer this late
_MIN_SLEEP: Final = 0.0005


@final
class Pacer:
    """`tokens` are bytes. A whole packet may go while any are left, so they can be negative."""

    def __init__(self, rate: float, burst: int) -> None:
        self.rate = rate
        self.burst = burst  # the bucket holds at least this much
        self.tokens = float(burst)
        self._refilled_at = 0.0

    def refill(self, now: float) -> None:
        saved = self.rate * (_BURST_TIME if self.tokens > 0 else _LATE_WAKE_TIME)
        earned = (now - self._refilled_at) * self.rate
        self.tokens = min(self.tokens + earned, max(saved, float(self.burst)))
        self._refilled_at = now

    def time_of(self, tokens: float) -> float:
        """When the bucket will hold more than `tokens`."""
        return self._refilled_at + max((tokens + 2 - self.tokens) / self.rate, _MIN_SLEEP)
