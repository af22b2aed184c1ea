"""Fuzz every parser in tickwire. Exits with 1 on a finding, and says how to replay it."""

import argparse
import importlib.util
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tools.fuzz.catalogue import TARGETS

_ROOT = Path(__file__).parents[2]
_LIMITS = ["-max_len=4096", "-timeout=20", "-rss_limit_mb=1024", "-print_final_stats=1"]


class Result(NamedTuple):
    name: str
    inputs: int
    edges: int
    failure: str


def _last(pattern: str, log: str) -> int:
    return int(["0", *re.findall(pattern, log)][-1])


def fuzz(name: str, seconds: int, seed: int, findings: Path) -> Result:
    # Coverage is seen only in interpreted code, so the sources go before any installed build.
    path = os.pathsep.join(str(_ROOT / folder) for folder in ("sdk", "transports", "."))
    finding = findings / f"{name}.bin"
    with tempfile.TemporaryDirectory(prefix="tickwire-fuzz-") as scratch:
        corpus = Path(scratch, "corpus")
        corpus.mkdir()
        for number, data in enumerate(TARGETS[name].seeds()):
            (corpus / str(number)).write_bytes(data)
        options = [f"-max_total_time={seconds}", f"-seed={seed}", f"-exact_artifact_path={finding}"]
        worker = subprocess.run(
            [sys.executable, "-m", "tools.fuzz.worker", name, str(corpus), *options, *_LIMITS],
            env=os.environ | {"PYTHONPATH": path, "TMPDIR": scratch},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    log = worker.stdout
    inputs, edges = _last(r"number_of_executed_units: (\d+)", log), _last(r" cov: (\d+)", log)
    failure = ""
    if worker.returncode or not edges:
        noise = ("#", "INFO:", "stat::")
        failure = "\n".join([line for line in log.splitlines() if not line.startswith(noise)][-40:])
        failure += f"\nReplay it: python -m tools.fuzz --target {name} --replay {finding}"
    return Result(name, inputs, edges, failure)


def main() -> int:
    parser = argparse.ArgumentParser("python -m tools.fuzz", description=__doc__)
    add = parser.add_argument
    add("--seconds", type=int, default=600, help="of fuzzing, shared by the targets (default 600)")
    add("--target", action="append", choices=TARGETS, metavar="NAME", help=", ".join(TARGETS))
    add("--jobs", type=int, default=1, help="targets to fuzz side by side")
    add("--seed", type=int, default=0, help="libFuzzer's (default: a new one)")
    add("--replay", type=Path, metavar="FILE", help="give one input to --target, without atheris")
    options = parser.parse_args()
    names = options.target or list(TARGETS)
    if options.seconds < 1 or options.jobs < 1:
        parser.error("--seconds and --jobs must be above 0")
    if options.replay:
        if len(names) > 1 or not options.replay.is_file():
            parser.error("--replay needs a file that exists, and one --target")
        TARGETS[names[0]].run(options.replay.read_bytes())
        print("The input passed.")
        return 0
    if importlib.util.find_spec("atheris") is None:
        parser.error("atheris is not installed. Run: pip install atheris")

    findings = Path(tempfile.mkdtemp(prefix="tickwire-findings-"))
    weights = sum(TARGETS[name].weight for name in names)
    shares = {name: -(-options.seconds * TARGETS[name].weight // weights) for name in names}
    results = []
    with ThreadPoolExecutor(options.jobs) as pool:
        for result in pool.map(lambda n: fuzz(n, shares[n], options.seed, findings), names):
            results.append(result)
            verdict = f"FAILED\n{result.failure}" if result.failure else "ok"
            figures = f"{result.inputs:11,} inputs {result.edges:6,} edges"
            print(f"{result.name:25} {shares[result.name]:4} s {figures}  {verdict}", flush=True)
    failures = sum(bool(result.failure) for result in results)
    inputs = sum(result.inputs for result in results)
    print(f"{len(names)} targets, {sum(shares.values())} s, {inputs:,} inputs, {failures} findings")
    if not any(findings.iterdir()):
        findings.rmdir()
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
