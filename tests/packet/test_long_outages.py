"""With the default retry policy, only `silence_timeout` ends a connection in an outage."""

import pytest

import tickwire as tw
from support import KIB, noise

PATIENT = tw.Config(silence_timeout=60)


def start_outage(world, pair, lost):
    """`lost` says whose datagrams are: "both", "up" for the client's, or "down"."""
    up, down = (tw.Link(loss=1.0) if lost in ("both", way) else None for way in ("up", "down"))
    host = world.hosts[pair.client]
    host.uplink, host.downlink = up, down


@pytest.mark.parametrize(
    "lost", ["both", *(pytest.param(way, marks=pytest.mark.slow) for way in ("up", "down"))]
)
def test_an_outage_just_short_of_silence_timeout_loses_nothing(world, lost):
    world.net.link = tw.Link(latency=0.02)
    pair = world.pair(config=PATIENT)
    large = noise(600 * KIB)  # it needs a grant from the receiver's flow control
    for sender in (pair.client, pair.peer):
        sender.send_reliable(large)
    world.run(0.15)
    start_outage(world, pair, lost)
    for sender in (pair.client, pair.peer):
        sender.send_reliable("ordered")
        sender.send_reliable_unordered("unordered")
    world.frame = 0.25
    world.run(58)
    start_outage(world, pair, None)
    world.frame = 0.02
    for end in (pair.server, pair.client):
        assert set(world.receive(end, 3)) == {large, "ordered", "unordered"}
    world.check_talks(pair)


@pytest.mark.parametrize(
    ("retry", "reason", "seconds"),
    [
        (tw.RetryPolicy(), tw.Reason.TIMEOUT, 60),
        (tw.RetryPolicy(1.0, 1.0, 30), tw.Reason.MAX_RETRIES, 31),
    ],
)
def test_a_dead_peer_times_out_unless_the_policy_is_the_games_own(world, retry, reason, seconds):
    pair = world.pair(config=tw.Config(silence_timeout=60, retry=retry))
    world.crash(pair.client)
    pair.peer.send("anyone?")
    world.frame, began = 0.25, world.time()
    assert world.expect(pair.server, tw.Disconnected, 70).reason is reason
    assert world.time() - began == pytest.approx(seconds, abs=1)


def test_without_a_silence_timeout_the_default_policy_never_gives_up(world):
    pair = world.pair(config=tw.Config(silence_timeout=None))
    pair.client.send("patience")
    world.frame = 1.0
    with world.blackout():
        world.run(120)
    assert world.receive(pair.server, 1) == ["patience"]
