"""The released versions, and how to run a program on one of them or on today's build."""

import os
import pickle
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import tickwire
import tickwire_transports

RELEASES = {
    "0.1": "67eb3b6",
}

HERE = Path(__file__).parent

# Runs a module as `python -m` does, but only once the right packages have proved to be loaded.
LAUNCHER = """
import os, runpy, sys, tickwire, tickwire_transports

_, sdk, transports, *sys.argv = sys.argv
for package, folder in (tickwire, sdk), (tickwire_transports, transports):
    if not os.path.samefile(package.__path__[0], folder):
        sys.exit(f"Loaded {package.__path__[0]} in place of {folder}.")
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
"""


@dataclass(frozen=True)
class Version:
    """One copy of tickwire: the folders of its two packages, and what to put on `PYTHONPATH`."""

    name: str
    sdk: Path
    transports: Path
    search_path: tuple[Path, ...] = ()

    @classmethod
    def from_tree(cls, name, tree):
        sdk, transports = tree / "sdk" / "tickwire", tree / "transports" / "tickwire_transports"
        return cls(name, sdk, transports, (sdk.parent, transports.parent))

    @contextmanager
    def start(self, module, *arguments, **options):
        """Run `module` in a process of its own, which is killed at the end."""
        inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        folders = [*self.search_path, HERE, *map(os.path.abspath, inherited)]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, folders))}
        command = [sys.executable, "-P", "-c", LAUNCHER, self.sdk, self.transports, module]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([*command, *arguments], env=environment, **pipes, **options) as child:
            try:
                yield child
            finally:
                child.kill()


TODAY = Version("today", Path(tickwire.__path__[0]), Path(tickwire_transports.__path__[0]))


class Worker:
    """A process on one version that calls functions for a test. Values cross by pickle."""

    def __init__(self, version, cleanup):
        self.version = version
        self.process = cleanup.enter_context(version.start("release_worker"))

    def call(self, function, /, *arguments, **keywords):
        """The worker imports `function` by its name, and so runs it on the worker's version."""
        pickle.dump((function, arguments, keywords), self.process.stdin)
        self.process.stdin.flush()
        failure, result = pickle.load(self.process.stdout)
        if failure is not None:
            raise AssertionError(f"On version {self.version.name}:\n{failure}")
        return result
