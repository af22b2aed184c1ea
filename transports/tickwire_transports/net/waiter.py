"""Sleeping until a socket is readable, another thread calls, or time is up.

- A wake-up makes a descriptor readable, so it is not lost if it comes before the wait.
- It is cleared only as a wait returns, so the caller checks for work after every wake-up.
- A descriptor is never closed while another thread uses it, since its number could be reused.
"""

import contextlib
import math
import os
import select
import selectors
import socket
import sys
import threading
import time
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import TypeVar

from .udp import why_portable

with contextlib.suppress(ImportError):
    from ._batch import Waiter as BatchWaiter

_FD_SETSIZE = 1024
_WINDOWS_TICK = 0.016
_NAP = 0.001

T = TypeVar("T")


def select_precisely(select: Callable[[float], list[T]], seconds: float) -> list[T]:
    """`select(seconds)`, but on time even on Windows.

    A timeout there ends on the system's next tick, up to 15.6 ms late, whereas `time.sleep` has a
    high-resolution timer. So the last tick is spent in short naps, with a look after each.
    """
    if sys.platform == "win32":
        deadline = time.perf_counter() + seconds
        while seconds > 0:
            if ready := select(max(0.0, seconds - _WINDOWS_TICK)):
                return ready
            seconds = deadline - time.perf_counter()
            if 0 < seconds <= _WINDOWS_TICK:
                time.sleep(min(seconds, _NAP))
                seconds = deadline - time.perf_counter()
    return select(max(0.0, seconds))


class Waker:
    """A descriptor that is readable from `wake` until `clear`, for any selector on any system.

    Every method is thread-safe, never blocks, and does nothing after `close`.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()  # A signal handler may wake it in the middle of a call.
        self._pair: tuple[socket.socket, socket.socket] | None = None
        if sys.platform == "linux" and hasattr(os, "eventfd"):
            self._fileno = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
            return
        self._pair = reader, writer = socket.socketpair()
        self._fileno = reader.fileno()
        reader.setblocking(False)
        writer.setblocking(False)
        if writer.family in (socket.AF_INET, socket.AF_INET6):  # Windows makes a pair from TCP.
            writer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def fileno(self) -> int:
        """The descriptor to watch for reading, or -1 once closed."""
        return self._fileno

    def wake(self) -> None:
        with self._lock:
            if self._fileno < 0:
                return
            try:
                if self._pair:
                    self._pair[1].send(b"\0")
                elif sys.platform == "linux":
                    os.eventfd_write(self._fileno, 1)
            except OSError:
                pass  # It is full, and so already readable.

    def clear(self) -> None:
        with self._lock:
            if self._fileno < 0:
                return
            try:
                if self._pair:
                    while len(self._pair[0].recv(4096)) == 4096:
                        pass
                elif sys.platform == "linux":
                    os.eventfd_read(self._fileno)
            except OSError:
                pass  # It was not readable.

    def close(self) -> None:
        with self._lock:
            fileno, self._fileno = self._fileno, -1
            if self._pair:
                for end in self._pair:
                    end.close()
            elif fileno >= 0:
                os.close(fileno)


class Waiter:
    """Lets one thread at a time sleep on any number of descriptors.

    `wait(timeout)` blocks until one of them is readable, `wake()` is called, or `timeout` seconds
    pass (None for no limit); it raises only what a signal handler raises. `wake()` and `close()`
    may come from any thread. `close()` ends a wait in progress, and later calls do nothing. Close
    the waiter before its descriptors.
    """

    def __init__(self, descriptors: list[int]) -> None:
        # gevent replaces `select` with one that runs other greenlets, which a wait in C would not.
        portable = why_portable() or not isinstance(select.select, BuiltinFunctionType)
        inner = _PortableWaiter(descriptors) if portable else BatchWaiter(descriptors)
        self.wait: Callable[[float | None], None] = inner.wait
        self.wake: Callable[[], None] = inner.wake
        self.close: Callable[[], None] = inner.close


class _PortableWaiter:
    def __init__(self, descriptors: list[int]) -> None:
        self._waker = Waker()
        self._watched = [self._waker.fileno(), *descriptors]
        self._waiting = threading.RLock()
        self._closed = False
        # Ctrl-C does not interrupt select on Windows: it is noticed between two short sleeps.
        self._max_sleep = 0.1 if sys.platform == "win32" else 86400.0
        # select counts microseconds where epoll rounds up to milliseconds, so it is the first
        # choice. Except on Windows, it cannot take high descriptors.
        self._selector: selectors.BaseSelector | None = None
        if sys.platform != "win32" and max(self._watched) >= _FD_SETSIZE:
            self._selector = selectors.PollSelector()  # which needs no descriptor of its own
            for watched in self._watched:
                self._selector.register(watched, selectors.EVENT_READ)

    def wait(self, timeout: float | None) -> None:
        left = math.inf if timeout is None else max(0.0, timeout)
        deadline = time.perf_counter() + left
        with self._waiting:
            while not self._closed:
                last = left <= self._max_sleep
                ready = (
                    select_precisely(self._sleep, left) if last else self._sleep(self._max_sleep)
                )
                if self._watched[0] in ready:
                    self._waker.clear()
                if ready or last:
                    return
                left = max(0.0, deadline - time.perf_counter())

    def _sleep(self, seconds: float) -> list[int]:
        try:
            if self._selector is None:
                return select.select(self._watched, (), (), seconds)[0]
            return [key.fd for key, _ in self._selector.select(seconds)]
        except OSError:
            return self._watched  # A descriptor was closed. The caller will see that.

    def wake(self) -> None:
        self._waker.wake()

    def close(self) -> None:
        self._closed = True
        self._waker.wake()
        with self._waiting:
            self._waker.close()
            if self._selector is not None:
                self._selector.close()
