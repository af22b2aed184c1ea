"""The link simulator: a model of a lossy, slow path, and a socket wrapper that applies it."""

import heapq
import itertools
import random
from collections import deque
from collections.abc import Callable
from typing import Protocol

from tickwire_transports.address import Address
from tickwire_transports.net.datagram_socket import Arrival, DatagramSocket, SocketWrapper
from tickwire_transports.wire import NEVER

_MAX_QUEUE_DELAY = 2.0  # seconds of a bottleneck's traffic, where `max_packets` is not given
_MIN_REORDER_DELAY = 0.02  # reordering adds up to this delay, or the latency if that is more
_MAX_IN_FLIGHT = 1 << 16


class Conditions(Protocol):
    """The fields of `tickwire.Link`, which documents them."""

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
    @property
    def police(self) -> tuple[float, float] | None: ...


class SimulatedPath:
    """One direction of a path. Jitter keeps the order of datagrams, as a real queue does."""

    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self._in_loss_burst = False
        self._departures: deque[float] = deque()  # of the datagrams in the bottleneck's queue
        self._link: Conditions | None = None
        self._last_arrival = 0.0
        self._bucket_full_at = 0.0  # when the policer will have earned back all its tokens

    def arrival_times(self, link: Conditions, size: int, now: float) -> list[float]:
        """When a datagram sent now arrives: no time if it is lost, two if it is duplicated."""
        if link is not self._link:
            if self._link is None or link.police != self._link.police:
                self._bucket_full_at = now
            self._link = link
            self._last_arrival = now
        if (link.mtu is not None and size > link.mtu) or self._is_lost(link):
            return []
        if link.police is not None and not self._take_tokens(*link.police, size, now):
            return []
        departures = self._departures
        while departures and departures[0] <= now:
            departures.popleft()
        if link.max_packets is not None and len(departures) >= link.max_packets:
            return []
        departure = now
        if link.bandwidth is not None:
            start = departures[-1] if departures else now
            if link.max_packets is None and start - now > _MAX_QUEUE_DELAY:
                return []
            departure = start + size / link.bandwidth
        rng = self._rng
        delay = link.latency + (rng.uniform(-link.jitter, link.jitter) if link.jitter else 0.0)
        arrival = self._last_arrival = max(departure + max(delay, 0.0), self._last_arrival)
        if link.bandwidth is not None:
            departures.append(departure)
        elif link.max_packets is not None:
            departures.append(arrival)
        if link.reorder and rng.random() < link.reorder:
            arrival += rng.uniform(0.1, 1.0) * max(link.latency, _MIN_REORDER_DELAY)
        if link.duplicate and rng.random() < link.duplicate:
            return [arrival, arrival + rng.uniform(0.0, link.jitter)]
        return [arrival]

    def _take_tokens(self, rate: float, bucket: float, size: int, now: float) -> bool:
        spent = max(self._bucket_full_at - now, 0.0) * rate + size
        if spent > bucket:
            return False
        self._bucket_full_at = now + spent / rate
        return True

    def _is_lost(self, link: Conditions) -> bool:
        if not 0 < link.loss < 1:
            return link.loss == 1
        probability = link.loss
        if link.burst > 1:  # the Gilbert model, fitted to the mean burst and the overall loss
            burst_ends = min(1 / link.burst, (1 - link.loss) / link.loss)
            probability = (
                1 - burst_ends if self._in_loss_burst else burst_ends * link.loss / (1 - link.loss)
            )
        self._in_loss_burst = self._rng.random() < probability
        return self._in_loss_burst


class SimulatedSocket(SocketWrapper):
    """Delays, drops and duplicates datagrams. `send` and `receive` both send those now due."""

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
        rng = random.Random(seed)
        self._out, self._in = SimulatedPath(rng), SimulatedPath(rng)

    def next_release(self) -> float:
        return min((heap[0][0] for heap in (self.outgoing, self.incoming) if heap), default=NEVER)

    def send(self, datagrams: list[bytes], addresses: list[Address]) -> None:
        now = self._clock()
        for data, address in zip(datagrams, addresses, strict=True):
            self._delay(self._out, self.outgoing, data, address, now)
        self._release(now)

    def receive(self, limit: int) -> list[Arrival]:
        now = self._clock()
        self._release(now)
        for data, address, age in self.inner.receive(limit):
            self._delay(self._in, self.incoming, data, address, now - age)
        arrivals: list[Arrival] = []
        while self.incoming and self.incoming[0][0] <= now and len(arrivals) < limit:
            when, _, data, address = heapq.heappop(self.incoming)
            arrivals.append((data, address, now - when))
        return arrivals

    def _delay(
        self,
        path: SimulatedPath,
        heap: list[tuple[float, int, bytes, Address]],
        data: bytes,
        address: Address,
        now: float,
    ) -> None:
        times = path.arrival_times(self.link, len(data), now) if len(heap) < _MAX_IN_FLIGHT else []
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
        """Sends the delayed outgoing datagrams first: on a real path they would still arrive."""
        self._release(NEVER)
        self.incoming.clear()
        self.inner.close()
