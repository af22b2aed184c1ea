import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

both_ways = pytest.mark.parametrize(("one", "other"), [("win32", "linux"), ("linux", "win32")])


@both_ways
@pytest.mark.parametrize("driver", ["blocking", "asyncio"])
def test_a_client_plays_on_the_other_systems_server(start, one, other, driver, transport):
    server = start(one, f"{driver}_server")
    client = start(other, f"{driver}_client", *server(), transport)
    assert client() == [True]
    assert server() == [transport, "CLOSED_BY_PEER"]


@pytest.fixture(scope="module")
def rendezvous():
    command = [sys.executable, "-m", "tickwire", "rendezvous", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().strip()
        process.kill()


@both_ways
def test_a_guest_joins_the_other_systems_session(start, rendezvous, one, other):
    host = start(one, "host", rendezvous)
    guest = start(other, "guest", rendezvous, *host())
    assert guest() == [True]
    assert host() == ["rudp", "CLOSED_BY_PEER"]


@pytest.mark.timeout(900)
@pytest.mark.parametrize("windows", ["compiled"], indirect=True)
def test_pyinstaller_freezes_a_windows_game(windows, tmp_path):
    def run(command, environment):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, input="", capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr[-4000:]
        return done.stdout

    game = Path(__file__).parents[1] / "packaging/frozen_game.py"
    run([*windows.python, "-m", "PyInstaller", f"Z:{game}"], windows.environment)
    players = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "WINEPATH")}
    assert json.loads(run(["wine", "dist/frozen_game/frozen_game.exe"], players)) == {
        "frozen": True,
        "heard": {
            "rudp udp": {"over": "rudp"},
            "quic udp": {"over": "quic"},
            "rudp websocket": {"over": "rudp"},
        },
        "compiled": True,
        "batching": True,
    }
