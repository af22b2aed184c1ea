"""What the server and the client do in each workload, written once for all libraries.

A role starts with its connections made and returns a report. Each sender ends with a reliable
marker that holds its count of reliable messages, and the receiver fails unless it has them all.
Kinds of message are told apart by their length.
"""

import gc
import os
import random
import statistics
import struct
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .adapters import Endpoint, Send
from .control import Failure, Report, Timing

WAIT = 0.05  # the longest that a role waits in one poll
COUNT = struct.Struct("<Q")  # the end marker, and a receiver's credit
STAMPED = struct.Struct("<Qd48x")  # a number and the time of sending, in 64 bytes
STATE_HZ = 60
ARENA_HZ = 30
BLOCK = 64 << 10
BLOCK_WINDOW = 32
IDLE_CONNECTIONS = 400

clock = time.monotonic


@dataclass
class Side:
    """One process's part in a run. Only a crowd of clients has more than one endpoint."""

    endpoints: list[Endpoint]
    timing: Timing
    connect_more: Callable[[int], None] | None = None

    def link(self) -> tuple[Endpoint, Send]:
        """The only endpoint, and the way to send reliably to its only peer."""
        (endpoint,) = self.endpoints
        return endpoint, endpoint.sender(endpoint.peers[0], reliable=True)


def _finish(endpoint: Endpoint, send: Send, count: int) -> None:
    send([COUNT.pack(count)])
    endpoint.flush()


def _check_count(marker: bytes, received: int) -> None:
    (sent,) = COUNT.unpack(marker)
    if sent != received:
        raise Failure(f"{received} of {sent} reliable messages arrived")


class Script:
    """A repeating list of distinct messages, made beforehand so that checking costs little."""

    def __init__(self, size: int, window: int) -> None:
        generator = random.Random(size)
        self._period = 2 * window
        self._messages = [generator.randbytes(size) for _ in range(self._period)] * 2
        self.position = 0

    def take(self, count: int) -> list[bytes]:
        start = self.position % self._period
        self.position += count
        return self._messages[start : start + count]

    def check(self, messages: list[bytes]) -> None:
        position = self.position
        if messages != self.take(len(messages)):
            raise Failure(f"a message after number {position} was lost, damaged or out of order")


@dataclass(frozen=True)
class Flood:
    """stream and bulk: reliable messages one way, as fast as the receiver's credit allows."""

    size: int
    batch: int
    window: int

    def server(self, side: Side) -> Report:
        endpoint, send = side.link()
        script, delivered = Script(self.size, self.window), 0
        while clock() < side.timing.end:
            has_room = script.position + self.batch - delivered <= self.window
            if has_room:
                send(script.take(self.batch))
                endpoint.flush()
            if credits := endpoint.poll(0 if has_room else WAIT):
                (delivered,) = COUNT.unpack(credits[-1])
        _finish(endpoint, send, script.position)
        return {}

    def client(self, side: Side) -> Report:
        endpoint, send = side.link()
        script, credited, measured = Script(self.size, self.window), 0, 0
        while True:
            messages = endpoint.poll(WAIT)
            marker = messages.pop() if messages and len(messages[-1]) == COUNT.size else None
            script.check(messages)
            if side.timing.measures(clock()):
                measured += len(messages)
            if marker is not None:
                _check_count(marker, script.position)
                return {"messages": measured, "bytes": measured * self.size}
            if script.position - credited >= self.window // 4:
                credited = script.position
                send([COUNT.pack(credited)])
                endpoint.flush()


def ping_server(side: Side) -> Report:
    endpoint, send = side.link()
    while True:
        if messages := endpoint.poll(WAIT):
            if len(messages[-1]) == COUNT.size:
                return {}
            send(map(bytes, messages))
            endpoint.flush()


