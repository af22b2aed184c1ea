"""These run on Linux, and start Windows programs under Wine. `make test-windows` runs them."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

WINDOWS_PYTHON = os.environ.get("TICKWIRE_WINDOWS_PYTHON")
collect_ignore_glob = [] if WINDOWS_PYTHON else ["test_*.py"]


class Windows:
    """The command and the environment of a Windows Python that has one build of tickwire."""

    def __init__(self, build):
        self.build = build
        self.python = ["wine", WINDOWS_PYTHON]
        self.environment = os.environ | {
            "PYTHONPATH": os.environ[f"TICKWIRE_WINDOWS_{build.upper()}"]
        }


@pytest.fixture(params=["compiled", "interpreted"])
def windows(request):
    return Windows(request.param)


@pytest.fixture
def start(windows):
    """`start(system, *arguments)` runs mixed_end.py, and gives a reader of its reports."""
    with ExitStack() as cleanup:

        def start(system, *arguments):
            on_windows = system == "win32"
            python = windows.python if on_windows else [sys.executable]
            process = subprocess.Popen(
                [*python, "mixed_end.py", *arguments],
                cwd=Path(__file__).parent,
                env=windows.environment if on_windows else None,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            cleanup.enter_context(process)
            cleanup.callback(process.kill)

            def report():
                line = process.stdout.readline()
                assert line.startswith("["), line + process.stdout.read()
                return json.loads(line)

            assert report() == [system, windows.build if on_windows else "interpreted"]
            return report

        yield start
