"""A token bucket: a rate limit that allows a burst."""

from typing import final


@final
class TokenBucket:
    def __init__(self, rate: float, burst: float) -> None:
        self._rate = rate
        self._burst = self._level = burst
        self._filled_at = 0.0

    def holds(self, amount: float, now: float) -> bool:
        self._level = min(self._burst, self._level + (now - self._filled_at) * self._rate)
        self._filled_at = now
        return self._level >= amount

    def spend(self, amount: float) -> None:
        """Take `amount` even if that leaves the level below zero."""
        self._level -= amount

    def take(self, amount: float, now: float) -> bool:
        enough = self.holds(amount, now)
        if enough:
            self._level -= amount
        return enough
