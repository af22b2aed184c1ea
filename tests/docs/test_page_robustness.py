import os
import re

import pytest
from doc_samples import ROOT

PAGE = "docs/robustness.md"


@pytest.fixture
def page(page):
    """The commands are run from the top of the repository, where `tools` is."""
    page.env["PYTHONPATH"] = f"{ROOT}{os.pathsep}{page.env.get('PYTHONPATH', '')}"
    return page


@pytest.mark.slow
@pytest.mark.runs(PAGE, "--profile train")
def test_a_soak_run_can_be_replayed(page):
    page.fill("--seconds 20.0", "--seconds 3.0")
    assert re.search(r"train +quic seed 3 .* messages +ok", page.sh("--profile train").finish())


@pytest.mark.slow
@pytest.mark.runs(PAGE, "--replay FILE")
def test_a_fuzzers_input_can_be_replayed(page):
    (page.folder / "FILE").write_bytes(bytes(range(64)))
    assert page.sh("--replay FILE").finish().endswith("The input passed.\n")
