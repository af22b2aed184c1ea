"""Churn on loopback sockets, during which memory, threads and descriptors must stay flat."""

import gc
import os
import statistics
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing

from tools.soak.game import FRAME, Game
from tools.soak.profiles import PROFILES
from tools.soak.promises import Broken

import tickwire as tw

_SAMPLES = 30


def _resident() -> int:
    """In KiB. Only Linux tells the present size; elsewhere the peak stands in for it."""
    if sys.platform == "linux":
        with open("/proc/self/statm") as statm:
            return int(statm.read().split()[1]) * os.sysconf("SC_PAGESIZE") >> 10
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    raise SystemExit("--real runs on Linux and macOS.")


# Each gauge, and by how much it may rise. An endpoint keeps the close packets of its last 4,096
# connections, at a few blocks each, and a connected player has descriptors and messages.
_GAUGES: dict[str, tuple[Callable[[], int], int]] = {
    "KiB resident": (_resident, 6 << 10),
    "Python blocks": (sys.getallocatedblocks, 12_000),
    "threads": (threading.active_count, 0),
    "descriptors": (lambda: len(os.listdir("/dev/fd")), 4),
}


class _LastingConnection:
    """A connection that lasts the whole run, with inputs going up and state coming down."""

    def __init__(self, transport: str, cleanup: ExitStack) -> None:
        self._server = cleanup.enter_context(tw.listen("127.0.0.1:0"))
        self._client = cleanup.enter_context(tw.connect(self._server.invite(), transport=transport))
        self._sent = self._received = 0

    def frame(self) -> None:
        self._sent += self._client.send_reliable(self._sent)
        self._client.poll()
        for event in self._server.poll():
            if isinstance(event, tw.Received):
                if event.message != self._received:
                    raise Broken(f"input {event.message} came in place of {self._received}")
                self._received += 1
                event.peer.send_unreliable_sequenced(event.message)
        if not self._client.connected:
            raise Broken("a lasting connection ended")


def growth(readings: list[int]) -> float:
    """From the second quarter of a run to its last. The first is for warming up."""
    quarter = max(1, len(readings) // 4)
    early = readings[quarter : 2 * quarter] or readings
    return statistics.median(readings[-quarter:]) - statistics.median(early)


def soak(minutes: float, transports: list[str], seed: int) -> bool:
    readings: dict[str, list[int]] = {name: [] for name in _GAUGES}
    with ExitStack() as cleanup:
        game = Game(PROFILES["perfect"], transports, seed, None, burst=4, play_time=2.0)
        cleanup.enter_context(closing(game))
        lasting = [_LastingConnection(transport, cleanup) for transport in transports]
        started = time.monotonic()
        for sample in range(1, _SAMPLES + 1):
            while time.monotonic() - started < minutes * 60 * sample / _SAMPLES:
                game.frame()
                for connection in lasting:
                    connection.frame()
                time.sleep(FRAME)
            gc.collect()
            for name, (read, _) in _GAUGES.items():
                readings[name].append(read())
            latest = ", ".join(f"{values[-1]:,} {name}" for name, values in readings.items())
            print(f"{time.monotonic() - started:4.0f} s: {latest}", flush=True)
    print(", ".join(f"{count:,} {name}" for name, count in sorted(game.tally.items())))
    flat = True
    for name, (_, allowed) in _GAUGES.items():
        rise = growth(readings[name])
        flat &= rise <= allowed
        print(
            f"{name}: {rise:+,.0f} (at most {allowed:,})  {'ok' if rise <= allowed else 'FAILED'}"
        )
    return flat
