"""UDP sockets that move datagrams in batches, through `_batch` (C) or `portable`.

Both keep the same promises:

- `receive` and `send` never block, and nothing on the network makes them raise.
- A result shorter than `limit` means that the socket is drained. The one exception bounds the
  call: it returns after skipping 1,024 errors and oversized datagrams, with the socket readable.
- A datagram that cannot be sent is lost and counted, and the rest of its batch still goes.
"""

import contextlib
import errno
import os
import socket
import sys
import time
from collections.abc import Callable

from tickwire_transports.address import Address

from . import portable
from .addresses import from_sockaddr, literal, to_sockaddr
from .datagram_socket import Arrival, DatagramSocket

try:
    from ._batch import Io as BatchIo
except ImportError:
    _NOT_LOADED = "the C module is not built for this Python"
else:
    _NOT_LOADED = ""

BUFFER_SIZE = 4 * 1024 * 1024
_MIN_BUFFER_SIZE = 128 * 1024
_DEFAULT_HOPS = 64
_LOCAL_NETWORK_REFUSED = (
    "macOS may be blocking the game. To reach computers on this network, allow the game in System "
    "Settings, under Privacy & Security, Local Network."
)


class UdpSocket:
    """A bound, non-blocking UDP socket, made by `open_socket`.

    `receive(limit)` returns the waiting datagrams as `(data, address, age)`, where `age` is the
    seconds since the kernel received it, or 0.0 if unknown. Datagrams over 9,000 bytes are dropped.
    A run that the kernel coalesced is never split between calls, so the result can pass `limit`,
    by at most 32 such runs. `send(datagrams, addresses)` takes parallel lists.
    """

    def __init__(self, sock: socket.socket, reply_source: bool) -> None:
        self.socket = sock
        """For setting options. Close it only through `close`."""
        self.address = from_sockaddr(sock.getsockname())
        self._io = portable.Io(sock, reply_source) if why_portable() else BatchIo(sock)
        self.receive: Callable[[int], list[Arrival]] = self._io.receive
        self.send: Callable[[list[bytes], list[Address]], None] = self._io.send

    @property
    def send_errors(self) -> int:
        """How many datagrams could not be sent."""
        return self._io.send_errors

    @property
    def last_send_error(self) -> int:
        """The system's error number for the latest of them, or 0."""
        return self._io.last_send_error

    @property
    def fast_paths(self) -> frozenset[str]:
        """Which of "batching", "GSO", "GRO" and "timestamps" the system has not refused so far."""
        if isinstance(self._io, portable.Io):
            return frozenset()
        return frozenset(name for name in _FAST_PATHS if getattr(self._io, name.lower()))

    def allow_broadcast(self) -> None:
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)

    def send_nearby(self, data: bytes, address: Address, hops: int) -> None:
        """Sends with a TTL of `hops`, to open a mapping in a NAT without reaching the peer."""
        options = [(int(socket.IPPROTO_IPV6), socket.IPV6_UNICAST_HOPS)]
        if ":" not in address[0]:  # macOS refuses this on a dual-stack socket: the other sets both.
            options.insert(0, (socket.IPPROTO_IP, socket.IP_TTL))
        for option in options:
            with contextlib.suppress(OSError):
                usual = self.socket.getsockopt(*option)
                self.socket.setsockopt(*option, hops)
                try:
                    self.send([data], [address])
                finally:
                    self.socket.setsockopt(*option, usual if usual > 0 else _DEFAULT_HOPS)
                return

    def fileno(self) -> int:
        """The descriptor, or -1 once closed."""
        return self.socket.fileno()

    def descriptors(self) -> list[int]:
        return [self.fileno()]

    def close(self) -> None:
        """Closes the socket. From then on `receive`, `send` and `close` do nothing."""
        self._io.close()
        self.socket.close()


def wants_portable() -> bool:
    return os.environ.get("TICKWIRE_PORTABLE_IO", "") not in ("", "0")


def why_portable() -> str:
    """Why the C module is not in use, or "" if it is."""
    if wants_portable():
        return "TICKWIRE_PORTABLE_IO is set"
    return _NOT_LOADED


def why_sends_fail(sock: DatagramSocket | None) -> str:
    """Advice for a player whose system seems to be holding back this socket's datagrams, or ""."""
    refused = isinstance(sock, UdpSocket) and sock.last_send_error == errno.EHOSTUNREACH
    return _LOCAL_NETWORK_REFUSED if refused and sys.platform == "darwin" else ""


