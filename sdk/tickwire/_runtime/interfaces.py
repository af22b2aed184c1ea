"""What the core is plugged into: a machine, a driver that runs it there, and a role."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Protocol

from tickwire._api.events import Event
from tickwire._errors import UsageError
from tickwire_transports.connection import Connection
from tickwire_transports.net.addresses import Interface
from tickwire_transports.net.datagram_socket import DatagramSocket
from tickwire_transports.wire import Address

if TYPE_CHECKING:
    from tickwire._engine.core import Core
    from tickwire._engine.remote import Remote


class Driver:
    """Lets time pass for one core. It holds no policy."""

    def wait(self, timeout: float) -> None:
        """Sleep until a datagram comes, `alarm` is called, or the time is up."""
        raise NotImplementedError

    def idle(self, seconds: float) -> None:
        """Sleep without watching anything."""
        raise NotImplementedError

    def alarm(self) -> None:
        """The router was `asleep`, and now has work. Called with the lock held."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def until(self, done: Callable[[], object]) -> Awaitable[None]:
        raise UsageError("Only the endpoints of tickwire.aio can be awaited. Poll this one.")


class Runtime(Protocol):
    """This computer, the same under an event loop, or a simulated one."""

    def clock(self) -> float: ...

    def bind(self, host: str, port: int, serving: bool) -> DatagramSocket:
        """Raises OSError."""

    def bind_shared(self, port: int) -> DatagramSocket:
        """For broadcasts, which every program that binds the port is given. Raises OSError."""

    def allow_broadcast(self, socket: DatagramSocket) -> None: ...

    def send_nearby(self, socket: DatagramSocket, data: bytes, address: Address) -> None:
        """Send a datagram that passes this machine's own router, and gets no further."""

    def interfaces(self) -> list[Interface]:
        """Empty if the system hides them."""

    def drive(self, core: Core) -> Driver: ...

    def resolve(self, host: str, port: int, done: Callable[[list[Address]], None]) -> None:
        """Call `done` now or later, on any thread, with the addresses or an empty list."""

    def name(self) -> str:
        """The same after a restart, and another on another machine."""

    def lan_address(self, ipv6: bool) -> str: ...

    def seed(self) -> int | None:
        """For a simulated link that has none of its own."""


class Role:
    """What makes a core a server, a client or a member. Called with the lock held."""

    def handle_opening(self, connection: Connection, now: float) -> None:
        """A connection that has no `Remote` yet has news."""

    def report(self, events: list[Event]) -> None:
        """Add the role's own events, after `Core.request_report`. Only a poll calls this."""

    def handle_disconnect(self, remote: Remote, detail: str, linger: float) -> None:
        """The game is about to disconnect this one peer."""

    def handle_retired(self, remote: Remote) -> None:
        """The peer's last event is about to be returned."""

    def handle_close(self, detail: str, now: float) -> None:
        """The endpoint has begun to close. Connections without a `Remote` are then aborted."""
