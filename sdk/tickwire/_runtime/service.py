"""The one background thread that keeps connections going while a game is not polling.

An endpoint that the game has polled recently is *active*: the thread checks it every few
milliseconds, and leaves its socket to the game. Any other is *parked*: the thread watches its
descriptors and its next deadline, and uses no CPU in between.

The thread never waits for an endpoint's lock, and never takes one while it holds its own.
"""

import contextlib
import heapq
import itertools
import logging
import os
import selectors
import sys
import threading

from tickwire._runtime.interfaces import Drivable
from tickwire._runtime.system import System, start_thread
from tickwire_transports import NEVER
from tickwire_transports.net import Waker, select_precisely

_CHECK_INTERVAL = 0.008
_MIN_SLEEP = 0.002
_STEP_AFTER = 0.045  # a little over a frame at 30 Hz
_PARK_AFTER = 0.1
_MAX_SLEEP = 60.0
_MAX_WATCHED = 500 if sys.platform == "win32" else 1 << 30  # select() takes 512 sockets there

_log = logging.getLogger("tickwire")


class Registration:
    """The service thread's state for one endpoint."""

    def __init__(self, core: Drivable) -> None:
        self.core = core
        self.descriptors = core.descriptors()
        self.wake_at = NEVER  # the deadline while parked, on the system's clock
        self.sendable_since = NEVER  # when the thread first saw unsent messages


class ServiceThread:
    """Starts with the first endpoint that is added, and ends when the last is removed."""

    _lock = threading.RLock()
    _running: "ServiceThread | None" = None

    def __init__(self) -> None:
        self._active: set[Registration] = set()
        self._parked: set[Registration] = set()
        self._timers: list[tuple[float, int, Registration]] = []
        self._order = itertools.count()
        with contextlib.ExitStack() as undo:
            self._waker = undo.enter_context(contextlib.closing(Waker()))
            self._selector = undo.enter_context(selectors.DefaultSelector())
            self._selector.register(self._waker.fileno(), selectors.EVENT_READ)
            start_thread(self._run, "tickwire-service")
            undo.pop_all()

    @classmethod
    def add(cls, entry: Registration) -> "ServiceThread":
        with cls._lock:
            if cls._running is None:
                cls._running = cls()
            cls._running._active.add(entry)
            cls._running._waker.wake()
            return cls._running

    @classmethod
    def reset_after_fork(cls) -> None:
        cls._lock = threading.RLock()
        cls._running = None

    def activate(self, entry: Registration) -> None:
        with self._lock:
            if entry in self._parked:
                self._unpark(entry)
                self._active.add(entry)
                if len(self._active) == 1:
                    self._waker.wake()

    def remove(self, entry: Registration) -> None:
        with self._lock:
            if entry in self._parked:
                self._unpark(entry)
            self._active.discard(entry)
            self._waker.wake()

    def _unpark(self, entry: Registration) -> None:
        self._parked.remove(entry)
        entry.wake_at = NEVER
        for descriptor in entry.descriptors:
            self._selector.unregister(descriptor)

    def _park(self, entry: Registration) -> None:
        core = entry.core
        with self._lock:
            watched = len(self._selector.get_map()) + len(entry.descriptors)
            if entry in self._active and watched <= _MAX_WATCHED:
                self._active.remove(entry)
                self._parked.add(entry)
                for descriptor in entry.descriptors:
                    self._selector.register(descriptor, selectors.EVENT_READ, entry)
            if entry in self._parked:
                core.wake_on_work(True)
                wake_at = core.origin + core.deadline()
                if wake_at < entry.wake_at:
                    entry.wake_at = wake_at
                    heapq.heappush(self._timers, (wake_at, next(self._order), entry))

    def _run(self) -> None:
        sleep = 0.0
        while True:
            due = self._sleep(sleep)
            with self._lock:
                if not self._active and not self._parked:
                    ServiceThread._running = None
                    self._selector.close()
                    self._waker.close()
                    return
                due |= self._active
            sleep = min([self._check(entry) for entry in due], default=_MAX_SLEEP)
            if self._active:
                sleep = min(sleep, _CHECK_INTERVAL)

    def _sleep(self, seconds: float) -> set[Registration]:
        """Sleeps, then returns the parked endpoints that are readable or past their deadline."""
        timers = self._timers
        if timers:
            seconds = min(seconds, timers[0][0] - System.clock())
        due = set()
        select, seconds = self._selector.select, max(0.0, seconds)
        pressing = seconds < _CHECK_INTERVAL  # such as pacing; precision costs CPU on Windows
        with contextlib.suppress(OSError):  # select() fails on a socket that has just been closed
            for key, _ in select_precisely(select, seconds) if pressing else select(seconds):
                if key.data is None:
                    self._waker.clear()
                else:
                    due.add(key.data)
        now = System.clock()
        while timers and timers[0][0] <= now:
            when, _, entry = heapq.heappop(timers)
            if entry.wake_at == when:
                entry.wake_at = NEVER
                due.add(entry)
        return due

    def _check(self, entry: Registration) -> float:
        """Steps the endpoint if it needs it. Returns the seconds until the next check."""
        core = entry.core
        if core.is_sleeping() or not core.lock.acquire(blocking=False):
            self.activate(entry)
            return _CHECK_INTERVAL
        try:
            skip = core.is_sleeping() or core.released or core.failure is not None
            return _MAX_SLEEP if skip else self._step_if_due(entry)
        except Exception as error:
            _log.exception("The service thread failed. The next poll raises this.")
            core.failure = error
            self.activate(entry)
            return _CHECK_INTERVAL
        finally:
            core.lock.release()

    def _step_if_due(self, entry: Registration) -> float:
        core = entry.core
        now = core.time()
        if core.has_sendable():
            # The game may be in the middle of a frame's sends, which should share packets.
            if not core.stepped_at < entry.sendable_since <= now:
                entry.sendable_since = now
            if now - entry.sendable_since < _MIN_SLEEP / 2:
                return _MIN_SLEEP
        idle = now - core.attended_at >= _PARK_AFTER
        if idle or self._next_step(core) <= now:
            core.wake_on_work(False)
            now = core.step()
        if idle and not core.released:
            self._park(entry)
            return _MAX_SLEEP
        return max(_MIN_SLEEP, self._next_step(core) - now)

    def _next_step(self, core: Drivable) -> float:
        """Most timers can wait for the game's next frame. Pacing and queued messages cannot."""
        urgent = core.is_pacing() or core.has_sendable() or core.closing
        return min(core.stepped_at + _STEP_AFTER, core.deadline() if urgent else NEVER)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=ServiceThread.reset_after_fork)
