"""What every asyncio endpoint adds: iteration, ticks, and an awaitable close."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeVar, final

from tickwire import _checks as checks
from tickwire._api.endpoint import Endpoint
from tickwire._api.events import Event
from tickwire._errors import ConfigError, UsageError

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
        """Return the events that are waiting. Never blocks: a `timeout` raises `UsageError`."""
        if timeout:
            raise UsageError("A poll that waits would block the event loop. Use `async for`.")
        return self._core.poll(0.0)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        """The next event. Iteration ends once the endpoint has closed and none is left."""
        core = self._core
        if core.events_taken % _EVENTS_BETWEEN_PAUSES == _EVENTS_BETWEEN_PAUSES - 1:
            await asyncio.sleep(0)
        while True:
            with core.lock:
                event: Event | None = core.next_event()
            if event is not None:
                return event
            if core.released:
                raise StopAsyncIteration
            await core.driver.until(lambda: core.has_events() or core.released or core.failure)

    def ticks(self, hz: float) -> AsyncIterator[Tick]:
        """Yield a `Tick` `hz` times a second, for `async for`, until the endpoint has closed.

        If your loop falls behind, the ticks that it missed are skipped.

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
            await core.driver.sleep_until(due)
            now = core.time()
            yield Tick(self.poll(), now - last)
            last = now

    async def close(self, detail: str = "", *, linger: float = 5.0, wait: bool = True) -> bool:
        """Deliver the queued reliable messages, disconnect every peer, and close the socket.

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
        self._handle_exit(exception)
        await self.close()


class _Closable(Protocol):
    def __aexit__(self, *exception: object) -> Awaitable[None]: ...


E = TypeVar("E", bound=_Closable)


class Opening(Coroutine[Any, Any, E]):
    """An endpoint not yet open: `await` it, make a task of it, or use it in `async with`."""

    def __init__(self, make: Callable[[], Coroutine[Any, Any, E]], network: object) -> None:
        if network is not None:
            raise ConfigError(
                "A testing.Network runs blocking endpoints only. Under asyncio, use loopback with "
                "Config(simulate=...)."
            )
        self._coroutine = make()

    def __await__(self) -> Generator[Any, None, E]:
        return self._coroutine.__await__()

    def send(self, value: Any, /) -> Any:
        return self._coroutine.send(value)

    def throw(self, *exception: Any) -> Any:
        return self._coroutine.throw(*exception)

    def close(self) -> None:
        self._coroutine.close()

    async def __aenter__(self) -> E:
        self._endpoint = await self._coroutine
        return self._endpoint

    async def __aexit__(self, *exception: object) -> None:
        await self._endpoint.__aexit__(*exception)
