"""One small adapter per library, behind the interface that the workloads are written against.

The interface moves lists of messages, so that the loop over them sits in the adapter, right around
the library's own call. No library pays for a wrapper per message.
"""

import select
import socket
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

HOST = "127.0.0.1"
SOCKET_BUFFER = 4 << 20
MTU = 1400
# ENet and KCP resend only when they are called, so their adapters never wait longer than this.
TIMER_STEP = 0.002

Send = Callable[[Iterable[bytes]], None]


@dataclass(frozen=True)
class Options:
    """What an adapter may tune its library for."""

    workload: str
    clients: int = 1
    transport: str = ""
    redundancy: bool = True
    packet_budget: int = 1200
    # Only for a library that has no other way to learn them:
    pipe: float = 0.0  # each receiver's part of the bytes that fill the path, if it is to be full
    overloaded: bool = False  # the state alone is more than the path carries


class Endpoint(ABC):
    """A server or a client. An adapter module has `Server(options)`, `Client(options, port, pin)`
    and `version()`. Neither constructor waits for a handshake.
    """

    peers: list[Any]  # those whose handshake is complete
    port = 0  # of a server
    pin = ""  # what a client needs in order to trust this server

    @abstractmethod
    def sender(self, peer: Any, reliable: bool) -> Send:
        """A function that queues messages for `peer`, each by its own call to the library."""

    def state_sender(self, peer: Any) -> Send:
        """The library's best way to send snapshots, of which only the newest matters."""
        return self.sender(peer, reliable=False)

    @abstractmethod
    def flush(self) -> None:
        """Send what is queued."""

    @abstractmethod
    def poll(self, timeout: float) -> list[bytes]:
        """Return what has arrived. With a timeout, also serve timers and wait at most that long."""

    def redundant_bytes(self) -> int | None:
        """Bytes sent as redundant copies, if the library has such a thing."""
        return None


def enlarge_buffers(sock: socket.socket) -> None:
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SOCKET_BUFFER)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BUFFER)


def udp_socket() -> socket.socket:
    sock = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    enlarge_buffers(sock)
    sock.bind((HOST, 0))
    sock.setblocking(False)
    return sock


def wait_readable(sock: socket.socket, timeout: float) -> None:
    # Unlike poll and epoll, select does not round its timeout up to a millisecond.
    select.select([sock], [], [], max(timeout, 0.0))
