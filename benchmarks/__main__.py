"""The command line: `python -m benchmarks --help`."""

import argparse
import signal
import sys
from collections.abc import Callable, Collection
from dataclasses import replace

from . import report, runner
from .plan import CASES, LIBRARIES, Case
from .results import Results
from .trial import ROOT

RESULTS = ROOT / "benchmarks" / "results.json"
PAGE = ROOT / "docs" / "performance.md"
CAPTIONS = {
    "lossy": "Delay by percentile under random and bursty loss",
    "home": "Age of game state over time on a home line",
    "speed": "Stream, arena, ping and bulk for each library",
}
ENVIRONMENT = """\
environment:
  BENCH_WRAP_SERVER, BENCH_WRAP_CLIENT   a command to run that side under, such as a profiler
  BENCH_TIMEOUT                          seconds that a step may overrun before it has failed (15)

The exit status is 1 if tickwire failed in a case. A missed target does not change it.
"""


def _names(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = [name.strip() for name in text.split(",")]
        for name in names:
            if name not in known:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
        return names

    return parse


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Measure tickwire beside ENet, KCP, aioquic and websockets.",
        epilog=ENVIRONMENT,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    groups = dict.fromkeys(case.group for case in CASES)
    parser.add_argument(
        "--only",
        type=_names(groups | dict.fromkeys(case.name for case in CASES)),
        metavar="WORKLOAD,...",
        help=f"{', '.join(groups)}; or one case, such as arena-256",
    )
    parser.add_argument(
        "--libraries", type=_names(LIBRARIES), metavar="NAME,...", help=", ".join(LIBRARIES)
    )
    parser.add_argument("--runs", type=int, metavar="N", help="runs of each library in each case")
    parser.add_argument("--quick", action="store_true", help="one short run of the main cases")
    parser.add_argument("--write", action="store_true", help="save the results and render them")
    parser.add_argument(
        "--render", action="store_true", help="only redo the docs from the saved results"
    )
    return parser


def choose(options: argparse.Namespace) -> list[Case]:
    chosen = []
    for case in CASES:
        if options.only:
            wanted = case.name in options.only or case.group in options.only
        else:
            wanted = case.in_quick or not options.quick
        libraries = tuple(n for n in case.libraries if n in (options.libraries or LIBRARIES))
        if not (wanted and libraries):
            continue
        if options.quick:
            case = replace(case, seconds=case.quick_seconds, warm_up=min(case.warm_up, 1), runs=1)
        chosen.append(replace(case, libraries=libraries, runs=options.runs or case.runs))
    return chosen


def render(results: Results) -> None:
    from . import plots  # only this needs matplotlib

    files = plots.draw(results, PAGE.parent / "img")
    images = "\n\n".join(f"![{CAPTIONS[file.stem]}](img/{file.name})" for file in files)
    block = report.markdown(results, images)
    PAGE.write_text(report.replace_block(PAGE.read_text(encoding="utf-8"), block), encoding="utf-8")


def main(arguments: list[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.runs is not None and options.runs < 1:
        parser.error("--runs must be at least 1")
    if options.write and options.libraries:
        parser.error("--write needs all libraries, because only ratios within one run count")
    if options.render and (options.only or options.libraries or options.runs or options.quick):
        parser.error("--render measures nothing, so it takes no other option")

    saved = Results()
    if options.render or (options.write and options.only and RESULTS.exists()):
        try:
            saved = Results.load(RESULTS)
        except (OSError, ValueError) as error:
            parser.error(f"cannot use {RESULTS}: {error}. A full run with --write makes it")
    if options.render:
        render(saved)
        print(report.markdown(saved))
        return 0

    cases = choose(options)
    if not cases:
        parser.error("none of those libraries takes part in those workloads")
    results = Results(runner.measure(cases, options.quick))
    if options.write:  # first, so that no trouble with the docs can lose the measurements
        saved.cases |= results.cases
        saved.save(RESULTS)
    print(report.markdown(results))
    if options.write:
        render(saved)
    return int(
        any(
            LIBRARIES[name].ours and "error" in result
            for case in results.cases
            for name, result in results.libraries(case).items()
        )
    )


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers are ended
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
