"""Runs one library through one case, in processes that are always ended by their ids."""

import contextlib
import math
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from dataclasses import asdict
from multiprocessing.connection import wait
from pathlib import Path

from .control import Control, Failure, Report, Timing
from .plan import LIBRARIES, Case, Library

ROOT = Path(__file__).resolve().parent.parent
CLIENTS_PER_PROCESS = 256  # where there are cores to spare
WORKER = [sys.executable, "-m", f"{__package__}.worker"]


class Worker:
    """A child in a process group of its own, which includes any command wrapped around it."""

    def __init__(self, job: Report, from_source: bool = False, program: list[str] = WORKER) -> None:
        self.role = job["role"]
        self.wrapper = shlex.split(os.environ.get(f"BENCH_WRAP_{self.role.upper()}", ""))
        # A profiler needs time to write its file, and a browser to delete its profile.
        self._tidies_up = bool(self.wrapper) or program is not WORKER
        environment = dict(os.environ)
        if from_source:
            environment["PYTHONPATH"] = f"{ROOT / 'sdk'}{os.pathsep}{ROOT / 'transports'}"
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._process = subprocess.Popen(
                [*self.wrapper, *program, str(theirs.fileno())],
                cwd=ROOT,
                env=environment,
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
            self.control = Control(ours.detach())
        self.tell(job)

    def tell(self, message: Report) -> None:
        with contextlib.suppress(OSError):  # if it has died, listening to it says why
            self.control.send(message)

    def end(self) -> None:
        if self._tidies_up:
            self.tell({})
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_patience())
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self.control.close()


def _patience() -> float:
    return float(os.environ.get("BENCH_TIMEOUT", "15"))


def hear(workers: list[Worker], deadline: float, doing: str) -> list[Report]:
    """One message from each worker. Raises Failure as soon as any fails, or at the deadline."""
    waiting = {worker.control: worker for worker in workers}
    heard: dict[Worker, Report] = {}
    while waiting:
        ready = wait(list(waiting), max(deadline - time.monotonic(), 0.0))
        if not ready:
            roles = " and ".join(sorted({worker.role for worker in waiting.values()}))
            raise Failure(f"{roles} timed out while {doing}")
        for control in ready:
            worker = waiting.pop(control)
            try:
                heard[worker] = message = control.receive()
            except (EOFError, OSError):
                raise Failure(f"{worker.role} died while {doing}") from None
            if "error" in message:
                print(message["trace"], file=sys.stderr)
                raise Failure(f"{worker.role}: {message['error']}")
    return [heard[worker] for worker in workers]


class Trial:
    """Its steps are separate calls, so that several trials can share a start."""

    def __init__(self, case: Case, library: Library, seed: int) -> None:
        self.case = case
        self.library = library
        self.version = ""
        self._seed = seed
        self._workers: list[Worker] = []
        self._servers: list[Worker] = []
        self._clients: list[Worker] = []
        self._relay: Worker | None = None
        self._end = 0.0

    def program(self, role: str) -> list[str]:
        """The command of that role's process."""
        return WORKER

    def aim(self, target: Report) -> Report:
        """What a client is told of its server."""
        return target

    def _spawn(self, role: str, library: Library | None = None, **job: object) -> Worker:
        if library is not None:
            job["adapter"] = library.adapter
            job["options"] = asdict(self.case.options(library))
            job["game"] = self.case.game and asdict(self.case.game)
        job |= {"role": role, "seconds": self.case.seconds}
        worker = Worker(job, library is not None and library.from_source, self.program(role))
        self._workers.append(worker)
        return worker

    def prepare(self) -> None:
        """Start the processes and wait until every client is connected."""
        case, flows = self.case, [self.library]
        if case.beside is not None:
            flows.append(self.library if case.beside == "itself" else LIBRARIES[case.beside])
        spare_cores = max((os.cpu_count() or 1) - 1, 1)
        crowds = min(math.ceil(case.clients / CLIENTS_PER_PROCESS), spare_cores)
        self._servers = [self._spawn("server", flow) for flow in flows]
        self._clients = [self._spawn("client", flow) for flow in flows for _ in range(crowds)]

        deadline = time.monotonic() + _patience() * (1 + case.clients / 1000)
        targets = hear(self._servers, deadline, "starting")
        if case.path is not None:
            ports = [target["port"] for target in targets]
            self._relay = self._spawn("relay", path=asdict(case.path), seed=self._seed, ports=ports)
            (relay,) = hear([self._relay], deadline, "starting")
            for target, port in zip(targets, relay["ports"], strict=True):
                target["port"] = port
        for index, client in enumerate(self._clients):
            flow, crowd = divmod(index, crowds)
            count = len(range(crowd, case.clients, crowds))
            client.tell(self.aim(targets[flow]) | {"count": count})
        self.version = hear(self._servers + self._clients, deadline, "connecting")[0]["version"]

    def hold(self) -> None:
        """Wait until the endpoints have stopped polling, so that all are ready for the start."""
        for worker in self._servers + self._clients:
            worker.tell({})
        hear(self._servers + self._clients, time.monotonic() + _patience(), "getting ready")

    def start(self, at: float) -> None:
        warm = at + self.case.warm_up
        self._end = warm + self.case.seconds
        for worker in self._workers:
            worker.tell(asdict(Timing(at, warm, self._end)))

    def collect(self) -> Report:
        """The reports of `servers`, `clients` and `relay`; the library under test comes first."""
        reports = hear(self._servers + self._clients, self._end + _patience(), "running")
        flows = len(self._servers)
        collected: Report = {"servers": reports[:flows], "clients": reports[flows:]}
        if self._relay is not None:
            self._relay.tell({})
            (collected["relay"],) = hear([self._relay], time.monotonic() + _patience(), "stopping")
        return collected

    def close(self) -> None:
        while self._workers:
            self._workers.pop().end()
