"""The inside of a simulated network: its clock, its datagrams in flight, its machines and ports."""

from __future__ import annotations

import errno
import heapq
import itertools
import random
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from ipaddress import ip_network

from tickwire._link import Link
from tickwire._runtime.interfaces import Drivable, Driver
from tickwire.testing._nat import Nat
from tickwire_transports import NEVER, Address, net
from tickwire_transports.net import Arrival, DatagramSocket, SimulatedPath

_FIRST_FREE_PORT = 49152
_SOCKET_BUFFER = 4096  # datagrams
_EPSILON = 1e-9  # the least by which time moves, so that rounding cannot keep a deadline ahead

_is_loopback = lru_cache(4096)(net.is_loopback)


class Topology:
    def __init__(self, seed: int, link: Link | None) -> None:
        self.now = 0.0
        self.link = link
        self.rng = random.Random(seed)
        self.hosts: dict[str, VirtualHost] = {}
        self.nats: dict[str, Nat[VirtualHost]] = {}
        self.drivers: dict[VirtualDriver, None] = {}
        self.paths: dict[tuple[VirtualHost, VirtualHost], SimulatedPath] = {}
        self.pair_links: dict[
            frozenset[VirtualHost], Link
        ] = {}  # in place of `link`, between two hosts
        self.default_host = VirtualHost(self, "10.0.0.1", None)
        self._order = itertools.count()
        self._in_flight: list[tuple[float, int, Callable[[], None]]] = []

    def _cross(
        self, path: SimulatedPath, link: Link | None, size: int, on_arrival: Callable[[], None]
    ) -> None:
        if link is None:
            on_arrival()
            return
        for when in path.arrival_times(link, size, self.now):
            heapq.heappush(self._in_flight, (when, next(self._order), on_arrival))

    def route(
        self, sender: VirtualHost, data: bytes, source: Address, destination: Address
    ) -> None:
        """Take a datagram to each host that it is for, through any routers on the way."""
        ip = destination[0]
        if not sender.online:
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
                source = sender.nat.translate(source, destination, self.now)
            nat = self.nats.get(ip)
            receiver = self.hosts.get(ip) if nat is None else nat.owner(destination[1])
            if receiver is not None and (nat is None or nat is not sender.nat):  # no hairpin
                self._send_to(sender, receiver, data, source, destination, nat)

    def _send_to(
        self,
        sender: VirtualHost,
        receiver: VirtualHost,
        data: bytes,
        source: Address,
        destination: Address,
        nat: Nat[VirtualHost] | None = None,
    ) -> None:
        """Take it over the sender's link, the network's, and the receiver's."""
        path = self.paths.get((sender, receiver))
        if path is None:
            path = self.paths[sender, receiver] = SimulatedPath(self.rng)
        size = len(data)

        def arrive() -> None:
            inside = destination if nat is None else nat.admit(source, destination, self.now)
            if inside is not None:
                receiver.deliver(data, source, inside)

        def cross_downlink() -> None:
            self._cross(
                receiver.downlink, None if receiver is sender else receiver.link, size, arrive
            )

        def cross_network() -> None:
            pair_link = (
                self.pair_links.get(frozenset((sender, receiver))) if self.pair_links else None
            )
            self._cross(path, pair_link or self.link, size, cross_downlink)

        self._cross(sender.uplink, sender.link, size, cross_network)

    def deliver_due(self) -> None:
        """Move on every datagram whose time has come."""
        while self._in_flight and self._in_flight[0][0] <= self.now:
            heapq.heappop(self._in_flight)[2]()

    def run(self, seconds: float, run_games: bool, done: Callable[[], bool]) -> None:
        """Let time pass, serving endpoints as their service thread would, or `run_games` fully."""
        end = self.now + max(seconds, _EPSILON if seconds else 0.0)
        while True:
            self.deliver_due()
            wake = NEVER
            for driver in list(self.drivers):
                wake = min(wake, driver.step_if_due(run_games))
            if done():
                return
            if self._in_flight:
                wake = min(wake, self._in_flight[0][0])
            if wake <= self.now or any(driver.needs_step(run_games) for driver in self.drivers):
                continue
            if self.now >= end:
                return
            self.now = min(end, wake)


