"""The table of traffic in docs/how-to/rendezvous.md, measured again by the method that it gives."""

import re
from contextlib import ExitStack
from pathlib import Path

import pytest

import tickwire as tw
from tickwire.p2p.rendezvous._node import Rendezvous
from tickwire.testing import Network

pytestmark = pytest.mark.once

PAGE = Path(__file__).parents[2] / "docs/how-to/rendezvous.md"
HEADERS = 20 + 8  # IPv4 and UDP
TICK_RATE, STATE_SIZE, INPUT_SIZE = 30, 200, 20
SECONDS = 20
UNITS = {"kB": 1e3, "MB": 1e6}


class Game:
    """A server with a code, behind a home router."""

    def __init__(self, cleanup):
        self.net = Network(link=tw.Link(latency=0.02))
        self.node = Rendezvous(self.net.host()._runtime, ":7700")
        self.cleanup, self.client = cleanup, None
        cleanup.callback(self.node.close)
        self.server = cleanup.enter_context(tw.listen(":0", **self.at_home()))
        self.play(2)

    def at_home(self):
        return {"rendezvous": self.node.invite, "network": self.net.host(nat="port-restricted")}

    def join(self, route):
        client = tw.connect(self.server.code, relay_only=route == "relay", **self.at_home())
        self.client = self.cleanup.enter_context(client)
        while client.server.route != route:
            assert self.net.time() < 60
            self.play(1 / TICK_RATE)

    def play(self, seconds):
        for _ in range(round(seconds * TICK_RATE)):
            self.server.poll()
            for peer in self.server.peers:
                peer.send_unreliable(bytes(STATE_SIZE))
            self.server.flush()
            if self.client is not None:
                self.client.poll()
                self.client.send_unreliable(bytes(INPUT_SIZE))
                self.client.flush()
            self.net.advance(1 / TICK_RATE)

    def traffic(self):
        totals = self.node.core.endpoint.totals
        return [
            totals.bytes_sent + HEADERS * totals.packets_sent,
            totals.bytes_received + HEADERS * totals.packets_received,
        ]

    def cost_of(self, action, *arguments):
        before = self.traffic()
        action(*arguments)
        return less(self.traffic(), before)

    def hourly(self):
        self.play(2)
        return [each * 3600 / SECONDS for each in self.cost_of(self.play, SECONDS)]


def less(these, those):
    return [this - that for this, that in zip(these, those, strict=True)]


def measure():
    with ExitStack() as cleanup:
        game, relayed = Game(cleanup), Game(cleanup)
        idle = game.hourly()
        join = game.cost_of(game.join, "direct")
        relayed.join("relay")
        return [idle, join, less(game.hourly(), idle), less(relayed.hourly(), idle)]


def test_the_manual_gives_the_traffic_that_a_rendezvous_has():
    text = PAGE.read_text(encoding="utf-8")
    rows = re.findall(r"^\|.*\| ([\d.]+) ([kM]B) \| ([\d.]+) ([kM]B) \|$", text, re.MULTILINE)
    stated = [[float(row[0]) * UNITS[row[1]], float(row[2]) * UNITS[row[3]]] for row in rows]
    assert measure() == [pytest.approx(row, rel=0.05) for row in stated]
