"""The blocking driver, and the one service thread that stands in for games that are not polling.

An endpoint that the game has used lately is *attended*: the thread only glances at it every few
milliseconds, and leaves its socket to the game. Any other is *parked*: the thread watches its
socket and its next deadline, and costs nothing in between. The thread never waits for an
endpoint's lock, and never takes one while it holds its own.
"""

import contextlib
import heapq
import itertools
import logging
import os
import selectors
import sys
import threading
import time

from tickwire._runtime.interfaces import Drivable, Driver
from tickwire._runtime.system import System, open_cores
from tickwire_transports import NEVER
from tickwire_transports.net import Waiter, Waker

_CHECK_INTERVAL = 0.008
_MIN_SLEEP = 0.002
_STEP_AFTER = 0.045  # a little over a frame at 30 Hz
_PARK_AFTER = 0.1
_MAX_SLEEP = 60.0
_MAX_WATCHED = 500 if sys.platform == "win32" else 1 << 30  # select() takes 512 sockets there

_log = logging.getLogger("tickwire")


class _ThreadDriver(Driver):
    def __init__(self, core: Drivable) -> None:
        self.core = core
        self.descriptors = core.descriptors()
        self.wake_at = NEVER  # while parked, on the machine's clock
        self.sendable_since = NEVER
        self._waiter = Waiter(self.descriptors)
        self.wait = self._waiter.wait  # type: ignore[method-assign,assignment]
        self._service = _Service.add(self) if core.config.background else None
        open_cores.add(core)

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def wake(self) -> None:
        if self.core.is_sleeping():
            self._waiter.wake()
        elif self._service is not None:
            self._service.activate(self)

    def close(self) -> None:
        open_cores.discard(self.core)
        if self._service is not None:
            self._service.remove(self)
        self._waiter.close()


class _Service:
    _lock = threading.RLock()
    _running: "_Service | None" = None

    def __init__(self) -> None:
        self._active: set[_ThreadDriver] = set()
        self._parked: set[_ThreadDriver] = set()
        self._timers: list[tuple[float, int, _ThreadDriver]] = []
        self._order = itertools.count()
        self._waker = Waker()
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._waker.fileno(), selectors.EVENT_READ)

    @classmethod
    def add(cls, driver: _ThreadDriver) -> "_Service":
        with cls._lock:
            if cls._running is None:
                cls._running = cls()
                threading.Thread(
                    target=cls._running._run, name="tickwire-service", daemon=True
                ).start()
            cls._running._active.add(driver)
            cls._running._waker.wake()
            return cls._running

    @classmethod
    def reset_after_fork(cls) -> None:
        cls._lock = threading.RLock()
        cls._running = None

    def activate(self, driver: _ThreadDriver) -> None:
        with self._lock:
            if driver in self._parked:
                self._unpark(driver)
                self._active.add(driver)
                if len(self._active) == 1:
                    self._waker.wake()

    def remove(self, driver: _ThreadDriver) -> None:
        with self._lock:
            if driver in self._parked:
                self._unpark(driver)
            self._active.discard(driver)
            self._waker.wake()

    def _unpark(self, driver: _ThreadDriver) -> None:
        self._parked.remove(driver)
        driver.wake_at = NEVER
        for descriptor in driver.descriptors:
            self._selector.unregister(descriptor)

    def _park(self, driver: _ThreadDriver) -> None:
        core = driver.core
        with self._lock:
            watched = len(self._selector.get_map()) + len(driver.descriptors)
            if driver in self._active and watched <= _MAX_WATCHED:
                self._active.remove(driver)
                self._parked.add(driver)
                for descriptor in driver.descriptors:
                    self._selector.register(descriptor, selectors.EVENT_READ, driver)
            if driver in self._parked:
                core.wake_on_work(True)
                wake_at = core.origin + core.deadline()
                if wake_at < driver.wake_at:
                    driver.wake_at = wake_at
                    heapq.heappush(self._timers, (wake_at, next(self._order), driver))

    def _run(self) -> None:
        sleep = 0.0
        while True:
            due = self._sleep(sleep)
            with self._lock:
                if not self._active and not self._parked:
                    _Service._running = None
                    self._selector.close()
                    self._waker.close()
                    return
                due |= self._active
            sleep = min([self._check(driver) for driver in due], default=_MAX_SLEEP)
            if self._active:
                sleep = min(sleep, _CHECK_INTERVAL)

    def _sleep(self, seconds: float) -> set[_ThreadDriver]:
        """Returns the parked endpoints that need a step."""
        timers = self._timers
        if timers:
            seconds = min(seconds, timers[0][0] - System.clock())
        due = set()
        with contextlib.suppress(OSError):  # select() objects to a socket that has just been closed
            for key, _ in self._selector.select(max(0.0, seconds)):
                if key.data is None:
                    self._waker.clear()
                else:
                    due.add(key.data)
        now = System.clock()
        while timers and timers[0][0] <= now:
            when, _, driver = heapq.heappop(timers)
            if driver.wake_at == when:
                driver.wake_at = NEVER
                due.add(driver)
        return due

    def _check(self, driver: _ThreadDriver) -> float:
        """Returns how soon to come back."""
        core = driver.core
        if core.is_sleeping() or not core.lock.acquire(blocking=False):
            self.activate(driver)
            return _CHECK_INTERVAL
        try:
            skip = core.is_sleeping() or core.released or core.failure is not None
            return _MAX_SLEEP if skip else self._step_if_due(driver)
        except Exception as error:
            _log.exception("The service thread failed. The next poll raises this.")
            core.failure = error
            self.activate(driver)
            return _CHECK_INTERVAL
        finally:
            core.lock.release()

    def _step_if_due(self, driver: _ThreadDriver) -> float:
        core = driver.core
        now = core.time()
        if core.has_sendable():
            # The game may be in the middle of a frame's sends, which should share packets.
            if not core.stepped_at < driver.sendable_since <= now:
                driver.sendable_since = now
            if now - driver.sendable_since < _MIN_SLEEP / 2:
                return _MIN_SLEEP
        idle = now - core.attended_at >= _PARK_AFTER
        if idle or self._next_step(core) <= now:
            core.wake_on_work(False)
            now = core.step()
        if idle and not core.released:
            self._park(driver)
            return _MAX_SLEEP
        return max(_MIN_SLEEP, self._next_step(core) - now)

    def _next_step(self, core: Drivable) -> float:
        """Most timers can wait for the game's next frame. Pacing and queued messages cannot."""
        urgent = core.is_pacing() or core.has_sendable() or core.closing
        return min(core.stepped_at + _STEP_AFTER, core.deadline() if urgent else NEVER)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_Service.reset_after_fork)


class _BlockingRuntime(System):
    def drive(self, core: Drivable) -> Driver:
        return _ThreadDriver(core)


BLOCKING_RUNTIME = _BlockingRuntime()
