"""The rival, which runs under node. See colyseus.cjs."""

import json
import os
import shutil
import statistics
import subprocess
from pathlib import Path

from ..trial import ROOT
from .trace import GRID, Trace, views

MODULES = ROOT / ".venv-bench" / "node" / "node_modules"  # where `make bench` installs it
WARM_TICKS = 600  # replayed first, for the JIT compiler
TIMEOUT = 300


def _package() -> Path:
    return MODULES / "@colyseus" / "schema" / "package.json"


def missing() -> str:
    """Why it cannot run, if it cannot."""
    if shutil.which("node") is None:
        return "node is not installed"
    return (
        "" if _package().exists() else "@colyseus/schema is not installed; `make bench` does that"
    )


def version() -> str:
    node = subprocess.check_output(["node", "--version"], text=True).strip()
    return f"@colyseus/schema {json.loads(_package().read_bytes())['version']}, node {node}"


def measure(trace: Trace, scene: str, clients: int) -> dict[str, float]:
    seen = views(scene, clients)
    job = {
        "ticks": [tick._asdict() for tick in trace.ticks],
        "views": seen,
        "cells": GRID**2,
        "rehearsals": -(-WARM_TICKS // len(trace.ticks)),
    }
    # With one thread, the process's CPU time has no background work for the decoders in it.
    output = subprocess.check_output(
        ["node", "--single-threaded", str(Path(__file__).with_suffix(".cjs"))],
        input=json.dumps(job).encode(),
        env=os.environ | {"NODE_PATH": str(MODULES)},
        timeout=TIMEOUT,
    )
    result = json.loads(output)
    for cells, held in zip(seen, result["held"], strict=True):
        trace.verify("Colyseus", cells, held)
    return {
        "bytes": statistics.fmean(result["bytes"][trace.warm_up :]) / clients,
        "encoding": statistics.median(result["seconds"][trace.warm_up :]),
    }
