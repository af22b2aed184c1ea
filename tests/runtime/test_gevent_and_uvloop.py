"""Under the two replacements for the standard library's waiting that servers most often use."""

import asyncio
import importlib.util

import pytest

import tickwire as tw
from tickwire import aio

pytestmark = pytest.mark.system

GREENLETS = """
    import sys
    if sys.argv[2] == "after":
        import tickwire
    from gevent import monkey
    monkey.patch_all()
    import gevent
    import tickwire as tw

    def echo():
        while True:
            for event in server.poll(timeout=5):
                if isinstance(event, tw.Received):
                    event.peer.send_reliable(event.message)

    def play(name):
        with tw.connect(server.invite(), transport=sys.argv[1]) as client:
            for turn in range(20):
                client.send_reliable([name, turn])
                while not (got := [e for e in client.poll(5) if isinstance(e, tw.Received)]):
                    pass
                assert got[0].message == [name, turn]
            return name

    with tw.listen("127.0.0.1:0") as server:
        other = gevent.spawn_later(0.01, lambda: "ran")
        assert server.poll(timeout=0.2) == []
        print(other.value)
        serving = gevent.spawn(echo)
        players = [gevent.spawn(play, name) for name in "abc"]
        print(*(player.get(timeout=20) for player in players))
        serving.kill()
        with tw.connect(server.invite(), transport=sys.argv[1]):  # the service greenlet answers
            print("served")
"""


@pytest.mark.parametrize("patched", ["before", "after"])
def test_other_greenlets_run_while_one_polls(needs, spawn, transport, patched):
    needs(importlib.util.find_spec("gevent"), "gevent")
    assert spawn(GREENLETS, transport, patched).stdout.read() == "ran\na b c\nserved\n"


def test_no_timer_spins_under_uvloop_during_a_paced_transfer(needs, transport):
    needs(importlib.util.find_spec("uvloop"), "uvloop")
    import uvloop

    class Loop(uvloop.Loop):
        timers = 0

        def call_later(self, delay, *arguments, **options):
            self.timers += delay > 0
            return super().call_later(delay, *arguments, **options)

    async def transfer():
        slow = tw.Config(simulate=tw.Link(latency=0.01, bandwidth=1_000_000))
        async with (
            aio.listen("127.0.0.1:0") as server,
            aio.connect(server.invite(), transport=transport, config=slow) as client,
        ):
            for _ in range(10):
                assert client.send_reliable(bytes(50_000))
            received = 0
            async for event in server:
                received += isinstance(event, tw.Received)
                if received == 10:
                    return

    with asyncio.Runner(loop_factory=Loop) as runner:
        loop = runner.get_loop()
        began = loop.time()
        runner.run(transfer())
        # Each of the two endpoints has one timer. Load can only make it fire less often.
        assert 20 < loop.timers < 2 * 1000 * (loop.time() - began)
