"""Finding the largest packet that a path carries, in the manner of RFC 8899.

`packet_budget` is the ceiling. A *search* for a size takes up to three rounds. Each round sends
probes, which are packets padded with PINGs, and then one tiny PING, its *witness*. A round counts
only if its witness is acknowledged, so an outage proves nothing.

- A search for the present size starts when large packets keep going missing. If it fails, the size
  falls to that of the largest probe that arrived.
- While the size is under the ceiling, a search for the ceiling is repeated, less and less often.

Probes are outside loss recovery and congestion control, so a lost one is no sign of anything else.
"""

from typing import Final, final

from tickwire_transports.wire import NEVER

BASE_SIZE: Final = 512  # every IPv4 path must carry 548 bytes of UDP payload

_STEPS: Final = (4096, 1452, 1350, 1200, 1024, 768)  # the sizes to fall back to, above the base
_SUSPICIOUS_LOSSES: Final = 2
_ROUNDS: Final = 3
_GRACE: Final = 0.05  # for an ack that clears a suspicion, or of a probe that its witness overtook
_CHECK_ROUND_GAP: Final = 0.2  # a policer also starves large packets, until the sender has slowed
_MAX_ROUND_WAIT: Final = 1.0
_MAX_PROBES: Final = 64  # remembered
_FIRST_RAISE_WAIT: Final = 1.0
_MAX_RAISE_WAIT: Final = 30.0

WITNESS: Final = 0  # in place of a probe's size


@final
class BlackHoleDetector:
    """Counts the large packets that have gone missing since one as large was acknowledged."""

    def __init__(self) -> None:
        self.losses = 0
        self.packet_size = BASE_SIZE  # anything larger went in pieces of this size
        self._largest_lost = 0

    def handle_acked(self, size: int) -> None:
        if self.losses and size >= self._largest_lost:
            self.clear()

    def handle_missing(self, size: int) -> None:
        size = min(size, self.packet_size)
        if size > BASE_SIZE:
            self.losses += 1
            self._largest_lost = max(self._largest_lost, size)

    def clear(self) -> None:
        self.losses = self._largest_lost = 0


@final
class PathMtu:
    """It starts at the base size. `start` lets it rise."""

    def __init__(self, ceiling: int, detector: BlackHoleDetector) -> None:
        self.ceiling = ceiling
        self.size = min(BASE_SIZE, ceiling)
        self.narrow = False  # a search has found that the path does not carry the ceiling
        self.deadline = NEVER  # when `poll_probes` is next needed
        self.probes: dict[int, int] = {}  # the size of each unacknowledged one, by packet number
        self.detector = detector
        self._target = 0  # of the search, or 0 if there is none
        self._checking = False  # the target is the present size
        self._largest_passed = 0
        self._rounds = 0
        self._witnessed = 0
        self._raise_wait = _FIRST_RAISE_WAIT

    def limit(self, size: int) -> None:
        """The other end's paths carry no more than this. Call it before `start`."""
        self.ceiling = min(self.ceiling, max(size, BASE_SIZE))

    def start(self, probe_first: bool) -> None:
        """Use the ceiling at once or, with `probe_first`, once a probe has shown that it passes."""
        if not probe_first:
            self._resize(self.ceiling)
        elif self.size < self.ceiling:
            self.deadline = 0.0

    def suspect(self, size: int) -> None:
        """Packets of up to `size` bytes are long overdue."""
        for _ in range(_SUSPICIOUS_LOSSES):
            self.detector.handle_missing(size)

    def needs_poll(self, now: float) -> bool:
        return now >= self.deadline or (
            self.detector.losses >= _SUSPICIOUS_LOSSES and not self._target
        )

    def poll_probes(self, now: float, pto: float) -> list[int]:
        """The sizes of the probes to send now. Report each to `handle_probe_sent`."""
        if not self._target:
            if self.detector.losses >= _SUSPICIOUS_LOSSES:
                self._begin(self.size, BASE_SIZE)
                self.deadline = now + _GRACE
                return []
            self._begin(self.ceiling, self.size)
        if self._checking and self.detector.losses < _SUSPICIOUS_LOSSES:
            self._finish(self.size, now)
            return []
        if self._witnessed >= _ROUNDS:
            if self._checking:
                self._raise_wait = _FIRST_RAISE_WAIT
            self._finish(self._largest_passed, now)
            return []
        unanswered = min(self._rounds - self._witnessed, 8)
        self.deadline = now + max(pto, min(pto * (1 << unanswered), _MAX_ROUND_WAIT))
        self._rounds += 1
        sizes = [self._target]
        if self._witnessed:  # most searches end with their first probe, so that goes alone
            sizes.append(self._target)  # twice, so that plain loss seldom takes them all
            sizes.extend([step for step in _STEPS if self._largest_passed < step < self._target])
        sizes.append(WITNESS)
        return sizes

    def handle_probe_sent(self, number: int, size: int) -> None:
        if len(self.probes) >= _MAX_PROBES:
            del self.probes[next(iter(self.probes))]
        self.probes[number] = size

    def handle_ack(self, bounds: list[int], now: float) -> None:
        """`bounds` is as `read_ranges` gives it."""
        for number in [number for number in self.probes if _covers(bounds, number)]:
            size = self.probes.pop(number)
            if size == self._target:
                self._finish(size, now)
                return
            if size == WITNESS:
                self._witnessed += 1
                gap = _CHECK_ROUND_GAP if self._checking else _GRACE
                self.deadline = now + (gap if self._witnessed < _ROUNDS else _GRACE)
            self._largest_passed = max(self._largest_passed, size)

    def _begin(self, target: int, known_to_pass: int) -> None:
        self._target = target
        self._checking = target == self.size
        self._largest_passed = known_to_pass
        self._rounds = self._witnessed = 0

    def _finish(self, size: int, now: float) -> None:
        if self._checking:
            self.detector.clear()
        self._target = 0
        self.probes.clear()
        self._resize(size)
        self.narrow = size < self.ceiling
        self.deadline = now + self._raise_wait if self.narrow else NEVER
        if not self._checking:
            self._raise_wait = min(2 * self._raise_wait, _MAX_RAISE_WAIT)

    def _resize(self, size: int) -> None:
        self.size = self.detector.packet_size = size


def _covers(bounds: list[int], number: int) -> bool:
    return any(bounds[at + 1] <= number <= bounds[at] for at in range(0, len(bounds), 2))
