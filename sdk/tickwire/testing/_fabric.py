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
_TICK = 1e-9  # the least by which time moves, so that rounding cannot keep a deadline ahead

_is_loopback = lru_cache(4096)(net.is_loopback)


class Fabric:
    def __init__(self, seed: int, link: Link | None) -> None:
        self.now = 0.0
        self.link = link
        self.chance = random.Random(seed)
        self.nodes: dict[str, Node] = {}
        self.nats: dict[str, Nat[Node]] = {}
        self.drivers: dict[VirtualDriver, None] = {}
        self.paths: dict[tuple[Node, Node], SimulatedPath] = {}
        self.special: dict[frozenset[Node], Link] = {}  # in place of `link`, between two hosts
        self.home = Node(self, "10.0.0.1", None)
        self._order = itertools.count()
        self._in_flight: list[tuple[float, int, Callable[[], None]]] = []

    def cross(
        self, path: SimulatedPath, link: Link | None, size: int, then: Callable[[], None]
    ) -> None:
        if link is None:
            then()
            return
        for when in path.arrival_times(link, size, self.now):
            heapq.heappush(self._in_flight, (when, next(self._order), then))

    def carry(self, sender: Node, data: bytes, source: Address, destination: Address) -> None:
        """Take a datagram to each host that it is for, through any routers on the way."""
        ip = destination[0]
        if not sender.online:
            return
        if _is_loopback(ip):
            self._carry_to(sender, sender, data, source, destination)
        elif ip == sender.broadcast:
            for each in dict.fromkeys(sender.neighbours.values()):
                if each.broadcast == ip:
                    self._carry_to(sender, each, data, source, (each.ip, destination[1]))
        elif ip in sender.neighbours:
            self._carry_to(sender, sender.neighbours[ip], data, source, destination)
        else:
            if sender.nat is not None:
                source = sender.nat.translate(source, destination, self.now)
            nat = self.nats.get(ip)
            receiver = self.nodes.get(ip) if nat is None else nat.owner(destination[1])
            if receiver is not None and (nat is None or nat is not sender.nat):  # no hairpin
                self._carry_to(sender, receiver, data, source, destination, nat)

    def _carry_to(
        self,
        sender: Node,
        receiver: Node,
        data: bytes,
        source: Address,
        destination: Address,
        nat: Nat[Node] | None = None,
    ) -> None:
        """Take it over the sender's link, the network's, and the receiver's."""
        path = self.paths.get((sender, receiver))
        if path is None:
            path = self.paths[sender, receiver] = SimulatedPath(self.chance)
        size = len(data)

        def arrive() -> None:
            inside = destination if nat is None else nat.admit(source, destination, self.now)
            if inside is not None:
                receiver.deliver(data, source, inside)

        def descend() -> None:
            self.cross(
                receiver.downlink, None if receiver is sender else receiver.link, size, arrive
            )

        def traverse() -> None:
            special = self.special.get(frozenset((sender, receiver))) if self.special else None
            self.cross(path, special or self.link, size, descend)

        self.cross(sender.uplink, sender.link, size, traverse)

    def land(self) -> None:
        """Move on every datagram whose time has come."""
        while self._in_flight and self._in_flight[0][0] <= self.now:
            heapq.heappop(self._in_flight)[2]()

    def run(self, seconds: float, everyone: bool, done: Callable[[], bool]) -> None:
        """Let time pass, serving endpoints as their service thread would, or `everyone` fully."""
        end = self.now + max(seconds, _TICK if seconds else 0.0)
        while True:
            self.land()
            wake = NEVER
            for driver in list(self.drivers):
                wake = min(wake, driver.serve(everyone))
            if done():
                return
            if self._in_flight:
                wake = min(wake, self._in_flight[0][0])
            if wake <= self.now or any(driver.wanted(everyone) for driver in self.drivers):
                continue
            if self.now >= end:
                return
            self.now = min(end, wake)


