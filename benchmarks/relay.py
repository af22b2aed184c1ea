"""The bad path: a UDP relay that delays, drops, queues and counts, the same way for every library.

It shares no code with tickwire. In each direction a datagram first meets loss, then the
bottleneck (a queue or a policer), then the latency. All clients of one relay share that bottleneck.
Nothing is lost at random before the run starts, so handshakes are no part of any figure.
"""

import math
import random
import select
import socket
import time
from collections import deque
from dataclasses import dataclass, replace

from .adapters import HOST, udp_socket
from .control import Control, Timing

HEADERS = 28  # IPv4 and UDP, which take their share of a link too

Address = tuple[str, int]


@dataclass(frozen=True)
class Path:
    """The way from the server. The way back is the same, unless it has a rate of its own."""

    latency: float = 0.025
    loss: float = 0.0
    # If set, loss comes as outages of this mean length. They are spans of time and not runs of
    # packets, so that no library gets through one sooner by sending more.
    outage: float = 0.0
    bits_per_second: float | None = None
    queue: float = 0.1  # seconds
    bucket: int | None = None  # if set, a policer with this many bytes takes the queue's place
    back_bits_per_second: float | None = None

    def towards_server(self) -> "Path":
        if self.back_bits_per_second is None:
            return self
        return replace(self, bits_per_second=self.back_bits_per_second, bucket=None)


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
        backlog = max(self._busy_until - now, 0.0)
        duration = size * 8 / path.bits_per_second
        if path.bucket is None:
            passes, wait = backlog <= path.queue, backlog + duration
        else:  # the backlog is the tokens that have been spent, and nothing waits for it
            passes, wait = backlog + duration <= path.bucket * 8 / path.bits_per_second, 0.0
        if not passes:
            return None
        self._busy_until = now + backlog + duration
        return now + wait + path.latency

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
    """The way to one server. Each client reaches it from a port of its own."""

    def __init__(self, server_port: int) -> None:
        self.server: Address = (HOST, server_port)
        self.front = udp_socket()
        self.backs: dict[Address, socket.socket] = {}
        self.wire_bytes = 0
        self.server_bytes = 0


def run(control: Control, path: Path, seed: int, server_ports: list[int]) -> None:
    """Relay until told to stop, and report the bytes offered on each route while measuring."""
    routes = [_Route(port) for port in server_ports]
    # Each socket's route and, if it faces the server, the client that it stands for.
    sockets: dict[socket.socket, tuple[_Route, Address | None]]
    sockets = {route.front: (route, None) for route in routes}
    up, down = Direction(path.towards_server(), f"{seed} up"), Direction(path, f"{seed} down")
    in_flight: dict[Direction, deque[tuple[float, socket.socket, bytes, Address]]]
    in_flight = {up: deque(), down: deque()}
    timing = Timing(math.inf, math.inf, math.inf)
    control.send({"ports": [route.front.getsockname()[1] for route in routes]})

    while True:
        timeout = 1.0
        for queue in in_flight.values():
            while queue and queue[0][0] <= time.monotonic():
                _, sock, datagram, address = queue.popleft()
                sock.sendto(datagram, address)
            if queue:
                timeout = min(timeout, max(queue[0][0] - time.monotonic(), 0.0))

        for ready in select.select([control, *sockets], [], [], timeout)[0]:
            if ready is control:
                order = control.receive()
                if "start" not in order:
                    control.send(
                        {
                            "wire_bytes": [route.wire_bytes for route in routes],
                            "server_bytes": [route.server_bytes for route in routes],
                        }
                    )
                    return
                timing = Timing(**order)
                up.start_losing(timing.start)
                down.start_losing(timing.start)
                continue
            route, client = sockets[ready]
            for _ in range(64):
                try:
                    datagram, source = ready.recvfrom(65536)
                except BlockingIOError:
                    break
                if client is not None:
                    direction, sock, target = down, route.front, client
                else:
                    if source not in route.backs:
                        route.backs[source] = udp_socket()
                        sockets[route.backs[source]] = route, source
                    direction, sock, target = up, route.backs[source], route.server
                now, size = time.monotonic(), len(datagram) + HEADERS
                if timing.measures(now):
                    route.wire_bytes += size
                    route.server_bytes += size if direction is down else 0
                if (arrival := direction.arrival(now, size)) is not None:
                    in_flight[direction].append((arrival, sock, datagram, target))
