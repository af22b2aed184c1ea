"""What arrives is fresh, and the queue that we cause is short, on the lines that players have."""

from dataclasses import replace

import pytest
from tools.sweep.match import percentile, play
from tools.sweep.scenario import KBIT, MBIT, Line, Scenario

import tickwire as tw
from tickwire.testing import Network

pytestmark = pytest.mark.once

LIGHT_STATE = {"state": 6000, "state_size": 200}


def on(transport, line, **traffic):
    return play(Scenario(line, transport=transport, **traffic))


@pytest.mark.parametrize(
    ("players", "load", "keys", "seconds"),
    [
        (4, 2, 0, 10),
        *(
            pytest.param(players, load, keys, 90, marks=pytest.mark.slow)
            for players, load, keys in [(1, 1.05, 0), (1, 2, 5), (4, 1.15, 1), (4, 2, 0)]
        ),
    ],
)
def test_snapshots_that_do_not_fit_a_deep_line_stay_fresh(transport, players, load, keys, seconds):
    line = Line(500 * KBIT)
    got = on(transport, line, players=players, state=line.rate * load, keys=keys, seconds=seconds)
    assert percentile(got.state_ages, 0.5) < 0.15
    assert percentile(got.state_ages[-100:], 0.5) < 0.15
    assert got.goodput > 0.8 * line.rate
    assert min(got.state_bytes.values()) > 0.7 * max(got.state_bytes.values())


@pytest.mark.parametrize(
    ("joiners", "rate"),
    [
        (1, 2 * MBIT),
        pytest.param(4, 2 * MBIT, marks=pytest.mark.slow),
        pytest.param(8, 1 * MBIT, marks=pytest.mark.slow),
    ],
)
def test_joiners_fetching_a_map_do_not_delay_a_player(transport, joiners, rate):
    maps = {"downloaders": joiners, "download_size": 1_000_000, "seconds": 90, "settle": 0}
    got = on(transport, Line(rate), **LIGHT_STATE, **maps)
    assert percentile(got.state_ages, 0.95) < 0.1
    assert got.bulk_bytes.total() == joiners * 1_000_000
    assert got.goodput > 0.8 * rate


@pytest.mark.slow
def test_a_hosts_large_broadcast_interrupts_no_member():
    network = Network(link=tw.Link(latency=0.02))
    invite = network.rendezvous()
    home = network.host(uplink=tw.Link(bandwidth=MBIT))
    host = tw.host_session(rendezvous=invite, network=home)
    members = [
        tw.join_session(host.code, rendezvous=invite, network=network.host()) for _ in range(15)
    ]
    events = []

    def poll():
        events.extend(event for each in [host, *members] for event in each.poll())
        return sum(isinstance(event, tw.Received) for event in events) == len(members)

    network.advance(2)
    poll()
    assert host.send_reliable(bytes(300_000)) == len(members)
    network.run_until(poll, step=0.1, timeout=45)
    assert not [e for e in events if isinstance(e, tw.Interrupted | tw.HostChanged)]
    for each in [host, *members]:
        each.close(linger=0)


@pytest.mark.slow
@pytest.mark.parametrize("load", [0.6, 0.85])
def test_redundancy_does_no_harm_on_a_busy_line(transport, load):
    busy = Scenario(Line(MBIT, loss=0.02), players=8, reliable=load * MBIT, transport=transport)
    busy = replace(busy, seconds=20, settle=8)
    ages = [
        percentile(play(replace(busy, config=tw.Config(redundancy=copies))).reliable_ages, 0.95)
        for copies in (True, False)
    ]
    assert ages[0] <= ages[1] + 0.02


def test_a_longer_route_drops_no_unreliable_message(world):
    world.net.link = tw.Link(latency=0.015)
    world.frame = 1 / 60
    _, client, peer = world.pair()

    def send():
        for _ in range(4):
            peer.send_unreliable(bytes(1000))

    world.run(2, send)
    world.net.link = tw.Link(latency=0.1)
    world.run(3, send)
    assert peer.queued("unreliable") == 0
    world.run(0.2)
    assert (peer.stats.dropped_on_send, world.count(client)) == (0, peer.stats.messages_sent)


def test_sequenced_state_is_whole_again_two_seconds_after_the_route_lengthens(transport):
    line = Line(1000 * MBIT, rtt=0.03)
    got = on(transport, line, later=replace(line, rtt=0.2), state=240_000, seconds=6, settle=2)
    assert got.dropped == 0
    assert percentile(got.state_ages, 0.99) < 0.02


@pytest.mark.slow
def test_acks_do_not_fill_a_narrow_return_path(transport):
    line = Line(10 * MBIT, back=100 * KBIT)
    got = on(transport, line, players=0, downloaders=1, seconds=4, settle=0)
    assert got.goodput > 0.7 * line.rate


@pytest.mark.slow
def test_a_policer_is_not_hammered(transport):
    line = Line(2 * MBIT, bucket=100_000)
    got = on(transport, line, state=15_000, state_size=500, shared_download=True, settle=0)
    assert got.wire_bytes < 1.3 * got.goodput * got.seconds
    assert len(got.state_ages) > 0.9 * got.state_sent
    assert got.goodput > 0.8 * line.rate


@pytest.mark.slow
def test_a_download_neither_starves_nor_is_starved_by_a_loss_based_flow(transport):
    line = Line(2 * MBIT, queue=0.1)
    got = on(transport, line, **LIGHT_STATE, shared_download=True, rival=True, seconds=20)
    assert got.goodput > 0.15 * line.rate
    assert got.rival_bytes / got.seconds > 0.3 * line.rate


@pytest.mark.parametrize("limit", [30_000, 100_000])
def test_an_upload_limit_is_kept_and_shared(transport, limit):
    capped = tw.Config(upload_limit=limit)
    got = on(transport, Line(100 * MBIT), **LIGHT_STATE, downloaders=2, config=capped, seconds=8)
    assert 0.9 * limit < got.wire_bytes / got.seconds < 1.03 * limit
    assert got.dropped == 0
    assert percentile(got.state_ages, 0.95) < 0.03
    first, second = got.bulk_bytes.values()
    assert first == pytest.approx(second, abs=2 * 8192)
