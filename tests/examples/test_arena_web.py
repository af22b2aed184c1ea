"""The Python side of the arena's page. `make test-web` runs the page itself."""

import http.client
import os
import subprocess
import sys
from contextlib import closing
from urllib.parse import unquote, urlsplit

import pytest
from examples.arena import page
from examples.arena.client import ArenaClient
from examples.arena.options import Options
from examples.arena.protocol import ARENA, Command
from examples.arena.rules import TICK
from examples.arena.server import HOLD_SEAT, ArenaServer

import tickwire as tw
from tickwire.testing import Network

pytestmark = pytest.mark.once


def test_without_node_the_command_says_what_to_install(tmp_path):
    command = [sys.executable, "-m", "examples.arena", "--web", "--listen", "127.0.0.1:0"]
    env = os.environ | {"PATH": str(tmp_path)}
    done = subprocess.run(command, cwd=page.ROOT, env=env, capture_output=True, timeout=60)
    assert (done.returncode, done.stdout) == (1, b"")
    assert done.stderr.startswith(b"The arena's page is built with Node 20")


def test_the_page_server_gives_only_its_files_and_a_link_with_the_invite():
    invite = "tickwire://127.0.0.1:7777?web#abc"
    with page.PageServer({"/": ("text/html", b"hello")}, "127.0.0.1", 0) as server:
        link = urlsplit(server.link(invite))
        answers = []
        for path in ("/?from=chat", "/page.py", "/../pyproject.toml"):
            with closing(http.client.HTTPConnection(link.netloc, timeout=10)) as connection:
                connection.request("GET", path)
                response = connection.getresponse()
                answers.append(response.read() if response.status == 200 else response.status)
        with pytest.raises(page.PageError, match=f"port {link.port} .* another port"):
            page.PageServer({}, "127.0.0.1", link.port)
        server.shutdown()
    assert answers == [b"hello", 404, 404]
    assert unquote(link.fragment) == invite


def test_a_lost_player_gets_its_ship_back_and_in_the_end_loses_it():
    net = Network(link=tw.Link(latency=0.02))
    server = ArenaServer(Options(bots=0, lan=False, web=True, network=net.host()))

    def play(ticket):
        host = net.host()
        options = {"login": "red", "ticket": ticket, "wait": False, "network": host}
        client = ArenaClient(tw.connect(server.endpoint.invite(), ARENA, **options))
        for _ in range(90):
            server.update()
            client.update(Command(x=1, fire=True))
            net.advance(TICK)
        host.online = False
        return client

    def wait(seconds):
        for _ in range(round(seconds)):
            net.advance(1)
            server.update()

    first = play(None)
    (player,) = server.game.players.values()
    player.points, lost_at = 70, player.ship.x
    wait(25)
    second = play(first.endpoint.ticket)
    assert [(score.name, score.points) for score in second.board.scores] == [("red", 70)]
    assert len(second.ships) == 1
    assert player.ship.x > lost_at
    wait(25 + HOLD_SEAT)
    assert not server.game.players
    for endpoint in (first.endpoint, second.endpoint, server.endpoint):
        endpoint.close(linger=0)
