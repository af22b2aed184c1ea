"""Sockets and the link simulator: everything that touches, or stands in for, a network."""

from tickwire_transports.net.addresses import (
    Interface,
    interfaces,
    is_loopback,
    lan_address,
    literal,
    resolve,
    resolve_one,
)
from tickwire_transports.net.datagram_socket import Arrival, DatagramSocket, SocketWrapper
from tickwire_transports.net.simulator import SimulatedPath, SimulatedSocket
from tickwire_transports.net.streams import (
    READ_SIZE,
    DialError,
    Stream,
    Streams,
    TunnelFailure,
    WebUrl,
    name_not_found,
)
from tickwire_transports.net.tunnels import (
    load_tunnel_client,
    load_tunnel_server,
    load_webtransport,
    open_streams,
)
from tickwire_transports.net.udp import (
    UdpSocket,
    io_paths,
    open_shared,
    open_socket,
    why_sends_fail,
)
from tickwire_transports.net.waiter import Waiter, Waker, select_precisely

__all__ = [
    "READ_SIZE",
    "Arrival",
    "DatagramSocket",
    "DialError",
    "Interface",
    "SimulatedPath",
    "SimulatedSocket",
    "SocketWrapper",
    "Stream",
    "Streams",
    "TunnelFailure",
    "UdpSocket",
    "Waiter",
    "Waker",
    "WebUrl",
    "interfaces",
    "io_paths",
    "is_loopback",
    "lan_address",
    "literal",
    "load_tunnel_client",
    "load_tunnel_server",
    "load_webtransport",
    "name_not_found",
    "open_shared",
    "open_socket",
    "open_streams",
    "resolve",
    "resolve_one",
    "select_precisely",
    "why_sends_fail",
]