def ping_client(side: Side) -> Report:
    endpoint, send = side.link()
    script, trips = Script(32, 100), []
    while not trips or clock() < side.timing.end:
        ping = script.take(1)
        sent_at = clock()
        send(ping)
        endpoint.flush()
        while not (echo := endpoint.poll(WAIT)):
            pass
        if sent_at >= side.timing.warm:
            trips.append(clock() - sent_at)
        if echo != ping:
            raise Failure(f"ping number {script.position} came back changed")
    _finish(endpoint, send, script.position)
    return {"round_trip": statistics.median(trips)}


def lossy_server(side: Side) -> Report:
    endpoint, send = side.link()
    count = round((side.timing.end - side.timing.start) * STATE_HZ)
    for number in range(count):
        while (wait := side.timing.start + number / STATE_HZ - clock()) > 0:
            endpoint.poll(wait)
        send([STAMPED.pack(number, clock())])
        endpoint.flush()
    _finish(endpoint, send, count)
    return {"redundant_bytes": endpoint.redundant_bytes()}


def lossy_client(side: Side) -> Report:
    endpoint, _ = side.link()
    received, delays = 0, []
    while True:
        for message in endpoint.poll(WAIT):
            if len(message) == COUNT.size:
                _check_count(message, received)
                return {"delays": delays}
            number, sent_at = STAMPED.unpack(message)
            if number != received:
                raise Failure(f"message {number} arrived in place of {received}")
            received += 1
            if side.timing.measures(sent_at):
                delays.append(clock() - sent_at)


def download_server(side: Side, downloading: bool = True) -> Report:
    endpoint, send = side.link()
    send_state = endpoint.sender(endpoint.peers[0], reliable=False)
    script, delivered = Script(BLOCK, BLOCK_WINDOW), 0
    lately: deque[float] = deque()  # when the last second's blocks were delivered
    states = measured_states = 0
    while (now := clock()) < side.timing.end:
        if now >= side.timing.start + states / STATE_HZ:
            send_state([STAMPED.pack(states, now)])
            endpoint.flush()
            states += 1
            measured_states += side.timing.measures(now)
        while lately and lately[0] < now - 1:
            lately.popleft()
        # A second's worth keeps any library busy, and lets a slow one finish soon after the end.
        room = min(BLOCK_WINDOW, 6 + len(lately)) - (script.position - delivered)
        if downloading and room > 0:
            send(script.take(room))
            endpoint.flush()
        for _ in endpoint.poll(max(side.timing.start + states / STATE_HZ - clock(), 1e-4)):
            delivered += 1
            lately.append(clock())
    _finish(endpoint, send, script.position)
    return {"states": measured_states}


def download_client(side: Side) -> Report:
    endpoint, send = side.link()
    script, measured, delays = Script(BLOCK, BLOCK_WINDOW), 0, []
    while True:
        messages = endpoint.poll(WAIT)
        now = clock()
        for message in messages:
            if len(message) == COUNT.size:
                _check_count(message, script.position)
                return {"bytes": measured, "delays": delays}
            if len(message) == STAMPED.size:
                _, sent_at = STAMPED.unpack(message)
                if side.timing.measures(sent_at):
                    delays.append(now - sent_at)
                continue
            script.check([message])
            measured += BLOCK * side.timing.measures(now)
            send([COUNT.pack(script.position)])
            endpoint.flush()


INPUT, STATE, EVENT = bytes(31) + b"i", bytes(47) + b"s", bytes(31) + b"e"
STATES_PER_TICK = 10


def _tick(timing: Timing, offset: float, step: Callable[[], None]) -> Report:
    """Run `step` at 30 Hz, asleep in between, and report the whole process's CPU for a tick."""
    ticks = 0
    marks: list[tuple[float, float]] = []
    while len(marks) < 3 or marks[-1][0] < timing.end:
        time.sleep(max(timing.start + offset + ticks / ARENA_HZ - clock(), 0.0))
        if (now := clock()) >= timing.warm:
            marks.append((now, time.process_time()))
        step()
        ticks += 1
    (first_wall, first_cpu), (last_wall, last_cpu) = marks[0], marks[-1]
    measured = len(marks) - 1
    return {
        "ticks": ticks,
        "cpu": (last_cpu - first_cpu) / measured,
        "hz": measured / (last_wall - first_wall),
    }


