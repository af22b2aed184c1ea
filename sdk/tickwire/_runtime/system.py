"""The real clock, sockets and resolver, and the clean-up at exit and after a fork."""

import atexit
import errno
import os
import socket
import sys
import threading
import time
from collections.abc import Callable

from tickwire._runtime.interfaces import Drivable
from tickwire_transports import Address, net
from tickwire_transports.net import DatagramSocket

_EXIT_LINGER = 0.5
_EXIT_LIMIT = 0.8

open_cores: set[Drivable] = set()


def start_thread(run: Callable[[], None], name: str) -> None:
    """Raises OSError if the system has no thread to spare."""
    try:
        threading.Thread(target=run, name=name, daemon=True).start()
    except RuntimeError as error:
        raise OSError(errno.EAGAIN, f"No thread could be started ({error})") from None


class System:
    """All of a `Runtime` but `drive`, which a subclass adds."""

    clock = staticmethod(time.perf_counter)  # on Windows, time.monotonic ticks only every 16 ms

    def bind(self, host: str, port: int, serving: bool) -> DatagramSocket:
        if host and net.literal(host) is None:
            host = net.resolve_one(host, port)[0]
        return net.open_socket(host, port, reply_source=serving)

    def bind_shared(self, port: int) -> DatagramSocket:
        return net.open_shared(port)

    def open_streams(self, beside: DatagramSocket) -> net.Streams:
        return net.open_streams()

    def allow_broadcast(self, socket: DatagramSocket) -> None:
        assert isinstance(socket, net.UdpSocket)
        socket.allow_broadcast()

    def send_nearby(self, socket: DatagramSocket, data: bytes, address: Address, hops: int) -> None:
        assert isinstance(socket, net.UdpSocket)
        socket.send_nearby(data, address, hops)

    def interfaces(self) -> list[net.Interface]:
        try:
            return net.interfaces()
        except OSError:
            return []

    def resolve(self, host: str, port: int, done: Callable[[list[Address]], None]) -> None:
        if net.literal(host) is not None:
            done(net.resolve(host, port))
            return

        def look_up() -> None:
            try:
                found = net.resolve(host, port)
            except OSError:
                found = []
            done(found)

        start_thread(look_up, "tickwire-resolver")

    def name(self) -> str:
        return socket.gethostname()

    def lan_address(self) -> str:
        return net.lan_address()

    def seed(self) -> None:
        return None


def _fatal_exception() -> object:
    """The exception that is ending the program, or None.

    `sys.last_value` is also set by a prompt, by tkinter and by Qt, which show an error and go on.
    A fatal one has passed through the outermost frame.
    """
    trace = getattr(sys, "last_traceback", None)
    if trace is None or trace.tb_frame.f_back is not None or hasattr(sys, "ps1"):
        return None
    return getattr(sys, "last_value", None)


def _close_all() -> None:
    """Close every endpoint concurrently, so that together they take under a second."""
    end = time.monotonic() + _EXIT_LIMIT

    def on_each(action: Callable[[Drivable], object]) -> None:
        for core in list(open_cores):
            if core.lock.acquire(timeout=max(0.0, end - time.monotonic())):
                try:
                    action(core)
                finally:
                    core.lock.release()

    uncaught = _fatal_exception()
    on_each(lambda core: core.handle_exit(uncaught))
    on_each(lambda core: core.begin_close("", _EXIT_LINGER))
    while time.monotonic() < end and any(core.has_connections() for core in list(open_cores)):
        on_each(lambda core: core.step())
        time.sleep(0.001)
    on_each(lambda core: core.finish_close())


def _disown_all() -> None:
    while open_cores:
        open_cores.pop().disown()


atexit.register(_close_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
