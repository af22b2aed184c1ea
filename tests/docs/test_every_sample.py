"""Every sample in the manual is run by a test, except those in `NOT_RUN`.

A test in this folder names its samples in a `runs` mark, and conftest.py fails it unless they ran.
The lists below pick samples by the same keys as that mark. With no keys, they pick the whole page.
"""

import importlib
from pathlib import Path

import pytest
from doc_samples import PAGES, ROOT, promised

# (the file that runs them, what it must say to do so, page, *keys)
RUN_ELSEWHERE = [
    (".ci/run", "make demo", "README.md", "make demo"),
    (".ci/run", "make test\n", "README.md", "make test"),
    (".ci/run", "make soak ARGS=--slice", "docs/robustness.md", "--slice"),
    ("Makefile", "npm ci", "docs/tutorial.md", "web ci"),
    ("Makefile", "npm ci", "web/README.md", "npm ci"),
    ("Makefile", "npm run --silent check", "web/README.md", "npm run check"),
    ("Makefile", "npm run --silent test\n", "web/README.md", "npm test"),
    ("tests/docs/test_page_arena.py", "-m examples.arena", "README.md", "examples.arena"),
    ("tests/docs/test_page_tutorial.py", '"pip install"', "README.md", "pip install"),
    ("tests/fleet/test_connect_tokens.py", "tokens.md", "docs/how-to/tokens.md", "node:crypto"),
    ("tests/packaging/test_installs.py", '"pyinstaller"', "docs/how-to/shipping.md", "pyinstaller"),
    ("tests/sync/test_sync_parity.py", "```hex", "docs/sync-protocol.md", "# shard 0"),
    ("tests/sync/test_sync_wire.py", "```hex", "docs/sync-protocol.md", "tick 1;", "tick 2;"),
    (
        *("tests/tunnels/blocked_games.py", '"deploy" / "caddy"', "docs/how-to/without-udp.md"),
        *("Caddyfile", "through Caddy", "GAME_DOMAIN=", "caddy start"),
    ),
    ("web/test/browser/arena.ts", "--web", "docs/arena.md", "--web"),
    (
        *("web/test/browser/tutorial.test.ts", "tutorial.md", "docs/tutorial.md"),
        *("index.html", "main.ts", "run build", "npm install", "--typescript", "npx esbuild"),
    ),
    ("web/test/package.test.ts", "browser.md", "docs/how-to/browser.md"),
    ("web/test/package.test.ts", '["pack"', "web/README.md", "npm pack"),
    ("web/test/schema-page.test.ts", "typescript.md", "docs/reference/typescript.md"),
]

# (why not, page, *keys)
NOT_RUN = [
    ("It would change this machine's packages.", "docs/how-to/rendezvous.md", "apt-get"),
    ("It needs Docker, Kubernetes or a running systemd.", "deploy/README.md"),
    ("It needs Docker, or Windows or macOS.", "docs/how-to/shipping.md", "cibuildwheel"),
    ("It needs Windows.", "docs/how-to/shipping.md", "netsh"),
    ("CI runs a shorter form.", "docs/robustness.md", "make soak", "make fuzz", "--seconds 60"),
]


def marks():
    """The arguments of every `runs` mark in this folder, whichever tests are selected."""
    for path in Path(__file__).parent.glob("test_*.py"):
        for test in vars(importlib.import_module(path.stem)).values():
            found = list(getattr(test, "pytestmark", []))
            for cases in [each.args[1] for each in found if each.name == "parametrize"]:
                found += [mark for case in cases for mark in getattr(case, "marks", [])]
            yield from (each.args for each in found if each.name == "runs")


@pytest.mark.parametrize("path", PAGES)
def test_each_sample_has_a_test_or_a_reason(path):
    def chosen(entries):
        return {sample for entry in entries if entry[0] == path for sample in promised(*entry)}

    tested = chosen(marks()) | chosen(entry[2:] for entry in RUN_ELSEWHERE)
    excused = chosen(entry[1:] for entry in NOT_RUN)
    untested = promised(path) - tested
    assert [f"{each} {each.text[:70]}" for each in sorted(untested ^ excused)] == []


@pytest.mark.parametrize(("runner", "words"), [entry[:2] for entry in RUN_ELSEWHERE])
def test_a_runner_elsewhere_still_names_its_samples(runner, words):
    assert words in (ROOT / runner).read_text("utf-8")
