"""The interfaces between an engine and the system, real or simulated, that it runs on.

A `Runtime` gives an engine its clock and sockets, and a `Driver`, which runs the engine when the
game does not. The driver sees the engine as `Drivable`.
"""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from tickwire._config import Config
from tickwire._errors import UsageError
from tickwire_transports import Address
from tickwire_transports.net import DatagramSocket, Interface, Streams


class Drivable(Protocol):
    """What a driver uses of an engine's `Core`, which documents it."""

    config: Config
    lock: Any
    origin: float
    socket: DatagramSocket | None
    attended_at: float
    stepped_at: float
    closing: bool
    released: bool
    failure: BaseException | None

    def time(self) -> float: ...
    def descriptors(self) -> list[int]: ...
    def step(self) -> float: ...
    def deadline(self) -> float: ...
    def is_sleeping(self) -> bool: ...
    def is_pacing(self) -> bool: ...
    def has_sendable(self) -> bool: ...
    def has_connections(self) -> bool: ...
    def wake_on_work(self, wanted: bool) -> None: ...
    def has_callbacks(self) -> bool: ...
    def run_callbacks(self) -> None: ...
    def handle_exit(self, error: object) -> None: ...
    def begin_close(self, detail: str, linger: float) -> None: ...
    def finish_close(self) -> None: ...
    def disown(self) -> None: ...


class Driver:
    """Does one engine's waiting. The engine decides what to do, and when."""

    may_block = True  # False on an event loop, where only the `until` methods wait

    def wait(self, timeout: float) -> None:
        """Sleep until a datagram comes, `wake` is called, or the time is up."""
        raise NotImplementedError

    def sleep(self, seconds: float) -> None:
        """Sleep without watching anything."""
        raise NotImplementedError

    def wake(self) -> None:
        """The engine has work, after `wake_on_work(True)`. Called with the lock held."""
        raise NotImplementedError

    def close(self) -> None:
        """Let go of whatever it holds."""

    def until(self, done: Callable[[], object]) -> Awaitable[None]:
        """Finishes after the first step that leaves `done()` true."""
        raise UsageError("Only the endpoints of tickwire.aio can be awaited. Poll this one.")

    def until_notified(
        self, listeners: list[Callable[[], None]], check: Callable[[], None]
    ) -> Awaitable[None]:
        """Adds a listener, and finishes when that is called. For things awaited in thousands.

        Meanwhile `check` runs after each step: just once, however many are waiting on it.
        """
        raise NotImplementedError

    def sleep_until(self, when: float) -> Awaitable[None]:
        """Finishes at `when` on the core's clock, which on Windows is finer than the loop's."""
        raise NotImplementedError


class Runtime(Protocol):
    """A clock, sockets and a resolver: the real ones (blocking or asyncio), or simulated."""

    def clock(self) -> float: ...

    def bind(self, host: str, port: int, serving: bool) -> DatagramSocket:
        """Raises OSError."""

    def bind_shared(self, port: int) -> DatagramSocket:
        """Bind a port that other programs may bind too, to hear broadcasts. Raises OSError."""

    def open_streams(self, beside: DatagramSocket) -> Streams:
        """TCP, for the endpoint that has this socket. Raises OSError."""

    def allow_broadcast(self, socket: DatagramSocket) -> None: ...

    def send_nearby(self, socket: DatagramSocket, data: bytes, address: Address, hops: int) -> None:
        """Send with a low TTL, to open a mapping in a nearby NAT without reaching `address`."""

    def interfaces(self) -> list[Interface]:
        """Empty if the system hides them."""

    def drive(self, core: Drivable) -> Driver:
        """Raises OSError, and then holds nothing."""

    def resolve(self, host: str, port: int, done: Callable[[list[Address]], None]) -> None:
        """Call `done` now or later, on any thread, with the addresses or an empty list."""

    def name(self) -> str:
        """The host name: stable across restarts, and different on another machine."""

    def lan_address(self) -> str:
        """This machine's IPv4 address on the LAN, or loopback."""

    def seed(self) -> int | None:
        """A new seed for random choices that a simulated run must repeat, or else None."""


class SimulatedHost(Protocol):
    """A `tickwire.testing.Network`, or one of its hosts."""

    @property
    def _runtime(self) -> Runtime: ...
