"""Which moment of the host's time a replica draws, and the entities as they were then."""

from collections import deque
from collections.abc import Reversible
from typing import Any, NamedTuple

from tickwire.sync._blending import between, blends
from tickwire.sync._mirror import Snapshot
from tickwire.sync._rows import Row

_WINDOW = 10.0  # seconds of arrivals that count
_MAX_ARRIVALS = 256
_SAME_POLL = 0.001
_MARGIN = 0.01
_LONGEST_DELAY = 1.0
_SLEW = 0.1  # how much faster or slower than real time the drawing may run
_SNAP = 0.5  # a clock that is further behind than this jumps


class _Arrival(NamedTuple):
    at: float
    lag: float  # this end's time less the frame's
    needed: float  # the lag at which drawing would just not have had to wait for it


class Clock:
    """Runs behind the host's clock by the quickest frame's lag, plus a delay."""

    def __init__(self, delay: float | None, period: float) -> None:
        self._delay = delay
        self._period = period
        self._arrivals: deque[_Arrival] = deque(maxlen=_MAX_ARRIVALS)
        self._target = 0.0
        self._lag: float | None = None
        self._read_at = 0.0

    def handle_snapshot(self, snapshot: Snapshot, before: Snapshot | None, now: float) -> None:
        arrivals = self._arrivals
        lag = now - snapshot.time / 1000
        needed = lag if before is None else now - max(before.time, snapshot.quiet) / 1000
        if arrivals and now - arrivals[-1].at < _SAME_POLL:  # a backlog counts as one late frame
            needed = arrivals.pop().needed
        outage = needed - lag > _LONGEST_DELAY  # which no delay could have hidden
        arrivals.append(_Arrival(now, lag, lag if outage else needed))
        while arrivals[0].at < now - _WINDOW:
            arrivals.popleft()
        quickest = min(arrival.lag for arrival in arrivals)
        delay = self._delay
        if delay is None:  # enough for all but the latest frame, which may be a hitch
            enough = sorted(arrival.needed for arrival in arrivals)[-2:][0] - quickest + _MARGIN
            delay = max(1.5 * self._period, min(enough, _LONGEST_DELAY))
        if self._lag is not None:
            self.read(now)
        self._target = quickest + delay

    def read(self, now: float) -> float:
        """The host's time to draw, in milliseconds. It never runs backwards."""
        most = _SLEW * (now - self._read_at)
        if self._lag is None or self._lag - self._target > _SNAP:
            self._lag = self._target
        else:
            self._lag += max(-most, min(most, self._target - self._lag))
        self._read_at = now
        return (now - self._lag) * 1000


def surround(history: Reversible[Snapshot], time: float) -> tuple[Snapshot, Snapshot, float]:
    """The snapshots before and after `time`, and how far it is from the one to the other."""
    end = None
    for start in reversed(history):
        if start.time <= time:
            break
        end = start
    if end is None or end is start:
        return start, start, 0.0
    since = max(start.time, end.quiet)
    return start, end, (time - since) / (end.time - since) if time > since else 0.0


class Stretch:
    """One type's entities between two snapshots. Only those that move cost anything to draw."""

    def __init__(self, cls: type, start: Snapshot, end: Snapshot) -> None:
        self.ends = start, end
        self._still: dict[int, Any] = {}
        self._moving: list[tuple[int, Row, Row]] = []
        for key, row in start.rows().items():
            if row.kind.cls is cls:
                self._still[key] = row.shared()
        for key in end.changed if end is not start else ():
            first, last = start.row(key), end.row(key)
            if key in self._still and first and last and blends(first, last):
                self._moving.append((key, first, last))

    def draw(self, fraction: float) -> dict[int, Any]:
        drawn = self._still.copy()
        if fraction > 0:
            for key, first, last in self._moving:
                drawn[key] = between(first, last, fraction)
        return drawn
