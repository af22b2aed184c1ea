"""The command line: `python -m benchmarks.sync --help`."""

import argparse
import datetime
import sys
from dataclasses import dataclass
from functools import partial

import msgspec

from ..__main__ import PAGE
from ..adapters import enet, tickwire
from ..report import replace_block
from ..runner import describe_machine
from . import colyseus, measure, report
from .snapshots import Snapshots
from .trace import SCENES, TICK_RATE, Mismatch, record
from .worlds import Synced, TenBytes

CLIENTS = 64


@dataclass(frozen=True)
class Plan:
    warm_up: int  # ticks, as are the next two
    ticks: int
    lossy_ticks: int
    lossy_clients: int


FULL = Plan(warm_up=15, ticks=60, lossy_ticks=20 * TICK_RATE, lossy_clients=4)
QUICK = Plan(warm_up=5, ticks=12, lossy_ticks=3 * TICK_RATE, lossy_clients=2)
LOSSY_WARM_UP = 2 * TICK_RATE


def run(scene: str, plan: Plan) -> report.Runs:
    trace = record(plan.warm_up, plan.ticks)
    runs = {
        "colyseus": colyseus.measure(trace, scene, CLIENTS),
        "clean": measure.clean(trace, scene, CLIENTS),
    }
    rigs = {
        "ten bytes": partial(TenBytes, CLIENTS),
        "world": partial(Synced, trace, scene, CLIENTS),
        "snapshots": partial(Snapshots, trace, scene, CLIENTS),
    }
    runs |= measure.loopback(trace, CLIENTS, rigs)
    trace = record(LOSSY_WARM_UP, plan.lossy_ticks)
    for name, loss in report.LOSSES.items():
        runs[name] = measure.lossy(trace, scene, plan.lossy_clients, loss)
    trace = record(LOSSY_WARM_UP, plan.lossy_ticks, same_movers=True)
    runs["same movers"] = measure.lossy(trace, scene, plan.lossy_clients, report.LOSSES["5%"])
    return runs


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.sync",
        description="Measure tickwire.sync beside Colyseus and whole snapshots.",
        epilog="The exit status is 1 if a run failed. A missed target does not change it.",
    )
    parser.add_argument("--quick", action="store_true", help="short runs, with rough figures")
    parser.add_argument("--write", action="store_true", help="put the results in the docs")
    options = parser.parse_args()
    if reason := colyseus.missing():
        print(f"The state sync benchmark is skipped: {reason}.")
        return 0
    try:
        results = {scene: run(scene, QUICK if options.quick else FULL) for scene in SCENES}
    except (Mismatch, TimeoutError) as error:
        print(f"The state sync benchmark failed: {error}.", file=sys.stderr)
        return 1
    quick = ", with `--quick`" if options.quick else ""
    conditions = [
        f"{describe_machine()}, on {datetime.date.today()}{quick}",
        tickwire.version(),
        colyseus.version(),
        f"msgspec {msgspec.__version__}, {enet.version()}",
    ]
    block = report.markdown(results, conditions)
    print(block)
    if options.write:
        page = replace_block(PAGE.read_text(encoding="utf-8"), block, report.MARKER)
        PAGE.write_text(page, encoding="utf-8")
    return 0


if __name__ == "__main__":
    sys.exit(main())
