"""The blocking driver: the game's thread runs the engine, and the service thread fills the gaps."""

import time

from tickwire._runtime.interfaces import Drivable, Driver
from tickwire._runtime.service import Registration, ServiceThread
from tickwire._runtime.system import System, open_cores
from tickwire_transports.net import Waiter


class _ThreadDriver(Driver):
    def __init__(self, core: Drivable) -> None:
        self._core = core
        self._registration = Registration(core)
        self._waiter = Waiter(core.descriptors())
        self.wait = self._waiter.wait  # type: ignore[method-assign,assignment]
        self._service: ServiceThread | None = None
        if core.config.background:
            try:
                self._service = ServiceThread.add(self._registration)
            except BaseException:
                self._waiter.close()
                raise
        open_cores.add(core)

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def wake(self) -> None:
        if self._core.is_sleeping():
            self._waiter.wake()
        elif self._service is not None:
            self._service.activate(self._registration)

    def close(self) -> None:
        open_cores.discard(self._core)
        if self._service is not None:
            self._service.remove(self._registration)
        self._waiter.close()


class _BlockingRuntime(System):
    def drive(self, core: Drivable) -> Driver:
        return _ThreadDriver(core)


BLOCKING_RUNTIME = _BlockingRuntime()