class VirtualHost:
    """A simulated `Runtime`."""

    def __init__(
        self, topology: Topology, ip: str, link: Link | None, nat: Nat[VirtualHost] | None = None
    ) -> None:
        self.topology = topology
        self.nat = nat
        self.lan = topology.hosts if nat is None else nat.hosts
        self.ip = self.broadcast = ""
        self.shared_sockets: list[VirtualSocket] = []
        self.link = link
        self.online = True
        self.uplink, self.downlink = SimulatedPath(topology.rng), SimulatedPath(topology.rng)
        self.sockets: dict[int, VirtualSocket] = {}
        self._name = ip if nat is None else f"{ip} behind {nat.ip}"
        self._free_ports = itertools.cycle(range(_FIRST_FREE_PORT, 65536))
        self.move(ip)

    def move(self, ip: str) -> None:
        self.lan.pop(self.ip, None)
        self.lan[ip] = self
        self.ip = ip
        self.broadcast = str(ip_network(_interface(ip)[:2], strict=False).broadcast_address)

    def deliver(self, data: bytes, source: Address, destination: Address) -> None:
        ip, port = destination[0], destination[1]
        if self.online and (self.lan.get(ip) is self or _is_loopback(ip)):
            for socket in (self.sockets.get(port), *self.shared_sockets):
                if socket and socket.address[1] == port and len(socket.inbox) < _SOCKET_BUFFER:
                    socket.inbox.append((data, source, self.topology.now))

    def clock(self) -> float:
        return self.topology.now

    def bind(self, host: str, port: int, serving: bool) -> VirtualSocket:
        ip = "127.0.0.1" if host == "localhost" else net.literal(host or "0.0.0.0")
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

    def allow_broadcast(self, socket: DatagramSocket) -> None:
        """Every port may."""

    def send_nearby(self, socket: DatagramSocket, data: bytes, address: Address) -> None:
        if self.nat is not None and self.online:
            self.nat.translate((self.ip, socket.address[1]), address, self.topology.now)

    def interfaces(self) -> list[net.Interface]:
        return [_interface(self.ip)] if self.online else []

    def drive(self, core: Drivable) -> Driver:
        return VirtualDriver(self.topology, core)

    def resolve(self, host: str, port: int, done: Callable[[list[Address]], None]) -> None:
        ip = "127.0.0.1" if host == "localhost" else net.literal(host)
        done([] if ip is None else [(ip, port)])

    def name(self) -> str:
        return self._name

    def lan_address(self) -> str:
        return self.ip

    def seed(self) -> int:
        return self.topology.rng.getrandbits(32)


def _interface(ip: str) -> net.Interface:
    prefix = 64 if ":" in ip else 8 if ip.startswith("10.") else 24
    return net.Interface(ip, prefix, "virtual")


class VirtualSocket:
    send_errors = 0

    def __init__(self, host: VirtualHost, address: Address, follows_host: bool) -> None:
        self.address = address
        self.inbox: deque[Arrival] = deque()
        self._host = host
        self._follows_host = follows_host  # it sends from whatever address its host has

    def receive(self, limit: int) -> list[Arrival]:
        topology = self._host.topology
        topology.deliver_due()
        taken = [self.inbox.popleft() for _ in range(min(limit, len(self.inbox)))]
        return [(data, source, topology.now - arrived) for data, source, arrived in taken]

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


class VirtualDriver(Driver):
    def __init__(self, topology: Topology, core: Drivable) -> None:
        self._topology = topology
        self._core = core
        self._inbox = core.socket.inbox if isinstance(core.socket, VirtualSocket) else deque()
        self._woken = False
        topology.drivers[self] = None

    def wait(self, timeout: float) -> None:
        self._woken = False
        self._topology.run(timeout, True, lambda: self._woken or bool(self._inbox))

    def sleep(self, seconds: float) -> None:
        self._topology.run(seconds, True, lambda: False)

    def wake(self) -> None:
        self._woken = True

    def close(self) -> None:
        del self._topology.drivers[self]

    def _is_driven(self, run_games: bool) -> bool:
        core = self._core
        return not core.is_sleeping() and (run_games or core.config.background)

    def needs_step(self, run_games: bool) -> bool:
        core = self._core
        if not self._is_driven(run_games):
            return False
        callbacks = run_games and core.has_callbacks()
        return callbacks or bool(self._inbox) or core.deadline() <= core.time()

    def step_if_due(self, run_games: bool) -> float:
        """Do what is due, and return when more will be, on the network's clock."""
        core = self._core
        if self.needs_step(run_games):
            if run_games:
                core.run_callbacks()
            with core.lock:
                core.step()
        return core.origin + core.deadline() + _EPSILON if self._is_driven(run_games) else NEVER
