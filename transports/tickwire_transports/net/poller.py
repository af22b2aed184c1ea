"""A changing set of sockets behind one descriptor, so that a driver need watch only that one."""

import contextlib
import errno
import select
import selectors
import socket
import sys
import threading
from typing import Protocol

from .udp import wants_portable
from .waiter import Waker

_MAX_EVENTS = 1024


class Poller(Protocol):
    """Level-triggered. Only `wake` may be called from other threads."""

    def fileno(self) -> int:
        """Readable while `poll` has something to say, and after `wake`."""

    def watch(self, sock: socket.socket, writing: bool) -> None:
        """Watch it for reading, and perhaps for writing too. Raises OSError."""

    def forget(self, sock: socket.socket) -> None:
        """Call it before closing a socket, unless the poller has been closed."""

    def poll(self) -> list[int]:
        """The descriptors that are ready. Never blocks."""

    def wake(self) -> None: ...

    def close(self) -> None: ...


def open_poller() -> Poller:
    """Raises OSError."""
    if sys.platform == "linux" and hasattr(select, "epoll") and not wants_portable():
        return _Epoll()
    return _ThreadPoller()


if sys.platform == "linux":

    class _Epoll:
        """An epoll descriptor is itself readable when any of its members is ready."""

        def __init__(self) -> None:
            with contextlib.ExitStack() as undo:
                self._epoll = undo.enter_context(select.epoll())
                self._waker = undo.enter_context(contextlib.closing(Waker()))
                self._epoll.register(self._waker.fileno(), select.EPOLLIN)
                undo.pop_all()
            self.wake = self._waker.wake

        def fileno(self) -> int:
            return self._epoll.fileno()

        def watch(self, sock: socket.socket, writing: bool) -> None:
            events = select.EPOLLIN | (select.EPOLLOUT if writing else 0)
            try:
                self._epoll.modify(sock, events)
            except FileNotFoundError:
                self._epoll.register(sock, events)

        def forget(self, sock: socket.socket) -> None:
            with contextlib.suppress(FileNotFoundError):
                self._epoll.unregister(sock)

        def poll(self) -> list[int]:
            ready = [descriptor for descriptor, _ in self._epoll.poll(0, _MAX_EVENTS)]
            if self._waker.fileno() in ready:
                self._waker.clear()
            return ready

        def close(self) -> None:
            self._epoll.close()
            self._waker.close()


class _ThreadPoller:
    """A thread waits on the sockets and wakes the driver. It then rests until the next `poll`."""

    def __init__(self) -> None:
        self._polled = threading.Event()
        self._closed = False
        with contextlib.ExitStack() as undo:
            self._ready = undo.enter_context(contextlib.closing(Waker()))
            self._changed = undo.enter_context(contextlib.closing(Waker()))
            self._selector = undo.enter_context(selectors.DefaultSelector())
            self._selector.register(self._changed.fileno(), selectors.EVENT_READ)
            self._thread = threading.Thread(target=self._run, name="tickwire-tunnels", daemon=True)
            try:
                self._thread.start()
            except RuntimeError as error:
                raise OSError(errno.EAGAIN, f"No thread could be started ({error})") from None
            undo.pop_all()
        self.wake = self._ready.wake

    def fileno(self) -> int:
        return self._ready.fileno()

    def watch(self, sock: socket.socket, writing: bool) -> None:
        events = selectors.EVENT_READ | (selectors.EVENT_WRITE if writing else 0)
        try:
            self._selector.modify(sock.fileno(), events)
        except KeyError:
            self._selector.register(sock.fileno(), events)
        self._changed.wake()  # a `select` in progress has the old set

    def forget(self, sock: socket.socket) -> None:
        with contextlib.suppress(KeyError):
            self._selector.unregister(sock.fileno())
        self._changed.wake()

    def poll(self) -> list[int]:
        self._ready.clear()
        ready = self._select(0)
        self._polled.set()
        return ready

    def _select(self, timeout: float | None) -> list[int]:
        changed = self._changed.fileno()
        return [key.fd for key, _ in self._selector.select(timeout) if key.fd != changed]

    def _run(self) -> None:
        while not self._closed:
            ready = []
            with contextlib.suppress(OSError):  # a socket was closed under it
                ready = self._select(None)
            self._changed.clear()
            self._polled.clear()
            if ready and not self._closed:
                self._ready.wake()
                self._polled.wait()

    def close(self) -> None:
        self._closed = True
        self._changed.wake()
        self._polled.set()
        self._thread.join()
        self._selector.close()
        self._changed.close()
        self._ready.close()
