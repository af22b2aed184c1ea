"""Sockets and the link simulator: everything that touches, or stands in for, a network."""

from tickwire_transports.net.addresses import (
    Interface,
    from_sockaddr,
    interfaces,
    is_loopback,
    lan_address,
    literal,
    resolve,
    resolve_one,
)
from tickwire_transports.net.datagram_socket import Arrival, DatagramSocket, SocketWrapper
from tickwire_transports.net.portable import MAX_DATAGRAM
from tickwire_transports.net.simulator import SimulatedPath, SimulatedSocket
from tickwire_transports.net.udp import UdpSocket, io_paths, open_shared, open_socket
from tickwire_transports.net.waiter import Waiter, Waker

__all__ = [
    "MAX_DATAGRAM",
    "Arrival",
    "DatagramSocket",
    "Interface",
    "SimulatedPath",
    "SimulatedSocket",
    "SocketWrapper",
    "UdpSocket",
    "Waiter",
    "Waker",
    "from_sockaddr",
    "interfaces",
    "io_paths",
    "is_loopback",
    "lan_address",
    "literal",
    "open_shared",
    "open_socket",
    "resolve",
    "resolve_one",
]
