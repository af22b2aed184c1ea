"""The asyncio driver: the event loop's callbacks step the core."""

import asyncio
import contextlib
import math
from collections import Counter
from collections.abc import Callable
from functools import partial

from tickwire._errors import UsageError
from tickwire._runtime.interfaces import Drivable, Driver
from tickwire._runtime.system import System, open_cores
from tickwire.aio._readers import watch
from tickwire_transports import NEVER


class LoopRuntime(System):
    def __init__(self) -> None:
        loop = _running_loop()
        if loop is None:
            raise UsageError("tickwire.aio needs a running event loop.")
        self.loop = loop

    def drive(self, core: Drivable) -> Driver:
        return _LoopDriver(core, self.loop)


class _LoopDriver(Driver):
    may_block = False

    def __init__(self, core: Drivable, loop: asyncio.AbstractEventLoop) -> None:
        self._core = core
        self._loop = loop
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = NEVER
        self._waiters: dict[asyncio.Future[None], Callable[[], object]] = {}
        self._checks: Counter[Callable[[], None]] = Counter()  # and how many wait on each
        self._readers = watch(loop, core, self._run, self._fail)
        open_cores.add(core)
        self.wake()

    def _fail(self, error: Exception) -> None:
        """The game gets the error when it next asks for events."""
        self._core.failure = error
        self.wake()

    def wait(self, timeout: float) -> None:
        raise UsageError("A poll that waits would block the event loop. Use `async for` instead.")

    def sleep(self, seconds: float) -> None:
        self.wait(seconds)

    def wake(self) -> None:
        self._call_soon(self._run)

    def _call_soon(self, callback: Callable[[], None]) -> None:
        """From any thread."""
        with contextlib.suppress(RuntimeError):  # the loop has closed
            if _running_loop() is self._loop:
                self._loop.call_soon(callback)
            else:
                self._loop.call_soon_threadsafe(callback)

    def _run(self) -> None:
        core = self._core
        with core.lock:
            core.wake_on_work(False)
            try:
                core.step()
            except Exception as error:
                core.failure = error
                raise
            finally:
                self._after_step()

    def _after_step(self) -> None:
        core = self._core
        core.wake_on_work(True)
        for check in list(self._checks):
            check()
        for future, done in list(self._waiters.items()):
            if not future.done() and done():
                future.set_result(None)
        deadline = core.deadline()
        if deadline < self._timer_at:
            if self._timer is not None:
                self._timer.cancel()
            self._timer_at = deadline
            # uvloop rounds to the nearest millisecond, so a shorter delay would spin until due.
            milliseconds = math.ceil(max(0.0, deadline - core.time()) * 1000)
            self._timer = self._loop.call_later(milliseconds / 1000, self._handle_timer)

    def _handle_timer(self) -> None:
        self._timer, self._timer_at = None, NEVER
        self._run()

    async def until(self, done: Callable[[], object]) -> None:
        with self._core.lock:
            if done():
                return
            future: asyncio.Future[None] = self._loop.create_future()
            self._waiters[future] = done
        try:
            await future
        finally:
            del self._waiters[future]

    async def until_notified(
        self, listeners: list[Callable[[], None]], check: Callable[[], None]
    ) -> None:
        notified = asyncio.Event()
        listener = partial(self._call_soon, notified.set)
        listeners.append(listener)
        self._checks[check] += 1
        try:
            await notified.wait()
        finally:
            listeners.remove(listener)
            self._checks[check] -= 1
            if not self._checks[check]:
                del self._checks[check]

    def close(self) -> None:
        open_cores.discard(self._core)
        self._readers.close()
        if self._loop.is_closed():
            return
        if self._timer is not None:
            self._timer.cancel()
        self.wake()  # for whoever awaits the end


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
