"""Bad paths on purpose: the model of one, and a port that sits behind one."""

import heapq
import itertools
import random
from collections import deque
from collections.abc import Callable
from typing import Protocol

from tickwire_transports.address import Address
from tickwire_transports.net.datagram_socket import Arrival, DatagramSocket, SocketWrapper
from tickwire_transports.wire import NEVER

_LONGEST_QUEUE = 2.0  # seconds of a bottleneck's traffic, where `max_packets` is not given
_LEAST_HOLD = 0.02  # a reordered datagram is held for up to this, or the latency if that is more
_MOST_WAITING = 1 << 16


class Conditions(Protocol):
    @property
    def latency(self) -> float: ...
    @property
    def jitter(self) -> float: ...
    @property
    def loss(self) -> float: ...
    @property
    def burst(self) -> float: ...
    @property
    def duplicate(self) -> float: ...
    @property
    def reorder(self) -> float: ...
    @property
    def bandwidth(self) -> float | None: ...
    @property
    def max_packets(self) -> int | None: ...
    @property
    def mtu(self) -> int | None: ...


class Path:
    """One direction. Jitter keeps the order of datagrams, as a real queue does."""

    def __init__(self, chance: random.Random) -> None:
        self._chance = chance
        self._losing = False
        self._queued: deque[float] = deque()  # when each will leave
        self._link: Conditions | None = None
        self._last_arrival = 0.0

    def carry(self, link: Conditions, size: int, now: float) -> list[float]:
        """When a datagram that is sent now arrives: never, once or twice."""
        if link is not self._link:
            self._link = link
            self._last_arrival = now
        if (link.mtu is not None and size > link.mtu) or self._loses(link):
            return []
        queued = self._queued
        while queued and queued[0] <= now:
            queued.popleft()
        if link.max_packets is not None and len(queued) >= link.max_packets:
            return []
        leaves = now
        if link.bandwidth is not None:
            start = queued[-1] if queued else now
            if link.max_packets is None and start - now > _LONGEST_QUEUE:
                return []
            leaves = start + size / link.bandwidth
        chance = self._chance
        delay = link.latency + (chance.uniform(-link.jitter, link.jitter) if link.jitter else 0.0)
        arrival = self._last_arrival = max(leaves + max(delay, 0.0), self._last_arrival)
        if link.bandwidth is not None:
            queued.append(leaves)
        elif link.max_packets is not None:
            queued.append(arrival)
        if link.reorder and chance.random() < link.reorder:
            arrival += chance.uniform(0.1, 1.0) * max(link.latency, _LEAST_HOLD)
        if link.duplicate and chance.random() < link.duplicate:
            return [arrival, arrival + chance.uniform(0.0, link.jitter)]
        return [arrival]

    def _loses(self, link: Conditions) -> bool:
        if not 0 < link.loss < 1:
            return link.loss == 1
        odds = link.loss
        if link.burst > 1:  # two states, with the given mean run and the given share in all
            ends = min(1 / link.burst, (1 - link.loss) / link.loss)
            odds = 1 - ends if self._losing else ends * link.loss / (1 - link.loss)
        self._losing = self._chance.random() < odds
        return self._losing


class SimulatedSocket(SocketWrapper):
    """Holds back, drops and repeats a port's datagrams. Both calls release what is due."""

    def __init__(
        self, inner: DatagramSocket, link: Conditions, seed: int | None, clock: Callable[[], float]
    ) -> None:
        super().__init__(inner)
        self.link = link
        self.packets = 0
        self.dropped = 0
        self.outgoing: list[tuple[float, int, bytes, Address]] = []
        self.incoming: list[tuple[float, int, bytes, Address]] = []
        self._clock = clock
        self._order = itertools.count()
        chance = random.Random(seed)
        self._out, self._in = Path(chance), Path(chance)

    def next_release(self) -> float:
        return min((heap[0][0] for heap in (self.outgoing, self.incoming) if heap), default=NEVER)

    def send(self, datagrams: list[bytes], addresses: list[Address]) -> None:
        now = self._clock()
        for data, address in zip(datagrams, addresses, strict=True):
            self._hold(self._out, self.outgoing, data, address, now)
        self._release(now)

    def receive(self, limit: int) -> list[Arrival]:
        now = self._clock()
        self._release(now)
        for data, address, age in self.inner.receive(limit):
            self._hold(self._in, self.incoming, data, address, now - age)
        arrivals: list[Arrival] = []
        while self.incoming and self.incoming[0][0] <= now and len(arrivals) < limit:
            when, _, data, address = heapq.heappop(self.incoming)
            arrivals.append((data, address, now - when))
        return arrivals

    def _hold(
        self,
        path: Path,
        heap: list[tuple[float, int, bytes, Address]],
        data: bytes,
        address: Address,
        now: float,
    ) -> None:
        times = path.carry(self.link, len(data), now) if len(heap) < _MOST_WAITING else []
        self.packets += 1
        self.dropped += not times
        for when in times:
            heapq.heappush(heap, (when, next(self._order), data, address))

    def _release(self, until: float) -> None:
        due = []
        while self.outgoing and self.outgoing[0][0] <= until:
            due.append(heapq.heappop(self.outgoing))
        if due:
            self.inner.send([entry[2] for entry in due], [entry[3] for entry in due])

    def close(self) -> None:
        """What is on its way out still leaves, as it would on a real path."""
        self._release(NEVER)
        self.incoming.clear()
        self.inner.close()
