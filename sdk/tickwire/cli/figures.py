"""Percentiles."""

import math
import random
from collections.abc import Iterable

_MAX_KEPT = 100_000


class Samples:
    """Measurements. Past 100,000 of them, percentiles come from a reservoir sample of that size."""

    def __init__(self, values: Iterable[float] = ()) -> None:
        self.count = 0
        self._kept: list[float] = []
        self._min, self._max = math.inf, -math.inf
        self._rng = random.Random(0)
        for value in values:
            self.add(value)

    def add(self, value: float) -> None:
        self.count += 1
        self._min, self._max = min(self._min, value), max(self._max, value)
        if self.count <= _MAX_KEPT:
            self._kept.append(value)
        elif (index := self._rng.randrange(self.count)) < _MAX_KEPT:
            self._kept[index] = value

    def summary(self) -> dict[str, float | None]:
        """The extremes and the percentiles by nearest rank, or None for each if there is none."""
        if not self.count:
            return dict.fromkeys(("min", "p50", "p95", "p99", "max"))
        ranked = sorted(self._kept)
        middle = {f"p{p}": ranked[math.ceil(len(ranked) * p / 100) - 1] for p in (50, 95, 99)}
        return {"min": self._min, **middle, "max": self._max}
