"""The runs of the rigs. Figures are in bytes a client and tick, seconds a tick, or shares."""

import math
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from unittest import mock

import tickwire as tw
from tickwire import testing
from tickwire._runtime.system import System

from .rig import Rig, cpu_time
from .trace import TICK_RATE, Trace
from .worlds import Synced

Figures = dict[str, float]

PERIOD = 1 / TICK_RATE
LATENCY = 0.05
BUFFER = 0.1
PATIENCE = 30.0  # seconds for the clients to join, or to catch up at the end
_ROUNDING = 1e-6


def _wait(rig: Rig, done: Callable[[], bool], sleep: Callable[[float], None]) -> None:
    for _ in range(round(PATIENCE / PERIOD)):
        if done():
            return
        rig.serve()
        sleep(PERIOD)
        rig.poll_clients()
    raise TimeoutError(f"the clients of {type(rig).__name__} did not join or catch up")


def _catch_up(rig: Rig, sleep: Callable[[float], None]) -> None:
    _wait(rig, lambda: not rig.behind(), sleep)


def _start(rig: Rig, trace: Trace, sleep: Callable[[float], None]) -> None:
    """Join the clients, and give them their first view."""
    _wait(rig, rig.ready, sleep)
    rig.encode(trace.ticks[0])
    _catch_up(rig, sleep)


def _finish(rig: Rig, sleep: Callable[[float], None]) -> None:
    _catch_up(rig, sleep)
    rig.verify()


def clean(trace: Trace, scene: str, clients: int) -> Figures:
    """Bytes and encoding time on a perfect simulated path."""
    network = testing.Network()
    with closing(Synced(trace, scene, clients, network)) as rig:
        _start(rig, trace, network.advance)
        encoding, behind, sent_before = [], 0, 0
        for number, tick in enumerate(trace.ticks[1:], 1):
            if number == trace.warm_up:
                encoding, behind, sent_before, rig.payload = [], 0, rig.server.stats.bytes_sent, 0
            encoding.append(cpu_time(rig.encode, tick))
            rig.serve()
            network.advance(PERIOD / 2)
            rig.poll_clients()
            behind += rig.behind()
            network.advance(PERIOD / 2)
            rig.serve()
        frames = len(encoding) * clients
        figures = {
            "bytes": rig.payload / frames,
            "udp": (rig.server.stats.bytes_sent - sent_before) / frames,
            "encoding": statistics.median(encoding),
            "late": behind / frames,
        }
        _finish(rig, network.advance)
    return figures


def lossy(trace: Trace, scene: str, clients: int, loss: float, buffer: float = BUFFER) -> Figures:
    """Bytes sent, and the share of draws that outrun the buffer, over a simulated path."""
    network = testing.Network(link=tw.Link(latency=LATENCY, loss=loss))
    with closing(Synced(trace, scene, clients, network)) as rig:
        committed = [-math.inf, network.time()]  # the time of each commit, by its number
        _start(rig, trace, network.advance)
        ages: list[float] = []  # of a replica's commit, at each draw
        sent_before = 0
        for number, tick in enumerate(trace.ticks[1:], 1):
            if number == trace.warm_up:
                ages, sent_before = [], rig.server.stats.bytes_sent
            rig.serve()
            rig.encode(tick)
            rig.serve()
            committed.append(network.time())
            for _ in range(2):  # clients draw at 60 Hz, out of phase with the server
                network.advance(PERIOD / 4)
                rig.poll_clients()
                ages += [network.time() - committed[replica.tick] for replica in rig.replicas]
                network.advance(PERIOD / 4)
        sent = rig.server.stats.bytes_sent - sent_before
        _finish(rig, network.advance)
    drawn_age = min(ages) + buffer + _ROUNDING  # where `Replica(delay=buffer)` draws
    return {
        "udp": sent / clients / (len(trace.ticks) - trace.warm_up),
        "outrun": sum(age > drawn_age for age in ages) / len(ages),
    }


class _SteppedClock:
    """With it, tickwire sees a steady 30 Hz however long the clients take to decode."""

    def __init__(self) -> None:
        self._now = System.clock()

    def read(self) -> float:
        return self._now

    def advance(self, seconds: float) -> None:
        self._now += seconds
        time.sleep(0.001)  # for ENet, which keeps the real time


def loopback(
    trace: Trace, clients: int, makers: dict[str, Callable[[], Rig]]
) -> dict[str, Figures]:
    """Server time on real sockets. The rigs take each tick in turn, so load falls on them all."""
    with ExitStack() as stack:
        clock = _SteppedClock()
        stack.enter_context(mock.patch.object(System, "clock", clock.read))
        rigs: dict[str, Rig] = {}

        def idle(seconds: float) -> None:
            """No rig may miss a step, or it would take the pause for a long round trip."""
            for rig in rigs.values():
                rig.serve()
                rig.poll_clients()
                rig.serve()
            clock.advance(seconds)

        for name, make in makers.items():
            rigs[name] = stack.enter_context(closing(make()))
            _start(rigs[name], trace, idle)
        samples: dict[str, list[tuple[float, float, int]]] = {name: [] for name in rigs}
        for number, tick in enumerate(trace.ticks[1:], 1):
            for name, rig in rigs.items():
                if number == trace.warm_up:
                    samples[name], rig.payload = [], 0
                encoding = cpu_time(rig.encode, tick)
                serving = cpu_time(rig.serve)
                rig.poll_clients()
                serving += cpu_time(rig.serve)
                samples[name].append((encoding, encoding + serving, rig.behind()))
            clock.advance(PERIOD)
        results = {}
        for name, rig in rigs.items():
            encodings, totals, behind = zip(*samples[name], strict=True)
            results[name] = {
                "bytes": rig.payload / len(totals) / clients,
                "encoding": statistics.median(encodings),
                "server": statistics.fmean(totals),
                "late": statistics.fmean(behind) / clients,
            }
            _finish(rig, idle)
    return results
