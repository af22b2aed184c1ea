"""Every Python sample in the README and the docs runs, and the pages leave nothing out.

A sample is a program of its own, unless its first line names a file, as `# server.py` does. Those
are run together, by a test for their page.
"""

import importlib
import os
import re
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path

import pytest

import tickwire as tw

pytestmark = pytest.mark.once

ROOT = Path(__file__).parent.parent
README, TUTORIAL = ROOT / "README.md", ROOT / "docs" / "tutorial.md"
FRIENDS = ROOT / "docs" / "how-to" / "friends.md"
SEATS = ROOT / "docs" / "how-to" / "getting-back-in.md"
SYNC = ROOT / "docs" / "how-to" / "state-sync.md"
BROWSER = ROOT / "docs" / "how-to" / "browser.md"  # run by web/test/package.test.ts
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]

FENCE = re.compile(
    r"^[ \t]*(?P<fence>`{3,}|~{3,})(?P<info>[^\n`]*)\n(?P<body>.*?)^[ \t]*(?P=fence)[ \t]*$",
    re.MULTILINE | re.DOTALL,
)
PYTHON = re.compile(r"[ {.]*(py|python3?)\b")
FILE = re.compile(r"# (?P<name>\w+\.py)\b")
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
    if page not in (README, TUTORIAL, FRIENDS, SEATS, SYNC, BROWSER) or not FILE.match(source)
]

# Plays the tutorial's client with no screen: it points the mouse at the coin until it has scored.
PLAYER = """
import runpy, pygame

draw, caption = pygame.draw.circle, pygame.display.set_caption

def circle(screen, colour, place, radius):
    if colour == "gold":
        pygame.mouse.get_pos = lambda: place
    draw(screen, colour, place, radius)

def set_caption(text):
    caption(text)
    if not text.startswith("You: 0"):
        print(text)
        pygame.event.post(pygame.event.Event(pygame.QUIT))

pygame.draw.circle, pygame.display.set_caption = circle, set_caption
runpy.run_path("client.py")
"""


def run(folder, *arguments):
    result = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env={**os.environ, "SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Traceback" not in result.stderr, result.stderr  # from a thread or a forgotten task
    return result.stdout


@contextmanager
def running(folder, *arguments):
    """Runs a program that must not end by itself. Yields a line reader."""
    command = [sys.executable, "-u", *arguments]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield lambda: process.stdout.readline().strip()
            assert process.poll() is None
        finally:
            process.kill()


def serving(page, folder, names, server="server.py"):
    """Write out the page's files, and run its server on a free port."""
    found = [(FILE.match(source), source) for _, source in samples(page.read_text("utf-8"))]
    files = {match["name"]: source for match, source in found if match}
    assert list(files) == names
    for name, source in files.items():
        (folder / name).write_text(source.replace(":7777", ":0"), encoding="utf-8")
    return running(folder, server)


@pytest.mark.parametrize("source", SAMPLES)
def test_a_sample_runs(source, tmp_path):
    if include := INCLUDE.fullmatch(source.strip()):
        assert (ROOT / include["path"]).is_file()
        return
    (tmp_path / "sample.py").write_text(source, encoding="utf-8")
    run(tmp_path, "sample.py")


def test_the_readmes_client_is_answered_by_its_server(tmp_path):
    with serving(README, tmp_path, ["server.py", "client.py"]) as read_line:
        assert run(tmp_path, "client.py", read_line()) == "{'you said': 'hello'}\n"


def test_a_friend_joins_the_hosts_game_by_its_code(tmp_path, monkeypatch):
    with running(tmp_path, "-m", "tickwire", "rendezvous", "--listen", "127.0.0.1:0") as invite:
        monkeypatch.setenv("CAVES_RENDEZVOUS", invite())
        with serving(FRIENDS, tmp_path, ["game.py", "host.py", "join.py"], "host.py") as host:
            code = host().removeprefix("The code is ")
            assert host() == "Player 1 says 'Hello!'"
            with running(tmp_path, "join.py", code) as friend:
                assert friend() == host() == "Player 2 says 'Hello!'"


def test_a_killed_client_gets_back_in_with_its_gold(tmp_path):
    crash = "import os, runpy, tickwire; tickwire.Client.close = lambda _: os._exit(0); "
    with serving(SEATS, tmp_path, ["server.py", "client.py"]) as read_line:
        invite = read_line()
        first = run(tmp_path, "-u", "-c", crash + "runpy.run_path('client.py')", invite)
        assert first.startswith("Welcome.\nPlayer 1 has 0 gold.\n")
        assert run(tmp_path, "client.py", invite).startswith("Welcome back.\nPlayer 1 has 3 gold.")
        assert [read_line(), read_line()] == ["Waiting for player 1.", "Player 1 has left."]


def test_a_client_steers_its_ship_in_a_synced_world(tmp_path):
    with serving(SYNC, tmp_path, ["game.py", "server.py", "client.py"]) as read_line:
        invite = read_line()
        for ship in (1, 2):
            last = run(tmp_path, "client.py", invite).splitlines()[-1]
            assert int(re.fullmatch(rf"Ship {ship} is drawn at (\d+)\.", last)[1]) >= 45


@pytest.mark.slow
def test_the_tutorials_game_can_be_played(tmp_path):
    with serving(TUTORIAL, tmp_path, ["messages.py", "server.py", "client.py"]) as read_line:
        assert "You: 1  Best: 1" in run(tmp_path, "-c", PLAYER, read_line())
        assert read_line() == "Player 1 left. The other side closed the connection."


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


def test_the_readmes_links_lead_somewhere():
    """MkDocs checks the other pages' links."""
    targets = re.findall(r"\]\(([^)#:]+)[)#]", README.read_text("utf-8"))
    assert "docs/tutorial.md" in targets
    assert [target for target in targets if not (ROOT / target).exists()] == []
