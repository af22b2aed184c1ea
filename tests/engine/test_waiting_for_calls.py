"""Calls that are waited for or awaited, while nothing takes the asker's events."""

import asyncio
import gc
import sys
import weakref
from contextlib import asynccontextmanager

import msgspec
import pytest

import tickwire as tw
from support import KIB, numbered, tight
from tickwire import aio


class Map(msgspec.Struct, weakref=True):
    tiles: bytes


MAPS = tw.Schema("maps", messages=[Map])


def ask(world, pair, message):
    """Returns the asker's call, and the server's."""
    world.forget(pair.server)
    call = pair.client.request(message)
    with world.unpolled(pair.client):
        return call, world.expect(pair.server, tw.Requested).call


def test_wait_returns_the_reply_and_keeps_the_events_in_order(world):
    pair = world.pair()
    world.forget(pair.client)
    call, asked = ask(world, pair, "price?")
    assert not call.done and not asked.done
    pair.peer.send_reliable("before")
    asked.reply(3)
    pair.peer.send_reliable("after")
    assert asked.done
    assert call.wait() == call.wait(0) == call.result() == 3
    assert call.done
    world.run(0.1)
    assert world.kinds(pair.client) == [tw.Received, tw.RequestFinished, tw.Received]
    assert world.messages(pair.client) == ["before", "after"]


@pytest.mark.parametrize("ending", ["refused", "timed out", "disconnected"])
def test_wait_raises_as_result_does(world, ending):
    pair = world.pair()
    call, asked = ask(world, pair, "price?")
    if ending == "refused":
        asked.fail()
    elif ending == "disconnected":
        pair.server.kick(pair.peer)
    with pytest.raises(tw.RequestError, match=ending):
        call.wait()
    world.run(0.1)
    assert [event.call for event in world.events(pair.client, tw.RequestFinished)] == [call]


def test_a_wait_that_runs_out_leaves_the_call_open(world):
    pair = world.pair()
    call, asked = ask(world, pair, "price?")
    started = world.time()
    with pytest.raises(tw.RequestError, match="still open"):
        call.wait(0.5)
    assert world.time() - started == pytest.approx(0.5, abs=0.01)
    with pytest.raises(tw.ConfigError):
        call.wait(-1)
    with pytest.raises(tw.UsageError):
        asked.wait()
    asked.reply(3)
    assert call.wait() == 3


def test_waits_go_on_past_the_receive_buffer_in_bounded_memory(world):
    pair = world.pair(MAPS, config=tight(receive_buffer=128 * KIB))
    replies = []
    for number in range(40):
        call, asked = ask(world, pair, b"next")
        asked.reply(Map(numbered(number, 10 * KIB)))
        assert call.wait().tiles == numbered(number, 10 * KIB)
        replies.append(weakref.ref(call.result()))
    gc.collect()
    kept = [reply() for reply in replies if reply() is not None]
    assert 8 <= len(kept) <= 12
    world.run(0.1)
    assert [e.call.result() for e in world.events(pair.client, tw.RequestFinished)] == kept


def test_a_call_that_nobody_waited_for_always_gives_its_event(world):
    pair = world.pair(config=tight(receive_buffer=64 * KIB))
    first, asked = ask(world, pair, "first")
    asked.reply("kept")
    for _ in range(10):
        call, asked = ask(world, pair, "next")
        asked.reply(bytes(20 * KIB))
        call.wait()
    assert world.expect(pair.client, tw.RequestFinished).call is first


@asynccontextmanager
async def connected(transport, **options):
    async with (
        aio.listen("127.0.0.1:0", **options) as server,
        aio.connect(server.invite(), transport=transport, **options) as client,
    ):
        yield server, client


async def echo(server):
    async for event in server:
        if isinstance(event, tw.Requested):
            event.call.reply(event.message)


async def test_awaits_go_on_past_the_receive_buffer(transport):
    async with connected(transport, config=tight(receive_buffer=64 * KIB)) as (server, client):
        serving = asyncio.create_task(echo(server))
        for number in range(30):
            assert await client.request(numbered(number, 8 * KIB)) == numbered(number, 8 * KIB)
        call = client.request("done?")
        with pytest.raises(tw.UsageError, match="Await"):
            call.wait()
        async with asyncio.timeout(10):
            while not call.done:
                await asyncio.sleep(0.001)
        assert call.result() == "done?"
    await serving


@pytest.mark.parametrize("ending", ["timeout", "close"])
async def test_the_work_for_calls_that_fail_together_grows_with_their_number(transport, ending):
    async def function_calls(count):
        made = 0

        def tally(*_):
            nonlocal made
            made += 1

        async with connected(transport) as (server, client):
            calls = [client.request(n, 0.1 if ending == "timeout" else 60) for n in range(count)]
            outcomes = asyncio.gather(*calls, return_exceptions=True)
            await asyncio.sleep(0)
            sys.setprofile(tally)
            try:
                if ending == "close":
                    await server.close(linger=0)
                assert all(isinstance(each, tw.RequestError) for each in await outcomes)
            finally:
                sys.setprofile(None)
        return made

    assert await function_calls(800) < 6 * await function_calls(200)