def open_socket(host: str, port: int, *, reply_source: bool = False) -> UdpSocket:
    """Binds to a literal IP. "" and "::" take both families, or IPv4 where there is no IPv6.

    With `reply_source`, a wildcard socket gives addresses as `(ip, port, local_ip)` where the
    system can, so that a reply leaves from the address that was dialled. Never blocks. Raises
    OSError if the address cannot be bound.
    """
    ip = literal(host or "::")
    if ip is None:
        raise OSError(errno.EINVAL, f"{host!r} is not a literal IP address")
    if not 0 <= port <= 65535:
        raise OSError(errno.EINVAL, f"port {port} is not between 0 and 65535")
    try:
        return _open(ip, port, reply_source)
    except OSError as error:
        # A port that is taken or forbidden must not turn into a server on IPv4 alone.
        if ip != "::" or error.errno == errno.EADDRINUSE or isinstance(error, PermissionError):
            raise
    return _open("0.0.0.0", port, reply_source)


def open_shared(port: int) -> UdpSocket:
    """Binds an IPv4 port beside other programs, each of which gets every broadcast to it.

    Raises OSError if a program holds the port for itself.
    """
    sock = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    try:
        sock.setblocking(False)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if sys.platform != "win32" and sys.platform != "linux":
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        bind(sock, "0.0.0.0", port)
        return UdpSocket(sock, False)
    except BaseException:
        sock.close()
        raise


def _open(ip: str, port: int, reply_source: bool) -> UdpSocket:
    family = socket.AF_INET6 if ":" in ip else socket.AF_INET
    sock = socket.socket(family, socket.SOCK_DGRAM)
    try:
        sock.setblocking(False)
        if sys.platform == "win32":
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_EXCLUSIVEADDRUSE, 1)
        if ip == "::":
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        _enlarge_buffer(sock, socket.SO_RCVBUF)
        _enlarge_buffer(sock, socket.SO_SNDBUF)
        if sys.platform == "win32" and why_portable():
            reply_source = False  # Python has no recvmsg there.
        reporting = reply_source and ip in ("::", "0.0.0.0") and portable.report_destinations(sock)
        bind(sock, ip, port)
        return UdpSocket(sock, reporting)
    except BaseException:
        sock.close()
        raise


def bind(sock: socket.socket, ip: str, port: int) -> None:
    try:
        sock.bind(to_sockaddr(ip, port, sock.family))
    except PermissionError as error:
        # Windows has no privileged ports. It says this of one that is in exclusive use.
        if sys.platform == "win32" and error.errno == errno.EACCES:
            raise OSError(errno.EADDRINUSE, "The port is in use, or reserved by Windows") from None
        raise


def _enlarge_buffer(sock: socket.socket, option: int) -> None:
    """Linux quietly caps a size that is over its limit, whereas macOS refuses it."""
    size = BUFFER_SIZE
    while size >= _MIN_BUFFER_SIZE:
        with contextlib.suppress(OSError):
            sock.setsockopt(socket.SOL_SOCKET, option, size)
            return
        size //= 2


_C_MODULE = "it keeps the GIL while it sends and receives, and its waits end on time"
_FAST_PATHS = {
    "batching": "recvmmsg and sendmmsg move many datagrams in one system call",
    "GSO": "UDP_SEGMENT sends a run of datagrams as one",
    "GRO": "UDP_GRO receives a run of datagrams as one",
    "timestamps": "SO_TIMESTAMPNS tells how long each datagram waited",
}


def io_paths() -> list[tuple[str, bool, str]]:
    """`(name, in use, why)` for each fast path and the buffer size, as found on loopback.

    Blocks for a second at most, and never raises.
    """
    try:
        with contextlib.closing(open_socket("127.0.0.1", 0)) as probe:
            _send_test_datagrams(probe)
            working = probe.fast_paths
            size = probe.socket.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
    except OSError as error:
        why = f"UDP does not work on loopback: {error}"
        return [(name, False, why) for name in ("C module", *_FAST_PATHS, "socket buffer")]
    why_not = why_portable() or "the kernel refused it"
    paths = [("C module", not why_portable(), why_portable() or _C_MODULE)]
    if sys.platform != "linux":
        why_not = "only Linux has it"
    paths += [
        (name, name in working, benefit if name in working else why_not)
        for name, benefit in _FAST_PATHS.items()
    ]
    if sys.platform == "linux":
        size //= 2  # Linux reports double, to cover its bookkeeping.
    why = f"{size // 1024} KiB granted of {BUFFER_SIZE // 1024} KiB"
    if size < BUFFER_SIZE and sys.platform != "win32":
        setting = "net.core.rmem_max" if sys.platform == "linux" else "kern.ipc.maxsockbuf"
        why += f"; a busy server should raise {setting}"
    return [*paths, ("socket buffer", size >= BUFFER_SIZE, why)]


def _send_test_datagrams(probe: UdpSocket) -> None:
    """Sends the socket a few datagrams, because some fast paths fail only when used."""
    missing = 4
    probe.send([bytes(100)] * missing, [probe.address] * missing)
    deadline = time.monotonic() + 1
    while (missing := missing - len(probe.receive(missing))) > 0:
        if probe.send_errors or time.monotonic() > deadline:
            raise OSError("datagrams sent there did not arrive")
        time.sleep(0.001)
