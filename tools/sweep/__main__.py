"""Check congestion control over many drawn lines. Exits with 1 if a property does not hold."""

import argparse
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tools.sweep.cases import draw, violations
from tools.sweep.match import play
from tools.sweep.scenario import MBIT


def _check(seed: int, fastest: float) -> str:
    """What went wrong with this seed, or ""."""
    mix, scenario = draw(seed, fastest)
    found = "; ".join(violations(mix, scenario, play(scenario)))
    return found and f"seed {seed}, {mix}: {found}\n    {scenario}"


def main() -> int:
    parser = argparse.ArgumentParser("python -m tools.sweep", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0, help="of the first case; each further case adds 1")
    add("--cases", type=int, default=400)
    add("--fastest", type=float, default=100, metavar="MBIT", help="the fastest line to draw")
    add("--jobs", type=int, default=os.cpu_count() or 1, help="processes (default: one a core)")
    options = parser.parse_args()
    if options.cases < 1 or options.jobs < 1 or not options.fastest > 0.1:
        parser.error("--cases and --jobs must be 1 or more, and --fastest above 0.1")
    seeds = range(options.seed, options.seed + options.cases)
    failed = 0
    with ProcessPoolExecutor(options.jobs) as pool:
        for report in pool.map(partial(_check, fastest=options.fastest * MBIT), seeds):
            if report:
                failed += 1
                print(report, flush=True)
    print(f"sweep: {options.cases - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