def _drain(endpoints: list[Endpoint], sizes: Counter[int], markers: int) -> None:
    """Count messages until all end markers are in and unreliable stragglers have had time."""
    last_heard = clock()
    while sizes[COUNT.size] < markers or clock() < last_heard + 0.1:
        heard = sizes.total()
        for endpoint in endpoints:
            sizes.update(map(len, endpoint.poll(0)))
            endpoint.flush()
        if sizes.total() > heard:
            last_heard = clock()
        time.sleep(0.005)


def arena_server(side: Side) -> Report:
    (endpoint,) = side.endpoints
    senders = [(endpoint.sender(p, False), endpoint.sender(p, True)) for p in endpoint.peers]
    states, events = [STATE] * STATES_PER_TICK, [EVENT]
    sizes: Counter[int] = Counter()

    def step() -> None:
        while inputs := endpoint.poll(0):
            sizes.update(map(len, inputs))
        for send_unreliably, send_reliably in senders:
            send_unreliably(states)
            send_reliably(events)
        endpoint.flush()

    report = _tick(side.timing, 0.0, step)
    for _, send in senders:
        send([COUNT.pack(report["ticks"])])
    _drain([endpoint], sizes, len(senders))
    sent = report["ticks"] * len(senders)
    return report | {
        "reliable_sent": sent,
        "unreliable_sent": sent * STATES_PER_TICK,
        "unreliable_received": sizes[len(INPUT)],
    }


def arena_clients(side: Side) -> Report:
    senders = [(client, client.sender(client.peers[0], False)) for client in side.endpoints]
    inputs = [INPUT]
    sizes: Counter[int] = Counter()

    def step() -> None:
        messages: list[bytes] = []
        for client, send in senders:
            messages += client.poll(0)
            send(inputs)
            client.flush()
        sizes.update(map(len, messages))

    report = _tick(side.timing, 0.5 / ARENA_HZ, step)
    for client in side.endpoints:
        _finish(client, client.sender(client.peers[0], True), 0)
    _drain(side.endpoints, sizes, len(senders))
    return report | {
        "reliable_received": sizes[len(EVENT)],
        "unreliable_sent": report["ticks"] * len(senders),
        "unreliable_received": sizes[len(STATE)],
    }


def _resident_bytes() -> int:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def memory_server(side: Side) -> Report:
    """The connections made before the start have paid whatever is paid only once."""
    (endpoint,) = side.endpoints
    before, wanted = _resident_bytes(), len(endpoint.peers) + IDLE_CONNECTIONS
    while len(endpoint.peers) < wanted:
        endpoint.poll(WAIT)
    settled = clock() + 0.5
    while clock() < settled:
        endpoint.poll(WAIT)
    return {"bytes": (_resident_bytes() - before) / IDLE_CONNECTIONS}


def memory_clients(side: Side) -> Report:
    assert side.connect_more is not None
    time.sleep(max(side.timing.end - clock(), 0.0))  # while the server takes its first reading
    side.connect_more(IDLE_CONNECTIONS)
    return {}


Role = Callable[[Side], Report]

STREAM = Flood(size=32, batch=100, window=2000)
BULK = Flood(size=BLOCK, batch=1, window=BLOCK_WINDOW)

ROLES: dict[str, tuple[Role, Role]] = {
    "lossy": (lossy_server, lossy_client),
    "stream": (STREAM.server, STREAM.client),
    "arena": (arena_server, arena_clients),
    "ping": (ping_server, ping_client),
    "bulk": (BULK.server, BULK.client),
    "idle": (partial(download_server, downloading=False), download_client),
    "download": (download_server, download_client),
    "memory": (memory_server, memory_clients),
}
