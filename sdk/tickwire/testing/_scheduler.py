"""Virtual time: the clock, the datagrams in flight, and the driver that steps each endpoint.

With `run_games` set, every endpoint is stepped and its callbacks, such as `authenticate`, run, as
if each game were polling. Without it, only the work of the service thread is done.
"""

import heapq
import itertools
from collections.abc import Callable

from tickwire._runtime.interfaces import Drivable, Driver
from tickwire_transports import NEVER

_EPSILON = 1e-9  # the smallest step of time, so that rounding cannot stop it short of a deadline


class Scheduler:
    def __init__(self) -> None:
        self.now = 0.0
        self.drivers: dict[VirtualDriver, None] = {}  # an ordered set
        self._order = itertools.count()
        self._in_flight: list[tuple[float, int, Callable[[], None]]] = []

    def call_at(self, when: float, on_arrival: Callable[[], None]) -> None:
        heapq.heappush(self._in_flight, (when, next(self._order), on_arrival))

    def deliver_due(self) -> None:
        """Pass on every datagram that has reached the end of a link by now."""
        while self._in_flight and self._in_flight[0][0] <= self.now:
            heapq.heappop(self._in_flight)[2]()

    def run(self, seconds: float, run_games: bool, done: Callable[[], bool]) -> None:
        """Advance the clock by `seconds`, or until `done()`, stepping endpoints on the way."""
        end = self.now + max(seconds, _EPSILON if seconds else 0.0)
        while True:
            self.deliver_due()
            wake = NEVER
            for driver in list(self.drivers):
                wake = min(wake, driver.step_if_due(run_games))
            if done():
                return
            if self._in_flight:
                wake = min(wake, self._in_flight[0][0])
            if wake <= self.now or any(driver.needs_step(run_games) for driver in self.drivers):
                continue
            if self.now >= end:
                return
            self.now = min(end, wake)


class VirtualDriver(Driver):
    """`is_readable` says whether anything waits at the core's sockets."""

    def __init__(
        self, scheduler: Scheduler, core: Drivable, is_readable: Callable[[], bool]
    ) -> None:
        self._scheduler = scheduler
        self._core = core
        self._is_readable = is_readable
        self._woken = False
        scheduler.drivers[self] = None

    def wait(self, timeout: float) -> None:
        self._woken = False
        self._scheduler.run(timeout, True, lambda: self._woken or self._is_readable())

    def sleep(self, seconds: float) -> None:
        self._scheduler.run(seconds, True, lambda: False)

    def wake(self) -> None:
        self._woken = True

    def close(self) -> None:
        del self._scheduler.drivers[self]

    def _is_driven(self, run_games: bool) -> bool:
        core = self._core
        return not core.is_sleeping() and (run_games or core.config.background)

    def needs_step(self, run_games: bool) -> bool:
        core = self._core
        if not self._is_driven(run_games):
            return False
        callbacks = run_games and core.has_callbacks()
        return callbacks or self._is_readable() or core.deadline() <= core.time()

    def step_if_due(self, run_games: bool) -> float:
        """Returns the core's next deadline, on the scheduler's clock."""
        core = self._core
        if self.needs_step(run_games):
            if run_games:
                core.run_callbacks()
            with core.lock:
                core.step()
        return core.origin + core.deadline() + _EPSILON if self._is_driven(run_games) else NEVER
