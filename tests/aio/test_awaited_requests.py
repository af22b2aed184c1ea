"""Under asyncio a call is awaitable, wherever the asker happens to be."""

import asyncio
from contextlib import asynccontextmanager

import pytest

import tickwire as tw


async def first(endpoint, kind):
    async for event in endpoint:
        if isinstance(event, kind):
            return event
    pytest.fail(f"the events ended without a {kind.__name__}")


@asynccontextmanager
async def doubling(endpoint):
    """Meanwhile `endpoint` answers each request with twice its message, and refuses None."""

    async def answer():
        async for event in endpoint:
            match event:
                case tw.Requested(_, None, call):
                    call.fail("nothing to double")
                case tw.Requested(_, message, call):
                    call.reply(message * 2)

    async with asyncio.TaskGroup() as tasks:
        task = tasks.create_task(answer())
        yield
        task.cancel()


async def test_a_call_finishes_with_nobody_iterating_the_asker(aio_pair, direction):
    async with aio_pair() as pair:
        await first(pair.client, tw.Connected)
        asked, answerer = pair.way(direction)
        async with doubling(answerer):
            call = asked.request(21)
            assert await call == 42
        assert await call == call.result() == 42


async def test_a_client_may_ask_before_it_has_taken_any_event(aio_pair):
    async with aio_pair() as (server, client, _), doubling(server):
        assert await client.request(21) == 42


async def test_awaiting_a_call_takes_no_event_from_the_game(aio_pair):
    async with aio_pair() as (server, client, peer), doubling(server):
        peer.send("before the reply")
        call = client.request(21)
        await call
        peer.disconnect()
        events = []
        async for event in client:
            events.append(event)
            if isinstance(event, tw.Disconnected):
                break
    assert (type(events[0]), type(events[-1])) == (tw.Connected, tw.Disconnected)
    assert [e.message for e in events if isinstance(e, tw.Received)] == ["before the reply"]
    assert [e.call for e in events if isinstance(e, tw.RequestFinished)] == [call]


async def test_a_call_may_be_awaited_inside_an_async_for_body(aio_pair):
    async with aio_pair() as (server, client, peer), doubling(client):
        for number in range(3):
            client.send(number)
        replies = []
        async for event in server:
            if isinstance(event, tw.Received):
                replies.append(await peer.request(event.message))
                if len(replies) == 3:
                    break
    assert replies == [0, 2, 4]


async def test_a_call_may_be_awaited_inside_a_tick(aio_pair):
    async with aio_pair() as (server, client, _), doubling(server):
        replies = []
        async for _ in client.ticks(200):
            replies.append(await client.request(len(replies)))
            if len(replies) == 3:
                break
    assert replies == [0, 2, 4]


async def test_many_calls_may_be_awaited_at_once(aio_pair):
    async with aio_pair() as (server, client, _), doubling(server):
        replies = await asyncio.gather(*(client.request(number) for number in range(50)))
    assert replies == list(range(0, 100, 2))


async def test_a_refusal_raises_at_the_await(aio_pair):
    async with aio_pair() as (server, client, _), doubling(server):
        with pytest.raises(tw.RequestError, match="nothing to double"):
            await client.request(None)


async def test_a_timeout_raises_at_the_await(aio_pair):
    async with aio_pair() as (_, client, _):
        with pytest.raises(tw.RequestError, match="timed out"):
            await client.request("anyone?", timeout=0.02)
        assert client.connected


@pytest.mark.parametrize("ending", ["kick", "close"])
async def test_a_disconnect_raises_at_the_await(aio_pair, ending):
    async with aio_pair() as (server, client, peer):
        waiting = asyncio.ensure_future(client.request("anyone?", timeout=60.0))
        await first(server, tw.Requested)
        if ending == "kick":
            server.kick(peer)
        else:
            await client.close()
        with pytest.raises(tw.RequestError, match="disconnected"):
            await waiting


async def test_cancelling_one_waiter_leaves_the_call_open(aio_pair):
    async with aio_pair() as (server, client, _):
        call = client.request(21)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(call, 0.01)
        async with doubling(server):
            assert await call == 42


async def test_awaiting_a_blocking_endpoints_call_is_an_error_and_not_a_hang(world):
    _, client, _ = world.pair()
    with pytest.raises(tw.UsageError):
        await asyncio.wait_for(client.request("anyone?"), 5.0)
