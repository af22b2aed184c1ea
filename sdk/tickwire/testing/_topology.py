"""A simulated network's hosts and sockets, and the routing of datagrams between them."""

from __future__ import annotations

import errno
import itertools
import random
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from ipaddress import ip_network

from tickwire._link import Link
from tickwire._runtime.interfaces import Drivable, Driver
from tickwire.testing._nat import Nat
from tickwire.testing._scheduler import Scheduler, VirtualDriver
from tickwire.testing._tcp import Segment, TcpStack, VirtualStreams
from tickwire_transports import Address, net
from tickwire_transports.net import Arrival, DatagramSocket, SimulatedPath

_FIRST_FREE_PORT = 49152
_SOCKET_BUFFER = 4096  # datagrams

_is_loopback = lru_cache(4096)(net.is_loopback)


class Topology:
    def __init__(self, seed: int, link: Link | None) -> None:
        self.scheduler = Scheduler()
        self.link = link
        self.rng = random.Random(seed)
        self.seeds = random.Random(
            f"seeds {seed}"
        )  # apart, so a new endpoint shifts no link's luck
        self.hosts: dict[str, VirtualHost] = {}
        self.nats: dict[str, Nat[VirtualHost]] = {}
        self.paths: dict[tuple[VirtualHost, VirtualHost], SimulatedPath] = {}
        self.pair_links: dict[frozenset[VirtualHost], Link] = {}  # these override `link`
        self.default_host = VirtualHost(self, "10.0.0.1", None)

    def _cross(
        self,
        path: SimulatedPath,
        link: Link | None,
        data: bytes | Segment,
        on_arrival: Callable[[], None],
    ) -> None:
        if link is None:
            on_arrival()
            return
        size = len(data)
        if link.mtu is not None and isinstance(data, Segment):  # TCP finds the size that fits
            size = min(size, link.mtu)
        for when in path.arrival_times(link, size, self.scheduler.now):
            self.scheduler.call_at(when, on_arrival)

    def route(
        self, sender: VirtualHost, data: bytes | Segment, source: Address, destination: Address
    ) -> None:
        """Send a datagram to each host that it is addressed to, through any NATs on the way."""
        ip = destination[0]
        if not sender.passes(data, ip):
            return
        if _is_loopback(ip):
            self._send_to(sender, sender, data, source, destination)
        elif ip == sender.broadcast:
            for each in dict.fromkeys(sender.lan.values()):
                if each.broadcast == ip:
                    self._send_to(sender, each, data, source, (each.ip, destination[1]))
        elif ip in sender.lan:
            self._send_to(sender, sender.lan[ip], data, source, destination)
        else:
            if sender.nat is not None:
                source = sender.nat.translate(source, destination, self.scheduler.now)
            nat = self.nats.get(ip)
            receiver = self.hosts.get(ip) if nat is None else nat.owner(destination[1])
            if receiver is not None and (nat is None or nat is not sender.nat):  # no hairpin
                self._send_to(sender, receiver, data, source, destination, nat)

    def _send_to(
        self,
        sender: VirtualHost,
        receiver: VirtualHost,
        data: bytes | Segment,
        source: Address,
        destination: Address,
        nat: Nat[VirtualHost] | None = None,
    ) -> None:
        """The datagram crosses three links: the sender's, the network's and the receiver's."""
        path = self.paths.get((sender, receiver))
        if path is None:
            path = self.paths[sender, receiver] = SimulatedPath(self.rng)

        def arrive() -> None:
            inside = (
                destination if nat is None else nat.admit(source, destination, self.scheduler.now)
            )
            if inside is not None:
                receiver.deliver(data, source, inside)

        def cross_downlink() -> None:
            link = None if receiver is sender else receiver.downlink or receiver.link
            self._cross(receiver.inbound, link, data, arrive)

        def cross_network() -> None:
            pair_link = (
                self.pair_links.get(frozenset((sender, receiver))) if self.pair_links else None
            )
            self._cross(path, pair_link or self.link, data, cross_downlink)

        self._cross(sender.outbound, sender.uplink or sender.link, data, cross_network)


