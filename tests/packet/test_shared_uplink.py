"""Which of an endpoint's connections share a budget, and which must not."""

import pytest

import tickwire as tw
from support import KIB
from tickwire._api.setup import runtime_of
from tickwire.p2p.rendezvous._limits import Limits
from tickwire.p2p.rendezvous._node import Rendezvous
from tickwire.testing import Network


def keep_downloading(*peers):
    def top_up():
        for peer in peers:
            while peer.queued("reliable") < 24:
                peer.send_reliable(bytes(8 * KIB))

    return top_up


@pytest.mark.once
@pytest.mark.parametrize(
    "bad", [tw.Link(bandwidth=20_000), tw.Link(loss=0.4), tw.Link(police=(20_000, 10_000))]
)
def test_bad_lines_slow_nobody_else(world, bad):
    world.net.link = tw.Link(latency=0.02)
    server = world.listen()
    good, *others = [world.join(server) for _ in range(3)]
    world.hosts[good.client].downlink = tw.Link(bandwidth=200_000)
    for pair in others:
        world.hosts[pair.client].downlink = bad
    everybody = keep_downloading(*server.peers)
    world.run(3, everybody)
    before = world.count(good.client)
    world.run(3, everybody)
    assert (world.count(good.client) - before) * 8 * KIB / 3 > 0.8 * 200_000


def test_the_loss_of_bad_wifi_is_not_taken_for_a_policer(world):
    world.net.link = tw.Link(latency=0.025, jitter=0.01, loss=0.1)
    server = world.listen()
    pairs = [world.join(server) for _ in range(2)]
    uplink = pairs[0].peer._remote.connection.congestion._uplink

    def talk():
        assert not uplink.policer.has_cap()
        for pair in pairs:
            pair.client.send_reliable(bytes(100))
            pair.peer.send_reliable(bytes(100))

    world.run(4, talk)


@pytest.mark.slow
@pytest.mark.once
def test_senders_past_the_relays_quota_slow_down():
    network = Network(link=tw.Link(latency=0.02))
    runtime = runtime_of(network.host(), None)
    invite = Rendezvous(runtime, ("", 7700), limits=Limits(relay_rate=100_000)).invite
    options = {"rendezvous": invite, "relay_only": True}
    host = tw.host_session(network=network.host(), **options)
    guest = tw.join_session(host.code, network=network.host(), **options)

    def flood(seconds):
        for _ in range(60 * seconds):
            for member in (host, guest):
                member.send_unreliable(bytes(750))
                member.send_unreliable(bytes(750))
                member.poll()
            network.advance(1 / 60)
        stats = [member.peers[0].stats for member in (host, guest)]
        return sum(each.packets_sent for each in stats), sum(each.packets_lost for each in stats)

    sent, lost = flood(10)
    sent_later, lost_later = flood(10)
    assert (lost_later - lost) / (sent_later - sent) < 0.1
    assert (sent_later - sent) * 750 / 10 > 60_000
    host.close(linger=0)
    guest.close(linger=0)


def test_the_queue_that_a_departed_player_left_does_not_stop_redundancy(world):
    """The uplink measures nothing for a lone connection, so its last figures must not count."""
    server, _, peer = world.pair()
    _, other, _ = world.join(server)
    other.close()
    world.until(lambda: len(server.peers) == 1)
    world.run(1)
    peer._remote.connection.congestion._uplink._controller.standing = 0.02

    world.net.link = tw.Link(latency=0.02, loss=0.1)
    world.run(3, lambda: peer.send_reliable(bytes(32)))
    assert peer.stats.bytes_redundant > 0
