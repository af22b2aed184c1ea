"""The cases, which run the main benchmark's workloads through a tunnel."""

import functools
import gzip
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from dataclasses import asdict, replace

import tickwire as tw

from .. import figures
from ..adapters.tunnelled import invite
from ..control import Failure, Report
from ..plan import Case, Library
from ..relay import Path
from ..runner import run_together
from ..trial import ROOT, Trial, Worker, hear

WEB = ROOT / "web"
MIRROR = [sys.executable, "-m", f"{__package__}.mirror"]
CHROMIUM = ["node", f"--import={WEB}/node_modules/tsx/dist/loader.mjs", f"{WEB}/bench/worker.ts"]

PYTHON_WEBSOCKET = Library("python-websocket", "WebSocket, Python", "tunnelled", "websocket")
WEBSOCKET = Library("chromium-websocket", "WebSocket, Chromium", "tunnelled", "websocket")
WEBTRANSPORT = Library(
    "chromium-webtransport", "WebTransport, Chromium", "tunnelled", "webtransport"
)

PATH = Path()
ROUND_TRIP = 2 * PATH.latency

_LOSSY = Case("lossy", "lossy", (), seconds=60, warm_up=2, quick_seconds=4)
_ARENA = Case("arena", "arena", (), seconds=3, warm_up=2, runs=3, quick_seconds=1)
_PATIENCE = 60.0


class TunnelTrial(Trial):
    def program(self, role: str) -> list[str]:
        if role == "client" and self.library is not PYTHON_WEBSOCKET:
            return CHROMIUM
        return MIRROR if role == "relay" else super().program(role)

    def aim(self, target: Report) -> Report:
        return target | {"invite": invite(self.case.workload, target["port"], target["pin"])}


def _scaled(case: Case, quick: bool) -> Case:
    return replace(case, seconds=case.quick_seconds, runs=1) if quick else case


def _run(trials: list[Trial]) -> list[Report]:
    outcomes = run_together(trials)
    for trial, outcome in outcomes.items():
        if "error" in outcome:
            raise Failure(f"{trial.case.name} over {trial.library.title}: {outcome['error']}")
    return [outcomes[trial] for trial in trials]


def lossy(lines: list[tuple[Library, float]], quick: bool) -> list[Report]:
    """For each client and loss rate. They mostly sleep, so all run at once."""
    case = _scaled(_LOSSY, quick)
    trials: list[Trial] = [
        TunnelTrial(replace(case, path=replace(PATH, loss=loss)), library, 0)
        for library, loss in lines
    ]
    return [figures.summarize([outcome]) for outcome in _run(trials)]


def arena(library: Library, clients: int, quick: bool) -> Report:
    case = replace(_scaled(_ARENA, quick), clients=clients)
    return figures.summarize(
        [_run([TunnelTrial(case, library, run)])[0] for run in range(case.runs)]
    )


def connect_without_udp(in_browser: bool) -> float:
    """The seconds that a new client's `connect` takes, with `via` left out."""
    with ExitStack() as cleanup:
        server = cleanup.enter_context(closing(tw.listen("0.0.0.0:0", web=True)))
        port, deadline = server.address[1], time.monotonic() + _PATIENCE

        def start(job: Report, program: list[str]) -> Worker:
            worker = Worker(job | {"seconds": 0}, program=program)
            cleanup.callback(worker.end)
            return worker

        path = {"path": asdict(PATH), "seed": 0, "ports": [port], "passes_udp": False}
        hear([start({"role": "relay"} | path, MIRROR)], deadline, "starting")
        target = invite("connect", port, server.fingerprint)
        if in_browser:
            options = {"workload": "connect", "transport": "auto"}
            browser = start({"role": "client", "options": options}, CHROMIUM)
            browser.tell({"invite": target, "count": 1})
            (report,) = hear([browser], deadline, "connecting")
            return float(report["connect_seconds"])
        began = time.monotonic()
        cleanup.callback(tw.connect(target).close)
        return time.monotonic() - began


@functools.cache
def chromium_version() -> str:
    """Empty if there is no Chromium."""
    return subprocess.check_output([*CHROMIUM, "--version"], text=True).strip()


def client_size(exports: str) -> int:
    """Of those exports, with what they depend on: bundled, minified and gzipped."""
    esbuild = WEB / "node_modules/.bin/esbuild"
    command = [str(esbuild), "--bundle", "--minify", "--format=esm"]
    entry = f'export {exports} from "./src/index.ts"'.encode()
    bundle = subprocess.check_output(command, cwd=WEB, input=entry)
    return len(gzip.compress(bundle))
