"""Has an event loop call back when a core's descriptor is readable, or its deadline has come.

A watcher never reads: only the core does, so datagrams keep their order. It has no task, so a
game that cancels every task does not stop it.
"""

import asyncio
import contextlib
import math
import sys
import threading
from collections.abc import Callable

from tickwire._runtime.interfaces import Drivable
from tickwire._runtime.system import start_thread
from tickwire_transports import NEVER
from tickwire_transports.net import Waiter


class _LoopWatcher:
    """Uses the loop's own readers and timers."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, core: Drivable, callback: Callable[[], None]
    ) -> None:
        self._loop = loop
        self._core = core
        self._callback = callback
        self._timer: asyncio.TimerHandle | None = None
        self._deadline = NEVER
        self._descriptors = core.descriptors()
        for descriptor in self._descriptors:
            loop.add_reader(descriptor, callback)

    def call_by(self, deadline: float) -> None:
        if deadline < self._deadline:
            if self._timer is not None:
                self._timer.cancel()
            self._deadline = deadline
            # uvloop rounds to the nearest millisecond, so a shorter delay would spin until due.
            milliseconds = math.ceil(max(0.0, deadline - self._core.time()) * 1000)
            self._timer = self._loop.call_later(milliseconds / 1000, self._handle_timer)

    def _handle_timer(self) -> None:
        self._timer, self._deadline = None, NEVER
        self._callback()

    def close(self) -> None:
        if self._loop.is_closed():
            return
        if self._timer is not None:
            self._timer.cancel()
        for descriptor in self._descriptors:
            self._loop.remove_reader(descriptor)


class _ThreadWatcher:
    """Waits in a thread, and then for the loop to run the callback, so that it never spins."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, core: Drivable, callback: Callable[[], None]
    ) -> None:
        self._loop = loop
        self._core = core
        self._callback = callback
        self._deadline = NEVER  # written only on the loop
        self._calling = False
        self._called = threading.Semaphore(0)
        self._closed = False
        self._waiter = Waiter(core.descriptors())
        try:
            start_thread(self._run, "tickwire-watcher")
        except OSError:
            self._waiter.close()
            raise

    def call_by(self, deadline: float) -> None:
        if deadline < self._deadline:
            self._deadline = deadline
            if not self._calling:  # after a call, the thread reads the deadline anyway
                self._waiter.wake()

    def _run(self) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            while not self._closed:
                deadline = self._deadline
                self._waiter.wait(deadline - self._core.time())
                if deadline == self._deadline:
                    self._loop.call_soon_threadsafe(self._call)
                    self._called.acquire()

    def _call(self) -> None:
        self._deadline, self._calling = NEVER, True
        try:
            if not self._closed:
                self._callback()
        finally:
            self._calling = False
            self._called.release()

    def close(self) -> None:
        self._closed = True
        self._waiter.close()
        self._called.release()


def watch(
    loop: asyncio.AbstractEventLoop, core: Drivable, callback: Callable[[], None]
) -> _LoopWatcher | _ThreadWatcher:
    """Until the result is closed. Each callback must ask again for its deadline, with `call_by`."""
    # On Windows the default loop has no `add_reader`, and any loop's timers can be 16 ms out.
    if sys.platform != "win32":
        with contextlib.suppress(NotImplementedError):
            return _LoopWatcher(loop, core, callback)
    return _ThreadWatcher(loop, core, callback)
