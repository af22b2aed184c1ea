"""What an endpoint needs of a socket: a real one, a simulated one, or a wrapper of either."""

from collections.abc import Callable
from typing import Protocol

from tickwire_transports.address import Address

Arrival = tuple[bytes, Address, float]
"""A datagram, its source, and how many seconds ago it came."""


class DatagramSocket(Protocol):
    @property
    def address(self) -> Address: ...

    @property
    def send_errors(self) -> int: ...

    @property
    def receive(self) -> Callable[[int], list[Arrival]]:
        """`receive(limit)` returns up to about `limit` datagrams. Never blocks or raises."""

    @property
    def send(self) -> Callable[[list[bytes], list[Address]], None]:
        """`send(datagrams, addresses)` takes two lists of one length. Never blocks or raises."""

    def descriptors(self) -> list[int]:
        """What a driver must watch for reading, to know when `receive` has something.

        A driver asks once, when it starts. A wrapper with a socket of its own adds it here.
        """

    def close(self) -> None: ...


class SocketWrapper:
    """A `DatagramSocket` that delegates to `inner`. Subclasses override what they change."""

    def __init__(self, inner: DatagramSocket) -> None:
        self.inner = inner

    @property
    def address(self) -> Address:
        return self.inner.address

    @property
    def send_errors(self) -> int:
        return self.inner.send_errors

    def receive(self, limit: int) -> list[Arrival]:
        return self.inner.receive(limit)

    def send(self, datagrams: list[bytes], addresses: list[Address]) -> None:
        self.inner.send(datagrams, addresses)

    def descriptors(self) -> list[int]:
        return self.inner.descriptors()

    def close(self) -> None:
        self.inner.close()