class Node:
    """A simulated `Runtime`."""

    def __init__(
        self, fabric: Fabric, ip: str, link: Link | None, nat: Nat[Node] | None = None
    ) -> None:
        self.fabric = fabric
        self.nat = nat
        self.neighbours = fabric.nodes if nat is None else nat.hosts
        self.ip = self.broadcast = ""
        self.shared: list[VirtualSocket] = []
        self.link = link
        self.online = True
        self.uplink, self.downlink = SimulatedPath(fabric.chance), SimulatedPath(fabric.chance)
        self.ports: dict[int, VirtualSocket] = {}
        self._name = ip if nat is None else f"{ip} behind {nat.ip}"
        self._free_ports = itertools.cycle(range(_FIRST_FREE_PORT, 65536))
        self.move(ip)

    def move(self, ip: str) -> None:
        self.neighbours.pop(self.ip, None)
        self.neighbours[ip] = self
        self.ip = ip
        self.broadcast = str(ip_network(_interface(ip)[:2], strict=False).broadcast_address)

    def deliver(self, data: bytes, source: Address, destination: Address) -> None:
        ip, number = destination[0], destination[1]
        if self.online and (self.neighbours.get(ip) is self or _is_loopback(ip)):
            for port in (self.ports.get(number), *self.shared):
                if port and port.address[1] == number and len(port.inbox) < _SOCKET_BUFFER:
                    port.inbox.append((data, source, self.fabric.now))

    def clock(self) -> float:
        return self.fabric.now

    def bind(self, host: str, port: int, serving: bool) -> VirtualSocket:
        ip = "127.0.0.1" if host == "localhost" else net.literal(host or "0.0.0.0")
        wildcard = ip in ("0.0.0.0", "::")
        if ip is not None and not wildcard and not _is_loopback(ip):
            if self is self.fabric.home:
                self.fabric.nodes.setdefault(ip, self)
            if self.neighbours.get(ip) is not self:
                ip = None
        if ip is None:
            raise OSError(errno.EADDRNOTAVAIL, "no such address on this host")
        port = port or next(each for each in self._free_ports if each not in self.ports)
        if port in self.ports:
            raise OSError(errno.EADDRINUSE, "the port is in use")
        self.ports[port] = VirtualSocket(self, (ip, port), wildcard or not serving)
        return self.ports[port]

    def bind_shared(self, port: int) -> VirtualSocket:
        if port in self.ports:
            raise OSError(errno.EADDRINUSE, "the port is in use")
        self.shared.append(VirtualSocket(self, ("0.0.0.0", port), True))
        return self.shared[-1]

    def allow_broadcast(self, socket: DatagramSocket) -> None:
        """Every port may."""

    def send_nearby(self, socket: DatagramSocket, data: bytes, address: Address) -> None:
        if self.nat is not None and self.online:
            self.nat.translate((self.ip, socket.address[1]), address, self.fabric.now)

    def interfaces(self) -> list[net.Interface]:
        return [_interface(self.ip)] if self.online else []

    def drive(self, core: Drivable) -> Driver:
        return VirtualDriver(self.fabric, core)

    def resolve(self, host: str, port: int, done: Callable[[list[Address]], None]) -> None:
        ip = "127.0.0.1" if host == "localhost" else net.literal(host)
        done([] if ip is None else [(ip, port)])

    def name(self) -> str:
        return self._name

    def lan_address(self) -> str:
        return self.ip

    def seed(self) -> int:
        return self.fabric.chance.getrandbits(32)


def _interface(ip: str) -> net.Interface:
    prefix = 64 if ":" in ip else 8 if ip.startswith("10.") else 24
    return net.Interface(ip, prefix, "virtual")


class VirtualSocket:
    send_errors = 0

    def __init__(self, node: Node, address: Address, roams: bool) -> None:
        self.address = address
        self.inbox: deque[Arrival] = deque()
        self._node = node
        self._roams = roams  # it sends from whatever address its host has

    def receive(self, limit: int) -> list[Arrival]:
        fabric = self._node.fabric
        fabric.land()
        taken = [self.inbox.popleft() for _ in range(min(limit, len(self.inbox)))]
        return [(data, source, fabric.now - arrived) for data, source, arrived in taken]

    def send(self, datagrams: list[bytes], destinations: list[Address]) -> None:
        node = self._node
        for data, destination in zip(datagrams, destinations, strict=True):
            ip = node.ip if self._roams else self.address[0]
            if _is_loopback(destination[0]):
                ip = destination[0]
            node.fabric.carry(node, data, (ip, self.address[1]), destination)

    def descriptors(self) -> list[int]:
        return []

    def close(self) -> None:
        if self._node.ports.get(self.address[1]) is self:
            del self._node.ports[self.address[1]]
        elif self in self._node.shared:
            self._node.shared.remove(self)


class VirtualDriver(Driver):
    def __init__(self, fabric: Fabric, core: Drivable) -> None:
        self._fabric = fabric
        self._core = core
        self._inbox = core.socket.inbox if isinstance(core.socket, VirtualSocket) else deque()
        self._woken = False
        fabric.drivers[self] = None

    def wait(self, timeout: float) -> None:
        self._woken = False
        self._fabric.run(timeout, True, lambda: self._woken or bool(self._inbox))

    def sleep(self, seconds: float) -> None:
        self._fabric.run(seconds, True, lambda: False)

    def wake(self) -> None:
        self._woken = True

    def close(self) -> None:
        del self._fabric.drivers[self]

    def _served(self, everyone: bool) -> bool:
        core = self._core
        return not core.is_sleeping() and (everyone or core.config.background)

    def wanted(self, everyone: bool) -> bool:
        core = self._core
        if not self._served(everyone):
            return False
        callbacks = everyone and core.has_callbacks()
        return callbacks or bool(self._inbox) or core.deadline() <= core.time()

    def serve(self, everyone: bool) -> float:
        """Do what is due, and return when more will be, on the network's clock."""
        core = self._core
        if self.wanted(everyone):
            if everyone:
                core.run_callbacks()
            with core.lock:
                core.step()
        return core.origin + core.deadline() + _TICK if self._served(everyone) else NEVER
