"""The samples that are whole programs run, and the reference pages leave nothing out."""

import importlib
import re

import pytest
from doc_programs import Page
from doc_samples import PAGES, ROOT, parse, samples

import tickwire as tw

PROGRAMS = [sample for page in PAGES for sample in samples(page) if sample.stands_alone]


@pytest.mark.parametrize("sample", PROGRAMS, ids=str)
def test_a_sample_runs(sample, tmp_path):
    (tmp_path / "sample.py").write_text(sample.text, encoding="utf-8")
    with Page(sample.page, tmp_path) as page:
        page.run("sample.py")


@pytest.mark.parametrize(
    "package", ["tickwire", "tickwire.aio", "tickwire.sync", "tickwire.testing", "tickwire.fleet"]
)
def test_the_reference_has_every_public_name(package):
    text = "".join(page.read_text("utf-8") for page in (ROOT / "docs" / "reference").glob("*.md"))
    listed = re.findall(rf"^::: {re.escape(package)}\.(\w+)$", text, re.MULTILINE)
    assert sorted(listed) == sorted(importlib.import_module(package).__all__)


def test_troubleshooting_has_a_row_for_every_reason():
    text = (ROOT / "docs" / "troubleshooting.md").read_text("utf-8")
    assert set(re.findall(r"^\| `([A-Z_]+)` \|", text, re.MULTILINE)) == set(tw.Reason.__members__)


def test_samples_are_found_however_they_are_fenced():
    page = [
        "```sh\n# first\nls -l  # long\necho a \\\n    b\n```",
        "```python\nplain\n```",
        '!!! note\n    ```py title="game.py"\n    if indented:\n        pass\n    ```',
        "````text\n```python\nquoted\n```\n````",
        "```python\n# In game.py, at the end\nmore\n```",
        "~~~\nunlabelled\n~~~",
    ]
    assert [(each.line, each.kind, each.name, each.text) for each in parse("\n".join(page))] == [
        (3, "command", "", "ls -l"),
        (4, "command", "", "echo a b"),
        (7, "block", "", "plain\n"),
        (11, "file", "game.py", "if indented:\n    pass\n"),
        (20, "fragment", "game.py", "# In game.py, at the end\nmore\n"),
        (24, "block", "", "unlabelled\n"),
    ]
