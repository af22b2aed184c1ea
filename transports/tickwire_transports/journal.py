"""An endpoint's notable events: each goes to the `tickwire` logger, and is kept for its report.

Outsiders decide how often most of them happen. So each topic has a rate limit and a history of its
own, and a flood of one topic can neither fill a disk nor push out the others.

A note's `text` is fit to publish: it has no secret, full address, or words of the other end's.
Anything else goes in `aside`, which only the log gets.
"""

import itertools
import logging
import traceback
from collections import deque
from typing import NamedTuple

from tickwire_transports.reasons import printable

_MAX_ASIDE = 1000  # characters

_log = logging.getLogger("tickwire")


class Topic(NamedTuple):
    """It may have `burst` notes at once, and then one every `interval` seconds."""

    subject: str
    level: int
    burst: int
    interval: float
    kept: int  # how many of the latest are kept


CONNECTIONS = Topic("connections", logging.INFO, 100, 1.0, 40)
STRANGERS = Topic("refusals", logging.INFO, 10, 6.0, 10)
MISMATCHES = Topic("other versions of the game", logging.WARNING, 10, 6.0, 10)
MISTAKES = Topic("warnings", logging.WARNING, 10, 6.0, 10)
FAULTS = Topic("errors", logging.ERROR, 10, 6.0, 10)
TROUBLES = Topic("loss and delay", logging.DEBUG, 50, 1.0, 30)
DECISIONS = Topic("congestion control", logging.DEBUG, 100, 0.2, 0)
QUIC_ERRORS = Topic("QUIC errors", logging.DEBUG, 10, 6.0, 0)


class Note(NamedTuple):
    serial: int
    time: float
    text: str


class RateLimit:
    """A token bucket that counts what it refuses."""

    def __init__(self, burst: int, interval: float) -> None:
        self.refused = 0
        self._interval = interval
        self._credit = (burst - 1) * interval
        self._paid_until = 0.0

    def allows(self, now: float) -> bool:
        if self._paid_until > now + self._credit:
            self.refused += 1
            return False
        self._paid_until = max(self._paid_until, now) + self._interval
        return True


class Journal:
    def __init__(self) -> None:
        self.name = "endpoint"  # begins each line of the log
        self._limits: dict[Topic, RateLimit] = {}
        self._history: dict[Topic, deque[Note]] = {}
        self._serials = itertools.count()

    def wants(self, topic: Topic) -> bool:
        """False if a note would be neither logged nor kept."""
        return topic.kept > 0 or _log.isEnabledFor(topic.level)

    def note(self, topic: Topic, now: float, text: str, aside: str = "") -> None:
        if self._admits(topic, now):
            shown = f" {printable(aside[:_MAX_ASIDE])}" if aside else ""
            self._write(topic, now, text, shown)

    def error(self, now: float, text: str, trace: str) -> None:
        """A fault in the game's code. The caller has escaped `trace`, which may have many lines."""
        if self._admits(FAULTS, now):
            self._write(FAULTS, now, text, f"\n{trace}")

    def history(self) -> list[Note]:
        """Oldest first."""
        return sorted(itertools.chain(*self._history.values()))

    def left_out(self) -> list[str]:
        """For each kept topic that is over its limit, a sentence that says by how much."""
        limits = self._limits.items()
        return [_left_out(topic, each) for topic, each in limits if each.refused and topic.kept]

    def _admits(self, topic: Topic, now: float) -> bool:
        if not self.wants(topic):
            return False
        if topic not in self._limits:
            self._history[topic] = deque(maxlen=topic.kept)
            self._limits[topic] = RateLimit(topic.burst, topic.interval)
        return self._limits[topic].allows(now)

    def _write(self, topic: Topic, now: float, text: str, aside: str) -> None:
        limit = self._limits[topic]
        skipped = f" ({_left_out(topic, limit)})" if limit.refused else ""
        limit.refused = 0
        self._history[topic].append(Note(next(self._serials), now, text + skipped))
        try:
            _log.log(topic.level, "[%s] %s%s%s", self.name, text, skipped, aside)
        except Exception:  # from the game's handler, while a connection is halfway through a change
            traceback.print_exc()


def _left_out(topic: Topic, limit: RateLimit) -> str:
    return f"{limit.refused:,} more about {topic.subject} came too fast to record."
