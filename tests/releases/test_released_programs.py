"""A program that was written against a release works on today's build."""

import subprocess

import pytest
from release_support import TODAY
from release_surface import PACKAGES, breaches, describe_command_line, describe_packages

pytestmark = pytest.mark.system

# The release's own tests of its samples. The rest of that file would object to additions.
SAMPLE_TESTS = [
    "tests/test_docs.py::test_a_sample_runs",
    "tests/test_docs.py::test_the_readmes_client_is_answered_by_its_server",
    "tests/test_docs.py::test_the_tutorials_game_can_be_played",
]


def test_the_releases_documentation_samples_run(tree, tmp_path):
    arguments = ["-q", "--basetemp", tmp_path / "samples", *SAMPLE_TESTS]
    with TODAY.start("pytest", *arguments, cwd=tree, stderr=subprocess.STDOUT, text=True) as run:
        report = run.communicate()[0]
    assert run.returncode == 0, report
    assert "skipped" not in report.splitlines()[-1], report


def test_public_signatures_accept_what_they_did(old, new):
    released = old.call(describe_packages, PACKAGES)
    assert {"tickwire.Peer.send", "tickwire.Reject.code", "tickwire.aio.listen"} <= set(released)
    assert breaches(released, new.call(describe_packages, PACKAGES)) == []


def test_commands_accept_what_they_did(old, new):
    released = old.call(describe_command_line)
    assert {"tickwire --version", "tickwire rendezvous --listen"} <= set(released)
    assert breaches(released, new.call(describe_command_line)) == []
