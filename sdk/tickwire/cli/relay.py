"""A UDP relay with a bad link in it. It knows nothing of what it carries.

Each client has a socket of its own towards the server, so the server tells them apart, and a path
of its own each way. Only the server's datagrams are taken from that socket. The clients and the
waiting bytes are both bounded: past either, datagrams are dropped and counted.
"""

import heapq
import itertools
import random
import selectors
import time
from dataclasses import dataclass

import tickwire as tw
from tickwire_transports import Address, net
from tickwire_transports.net import Path

_FORGET_AFTER = 60.0
_REPLACE_AFTER = 5.0  # when there is no room; a connected client is never this quiet
_MOST_WAITING = 64 << 20
_ENTRY_COST = 256
_READ_AT_ONCE = 256


@dataclass
class Traffic:
    """The datagrams of one direction."""

    datagrams: int = 0
    bytes: int = 0
    dropped: int = 0
    duplicated: int = 0


@dataclass
class _Client:
    address: Address
    upstream: net.UdpSocket
    there: Path
    back: Path
    heard_at: float


class Relay:
    """It takes over `front`, the socket that clients send to."""

    def __init__(
        self, front: net.UdpSocket, server: Address, link: tw.Link, max_clients: int
    ) -> None:
        self.there = Traffic()
        self.back = Traffic()
        self.turned_away = 0  # datagrams of clients that there was no room for
        self.clients: dict[Address, _Client] = {}  # the longest silent first
        self._front = front
        self._server = server
        self._link = link
        self._max_clients = max_clients
        self._chance = random.Random(link.seed)
        self._waiting: list[tuple[float, int, bytes, net.UdpSocket, Address]] = []
        self._waiting_size = 0
        self._order = itertools.count()
        self._selector = selectors.DefaultSelector()
        self._selector.register(front, selectors.EVENT_READ)

    def serve(self, seconds: float) -> None:
        """Relay for that long."""
        now = time.perf_counter()
        end = now + seconds
        while self._forget_one(now - _FORGET_AFTER):
            pass
        while now < end:
            wake_at = min(end, self._waiting[0][0]) if self._waiting else end
            ready = self._selector.select(max(0.0, wake_at - now))
            now = time.perf_counter()
            for key, _ in ready:
                if key.data is None:
                    self._read_clients(now)
                else:
                    self._read_server(key.data, now)
            while self._waiting and self._waiting[0][0] <= now:
                _, _, data, socket, address = heapq.heappop(self._waiting)
                self._waiting_size -= len(data) + _ENTRY_COST
                socket.send([data], [address])

    def close(self) -> None:
        self._selector.close()
        self._front.close()
        for client in self.clients.values():
            client.upstream.close()

    def _read_clients(self, now: float) -> None:
        for data, address, _ in self._front.receive(_READ_AT_ONCE):
            client = self.clients.pop(address, None) or self._admit(address, now)
            if client is None:
                self.turned_away += 1
                continue
            client.heard_at = now
            self.clients[address] = client
            self._carry(client.there, self.there, data, client.upstream, self._server, now)

    def _read_server(self, client: _Client, now: float) -> None:
        for data, address, _ in client.upstream.receive(_READ_AT_ONCE):
            if address == self._server:
                self._carry(client.back, self.back, data, self._front, client.address, now)

    def _carry(
        self, path: Path, tally: Traffic, data: bytes, via: net.UdpSocket, to: Address, now: float
    ) -> None:
        room = self._waiting_size < _MOST_WAITING
        arrivals = path.carry(self._link, len(data), now) if room else []
        tally.datagrams += 1
        tally.bytes += len(data)
        tally.dropped += not arrivals
        tally.duplicated += len(arrivals) > 1
        for arrival in arrivals:
            self._waiting_size += len(data) + _ENTRY_COST
            heapq.heappush(self._waiting, (arrival, next(self._order), data, via, to))

    def _admit(self, address: Address, now: float) -> _Client | None:
        if len(self.clients) >= self._max_clients and not self._forget_one(now - _REPLACE_AFTER):
            return None
        ip = self._server[0]
        local = ("::1" if ":" in ip else "127.0.0.1") if net.is_loopback(ip) else ""
        try:
            upstream = net.open_socket(local, 0)
        except OSError:  # out of descriptors or ports
            return None
        client = _Client(address, upstream, Path(self._chance), Path(self._chance), now)
        self._selector.register(upstream, selectors.EVENT_READ, client)
        return client

    def _forget_one(self, silent_since: float) -> bool:
        client = next(iter(self.clients.values()), None)
        if client is None or client.heard_at > silent_since:
            return False
        del self.clients[client.address]
        self._selector.unregister(client.upstream)
        client.upstream.close()
        return True
