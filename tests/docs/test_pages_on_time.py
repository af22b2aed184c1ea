"""The how-tos on tick loops, clocks and bad links. What depends on timing runs in virtual time."""

import sys
from functools import partial

import pytest

import tickwire as tw
from tickwire.testing import Network

STEP = 1 / 60


class Enough(Exception):
    """Ends a page's endless loop."""


@pytest.mark.parametrize(("stall", "ticks_lost"), [(0.5, 0), (3.0, 119)])
@pytest.mark.runs("docs/how-to/asyncio-tick-loop.md", "fixed_step.py")
def test_a_fixed_step_catches_up_on_a_second_at_most(page, monkeypatch, stall, ticks_lost):
    net, times = Network(), []

    def end_of_tick(server):
        times.append(server.time())
        if len(times) == 10:
            net.advance(stall)
        elif len(times) == 120:
            raise Enough

    monkeypatch.setattr(tw, "listen", partial(tw.listen, network=net))
    monkeypatch.setattr(tw.Server, "flush", end_of_tick)
    with pytest.raises(Enough):
        exec(page.text("fixed_step.py"), {})
    assert times[9] == pytest.approx(10 * STEP, abs=0.002)
    assert times[-1] == pytest.approx((120 + ticks_lost) * STEP, abs=0.002)


@pytest.mark.runs("docs/how-to/asyncio-tick-loop.md", "game.py", "server.py", "client.py")
def test_terrain_streams_while_the_ship_moves(page):
    client = page.start("client.py", page.start("server.py").line())
    assert [int(client.expect(r"Got chunk (\d+)")[1]) for _ in range(32)] == list(range(32))
    places = [float(client.expect(r"The ship is at (.*)\.")[1]) for _ in range(5)]
    assert places[0] < places[-1]


@pytest.mark.slow
@pytest.mark.runs("docs/how-to/clocks.md")
def test_the_client_counts_down_to_the_race(page):
    assert page.run("client.py", page.start("server.py").line()).endswith("2\n1\nGo!\n")


@pytest.mark.runs("docs/how-to/clocks.md", "client.py")
def test_the_countdown_ends_on_the_servers_clock(page, monkeypatch):
    net, shown = Network(link=tw.Link(latency=0.1)), {}
    with tw.listen("127.0.0.1:7777", network=net) as server:
        net.advance(90.0)
        client = tw.connect(server.invite(), network=net)
        start = server.time() + 3.0
        server.poll()[0].peer.send({"race starts at": start})
        monkeypatch.setattr(sys, "argv", ["client.py", server.invite()])
        monkeypatch.setattr(tw, "connect", lambda _: client)
        exec(page.text("client.py"), {"print": lambda text: shown.update({text: server.time()})})
    assert list(shown) == [3, 2, 1, "Go!"]
    assert shown["Go!"] == pytest.approx(start, abs=0.03)


@pytest.mark.runs("docs/how-to/bad-links.md", "client.py")
def test_the_simulated_latency_counts_twice_in_the_ping(page):
    with tw.listen("127.0.0.1:0") as server:
        client = page.start("client.py", server.invite())
        assert int(client.expect(r"Ping: (\d+) ms")[1]) >= 80


@pytest.mark.runs("docs/how-to/bad-links.md", "test_outage.py")
def test_the_pages_own_test_passes(page):
    page.fill(":7777", ":1234")  # a simulated address, which must not move to loopback
    names = {}
    exec(page.text("test_outage.py"), names)
    names["test_moves_survive_an_outage"]()
