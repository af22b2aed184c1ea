"""What every asyncio endpoint adds: iteration, ticks, and a close to await."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from dataclasses import dataclass
from typing import Any, Generic, Protocol, Self, TypeVar, final

from tickwire import _checks as checks
from tickwire._endpoint import Endpoint
from tickwire._errors import ConfigError, UsageError
from tickwire._events import Event

_EVENTS_BETWEEN_PAUSES = 256


@final
@dataclass(frozen=True, slots=True)
class Tick:
    """One turn of a fixed-rate loop.

    Attributes:
        events: What has happened since the tick before.
        dt: The seconds since then, as measured.
    """

    events: list[Event]
    dt: float


class Asynchronous(Endpoint):
    __slots__ = ()

    def poll(self, timeout: float = 0.0) -> list[Event]:
        """The events that are waiting. It never blocks, so a `timeout` raises `UsageError`."""
        if timeout:
            raise UsageError("A poll that waits would block the event loop. Use `async for`.")
        return self._core.poll(0.0)

    async def __aiter__(self) -> AsyncIterator[Event]:
        """Each event as it comes, until the endpoint has closed and none is left."""
        core = self._core
        while True:
            await core.driver.until(lambda: core.has_events() or core.released or core.failure)
            for _ in range(_EVENTS_BETWEEN_PAUSES):
                with core.lock:
                    event = core.next_event()
                if event is None:
                    break
                yield event
            else:
                await asyncio.sleep(0)
            if core.released and not core.has_events():
                return

    def ticks(self, hz: float) -> AsyncIterator[Tick]:
        """A tick `hz` times a second, until the endpoint has closed. Missed ticks are skipped.

        Raises:
            ConfigError: `hz` is not a positive number.
        """
        return self._ticks(1 / checks.positive("hz", hz))

    async def _ticks(self, period: float) -> AsyncIterator[Tick]:
        core = self._core
        due = last = core.time()
        while not core.released or core.has_events():
            due += period
            if due < core.time() - period:
                due = core.time()
            await asyncio.sleep(due - core.time())
            now = core.time()
            yield Tick(self.poll(), now - last)
            last = now

    async def close(self, detail: str = "", *, linger: float = 5.0, wait: bool = True) -> bool:
        """Deliver the reliable messages that are queued, say goodbye, and release the port.

        It takes up to `linger` seconds. With `wait=False`, the loop finishes it later.

        Returns:
            Whether every reliable message has been acknowledged.
        """
        core = self._core
        linger = self._begin_close(detail, linger)
        if wait:
            try:
                async with asyncio.timeout(linger):
                    await core.driver.until(lambda: core.released)
            except TimeoutError:
                pass
            finally:
                with core.lock:
                    core.finish_close()
        with core.lock:
            return core.all_acknowledged()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


class _Closable(Protocol):
    def close(self) -> Awaitable[object]: ...


E = TypeVar("E", bound=_Closable)


class Opening(Generic[E]):
    """An endpoint to be: `await` it, or use it in `async with`."""

    def __init__(self, make: Callable[[], Awaitable[E]], network: object) -> None:
        if network is not None:
            raise ConfigError(
                "A testing.Network runs blocking endpoints only. Under asyncio, use loopback with "
                "Config(simulate=...)."
            )
        self._make = make

    def __await__(self) -> Generator[Any, None, E]:
        return self._make().__await__()

    async def __aenter__(self) -> E:
        self._endpoint = await self._make()
        return self._endpoint

    async def __aexit__(self, *exception: object) -> None:
        await self._endpoint.close()
