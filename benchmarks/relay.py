"""The bad path: a UDP relay that delays, drops, queues and counts, the same way for every library.

It shares no code with tickwire. In each direction a datagram first meets loss, then the queue of
the bottleneck, then the latency. All routes through one relay share that bottleneck. Nothing is
lost at random before the run starts, so handshakes are no part of any figure.
"""

import math
import random
import select
import socket
import time
from collections import deque
from dataclasses import dataclass

from .adapters import HOST, udp_socket
from .control import Control, Timing

HEADERS = 28  # IPv4 and UDP, which take their share of a link too

Address = tuple[str, int]


@dataclass(frozen=True)
class Path:
    """One direction of a path."""

    latency: float = 0.025
    loss: float = 0.0
    # If set, loss comes as outages of this mean length. They are spans of time and not runs of
    # packets, so that no library gets through one sooner by sending more.
    outage: float = 0.0
    bits_per_second: float | None = None
    queue: float = 0.1


class Direction:
    """Decides each datagram's fate, with time as an argument."""

    def __init__(self, path: Path, seed: str) -> None:
        self._path = path
        self._random = random.Random(seed)
        self._lossy_from = self._outage_start = self._outage_end = math.inf
        self._busy_until = 0.0

    def start_losing(self, at: float) -> None:
        self._lossy_from = self._outage_start = self._outage_end = at

    def arrival(self, now: float, size: int) -> float | None:
        """When a datagram of `size` wire bytes comes out, or None if it does not."""
        path = self._path
        if path.loss and now >= self._lossy_from and self._loses(now):
            return None
        if path.bits_per_second is None:
            return now + path.latency
        if self._busy_until - now > path.queue:
            return None
        self._busy_until = max(self._busy_until, now) + size * 8 / path.bits_per_second
        return self._busy_until + path.latency

    def _loses(self, now: float) -> bool:
        path = self._path
        if not path.outage:
            return self._random.random() < path.loss
        mean_gap = path.outage * (1 - path.loss) / path.loss
        while self._outage_end <= now:
            self._outage_start = self._outage_end + self._random.expovariate(1 / mean_gap)
            self._outage_end = self._outage_start + self._random.expovariate(1 / path.outage)
        return now >= self._outage_start


class _Route:
    """One client's way to one server."""

    def __init__(self, server_port: int) -> None:
        self.server: Address = (HOST, server_port)
        self.client: Address | None = None
        self.wire_bytes = 0


def run(control: Control, path: Path, seed: int, server_ports: list[int]) -> None:
    """Relay until told to stop, and report the bytes offered on each route while measuring."""
    routes = {udp_socket(): _Route(port) for port in server_ports}
    up, down = Direction(path, f"{seed} up"), Direction(path, f"{seed} down")
    in_flight: dict[Direction, deque[tuple[float, socket.socket, bytes, Address]]]
    in_flight = {up: deque(), down: deque()}
    timing = Timing(math.inf, math.inf, math.inf)
    control.send({"ports": [sock.getsockname()[1] for sock in routes]})

    while True:
        timeout = 1.0
        for queue in in_flight.values():
            while queue and queue[0][0] <= time.monotonic():
                _, sock, datagram, address = queue.popleft()
                sock.sendto(datagram, address)
            if queue:
                timeout = min(timeout, max(queue[0][0] - time.monotonic(), 0.0))

        for ready in select.select([control, *routes], [], [], timeout)[0]:
            if ready is control:
                order = control.receive()
                if "start" not in order:
                    control.send({"wire_bytes": [route.wire_bytes for route in routes.values()]})
                    return
                timing = Timing(**order)
                up.start_losing(timing.start)
                down.start_losing(timing.start)
                continue
            route = routes[ready]
            for _ in range(64):
                try:
                    datagram, source = ready.recvfrom(65536)
                except BlockingIOError:
                    break
                if source == route.server:
                    direction, target = down, route.client
                else:
                    direction, target, route.client = up, route.server, source
                now, size = time.monotonic(), len(datagram) + HEADERS
                if timing.measures(now):
                    route.wire_bytes += size
                arrival = direction.arrival(now, size)
                if arrival is not None and target is not None:
                    in_flight[direction].append((arrival, ready, datagram, target))
