"""A game pays only for what it uses."""

import json
import subprocess
import sys

HEAVY = {
    *("aioquic", "asyncio", "OpenSSL", "websockets"),
    *("typer", "click", "rich"),
    *("pygame", "redis", "prometheus_client", "jwt", "PyInstaller"),
    *("tickwire.p2p.rendezvous", "tickwire.p2p.by_code", "tickwire.p2p.wire"),
}

GAME = """
with tw.listen("127.0.0.1:0", transports=[{0!r}]) as server:
    tw.connect(server.invite(), transport={0!r}).close()
"""


def heavy_modules_after(code):
    source = f"import json, sys, tickwire as tw\n{code}\nprint(json.dumps(list(sys.modules)))"
    result = subprocess.run(
        [sys.executable, "-c", source], capture_output=True, text=True, timeout=60
    )
    assert (result.returncode, result.stderr) == (0, "")
    return HEAVY & set(json.loads(result.stdout))


def test_importing_loads_no_heavy_library_and_prints_nothing():
    assert heavy_modules_after("") == set()


def test_aioquic_is_loaded_only_for_quic():
    assert heavy_modules_after(GAME.format("rudp")) == set()
    assert "aioquic" in heavy_modules_after(GAME.format("quic"))
