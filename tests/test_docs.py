"""Every Python sample in the README and the docs runs, as a program of its own."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

pytestmark = pytest.mark.once

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

FENCE = re.compile(
    r"^[ \t]*(?P<fence>`{3,}|~{3,})(?P<info>[^\n`]*)\n(?P<body>.*?)^[ \t]*(?P=fence)[ \t]*$",
    re.MULTILINE | re.DOTALL,
)
PYTHON = re.compile(r"[ {.]*(py|python3?)\b")
INCLUDE = re.compile(r'--8<-- "(?P<path>[^":]+)(:[^"]*)?"')


def samples(text):
    """Each Python block's line number and source, indented blocks included."""
    return [
        (text.count("\n", 0, block.start()) + 1, textwrap.dedent(block["body"]))
        for block in FENCE.finditer(text)
        if PYTHON.match(block["info"])
    ]


SAMPLES = [
    pytest.param(source, id=f"{page.relative_to(ROOT).as_posix()}:{line}")
    for page in PAGES
    for line, source in samples(page.read_text(encoding="utf-8"))
]


@pytest.mark.parametrize("source", SAMPLES)
def test_a_sample_runs(source, tmp_path):
    if include := INCLUDE.fullmatch(source.strip()):
        assert (ROOT / include["path"]).is_file()
        return
    (tmp_path / "sample.py").write_text(source, encoding="utf-8")
    result = subprocess.run(
        [sys.executable, "sample.py"],
        cwd=tmp_path,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Traceback" not in result.stderr, result.stderr  # from a thread or a forgotten task


def test_the_how_tos_are_among_the_samples():
    assert any(sample.id.startswith("docs/how-to/") for sample in SAMPLES)


def test_samples_are_found_however_they_are_fenced():
    page = [
        "```sh\nls\n```",
        "```python\nplain\n```",
        '!!! note\n    ```py title="game.py"\n    if indented:\n        pass\n    ```',
        "````markdown\n```python\nquoted\n```\n````",
    ]
    assert samples("\n".join(page)) == [(4, "plain\n"), (8, "if indented:\n    pass\n")]
