"""The asyncio driver: the event loop's callbacks step the core."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable
from functools import partial

from tickwire._errors import UsageError
from tickwire._runtime.interfaces import Drivable, Driver
from tickwire._runtime.system import System, open_cores
from tickwire.aio._watchers import watch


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
        self._alarms: list[float] = []  # when each `sleep_until` ends
        self._waiters: dict[asyncio.Future[None], Callable[[], object]] = {}
        self._checks: Counter[Callable[[], None]] = Counter()  # and how many wait on each
        self._watcher = watch(loop, core, self._run)
        open_cores.add(core)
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
        now = core.time()  # read first, so that each alarm is either rung below or set again
        for future, done in list(self._waiters.items()):
            if not future.done() and done():
                future.set_result(None)
        if not core.released:
            self._watcher.call_by(min([core.deadline(), *(t for t in self._alarms if t > now)]))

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

    async def sleep_until(self, when: float) -> None:
        core = self._core
        if when > core.time() and not core.released:
            self._alarms.append(when)
            try:
                self._watcher.call_by(when)
                await self.until(lambda: core.time() >= when or core.released)
            finally:
                self._alarms.remove(when)
        await asyncio.sleep(when - core.time())  # lets others run; once closed, it is the sleep

    def close(self) -> None:
        open_cores.discard(self._core)
        self._watcher.close()
        self.wake()  # for whoever awaits the end


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
