"""Percentiles."""

import math
import random
from collections.abc import Iterable

_MOST_KEPT = 100_000


class Samples:
    """Measurements. Past 100,000 of them, percentiles come from a fair sample of that size."""

    def __init__(self, values: Iterable[float] = ()) -> None:
        self.count = 0
        self._kept: list[float] = []
        self._least, self._most = math.inf, -math.inf
        self._chance = random.Random(0)
        for value in values:
            self.add(value)

    def add(self, value: float) -> None:
        self.count += 1
        self._least, self._most = min(self._least, value), max(self._most, value)
        if self.count <= _MOST_KEPT:
            self._kept.append(value)
        elif (place := self._chance.randrange(self.count)) < _MOST_KEPT:
            self._kept[place] = value

    def summary(self) -> dict[str, float | None]:
        """The extremes and the percentiles by nearest rank, or None for each if there is none."""
        if not self.count:
            return dict.fromkeys(("min", "p50", "p95", "p99", "max"))
        ranked = sorted(self._kept)
        middle = {f"p{p}": ranked[math.ceil(len(ranked) * p / 100) - 1] for p in (50, 95, 99)}
        return {"min": self._least, **middle, "max": self._most}
