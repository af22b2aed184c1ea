import re
import socket
import sys

import pytest
from cli_support import tickwire

import tickwire as tw
from tickwire.cli.figures import Samples

pytestmark = pytest.mark.once

COMMANDS = ["demo", "doctor", "ping", "lag", "bots", "keygen", "schema", "rendezvous"]


def test_the_version_is_the_librarys():
    assert tickwire("--version") == (0, f"tickwire {tw.__version__}\n", "")


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command):
    assert command in tickwire("--help").words
    result = tickwire(command, "-h")
    assert result.code == 0
    assert f"Usage: tickwire {command}" in result.words
    assert "--help Show this message" in result.words  # a flag takes no value
    assert not re.search(r"[<{\\]|\b(TEXT|INTEGER|FLOAT|BOOLEAN|None)\b", result.out)
    for argument in result.out.splitlines()[0].split()[4:]:
        assert f"{argument} is " in result.words


def test_the_list_of_commands_cuts_no_summary_short():
    listed = tickwire("--help").out.partition("Options:")[2]
    assert "..." not in listed and "<" not in listed


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("dance", "No such command"),
        ("demo --loss 10", "Give a percentage"),
        ("demo --loss 1", "Give a percentage"),
        ("demo --duration nan", "is not written like 50ms"),
        ("ping 127.0.0.1", "has no port"),
        ("ping tickwire://127.0.0.1:1#abc", "cut short"),
        ("ping \x1b[2J[bold]:1", "must be a name or an IP address"),
        ("lag 127.0.0.1:1 --latency 50", "Give a unit"),
        ("lag 127.0.0.1:1 --bandwidth 5", "500kbit or 2mbit"),
        ("lag 127.0.0.1:1 --bandwidth 2Mb", "bits or bytes"),
        ("lag 127.0.0.1:1 --bandwidth 0kbit", "above zero"),
        ("lag 127.0.0.1:1 --police 1mbit --bucket 1kB", "1,000 bytes is not between 1,500"),
        ("lag 127.0.0.1:1 --police 1mbit --bucket 2mbit", "like 100kB"),
        ("lag 127.0.0.1:1 --burst 0.5", "burst"),
        ("lag 127.0.0.1:1 --duration 1e999", "is not written like"),
        ("ping K7QM-4XPD", "Add --rendezvous INVITE"),
        ("lag k7qm4xpd", "Add --rendezvous INVITE"),
        ("bots K7QM-4XPD bots.py:play", "Add --rendezvous INVITE"),
        ("ping K7QM --rendezvous 127.0.0.1:1", "A code looks like"),
        ("ping K7QM-4XPD --rendezvous tickwire://127.0.0.1:1#abc", "--rendezvous needs the whole"),
        ("ping K7QM-4XPD --rendezvous 127.0.0.1:1 --transport quic", "use rudp"),
        ("bots K7QM-4XPD bots.py:play --rendezvous 127.0.0.1:1 --transport quic", "use rudp"),
        ("bots 127.0.0.1:1 bots.py:play --rate 1000Hz", "from 1 to 240"),
        ("bots 127.0.0.1:1 bots.py:play --rate 0", "from 1 to 240"),
        ("bots 127.0.0.1:1 bots.py:play --rate 2.5", "not a whole number"),
        ("rendezvous --listen 127.0.0.1:0 --relay-rate fast", "like 500kbit"),
        ("rendezvous --listen 127.0.0.1:0 --relay-rate 1kB/s", "--relay-rate must be"),
        ("rendezvous --listen 127.0.0.1:0 --relay-rate 0", "--relay-rate must be at least 16,384"),
        ("rendezvous --listen 127.0.0.1:0 --guesses 0", "--guesses must be at least 1"),
        ("rendezvous --listen 127.0.0.1:0 --expiry 100ms", "--expiry must be"),
        ("rendezvous --listen 127.0.0.1:0 --public nowhere", "has no port"),
        ("lag 127.0.0.1:1 --burst nan", "burst"),
        ("lag 127.0.0.1:1 --preset dialup", "satellite"),
        ("bots 127.0.0.1:1 bots.py:play --count 100000", "--count"),
    ],
)
def test_a_mistake_is_explained_and_exits_with_2(arguments, said):
    result = tickwire(*arguments.split())
    assert (result.code, result.out) == (2, "")
    assert said in result.words
    assert "\x1b" not in result.err


def is_extension(module):
    return module.__file__.endswith((".so", ".pyd"))


def test_the_doctor_names_the_build_and_tries_both_transports():
    result = tickwire("doctor", "--json")
    compiled = any(
        name.startswith("tickwire.") and is_extension(each) for name, each in sys.modules.items()
    )
    assert result.code == 0
    assert result.json["build"] == ("compiled" if compiled else "interpreted")
    assert result.json["paths"]["compiled core"]["in_use"] == compiled
    works = {name: check["works"] for name, check in result.json["transports"].items()}
    assert works == {"rudp": True, "quic": True}


def test_the_doctor_says_why_a_fast_path_is_off(monkeypatch):
    monkeypatch.setenv("TICKWIRE_PORTABLE_IO", "1")
    result = tickwire("doctor")
    assert result.code == 0
    assert "C module no TICKWIRE_PORTABLE_IO is set" in result.words


def test_the_doctor_fails_where_udp_does_not_work(monkeypatch):
    def forbid(self, address):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(socket.socket, "bind", forbid)
    result = tickwire("doctor")
    assert result.code == 1
    assert "rudp no Cannot listen on 127.0.0.1:0. Operation not permitted" in result.words


def test_keygen_makes_an_identity_and_never_replaces_it(tmp_path):
    path = tmp_path / "keys" / "server.key"
    made = tickwire("keygen", path)
    again = tickwire("keygen", path)
    assert (made.code, again.code) == (0, 2)
    assert "--show" in again.err
    assert tickwire("keygen", path, "--show").out == made.out
    with tw.listen("127.0.0.1:0", identity=path) as server:
        assert made.out == f"{server.fingerprint}\n"


def test_keygen_explains_a_path_that_cannot_work(tmp_path):
    for arguments in ([tmp_path], [tmp_path / "missing.key", "--show"]):
        result = tickwire("keygen", *arguments)
        assert (result.code, result.out) == (2, "")
        assert tmp_path.name in result.err


def test_percentiles_are_by_nearest_rank():
    summary = Samples(range(200, 0, -1)).summary()
    assert summary == {"min": 1, "p50": 100, "p95": 190, "p99": 198, "max": 200}


def test_percentiles_of_a_long_run_cover_all_of_it():
    summary = Samples(range(200_000)).summary()
    assert (summary["min"], summary["max"]) == (0, 199_999)
    assert summary["p50"] == pytest.approx(100_000, rel=0.02)