class VirtualHost:
    """One simulated machine: the `Runtime` behind a public `Host`."""

    def __init__(
        self, topology: Topology, ip: str, link: Link | None, nat: Nat[VirtualHost] | None = None
    ) -> None:
        self.topology = topology
        self.nat = nat
        self.lan = topology.hosts if nat is None else nat.hosts
        self.ip = self.broadcast = ""
        self.shared_sockets: list[VirtualSocket] = []
        self.link = link
        self.uplink: Link | None = None  # each of these overrides `link` one way
        self.downlink: Link | None = None
        self.online = True
        self.udp = True
        self.tcp = TcpStack(topology.scheduler, self._send_segment, _literal)
        self.outbound, self.inbound = SimulatedPath(topology.rng), SimulatedPath(topology.rng)
        self.sockets: dict[int, VirtualSocket] = {}
        self._name = ip if nat is None else f"{ip} behind {nat.ip}"
        self._free_ports = itertools.cycle(range(_FIRST_FREE_PORT, 65536))
        self.move(ip)

    def move(self, ip: str) -> None:
        self.lan.pop(self.ip, None)
        self.lan[ip] = self
        self.ip = ip
        self.broadcast = str(ip_network(_interface(ip)[:2], strict=False).broadcast_address)

    def passes(self, data: bytes | Segment, remote_ip: str) -> bool:
        return self.online and (self.udp or isinstance(data, Segment) or _is_loopback(remote_ip))

    def _send_segment(self, segment: Segment, port: int, destination: Address) -> None:
        ip = destination[0] if _is_loopback(destination[0]) else self.ip
        self.topology.route(self, segment, (ip, port), destination)

    def deliver(self, data: bytes | Segment, source: Address, destination: Address) -> None:
        ip, port = destination[0], destination[1]
        if not self.passes(data, source[0]) or not (self.lan.get(ip) is self or _is_loopback(ip)):
            return
        if isinstance(data, Segment):
            self.tcp.deliver(data, source, port)
        else:
            for socket in (self.sockets.get(port), *self.shared_sockets):
                if socket and socket.address[1] == port and len(socket.inbox) < _SOCKET_BUFFER:
                    socket.inbox.append((data, source, self.clock()))

    def clock(self) -> float:
        return self.topology.scheduler.now

    def bind(self, host: str, port: int, serving: bool) -> VirtualSocket:
        ip = _literal(host or "0.0.0.0")
        wildcard = ip in ("0.0.0.0", "::")
        if ip is not None and not wildcard and not _is_loopback(ip):
            if self is self.topology.default_host:
                self.topology.hosts.setdefault(ip, self)
            if self.lan.get(ip) is not self:
                ip = None
        if ip is None:
            raise OSError(errno.EADDRNOTAVAIL, "no such address on this host")
        port = port or next(each for each in self._free_ports if each not in self.sockets)
        if port in self.sockets:
            raise OSError(errno.EADDRINUSE, "the port is in use")
        self.sockets[port] = VirtualSocket(self, (ip, port), wildcard or not serving)
        return self.sockets[port]

    def bind_shared(self, port: int) -> VirtualSocket:
        if port in self.sockets:
            raise OSError(errno.EADDRINUSE, "the port is in use")
        self.shared_sockets.append(VirtualSocket(self, ("0.0.0.0", port), True))
        return self.shared_sockets[-1]

    def open_streams(self, beside: DatagramSocket) -> net.Streams:
        assert isinstance(beside, VirtualSocket)
        beside.streams.append(VirtualStreams(self.tcp))
        return beside.streams[-1]

    def allow_broadcast(self, socket: DatagramSocket) -> None:
        """Every simulated socket may broadcast."""

    def send_nearby(self, socket: DatagramSocket, data: bytes, address: Address, hops: int) -> None:
        if self.nat is not None and self.passes(data, address[0]):
            self.nat.translate((self.ip, socket.address[1]), address, self.clock())

    def interfaces(self) -> list[net.Interface]:
        return [_interface(self.ip)] if self.online else []

    def drive(self, core: Drivable) -> Driver:
        socket = core.socket
        is_readable = socket.is_readable if isinstance(socket, VirtualSocket) else lambda: False
        return VirtualDriver(self.topology.scheduler, core, is_readable)

    def resolve(self, host: str, port: int, done: Callable[[list[Address]], None]) -> None:
        ip = _literal(host)
        done([] if ip is None else [(ip, port)])

    def name(self) -> str:
        return self._name

    def lan_address(self) -> str:
        return self.ip

    def seed(self) -> int:
        return self.topology.seeds.getrandbits(32)


def _literal(host: str) -> str | None:
    """The only name that a simulated host can resolve is localhost."""
    return "127.0.0.1" if host == "localhost" else net.literal(host)


def _interface(ip: str) -> net.Interface:
    prefix = 64 if ":" in ip else 8 if ip.startswith("10.") else 24
    return net.Interface(ip, prefix, "virtual")


class VirtualSocket:
    send_errors = 0

    def __init__(self, host: VirtualHost, address: Address, follows_host: bool) -> None:
        self.address = address
        self.inbox: deque[Arrival] = deque()
        self.streams: list[VirtualStreams] = []  # of the same endpoint
        self._host = host
        self._follows_host = follows_host  # its source IP changes when the host moves

    def is_readable(self) -> bool:
        if self.inbox or not self.streams:
            return bool(self.inbox)
        return any(each.is_readable() for each in self.streams)

    def receive(self, limit: int) -> list[Arrival]:
        scheduler = self._host.topology.scheduler
        scheduler.deliver_due()
        taken = [self.inbox.popleft() for _ in range(min(limit, len(self.inbox)))]
        return [(data, source, scheduler.now - arrived) for data, source, arrived in taken]

    def send(self, datagrams: list[bytes], destinations: list[Address]) -> None:
        host = self._host
        for data, destination in zip(datagrams, destinations, strict=True):
            ip = host.ip if self._follows_host else self.address[0]
            if _is_loopback(destination[0]):
                ip = destination[0]
            host.topology.route(host, data, (ip, self.address[1]), destination)

    def descriptors(self) -> list[int]:
        return []

    def close(self) -> None:
        if self._host.sockets.get(self.address[1]) is self:
            del self._host.sockets[self.address[1]]
        elif self in self._host.shared_sockets:
            self._host.shared_sockets.remove(self)
