"""The examples that are programs, over loopback."""

import asyncio
import subprocess
import sys
import time
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

import pytest
from examples.arena.client import ArenaClient, dial
from examples.arena.options import Options
from examples.arena.protocol import Command
from examples.testing_a_game import *  # noqa: F403 - its tests run as part of this file

import tickwire as tw
from examples import dedicated_server as race
from tickwire import aio

pytestmark = pytest.mark.once


@contextmanager
def serving(*arguments):
    """Run a server, and give the invite that it prints."""
    command = [sys.executable, *arguments, "--listen", "127.0.0.1:0"]
    root = Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as child:
        try:
            yield child.stdout.readline().strip()
        finally:
            child.kill()


def test_the_dedicated_arena_serves_a_player_and_its_bots():
    with serving("-m", "examples.arena", "--dedicated", "--no-lan", "--bots", "2") as invite:
        client = ArenaClient(dial(invite, Options(name="red")))
        deadline = time.monotonic() + 20
        with client.endpoint:
            while len(client.ships) < 3 and time.monotonic() < deadline:
                client.update(Command())
                time.sleep(0.01)
    assert {score.name for score in client.board.scores} == {"red", "Jitter", "Packet"}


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
