"""Windows' default event loop: the real one there, and an imitation elsewhere."""

import asyncio
import sys
import threading
import time

import pytest

import tickwire as tw
from support import noise
from tickwire import aio

TICK = 1 / 64


class LikeWindows(asyncio.SelectorEventLoop):
    """As CPython's ProactorEventLoop, it watches no socket. Its clock moves in ticks, and
    `BaseEventLoop._run_once` fires every timer that is due within `_clock_resolution`.
    """

    def __init__(self):
        super().__init__()
        self._clock_resolution = TICK

    def time(self):
        return time.monotonic() // TICK * TICK

    def add_reader(self, *_):
        raise NotImplementedError

    remove_reader = add_reader


@pytest.fixture
def run():
    async def within_limit(coroutine):
        async with asyncio.timeout(30):
            return await coroutine

    with asyncio.Runner(loop_factory=None if sys.platform == "win32" else LikeWindows) as runner:
        yield lambda coroutine: runner.run(within_limit(coroutine))
    for thread in threading.enumerate():
        if thread.name == "tickwire-watcher":
            thread.join(10)
            assert not thread.is_alive()


async def next_message(endpoint):
    async for event in endpoint:
        if isinstance(event, tw.Received):
            return event.message
    return None


def test_large_and_small_messages_arrive(run, aio_pair):
    async def play():
        async with aio_pair() as (server, client, _):
            for message in (noise(100_000), b"small"):
                client.send_reliable(message)
                assert await next_message(server) == message

    run(play())


def test_no_sequenced_message_is_overtaken_on_a_perfect_link(run, aio_pair):
    """A second reader of the socket would hold one datagram while later ones were read."""

    async def play():
        async with aio_pair() as (server, client, _):
            for start in range(0, 300, 3):
                numbers = range(start, start + 3)
                for number in numbers:
                    client.send_unreliable_sequenced(number)
                    client.flush()
                server.flush()
                arrived = [event.message for event in server.poll()]
                while numbers[-1] not in arrived:
                    arrived.append(await next_message(server))
                assert arrived == list(numbers)

    run(play())


def test_cancelling_every_other_task_leaves_an_endpoint_listening(run, transport):
    async def play():
        async with aio.listen("127.0.0.1:0") as server:
            await asyncio.sleep(0.05)
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()
            async with aio.connect(server.invite(), transport=transport) as client:
                client.send_reliable("still there")
                assert await next_message(server) == "still there"

    run(play())


def test_no_tick_comes_early(run):
    async def play():
        async with aio.listen("127.0.0.1:0") as server:
            start, count = server.time(), 0
            async for _ in server.ticks(100):
                count += 1
                assert server.time() - start >= count / 100
                if count == 20:
                    break

    run(play())
