"""Lines on which one signal is easily taken for another. Each must keep the sweep's properties."""

from dataclasses import replace

import pytest
from tools.sweep.cases import violations
from tools.sweep.match import play
from tools.sweep.scenario import KBIT, MBIT, Line, Scenario

import tickwire as tw
from tickwire.testing import Network

pytestmark = [pytest.mark.once, pytest.mark.slow]

DOWNLOAD = {"state": 6000, "state_size": 100}
JITTERY = Line(4 * MBIT, queue=0.5, jitter=0.01)
SLOW_POLICER = Line(130 * KBIT, rtt=0.02, bucket=26_000)
SHALLOW = Line(1440 * KBIT, rtt=0.15, queue=0.03, least_packets=5)

CASES = {
    "a slow policer is no black hole for large packets": (
        "overload",
        Scenario(SLOW_POLICER, players=2, state=4.6 * SLOW_POLICER.rate, seconds=36, settle=18),
    ),
    "bursts that overflow a short queue do not pass for Wi-Fi": (
        "overload",
        Scenario(SHALLOW, state=1.15 * SHALLOW.rate, seconds=20, settle=10),
    ),
    "jitter on a longer route is no queue": (
        "download",
        Scenario(
            JITTERY,
            later=replace(JITTERY, rtt=0.14),
            downloaders=2,
            **DOWNLOAD,
            seconds=16,
            settle=5,
        ),
    ),
    "an upload that fills the queue does not starve a download": (
        "download",
        Scenario(
            Line(2 * MBIT, queue=0.5),
            rival=True,
            shared_download=True,
            **DOWNLOAD,
            seconds=20,
            settle=8,
        ),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_hard_line(case):
    mix, scenario = CASES[case]
    assert list(violations(mix, scenario, play(scenario))) == []


def test_a_player_who_reads_late_is_no_queue(transport):
    """Its acks say how long they waited. Frames of uneven length leave no sample without a wait."""
    network = Network(link=tw.Link(latency=0.025))
    rate, block = 4 * MBIT, bytes(20_000)
    host = network.host(uplink=tw.Link(latency=0.025, bandwidth=rate))
    with tw.listen(":7777", network=host) as server:
        config = tw.Config(background=False)
        invite = server.invite()
        with tw.connect(invite, transport=transport, config=config, network=network) as client:
            network.run_until(lambda: server.peers, step=lambda: (server.poll(), client.poll()))
            for _ in range(200):
                server.peers[0].send_reliable(block)
            server.poll()
            start, received = network.time(), 0
            for frame in range(200):
                network.advance((0.01, 0.04, 0.02, 0.05)[frame % 4])
                received += sum(isinstance(event, tw.Received) for event in client.poll())
            assert received * len(block) > 0.8 * rate * (network.time() - start)
