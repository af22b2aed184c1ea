import re
import signal
import sys
import textwrap
import time
from pathlib import Path

import pytest
from cli_support import game, interrupt, python, rendezvous, tickwire

import tickwire as tw

pytestmark = pytest.mark.once

BRIEF = ("--count", 3, "--ramp", "0.05s", "--duration", "0.6s")
UNTIL_DONE = ("--count", 3, "--ramp", 0, "--duration", "20s")
IDLE = "def play(client, events): pass"


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes the user's files into the working folder, and forgets their modules afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield lambda source, name="bots.py": (tmp_path / name).write_text(textwrap.dedent(source))
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)


def test_the_manuals_bots_log_in_play_and_leave(write, transport):
    manual = (Path(__file__).parents[2] / "docs/command-line.md").read_text(encoding="utf-8")
    write(re.search(r'title="bots.py"\n(.*?)```', manual, re.DOTALL)[1])
    with game(tw.Schema("caves"), authenticate=lambda attempt: attempt.login) as (server, events):
        options = ("--schema", "GAME", "--login", "login", "--transport", transport, "--json")
        result = tickwire("bots", server.invite(), "bots.py:play", *options, *BRIEF)
    assert (result.code, result.json["connected"], result.json["failures"]) == (0, 3, {})
    joined = {(e.peer.user, e.peer.transport) for e in events if isinstance(e, tw.Connected)}
    assert joined == {(f"bot{number}", transport) for number in range(3)}
    left = [event.reason for event in events if isinstance(event, tw.Disconnected)]
    assert left == [tw.Reason.CLOSED_BY_PEER] * 3
    assert 0 < result.json["messages_received"] <= result.json["messages_sent"]
    assert result.json["messages_sent"] == result.json["ticks"]
    for name in ("connect", "rtt", "measured"):
        assert 0 < result.json[name]["min"] <= result.json[name]["p50"] <= result.json[name]["max"]


def test_a_schema_and_a_function_in_different_files_share_their_classes(write):
    rules = """
        import msgspec, tickwire as tw
        class Move(msgspec.Struct):
            x: int
        GAME = tw.Schema("caves", messages=[Move])
    """
    write(rules, "rules.py")
    write("""
        import rules, tickwire as tw
        def play(client, events):
            print("not JSON")
            client.send(rules.Move(1))
            if any(isinstance(e, tw.Received) and e.message == rules.Move(1) for e in events):
                client.close()
    """)
    servers_own = {"__name__": __name__}
    exec(textwrap.dedent(rules), servers_own)
    with game(servers_own["GAME"]) as (server, _):
        options = ("--schema", "rules.py:GAME", "--json", *UNTIL_DONE)
        result = tickwire("bots", server.invite(), "bots:play", *options)
    assert (result.code, result.json["connected"], result.json["playing"]) == (0, 3, 0)


def test_a_refusal_is_counted_and_cannot_steer_the_terminal(write):
    def refuse(attempt):
        raise tw.Reject("\x1b[2J[/bold] :smile:\nno")

    write(IDLE)
    with game(authenticate=refuse) as (server, _):
        result = tickwire("bots", server.invite(), "bots.py:play", *UNTIL_DONE)
    assert result.code == 1
    assert r"3 x REJECTED: \x1b[2J[/bold] :smile:\nno" in result.words


def test_a_missing_schema_is_explained(write):
    write(IDLE)
    with game(tw.Schema("caves")) as (server, _):
        result = tickwire("bots", server.invite(), "bots.py:play", *UNTIL_DONE)
    assert result.code == 1
    assert "3 x SCHEMA_MISMATCH" in result.words
    assert "--schema" in result.words


def test_a_bot_that_raises_ends_the_run_with_its_line(write):
    write("def play(client, events):\n    client.send(object())")
    with game() as (server, _):
        result = tickwire("bots", server.invite(), "bots.py:play", *UNTIL_DONE)
    assert result.code == 1
    assert re.fullmatch(r"Error: A bot raised InvalidMessage: .* \(bots.py, line 2\)\n", result.err)


@pytest.mark.parametrize(
    ("source", "arguments", "said"),
    [
        (IDLE, "bots.py", "as file.py:name"),
        (IDLE, "absent.py:play", "no file absent.py"),
        (IDLE, "absent:play", "No module named 'absent'"),
        (IDLE, "bots.py:dance", "nothing named dance"),
        (IDLE, "bots.py:play --schema play", "not a tickwire.Schema"),
        (f"{IDLE}\nKEY = object()", "bots.py:play --login KEY", "login"),
        ("def play(client): pass", "bots.py:play", "function of (client, events)"),
        ("async def play(client, events): pass", "bots.py:play", "plain function"),
        ("def play(:", "bots.py:play", "SyntaxError"),
        ("\n1 / 0", "bots.py:play", "division by zero (bots.py, line 2)"),
    ],
)
def test_code_that_cannot_be_used_is_explained(write, source, arguments, said):
    write(source)
    with game() as (server, events):
        result = tickwire("bots", server.invite(), *arguments.split())
    assert (result.code, events) == (2, [])
    assert said in result.words


@pytest.mark.parametrize(
    ("number", "code"),
    [(signal.SIGINT, 130), pytest.param(signal.SIGTERM, 143, marks=pytest.mark.slow)],
)
def test_a_signal_says_goodbye_and_prints_the_figures_so_far(write, number, code):
    write(IDLE)
    with (
        game() as (server, _),
        python("-m", "tickwire", "bots", server.invite(), "bots.py:play", *UNTIL_DONE) as bots,
    ):
        while len(server.peers) < 3 and bots.poll() is None:
            time.sleep(0.01)
        result = interrupt(bots, number)
        while server.peers and server.time() < 15:  # less than the silence timeout
            time.sleep(0.01)
        assert server.peers == []
    assert (result.code, result.err) == (code, "")
    assert "of 3 bots connected" in result.words


def test_bots_join_by_a_code_and_are_told_of_the_rendezvous_limits(write):
    write(IDLE)
    with (
        rendezvous(max_members=2) as node,
        game(rendezvous=node.invite, relay_only=True) as (server, _),
    ):
        target = (server.code, "bots.py:play", "--rendezvous", node.invite)
        result = tickwire("bots", *target, "-n", 3, "--ramp", 0, "--duration", "1.5s", "--json")
    assert (result.code, result.json["connected"], result.json["relayed"]) == (1, 2, 2)
    assert result.json["failures"]["FULL"]["count"] == 1
    assert "lets 2 players join a server by its code (--max-members)" in result.words


def test_bots_with_a_wrong_code_use_up_one_guess_between_them(write):
    write(IDLE)
    with rendezvous(guesses=2) as node:
        command = ("bots", "K7QM-4XPD", "bots.py:play", "--rendezvous", node.invite)
        results = [tickwire(*command) for _ in range(3)]
    assert [result.code for result in results] == [1, 1, 1]
    assert ["(NOT_FOUND)" in result.words for result in results] == [True, True, False]
    assert "--guesses" in results[2].words


@pytest.mark.slow
def test_sigterm_ends_bots_whose_function_is_stuck(write):
    write("import time\ndef play(client, events): print('stuck', flush=True); time.sleep(60)")
    with (
        game() as (server, _),
        python("-m", "tickwire", "bots", server.invite(), "bots.py:play", *UNTIL_DONE) as bots,
    ):
        assert bots.stdout.readline() == "stuck\n"
        began = time.monotonic()
        assert interrupt(bots, signal.SIGTERM).code == 143
        assert time.monotonic() - began < 30
