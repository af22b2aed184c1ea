"""What an endpoint needs of a socket, real or simulated."""

from collections.abc import Callable
from typing import Protocol

from tickwire_transports.wire import Address

Arrival = tuple[bytes, Address, float]
"""A datagram, its source, and how many seconds ago it came."""


class DatagramSocket(Protocol):
    @property
    def address(self) -> Address: ...

    @property
    def send_errors(self) -> int: ...

    @property
    def receive(self) -> Callable[[int], list[Arrival]]:
        """Takes about that many of the waiting datagrams. Never blocks or raises."""

    @property
    def send(self) -> Callable[[list[bytes], list[Address]], None]:
        """Takes parallel lists. Never blocks or raises."""

    def close(self) -> None: ...
