"""The command line: `python -m benchmarks.tunnels --help`."""

import argparse
import datetime
import os
import signal
import statistics
import sys
from collections.abc import Iterator

from .. import figures
from ..__main__ import PAGE
from ..adapters import tickwire
from ..control import Failure
from ..report import replace_block
from ..runner import describe_machine
from ..workloads import ARENA_HZ
from . import report, trials
from .report import Row
from .trials import PYTHON_WEBSOCKET, WEBSOCKET, WEBTRANSPORT

MOST_CONNECT_TIME = 1 + 4 * trials.ROUND_TRIP
MOST_CLIENT_KB = 60
# The client, the loss each way, and the most for the p99 in ms.
LOSSY = [
    (PYTHON_WEBSOCKET, 0.01, 120),
    (WEBSOCKET, 0.01, 120),
    (WEBTRANSPORT, 0.05, 80),
    (WEBTRANSPORT, 0.0, None),
]
ARENAS = [(PYTHON_WEBSOCKET, 256), (WEBTRANSPORT, 64)]


def _connect(quick: bool) -> Iterator[Row]:
    for client, in_browser in ("Python", False), ("Chromium", True):
        times = [trials.connect_without_udp(in_browser) for _ in range(1 if quick else 3)]
        median = statistics.median(times) * 1e3
        yield Row("Time to connect with UDP dropped, ms", client, median, MOST_CONNECT_TIME * 1e3)


def _lossy(quick: bool) -> Iterator[Row]:
    results = trials.lossy([(library, loss) for library, loss, _ in LOSSY], quick)
    for (library, loss, most), result in zip(LOSSY, results, strict=True):
        yield Row(f"lossy at {loss:.0%}: p99 delay, ms", library.title, result["p99"] * 1e3, most)


def _arena(quick: bool) -> Iterator[Row]:
    for library, clients in ARENAS:
        result = trials.arena(library, clients, quick)
        figure, cpu = f"arena-{clients}: server CPU a tick, ms", result["cpu"] * 1e3
        yield Row(figure, library.title, cpu, 1e3 / ARENA_HZ, figures.shortfall(result))


def _size(quick: bool) -> Iterator[Row]:
    figure, least = "Size, gzipped, kB", trials.client_size("{ connect }")
    yield Row(figure, "TypeScript, `connect` alone", least / 1e3, MOST_CLIENT_KB)
    yield Row(figure, "TypeScript, every export", trials.client_size("*") / 1e3)


PARTS = {"connect": _connect, "lossy": _lossy, "arena": _arena, "size": _size}


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.tunnels",
        description="Measure WebSocket and WebTransport, with Python's client and with Chromium.",
        epilog="The exit status is 1 if a run failed. A missed target does not change it.",
    )
    parser.add_argument("--quick", action="store_true", help="short runs, with rough figures")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--write", action="store_true", help="put the results in the docs")
    choice.add_argument("--only", choices=PARTS, help="run one part")
    options = parser.parse_args()
    if reason := _missing():
        print(f"The tunnels benchmark is skipped: it needs {reason}.")
        return 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers are ended
    parts = [PARTS[options.only]] if options.only else PARTS.values()
    try:
        rows = [row for part in parts for row in part(options.quick)]
    except Failure as failure:
        print(f"The tunnels benchmark failed: {failure}.", file=sys.stderr)
        return 1
    quick = ", with `--quick`" if options.quick else ""
    machine = f"{describe_machine()}, on {datetime.date.today()}{quick}"
    block = report.markdown(rows, [machine, tickwire.version(), trials.chromium_version()])
    print(block)
    if options.write:
        page = replace_block(PAGE.read_text(encoding="utf-8"), block, report.MARKER)
        PAGE.write_text(page, encoding="utf-8")
    return 0


def _missing() -> str:
    if not os.environ.get("TICKWIRE_LOOPBACK_ONLY"):
        return "a network namespace of its own, which tools/loopback_only.sh makes where it can"
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        return "/dev/net/tun"
    if not (trials.WEB / "node_modules").is_dir():
        return "Node, and `npm ci` in web/"
    return "" if trials.chromium_version() else "Chromium, on PATH or named by TICKWIRE_CHROMIUM"


if __name__ == "__main__":
    sys.exit(main())
