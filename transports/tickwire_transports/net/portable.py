"""Datagram I/O through the socket module alone: one system call for each datagram.

It keeps the promises listed in `udp`, as `_batch.Io` does, on every system.
"""

import errno
import socket
import struct
import sys
from collections.abc import Sequence
from functools import lru_cache

from tickwire_transports.address import Address

from .addresses import SockAddr, from_sockaddr, literal, to_sockaddr, unpack_ip
from .datagram_socket import Arrival

MAX_DATAGRAM = 9000
_MAX_SKIPPED = 1024
_CACHED_ADDRESSES = 16384

# Python names this option only from 3.12.
_IP_PKTINFO = {"darwin": 26, "win32": 19}.get(sys.platform, 8)
_IN_PKTINFO = struct.Struct("I4s4s")  # interface, local address, destination in the header
_IN6_PKTINFO = struct.Struct("16sI")  # address, interface
_SOURCE_REFUSED = (errno.EINVAL, errno.EADDRNOTAVAIL, errno.ENOPROTOOPT, errno.EOPNOTSUPP)

_Control = tuple[int, int, bytes]


class Io:
    """Receives and sends on a non-blocking socket, which stays the caller's to close."""

    def __init__(self, sock: socket.socket, reply_source: bool) -> None:
        self.send_errors = 0
        self.last_send_error = 0
        self._socket = sock
        self._family = int(sock.family)
        self._reply_source = reply_source
        self._open = True

    def close(self) -> None:
        self._open = False

    def receive(self, limit: int) -> list[Arrival]:
        received: list[Arrival] = []
        sock = self._socket
        skipped = 0
        while self._open and len(received) < limit and skipped < _MAX_SKIPPED:
            try:
                if sys.platform != "win32" and self._reply_source:
                    data, control, _, sender = sock.recvmsg(MAX_DATAGRAM + 1, 128)
                    address = _sender(sender, *control)
                else:
                    data, sender = sock.recvfrom(MAX_DATAGRAM + 1)
                    address = _sender(sender)
            except BlockingIOError:
                break
            except OSError:
                # An error is about one datagram, so keep reading. Windows reports an
                # earlier send's ICMP error here (WSAECONNRESET, WSAENETRESET), and an oversized
                # datagram too (WSAEMSGSIZE).
                skipped += 1
                continue
            if len(data) > MAX_DATAGRAM:
                skipped += 1
            else:
                received.append((data, address, 0.0))
        return received

    def send(self, datagrams: list[bytes], addresses: list[Address]) -> None:
        if not self._open:
            return
        self.send_errors += abs(len(datagrams) - len(addresses))
        for data, address in zip(datagrams, addresses, strict=False):
            try:
                target, source = _route(address, self._family)
                if source is None:
                    self._socket.sendto(data, target)
                else:
                    self._send_from(source, data, target)
            except OSError as error:
                self.last_send_error = error.errno or 0
                self.send_errors += 1
            except (ValueError, TypeError, OverflowError):
                self.send_errors += 1

    def _send_from(self, source: _Control, data: bytes, target: SockAddr) -> None:
        if sys.platform != "win32":
            try:
                self._socket.sendmsg([data], [source], 0, target)
                return
            except OSError as error:
                # macOS, for one, names a broadcast address as the local one, and then refuses it.
                if error.errno not in _SOURCE_REFUSED:
                    raise
        self._socket.sendto(data, target)


def report_destinations(sock: socket.socket) -> bool:
    """Turns on PKTINFO, which gives each datagram's destination IP. Returns whether it worked."""
    if sys.platform not in ("linux", "darwin", "win32"):
        return False
    options = [(int(socket.IPPROTO_IP), _IP_PKTINFO)]
    if sock.family == socket.AF_INET6:
        # Only IP_PKTINFO gives a usable source for answering a broadcast, so ask for both.
        if sys.platform == "win32":
            options.append((socket.IPPROTO_IPV6, socket.IPV6_PKTINFO))
        else:
            options.append((socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO))
    granted = False
    for level, option in options:
        try:
            sock.setsockopt(level, option, 1)
            granted = True
        except OSError:
            continue
    return granted


@lru_cache(_CACHED_ADDRESSES)
def _sender(sockaddr: SockAddr, *control: _Control) -> Address:
    address = from_sockaddr(sockaddr)
    local = _destination(control)
    return address if local is None else (address[0], address[1], local)


def _destination(control: Sequence[_Control]) -> str | None:
    found = None
    for level, kind, data in control:
        if (level, kind, len(data)) == (socket.IPPROTO_IP, _IP_PKTINFO, _IN_PKTINFO.size):
            _, local, in_header = _IN_PKTINFO.unpack(data)
            return unpack_ip(local if any(local) else in_header)  # macOS leaves `local` empty.
        if (level, kind, len(data)) == (
            socket.IPPROTO_IPV6,
            socket.IPV6_PKTINFO,
            _IN6_PKTINFO.size,
        ):
            packed, interface = _IN6_PKTINFO.unpack(data)
            if packed[0] != 0xFF:  # A multicast group cannot be a source.
                found = unpack_ip(packed, interface)
    return found


@lru_cache(_CACHED_ADDRESSES)
def _route(address: Address, family: int) -> tuple[SockAddr, _Control | None]:
    """The socket module's form of `address`, and the control message that picks its source."""
    ip, port, *local = address
    target = to_sockaddr(_checked(ip), port, family)
    if not local:
        return target, None
    (source,) = local
    text, _, scope = _checked(source).partition("%")
    if ":" in text:
        info = _IN6_PKTINFO.pack(socket.inet_pton(socket.AF_INET6, text), int(scope or 0))
        return target, (socket.IPPROTO_IPV6, socket.IPV6_PKTINFO, info)
    info = _IN_PKTINFO.pack(0, socket.inet_aton(text), bytes(4))
    return target, (socket.IPPROTO_IP, _IP_PKTINFO, info)


def _checked(host: object) -> str:
    """Accepts only a literal IP, because `sendto` would block to resolve a name."""
    ip = literal(host) if isinstance(host, str) else None
    if ip is None:
        raise ValueError(f"{host!r} is not a literal IP address")
    return ip
