"""Has an event loop call back whenever one of a core's descriptors is readable."""

import asyncio
import contextlib
import threading
from collections.abc import Callable

from tickwire._runtime.interfaces import Drivable
from tickwire_transports.net import MAX_DATAGRAM, UdpSocket, Waiter, from_sockaddr

_MAX_UDP_PAYLOAD = 65_536


class _SelectorReaders:
    def __init__(
        self, loop: asyncio.AbstractEventLoop, core: Drivable, on_readable: Callable[[], None]
    ) -> None:
        self._loop = loop
        self._descriptors = core.descriptors()
        for descriptor in self._descriptors:
            loop.add_reader(descriptor, on_readable)

    def close(self) -> None:
        if not self._loop.is_closed():
            for descriptor in self._descriptors:
                self._loop.remove_reader(descriptor)


class _ProactorReaders:
    """For Windows' default loop, which has no `add_reader`.

    The loop receives from the core's own UDP socket, and each datagram is put back for the core to
    read. Any other descriptors are watched by a thread.
    """

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        core: Drivable,
        on_readable: Callable[[], None],
        on_error: Callable[[Exception], None],
    ) -> None:
        self._loop = loop
        self._core = core
        self._on_readable = on_readable
        self._on_error = on_error
        self._task: asyncio.Task[None] | None = None
        others = core.descriptors()
        if isinstance(core.socket, UdpSocket):
            others = [each for each in others if each != core.socket.fileno()]
            self._task = loop.create_task(self._receive(core.socket))
        self._thread = _ReaderThread(loop, others, on_readable) if others else None

    async def _receive(self, socket: UdpSocket) -> None:
        while not self._core.released:
            try:
                data, source = await self._loop.sock_recvfrom(socket.socket, _MAX_UDP_PAYLOAD)
            except OSError:  # Windows reports here that an earlier send found no listener
                await asyncio.sleep(0)
                continue
            try:
                if source is not None and len(data) <= MAX_DATAGRAM:
                    with self._core.lock:
                        socket.put_back(data, from_sockaddr(source))
                self._on_readable()
            except Exception as error:
                self._on_error(error)
            await asyncio.sleep(0)

    def close(self) -> None:
        if self._thread is not None:
            self._thread.close()
        if self._task is not None and not self._loop.is_closed():
            self._task.cancel()


class _ReaderThread:
    """Waits for descriptors, and then for the loop to read them, so that it never spins."""

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        descriptors: list[int],
        on_readable: Callable[[], None],
    ) -> None:
        self._loop = loop
        self._on_readable = on_readable
        self._waiter = Waiter(descriptors)
        self._handled = threading.Semaphore(0)
        self._closed = False
        threading.Thread(target=self._run, name="tickwire-reader", daemon=True).start()

    def _run(self) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            while not self._closed:
                self._waiter.wait(None)
                self._loop.call_soon_threadsafe(self._notify)
                self._handled.acquire()

    def _notify(self) -> None:
        try:
            if not self._closed:
                self._on_readable()
        finally:
            self._handled.release()

    def close(self) -> None:
        self._closed = True
        self._waiter.close()
        self._handled.release()


def watch(
    loop: asyncio.AbstractEventLoop,
    core: Drivable,
    on_readable: Callable[[], None],
    on_error: Callable[[Exception], None],
) -> _SelectorReaders | _ProactorReaders:
    """Calls `on_readable` on the loop until the result is closed."""
    try:
        return _SelectorReaders(loop, core, on_readable)
    except NotImplementedError:
        return _ProactorReaders(loop, core, on_readable, on_error)
