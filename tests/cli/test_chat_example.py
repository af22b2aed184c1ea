from pathlib import Path

import pytest
from cli_support import interrupt, python

pytestmark = [pytest.mark.once]

SERVER = Path(__file__).parents[2] / "examples/chat_server.py"
CLIENT = SERVER.with_name("chat_client.py")


def test_players_on_different_transports_chat():
    with python(SERVER, "--listen", "127.0.0.1:0") as server:
        invite = server.stdout.readline().strip()
        with python(CLIENT, invite, "--name", "listener") as listener:
            assert listener.stdout.readline() == "* listener joined over rudp\n"
            with python(CLIENT, invite, "--name", "talker", "--transport", "quic") as talker:
                assert talker.communicate("hello\x1b[2J\n")[1] == ""
            assert talker.returncode == 0
            assert [listener.stdout.readline() for _ in range(3)] == [
                "* talker joined over quic\n",
                "talker: hello?[2J\n",
                "* talker left\n",
            ]
            with python(CLIENT, invite, "--name", "no spaces") as refused:
                assert "Choose a name" in refused.communicate()[0]
            assert refused.returncode == 1

            result = interrupt(server)
            assert (result.code, result.err) == (0, "")
            assert listener.stdout.readline() == "* The other side closed the connection.\n"
            assert (listener.wait(), listener.stderr.read()) == (0, "")
