"""A game's editor and type checker see through tickwire's public names."""

import json
import shutil
import subprocess
import sys
from importlib import resources
from pathlib import Path

import pytest

pytestmark = pytest.mark.once

SAMPLE = Path(__file__).with_name("typed_game.py")


@pytest.fixture
def project(tmp_path):
    """A game's own folder, so that none of this project's settings apply."""
    shutil.copy(SAMPLE, tmp_path / "game.py")
    return tmp_path


def check(project, *command):
    result = subprocess.run(
        [*command, "game.py"], cwd=project, capture_output=True, text=True, timeout=180
    )
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("package", ["tickwire", "tickwire_transports"])
def test_the_package_is_marked_as_typed(package):
    assert resources.files(package).joinpath("py.typed").is_file()


@pytest.mark.slow
def test_match_narrows_events_under_mypy(project):
    check(project, sys.executable, "-m", "mypy", "--strict", "--config-file=")


@pytest.mark.slow
def test_match_narrows_events_under_pyright(project, needs):
    pyright = shutil.which("pyright")
    needs(pyright, "pyright on PATH")
    settings = {"typeCheckingMode": "standard", "reportUnnecessaryTypeIgnoreComment": "error"}
    (project / "pyrightconfig.json").write_text(json.dumps(settings))
    check(project, pyright, "--pythonpath", sys.executable)
