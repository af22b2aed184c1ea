"""`tickwire.aio`, on real sockets."""

import asyncio
import sys
import threading
from contextlib import asynccontextmanager

import pytest

import tickwire as tw
from support import KIB, MODES, noise
from tickwire import aio

PATIENCE = 30


async def take(endpoint, kind, count=1):
    """The next `count` events of `kind`."""
    found = []
    async with asyncio.timeout(PATIENCE):
        async for event in endpoint:
            if isinstance(event, kind):
                found.append(event)
                if len(found) == count:
                    return found
    pytest.fail(f"the events ended after {len(found)} of {count}")


@asynccontextmanager
async def echoing(**options):
    """A server that is read by a task, and sends each message back on its channel."""

    async def serve():
        async for event in server:
            if isinstance(event, tw.Connected) and event.peer.user:
                event.peer.send_reliable(event.peer.user)
            elif isinstance(event, tw.Received):
                event.peer.send(event.message, channel=event.channel)

    async with aio.listen("127.0.0.1:0", **options) as server:
        task = asyncio.create_task(serve())
        yield server
    await asyncio.wait_for(task, PATIENCE)


async def test_every_mode_goes_there_and_back_without_a_thread(transport):
    before = set(threading.enumerate())
    async with echoing() as server, aio.connect(server.invite(), transport=transport) as client:
        assert client.connected
        for mode in MODES:
            assert mode.send(client, {"mode": mode.name}) == 1
        echoes = await take(client, tw.Received, 5)
        assert {e.channel: e.message for e in echoes} == {m.name: {"mode": m.name} for m in MODES}
        started = {thread.name for thread in set(threading.enumerate()) - before}
        assert started == ({"tickwire-watcher"} if sys.platform == "win32" else set())


async def test_close_delivers_and_ends_the_iteration(transport):
    server = await aio.listen("127.0.0.1:0")
    client = await aio.connect(server.invite(), transport=transport)
    client.send_reliable(noise(100 * KIB))
    assert await client.close("bye", linger=PATIENCE) is True
    message, goodbye = await take(server, tw.Received | tw.Disconnected, 2)
    assert message.message == noise(100 * KIB)
    assert (goodbye.reason, goodbye.detail) == (tw.Reason.CLOSED_BY_PEER, "bye")
    await server.close()
    async with asyncio.timeout(PATIENCE):
        assert [type(event) async for event in client] == [tw.Connected, tw.Disconnected]
        assert [event async for event in server] == []


async def test_leaving_an_iteration_loses_no_event(transport):
    async with echoing() as server, aio.connect(server.invite(), transport=transport) as client:
        await take(client, tw.Connected)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(take(client, tw.Received), 0.02)
        for n in range(10):
            client.send_reliable(n)
        assert [(await take(client, tw.Received))[0].message for _ in range(10)] == list(range(10))


async def test_drain_waits_until_the_channel_is_empty(transport):
    async with (
        aio.listen("127.0.0.1:0") as server,
        aio.connect(server.invite(), transport=transport) as client,
    ):
        for channel in ("reliable", None):
            client.send_reliable(noise(100 * KIB))
            assert client.server.queued("reliable") == 1
            await asyncio.wait_for(client.server.drain(channel), PATIENCE)
            assert client.server.queued("reliable") == 0


async def test_ticks_bring_the_events_and_never_run_fast(transport):
    async with echoing() as server, aio.connect(server.invite(), transport=transport) as client:
        clock = asyncio.get_running_loop().time
        start, steps, echoes = clock(), [], []
        async with asyncio.timeout(PATIENCE):
            async for tick in client.ticks(50):
                client.send_reliable(len(steps))
                steps.append(tick.dt)
                echoes += [e.message for e in tick.events if isinstance(e, tw.Received)]
                if len(echoes) >= 10:
                    break
        assert echoes == list(range(len(echoes)))
        assert clock() - start >= (len(steps) - 2) / 50
        assert (len(steps) - 3) / 50 <= sum(steps) <= clock() - start + 0.05


async def test_a_refusal_raises_or_arrives_as_an_event(transport):
    async def authenticate(attempt):
        await asyncio.sleep(0)
        raise tw.Reject("Banned.", code=7)

    async with echoing(authenticate=authenticate) as server:
        with pytest.raises(tw.ConnectError) as caught:
            await aio.connect(server.invite(), transport=transport)
        async with aio.connect(server.invite(), transport=transport, wait=False) as client:
            [failure] = await take(client, object)
    for result in (caught.value, failure):
        assert (result.reason, result.detail, result.code) == (tw.Reason.REJECTED, "Banned.", 7)


async def test_async_logins_are_checked_concurrently(transport):
    together = asyncio.Barrier(3)

    async def authenticate(attempt):
        await together.wait()
        return attempt.login.upper()

    async def greeting(name):
        async with aio.connect(server.invite(), transport=transport, login=name) as client:
            return (await take(client, tw.Received))[0].message

    async with echoing(authenticate=authenticate) as server:
        assert await asyncio.gather(*map(greeting, "abc")) == ["A", "B", "C"]


async def test_a_stuck_login_is_cancelled_at_the_connect_timeout(transport):
    cancelled = asyncio.Event()

    async def authenticate(attempt):
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            cancelled.set()
            raise

    async with (
        echoing(authenticate=authenticate, config=tw.Config(connect_timeout=1.5)) as server,
        aio.connect(server.invite(), transport=transport, wait=False) as client,
    ):
        await asyncio.wait_for(cancelled.wait(), PATIENCE)
        [outcome] = await take(client, object)
        assert (type(outcome), outcome.reason) == (tw.ConnectFailed, tw.Reason.TIMEOUT)
        assert server.peers == []


async def test_a_blocking_client_talks_to_an_asyncio_server(transport):
    def play(invite):
        with tw.connect(invite, transport=transport) as client:
            client.send_reliable("hello")
            events = client.poll(PATIENCE)
            if len(events) < 2:
                events += client.poll(PATIENCE)
            return events[1].message

    async with echoing() as server:
        assert await asyncio.to_thread(play, server.invite()) == "hello"


async def test_an_opening_makes_a_task_and_an_endpoint_is_its_own_iterator(transport):
    async with await asyncio.create_task(aio.listen("127.0.0.1:0")) as server:
        connecting = asyncio.create_task(aio.connect(server.invite(), transport=transport))
        async with await connecting as client:
            assert await asyncio.wait_for(anext(client), PATIENCE) == tw.Connected(client.server)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(client), 0.01)
            assert isinstance(await anext(server), tw.Connected)
            server.send(b"after a cancelled wait")
            event = await asyncio.wait_for(anext(client), PATIENCE)
            assert event.message == b"after a cancelled wait"
