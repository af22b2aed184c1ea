"""Puts the libraries through the cases in turn. One that fails is recorded, and the rest go on."""

import contextlib
import datetime
import itertools
import os
import platform
import re
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from . import figures
from .control import Failure, Report
from .plan import LIBRARIES, Case
from .relayed import RelayedTrial
from .trial import Trial
from .workloads import STATE_HZ

AnyTrial = Trial | RelayedTrial


def describe_machine() -> str:
    processor = platform.processor() or platform.machine()
    with contextlib.suppress(OSError):
        if model := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            processor = model[1]
    kernel = platform.release().partition("-")[0]
    python = f"{platform.python_implementation()} {platform.python_version()}"
    return f"{os.cpu_count()} cores of {processor}, {platform.system()} {kernel}, {python}"


def _trial(case: Case, name: str, run: int) -> AnyTrial:
    library = LIBRARIES[name]
    return RelayedTrial(case, library) if case.workload == "relayed" else Trial(case, library, run)


def schedule(cases: list[Case]) -> Iterator[list[AnyTrial]]:
    """The batches of trials that run at the same time, in order.

    Every library has its first run before any has its second, so that a slow spell of the machine
    falls on them all. A run's number is its seed.
    """
    for _, grouped in itertools.groupby(cases, lambda c: c.side_by_side or c.name):
        together = list(grouped)
        for run in range(together[0].runs):
            trials = [_trial(c, name, run) for c in together for name in c.libraries]
            yield from [trials] if together[0].side_by_side else ([trial] for trial in trials)


def run_together(trials: list[AnyTrial]) -> dict[AnyTrial, Report]:
    """Each trial's figures, or its `error`."""
    outcomes: dict[AnyTrial, Report] = {}

    @contextlib.contextmanager
    def recording_failure(trial: AnyTrial) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            outcomes[trial] = {"error": str(failure)}
            trial.close()

    with contextlib.ExitStack() as cleanup:
        for trial in trials:
            cleanup.callback(trial.close)
            with recording_failure(trial):
                trial.prepare()
        for trial in trials:
            if trial not in outcomes:
                with recording_failure(trial):
                    trial.hold()
        ready = [trial for trial in trials if trial not in outcomes]
        start = time.monotonic() + 0.01
        for index, trial in enumerate(ready):
            trial.start(start + index / len(ready) / STATE_HZ)  # no two send at the same moment
        for trial in ready:
            with recording_failure(trial):
                outcomes[trial] = figures.of_run(trial.case, trial.collect())
    return outcomes


def measure(cases: list[Case], quick: bool = False) -> dict[str, Report]:
    """By case name: where and when it ran, and under `libraries` each one's result or `error`."""
    runs: defaultdict[tuple[str, str], list[Report]] = defaultdict(list)
    errors: dict[tuple[str, str], Report] = {}
    versions: dict[str, str] = {}
    began, shown = time.monotonic(), ""
    for batch in schedule(cases):
        trials = [t for t in batch if (t.case.name, t.library.name) not in errors]
        if not trials:
            continue
        if (names := ", ".join(dict.fromkeys(t.case.name for t in trials))) != shown:
            print(f"[{time.monotonic() - began:3.0f} s] {(shown := names)}", file=sys.stderr)
        for trial, outcome in run_together(trials).items():
            key = trial.case.name, trial.library.name
            if "error" in outcome:
                errors[key] = outcome
                print(f"{key[1]} failed in {key[0]}: {outcome['error']}", file=sys.stderr)
            else:
                runs[key].append(outcome)
                versions[trial.library.name] = trial.version
    print(f"[{time.monotonic() - began:3.0f} s] done", file=sys.stderr)

    def result(case: Case, name: str) -> Report:
        key = case.name, name
        return errors.get(key) or figures.summarize(runs[key]) | {"version": versions[name]}

    return {
        case.name: {
            "date": datetime.date.today().isoformat(),
            "machine": describe_machine(),
            "quick": quick,
            "seconds": case.seconds,
            "libraries": {name: result(case, name) for name in case.libraries},
        }
        for case in cases
    }
