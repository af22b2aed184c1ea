"""The arena's commands, as real processes on loopback. The windows are SDL's dummy ones."""

import os
import re
import sys
import time

import pytest
from doc_programs import PATIENCE
from doc_samples import ROOT

import tickwire as tw

pytest.importorskip("pygame", reason="needs pygame-ce")

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to catch"),
]

PAGE = "docs/arena.md"
ARENA = "python -m examples.arena"
OWN_FLAGS = "--listen 127.0.0.1:0 --seats seats"

# The window, with a bug that strikes as soon as the game is drawn.
BUGGY = """
import runpy
from examples.arena import hud
hud.scores = None
runpy.run_module("examples.arena", run_name="__main__")
"""


@pytest.fixture
def page(page):
    page.env["PYTHONPATH"] = os.pathsep.join([str(ROOT), *sys.path])
    page.env.pop("TICKWIRE_RENDEZVOUS", None)
    page.fill(ARENA, f"{ARENA} {OWN_FLAGS} --no-lan")
    return page


def until(done, process):
    deadline = time.monotonic() + PATIENCE
    while not (result := done()):
        assert time.monotonic() < deadline, str(process)
        time.sleep(0.05)
    return result


def logs(process, pattern):
    return until(lambda: re.search(pattern, process.errors, re.DOTALL), process)


def close(process):
    process.child.terminate()
    process.finish()


@pytest.mark.runs(PAGE, ARENA, "--bad-link")
def test_the_menu_opens_and_a_host_plays_on_a_bad_link(page):
    host = page.sh("--bad-link")
    page.env["SDL_VIDEO_DUMMY_SAVE_FRAMES"] = "1"
    menu = page.sh(ARENA)
    until(lambda: list(page.folder.glob("*.bmp")), menu)
    close(menu)
    logs(host, "Pilot joined")
    close(host)


@pytest.mark.runs(PAGE, "tickwire rendezvous", "--name Vega", "--name Rigel")
def test_a_guest_joins_by_the_code_and_gets_back_in_after_a_kill_and_after_a_bug(page):
    rendezvous = page.sh("tickwire rendezvous").expect(r"tickwire://\S+")[0]
    page.fill("RENDEZVOUS", rendezvous)
    host = page.sh("--name Vega")
    code = logs(host, r"this game as (\S+)")[1]
    page.fill("CODE", code)
    guest = page.sh("--name Rigel")
    logs(host, "Rigel joined")
    guest.kill()

    page.env["TICKWIRE_RENDEZVOUS"] = rendezvous
    flags = f"{OWN_FLAGS} --no-lan --join {code} --name Rigel".split()
    buggy = page.start("-c", f"import sys; sys.stderr = sys.stdout\n{BUGGY}", *flags)
    assert "TypeError" in buggy.finish(code=1)
    logs(host, "Rigel is back")

    guest = page.sh("--name Rigel")
    logs(host, "Rigel is back.*Rigel is back")
    close(guest)
    logs(host, "Rigel left")
    assert host.errors.count("Rigel joined") == 1
    assert not list((page.folder / "seats").iterdir())
    close(host)


@pytest.mark.runs(PAGE, "--dedicated", "--transport quic", "tickwire bots")
def test_a_dedicated_server_has_a_code_is_listed_and_takes_players_and_bots(page):
    rendezvous = page.rendezvous()
    page.fill("RENDEZVOUS", rendezvous)
    page.fill(ARENA, f"{ARENA} {OWN_FLAGS}")  # a server only answers on the LAN, and never asks
    server = page.sh("--dedicated")
    page.fill("INVITE", server.line())
    code = server.expect(r"Join code: (\S+)")[1]
    with tw.discover(tw.Schema("arena"), rendezvous=rendezvous) as discovery:
        (game,) = discovery.poll(timeout=PATIENCE)
    assert (game.name, game.code) == ("Friday's arena", code)

    page.fill(ARENA, f"{ARENA} {OWN_FLAGS} --no-lan")
    player = page.sh("--transport quic")
    logs(server, "Pilot joined")
    close(player)
    logs(server, "Pilot left")
    page.fill("--duration 30s", "--duration 2s")
    page.sh("tickwire bots").finish()
    logs(server, "Socket 3 joined")
    close(server)
