"""The tutorial's Python. web/test/browser/tutorial.test.ts plays its page."""

import shutil
import socket
import subprocess
import sys
from pathlib import Path

import coin_chase
import pytest
from coin_chase import EARNED, PLACEHOLDER, TUTORIAL
from doc_samples import ROOT

FILES = ("game.py", "player.py", "host.py", "main.py")
LEFT = "You have left the game."
INSTALL = ("-m venv", "activate", "pip install", "tickwire doctor", "mkdir", "cd ../coins")
NOBODYS_KEY = "a" * 52


def last_words(process):
    """The one line with which it gives up."""
    process.finish(code=1)
    (line,) = [line for line in process.errors.splitlines() if "XDG_RUNTIME_DIR" not in line]
    return line


@pytest.mark.system
@pytest.mark.timeout(300)
@pytest.mark.runs(TUTORIAL, *INSTALL)
def test_a_fresh_clone_installs_with_pygame(page, needs):
    needs(shutil.which("bash") and sys.platform != "win32", "a POSIX shell")
    needs(shutil.which("git") and (ROOT / ".git").exists(), "a git clone")
    clone = page.folder / "tickwire"
    subprocess.run(["git", "clone", "-q", "--shared", ROOT, clone], check=True)
    where = "python -c 'import os, pygame, tickwire; print(os.getcwd(), tickwire.__file__)'"
    script = "\n".join([*map(page.text, INSTALL), where])
    quick = {"PIP_COMPILE": "0", "TICKWIRE_COMPILE": "0", "PYTHONPATH": ""}
    printed = subprocess.check_output(["bash", "-ec", script], cwd=clone, env=page.env | quick)
    folder, package = map(Path, printed.decode().split()[-2:])
    assert folder.samefile(page.folder / "coins")
    assert package.is_relative_to(clone.resolve() / ".venv")


@pytest.mark.runs(TUTORIAL, *FILES, "tickwire rendezvous", "python main.py host")
def test_a_friend_joins_by_the_code_and_scores(page):
    page.fill(PLACEHOLDER, page.sh("tickwire rendezvous").line().strip())
    host = page.sh("python main.py host")
    friend = coin_chase.join(page, host.expect(r"^The code is (\S+)$")[1])
    friend.type("gold")
    friend.expect(rf"^gold=5 tomato:\d+ white:{EARNED}$")
    host.interrupt()
    assert last_words(host) == LEFT
    assert "closed" in last_words(friend)


@pytest.mark.slow
@pytest.mark.runs(TUTORIAL, *FILES, "python main.py join")
def test_the_host_plays_on_as_friends_come_and_go(page):
    page.fill(PLACEHOLDER, page.rendezvous())
    host, code = coin_chase.host(page)
    page.fill("K7QM-4XPD", code.lower())
    friend = page.sh("python main.py join")
    host.expect("tomato")
    friend.interrupt()
    assert last_words(friend) == LEFT
    host.expect(r"^gold=5 white:\d+$")

    assert "A code looks like" in last_words(page.start("main.py", "join", "K7Q"))
    assert "NOT_FOUND" in last_words(page.start("main.py", "join", "0000-0000"))
    assert "fingerprint" in last_words(page.start("main.py", "join", "tickwire://127.0.0.1:1#cut"))

    host.type("gold")
    host.expect(f"white:{EARNED}")
    host.type("quit")
    host.finish()


@pytest.mark.slow
@pytest.mark.runs(TUTORIAL, *FILES)
def test_a_missing_argument_or_invite_gets_a_sentence(page):
    for arguments in ([], ["join"]):
        assert last_words(page.start("main.py", *arguments)).startswith("Run 'python main.py host'")
    for arguments in (["host"], ["join", "K7QM-4XPD"]):
        assert "must be the whole invite" in last_words(page.start("main.py", *arguments))


@pytest.mark.slow
@pytest.mark.runs(TUTORIAL, *FILES)
def test_a_silent_rendezvous_gets_a_sentence_and_so_does_ctrl_c_meanwhile(page):
    def dialling(*arguments):
        silent = page.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        silent.bind(("127.0.0.1", 0))
        silent.settimeout(60)
        page.fill(PLACEHOLDER, f"tickwire://127.0.0.1:{silent.getsockname()[1]}#{NOBODYS_KEY}")
        process = page.start("main.py", *arguments)
        silent.recv(2048)
        return process

    roles = (["host"], ["join", "K7QM-4XPD"])
    patient = [dialling(*role) for role in roles]
    for role in roles:
        impatient = dialling(*role)
        impatient.interrupt()
        assert last_words(impatient) == LEFT
    for process in patient:
        assert last_words(process).endswith("(UNREACHABLE)")


@pytest.mark.runs(TUTORIAL, "main.py")
def test_ctrl_c_during_the_imports_gets_a_sentence(page):
    (page.folder / "pygame.py").write_text("print('importing'); input()")
    game = page.start("main.py", "host")
    game.expect("importing")
    game.interrupt()
    game.child.wait(60)
    assert last_words(game) == LEFT
