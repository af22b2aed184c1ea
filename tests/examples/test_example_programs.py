"""The examples that are programs, over loopback."""

import asyncio
import signal
import subprocess
import sys
import time
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

import pytest
from examples.arena.client import ArenaClient, dial
from examples.arena.options import Options
from examples.arena.protocol import ARENA, Command
from examples.testing_a_game import *  # noqa: F403 - its tests run as part of this file

import tickwire as tw
from examples import dedicated_server as race
from examples import party
from support import Loopback
from tickwire import aio

pytestmark = pytest.mark.once


@contextmanager
def running(*arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command, root = [sys.executable, *arguments], Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, **pipes) as child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def serving(*arguments):
    """Run a server, and give the invite that it prints."""
    with running(*arguments, "--listen", "127.0.0.1:0") as child:
        yield child.stdout.readline().strip()


def test_the_dedicated_arena_serves_a_player_and_its_bots():
    with serving("-m", "examples.arena", "--dedicated", "--no-lan", "--bots", "2") as invite:
        client = ArenaClient(dial(invite, Options(name="red")))
        deadline = time.monotonic() + 20
        with client.endpoint:
            while len(client.ships) < 3 and time.monotonic() < deadline:
                client.update(Command())
                time.sleep(0.01)
    assert {score.name for score in client.board.scores} == {"red", "Jitter", "Packet"}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to catch")
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "SIGINT"])
@pytest.mark.parametrize(
    ("command", "schema", "login"),
    [
        ("-m examples.arena --dedicated --no-lan", ARENA, "red"),
        ("examples/dedicated_server.py serve", race.RACE, {"name": "red", "password": "swordfish"}),
        ("examples/chat_server.py", None, "red"),
    ],
    ids=["arena", "race", "chat"],
)
def test_a_server_that_is_told_to_stop_says_goodbye(command, schema, login, stop):
    if signal.getsignal(stop) is signal.SIG_IGN:
        pytest.skip("a shell's background job ignores Ctrl-C, and so do its children")
    with Loopback() as loop, running(*command.split(), "--listen", "127.0.0.1:0") as server:
        client = loop.connect(server.stdout.readline().strip(), schema, login=login)
        server.send_signal(stop)
        assert loop.expect(client, tw.Disconnected).reason is tw.Reason.CLOSED_BY_PEER
        assert server.wait(30) == 0


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to catch")
def test_the_partys_host_says_goodbye_on_sigterm():
    with running("-m", "tickwire", "rendezvous", "--listen", "127.0.0.1:0") as node:
        invite = node.stdout.readline().strip()
        with Loopback() as loop, running("examples/party.py", "--rendezvous", invite) as host:
            code = host.stdout.readline().split()[-1]
            guest = loop.add(tw.join_session(code, party.PARTY, rendezvous=invite))
            host.terminate()
            assert loop.expect(guest, tw.Disconnected).reason is tw.Reason.CLOSED_BY_PEER
            assert host.wait(30) == 0


async def test_the_tiny_client_signs_in_and_finishes_a_race(capsys):
    with serving("examples/dedicated_server.py", "serve") as invite:
        with pytest.raises(tw.ConnectError, match="Wrong name or password"):
            await race.play(invite, "red", "marlin", "lobby")
        await asyncio.wait_for(race.play(invite, "red", "swordfish", "lobby"), 20)
    lines = capsys.readouterr().out.splitlines()
    assert (lines[0], lines[-1]) == ("In lobby: ['red']", "Finished!")


async def test_rooms_are_apart_fill_up_and_go_when_empty(monkeypatch):
    monkeypatch.setattr(race, "ROOM_SIZE", 1)
    async with asyncio.timeout(20), AsyncExitStack() as stack:
        enter = stack.enter_async_context
        server = await enter(aio.listen("127.0.0.1:0", race.RACE, authenticate=race.authenticate))
        races = race.Races(server)
        stack.callback(asyncio.create_task(races.run()).cancel)

        async def sign_in(name):
            login = {"name": name, "password": race.PASSWORDS[name]}
            return await enter(aio.connect(server.invite(), race.RACE, login=login))

        async def first(client, kind):
            async for event in client:
                if isinstance(event, kind):
                    return event
            return None

        red, blue = await sign_in("red"), await sign_in("blue")
        await red.request(race.Join("a"))
        with pytest.raises(tw.RequestError, match="full"):
            await blue.request(race.Join("a"))
        await blue.request(race.Join("b"))
        assert list((await first(blue, tw.Received)).message.metres) == ["blue"]

        await sign_in("red")
        assert "somewhere else" in (await first(red, tw.Disconnected)).detail
        assert list(races.rooms) == ["b"]
