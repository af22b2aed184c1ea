"""Ticks, drain, and the schema's features on asyncio endpoints.

These run in real time, so they bound times from below only.
"""

import asyncio
import time

import msgspec
import pytest

import tickwire as tw
from support import MIB, noise
from tickwire import aio


class Chat(msgspec.Struct):
    words: str


class Step(msgspec.Struct):
    number: int


GAME = tw.Schema(
    "caves",
    channels=[
        tw.Channel("chat", tw.Delivery.RELIABLE, pipeline=[tw.Compress()]),
        tw.Channel("narrow", tw.Delivery.RELIABLE, capacity=4),
        tw.Channel("maps", tw.Delivery.RELIABLE),
    ],
    messages=[tw.MessageType(Chat, channel="chat"), tw.MessageType(Step, max_rate=100)],
)

SIMULATED = tw.Config(simulate=tw.Link())


async def take(endpoint, kind, count=1):
    events = []
    async for event in endpoint:
        if isinstance(event, kind):
            events.append(event)
            if len(events) == count:
                return events
    pytest.fail(f"the events ended after {len(events)} of {count}")


async def test_ticks_keep_to_their_rate_and_dt_adds_up_to_the_time_passed(aio_pair):
    async with aio_pair() as (server, _, _):
        start = server.time()
        ticks, times = [], []
        async for tick in server.ticks(100):
            ticks.append(tick)
            times.append(server.time())
            if len(ticks) == 11:
                break
    assert all(isinstance(tick, aio.Tick) and not tick.events for tick in ticks)
    assert times[-1] - start >= 0.08
    assert times[-2] - times[0] <= sum(tick.dt for tick in ticks[1:]) + 0.02
    assert sum(tick.dt for tick in ticks[1:]) <= times[-1] - start + 0.02


async def test_dt_reports_a_slow_frame(aio_pair):
    async with aio_pair() as (server, _, _):
        ticks = aiter(server.ticks(200))
        await anext(ticks)
        time.sleep(0.06)
        assert (await anext(ticks)).dt >= 0.04


async def test_ticks_carry_every_event_once_in_order(aio_pair):
    async with aio_pair() as (server, client, _):
        unsent, arrived = list(range(100)), []
        async for tick in server.ticks(200):
            arrived += [event.message for event in tick.events]
            if len(arrived) >= 100:
                break
            for number in unsent[:20]:
                client.send(number)
            del unsent[:20]
    assert arrived == list(range(100))


async def test_ticks_end_after_the_last_event_of_a_closed_endpoint(aio_pair):
    async with aio_pair() as (server, _, _):
        kinds = []
        async for tick in server.ticks(200):
            kinds += [type(event) for event in tick.events]
            await server.close()
    assert kinds == [tw.Disconnected]


@pytest.mark.parametrize("hz", [0, -60, float("nan"), "60"])
async def test_a_senseless_tick_rate_is_refused(hz):
    async with asyncio.timeout(20), aio.listen("127.0.0.1:0") as server:
        with pytest.raises(tw.ConfigError, match="hz"):
            await anext(aiter(server.ticks(hz)))


@pytest.mark.parametrize("channel", ["narrow", None])
async def test_drain_lets_a_sender_through_a_narrow_channel(aio_pair, channel):
    async with aio_pair(GAME) as (_, client, peer):
        sent = [noise(100, number) for number in range(20)]
        reading = asyncio.create_task(take(client, tw.Received, len(sent)))
        for start in range(0, len(sent), 4):
            for message in sent[start : start + 4]:
                peer.send(message, channel="narrow")
            with pytest.raises(tw.QueueFull):
                peer.send(b"one too many", channel="narrow")
            await peer.drain(channel)
            assert peer.queued("narrow") == 0
        assert [event.message for event in await reading] == sent


async def test_drain_waits_for_its_own_channel_only(aio_pair):
    async with aio_pair(GAME, server_config=SIMULATED) as (server, client, peer):
        server.simulator.link = tw.Link(bandwidth=200_000)
        reading = asyncio.create_task(take(client, tw.Received))
        peer.send(bytes(8 * MIB), channel="maps")
        peer.send(Chat("the map is on its way"))
        await peer.drain("chat")
        assert (peer.queued("chat"), peer.queued("maps")) == (0, 1)
        assert [event.channel for event in await reading] == ["chat"]


async def test_drain_waits_while_nothing_is_acknowledged_and_ends_with_the_peer(aio_pair):
    async with aio_pair(server_config=SIMULATED) as (server, _, peer):
        await peer.drain()
        server.simulator.link = tw.Link(loss=1.0)
        peer.send("into the dark")
        waiters = [asyncio.ensure_future(peer.drain()) for _ in range(3)]
        done, _ = await asyncio.wait(waiters, timeout=0.05)
        assert not done
        waiters.pop().cancel()
        server.kick(peer)
        await asyncio.gather(*waiters)


async def test_drain_names_a_channel_that_does_not_exist(aio_pair):
    async with aio_pair() as (_, _, peer):
        with pytest.raises(tw.WrongChannel, match="gossip"):
            await peer.drain("gossip")


async def test_drain_is_an_error_on_a_blocking_endpoint(world):
    _, _, peer = world.pair()
    with pytest.raises(tw.UsageError, match="aio"):
        await peer.drain()


async def test_a_typed_compressed_group_broadcast_arrives_and_is_confirmed(aio_pair):
    async with aio_pair(GAME) as (server, client, peer):
        group = server.group()
        group.add(peer)
        assert group.send(Chat("echo " * 1000), receipt="shout") == 1
        (event,) = await take(client, tw.Received)
        assert (event.message, event.channel) == (Chat("echo " * 1000), "chat")
        assert await take(server, tw.Delivered) == [tw.Delivered(peer, "shout")]


async def test_an_invalid_message_is_a_protocol_error_at_both_ends(aio_pair):
    async with aio_pair(GAME) as (server, client, _):
        client.send(Chat(5))
        for endpoint in (server, client):
            (event,) = await take(endpoint, tw.Disconnected)
            assert event.reason is tw.Reason.PROTOCOL_ERROR
            assert "Chat" in event.detail
            assert "words" in event.detail


async def test_messages_held_by_max_rate_wake_the_iterator(aio_pair):
    async with aio_pair(GAME) as (server, client, _):
        start = server.time()
        sent = [Step(number) for number in range(110)]
        for message in sent:
            client.send(message)
        assert [event.message for event in await take(server, tw.Received, 110)] == sent
        assert server.time() - start >= 0.08


async def test_a_schema_mismatch_raises_at_connect(transport):
    async with aio.listen("127.0.0.1:0", GAME) as server:
        with pytest.raises(tw.ConnectError, match="dunes") as error:
            await aio.connect(server.invite(), tw.Schema("dunes"), transport=transport)
    assert error.value.reason is tw.Reason.SCHEMA_MISMATCH


async def test_a_local_player_is_an_asyncio_client_and_passes_an_async_authenticate():
    async def authenticate(attempt):
        await asyncio.sleep(0)
        return attempt.login.title()

    async with asyncio.timeout(20), aio.listen("127.0.0.1:0", authenticate=authenticate) as server:
        client = server.connect_local("host")
        assert isinstance(client, aio.Client)
        (joined,), _ = await asyncio.gather(take(server, tw.Connected), take(client, tw.Connected))
        assert (joined.peer.user, joined.peer.transport) == ("Host", "local")
        call = client.request(21)
        (request,) = await take(server, tw.Requested)
        request.call.reply(request.message * 2)
        assert await call == 42
        assert await client.close()
