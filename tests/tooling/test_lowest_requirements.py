import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from tools.requirements import lowest

pytestmark = pytest.mark.once


def requirements(*arguments):
    command = [sys.executable, Path(__file__).parents[2] / "tools/requirements.py", *arguments]
    return map(Requirement, subprocess.check_output(command, text=True).splitlines())


def test_all_that_a_user_installs_is_pinned_to_its_floor():
    extras = ["examples", "fleet"]
    for free, pinned in zip(requirements(*extras), requirements("--lowest", *extras), strict=True):
        [floor] = [each.version for each in free.specifier if each.operator == ">="]
        assert (pinned.name, pinned.marker) == (free.name, free.marker)
        assert f"=={floor}" in map(str, pinned.specifier)


def test_a_marker_is_kept_and_a_missing_floor_is_an_error():
    assert lowest("a>=1,<2; python_version >= '3.12'") == "a==1,<2; python_version >= '3.12'"
    with pytest.raises(SystemExit, match="no lowest version"):
        lowest("a<2; python_version >= '3.12'")
