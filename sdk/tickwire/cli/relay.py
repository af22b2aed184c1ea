"""A UDP relay with a bad link in it. It knows nothing of what it carries.

Each client has an `Upstream` of its own, so that the server tells them apart, and a simulated path
of its own each way. The number of clients and the delayed bytes are both limited: past either
limit, datagrams are dropped and counted.
"""

import heapq
import itertools
import random
import selectors
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import tickwire as tw
from tickwire_transports import Address, net
from tickwire_transports.net import SimulatedPath

_IDLE_TIMEOUT = 60.0
_REPLACE_AFTER = 5.0  # when there is no room; a connected client is never this quiet
_MAX_DELAYED_BYTES = 64 << 20
_ENTRY_OVERHEAD = 256
_READ_BATCH = 256


@dataclass
class Traffic:
    """The datagrams of one direction."""

    datagrams: int = 0
    bytes: int = 0
    dropped: int = 0
    duplicated: int = 0


class Upstream(Protocol):
    """One client's way to the server."""

    def descriptors(self) -> list[int]: ...

    def receive(self) -> list[bytes]:
        """What the server has sent. Each `Relay.serve` also calls it once, to run any timers."""

    def send(self, data: bytes) -> None: ...

    def close(self) -> None: ...


class UdpUpstream:
    """A socket that takes only the server's datagrams. Raises OSError."""

    def __init__(self, server: Address) -> None:
        ip = server[0]
        local = ("::1" if ":" in ip else "127.0.0.1") if net.is_loopback(ip) else ""
        self._socket = net.open_socket(local, 0)
        self._server = server

    def descriptors(self) -> list[int]:
        return self._socket.descriptors()

    def receive(self) -> list[bytes]:
        arrivals = self._socket.receive(_READ_BATCH)
        return [data for data, address, _ in arrivals if address == self._server]

    def send(self, data: bytes) -> None:
        self._socket.send([data], [self._server])

    def close(self) -> None:
        self._socket.close()


@dataclass
class _Client:
    address: Address
    upstream: Upstream
    reply: Callable[[bytes], None]
    there: SimulatedPath
    back: SimulatedPath
    last_received_at: float


class Relay:
    """Calls `dial` for each client that sends to `front`, which it will close."""

    def __init__(
        self, front: net.UdpSocket, dial: Callable[[], Upstream], link: tw.Link, max_clients: int
    ) -> None:
        self.there = Traffic()
        self.back = Traffic()
        self.turned_away = 0  # datagrams of clients that there was no room for
        self.clients: dict[Address, _Client] = {}  # the longest silent first
        self._front = front
        self._dial = dial
        self._link = link
        self._max_clients = max_clients
        self._rng = random.Random(link.seed)
        self._delayed: list[tuple[float, int, bytes, Callable[[bytes], None]]] = []
        self._delayed_bytes = 0
        self._order = itertools.count()
        self._selector = selectors.DefaultSelector()
        self._selector.register(front, selectors.EVENT_READ)

    def serve(self, seconds: float) -> None:
        """Relay for that long."""
        now = time.perf_counter()
        end = now + seconds
        while self._evict_one(now - _IDLE_TIMEOUT):
            pass
        for client in self.clients.values():
            self._read_server(client, now)
        while now < end:
            wake_at = min(end, self._delayed[0][0]) if self._delayed else end
            ready = net.select_precisely(self._selector.select, wake_at - now)
            now = time.perf_counter()
            for key, _ in ready:
                if key.data is None:
                    self._read_clients(now)
                else:
                    self._read_server(key.data, now)
            while self._delayed and self._delayed[0][0] <= now:
                _, _, data, send = heapq.heappop(self._delayed)
                self._delayed_bytes -= len(data) + _ENTRY_OVERHEAD
                send(data)

    def close(self) -> None:
        self._selector.close()
        self._front.close()
        for client in self.clients.values():
            client.upstream.close()

    def _read_clients(self, now: float) -> None:
        for data, address, _ in self._front.receive(_READ_BATCH):
            client = self.clients.pop(address, None) or self._admit(address, now)
            if client is None:
                self.turned_away += 1
                continue
            client.last_received_at = now
            self.clients[address] = client
            self._forward(client.there, self.there, data, client.upstream.send, now)

    def _read_server(self, client: _Client, now: float) -> None:
        for data in client.upstream.receive():
            self._forward(client.back, self.back, data, client.reply, now)

    def _forward(
        self,
        path: SimulatedPath,
        traffic: Traffic,
        data: bytes,
        send: Callable[[bytes], None],
        now: float,
    ) -> None:
        room = self._delayed_bytes < _MAX_DELAYED_BYTES
        arrivals = path.arrival_times(self._link, len(data), now) if room else []
        traffic.datagrams += 1
        traffic.bytes += len(data)
        traffic.dropped += not arrivals
        traffic.duplicated += len(arrivals) > 1
        for arrival in arrivals:
            self._delayed_bytes += len(data) + _ENTRY_OVERHEAD
            heapq.heappush(self._delayed, (arrival, next(self._order), data, send))

    def _admit(self, address: Address, now: float) -> _Client | None:
        if len(self.clients) >= self._max_clients and not self._evict_one(now - _REPLACE_AFTER):
            return None
        try:
            upstream = self._dial()
        except OSError:  # out of descriptors or ports
            return None

        def reply(data: bytes) -> None:
            self._front.send([data], [address])

        there, back = SimulatedPath(self._rng), SimulatedPath(self._rng)
        client = _Client(address, upstream, reply, there, back, now)
        for descriptor in upstream.descriptors():
            self._selector.register(descriptor, selectors.EVENT_READ, client)
        return client

    def _evict_one(self, silent_since: float) -> bool:
        client = next(iter(self.clients.values()), None)
        if client is None or client.last_received_at > silent_since:
            return False
        del self.clients[client.address]
        for descriptor in client.upstream.descriptors():
            self._selector.unregister(descriptor)
        client.upstream.close()
        return True
