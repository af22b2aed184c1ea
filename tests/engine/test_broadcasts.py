"""Whom a broadcast reaches, in what order, and what it costs the sender's buffers."""

import pytest

import tickwire as tw
from support import KIB, MIB, MODES, noise, numbered, tight


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_a_broadcast_reaches_every_peer_but_the_excluded(world, mode):
    server = world.listen()
    assert mode.send(server, "to nobody") == 0
    a, b, c = world.join(server), world.join(server, transport="rudp"), world.join(server)
    assert mode.send(server, "all") == 3
    assert mode.send(server, "not a", exclude=a.peer) == 2
    assert mode.send(server, "only c", exclude=[a.peer, b.peer]) == 1
    assert mode.send(server, "only b", exclude={a.peer, c.peer}) == 1
    assert mode.send(server, "none", exclude=server.peers) == 0
    world.run(0.5)
    assert world.messages(a.client) == ["all"]
    assert sorted(world.messages(b.client)) == ["all", "not a", "only b"]
    assert sorted(world.messages(c.client)) == ["all", "not a", "only c"]


def test_broadcasts_and_direct_sends_share_one_order(world):
    server, client, peer = world.pair()
    world.net.link = tw.Link(latency=0.02, loss=0.1)
    sent = [numbered(n, 5000 if n % 20 == 0 else 10) for n in range(60)]
    for n, message in enumerate(sent):
        (server if n % 3 else peer).send_reliable(message)
    assert world.receive(client, 60) == sent


def test_a_broadcast_past_a_channels_capacity_waits_and_skips_nobody(world):
    server, client, _ = world.pair()
    sent = [numbered(n) for n in range(34_000)]
    assert {server.send_reliable(message) for message in sent} == {1}
    assert world.receive(client, len(sent)) == sent


def test_a_broadcast_counts_once_against_the_total_buffer(world):
    server = world.listen(config=tight(total_buffer=2 * MIB))
    for _ in range(8):
        world.join(server)
    assert [server.send_reliable(noise(60_000, n)) for n in range(6)] == [8] * 6


def test_a_peer_that_cannot_keep_up_with_broadcasts_is_dropped_alone(world):
    server = world.listen(config=tight())
    healthy, stuck = world.join(server), world.join(server)
    world.hosts[stuck.client].online = False
    sent = [numbered(n, 8 * KIB) for n in range(80)]
    for message in sent:
        server.send_reliable(message)
        world.run(0.03)
    assert world.receive(healthy.client, len(sent)) == sent
    [gone] = world.events(server, tw.Disconnected)
    assert (gone.peer, gone.reason) == (stuck.peer, tw.Reason.TOO_SLOW)


def test_a_broadcast_that_nobody_can_take_is_refused(world):
    server, client, _ = world.pair(client_config=tw.Config(max_message_size=10_000))
    with pytest.raises(tw.MessageTooLarge) as caught:
        server.send_reliable(bytes(10_001))
    assert caught.value.limit == 10_000
    assert server.send_reliable(bytes(10_000)) == 1
    assert world.receive(client, 1) == [bytes(10_000)]


def test_one_peers_low_limit_does_not_stop_a_broadcast_to_the_others(world):
    server = world.listen()
    roomy = world.join(server)
    cramped = world.join(server, config=tw.Config(max_message_size=10_000))
    assert server.send_unreliable(bytes(10_001)) == 1
    assert cramped.peer.stats.dropped_on_send == 1
    assert server.send_reliable(bytes(10_001)) == 1
    assert world.receive(roomy.client, 2) == [bytes(10_001)] * 2
    ending = world.expect(cramped.client, tw.Disconnected)
    assert ending.reason is tw.Reason.PROTOCOL_ERROR
    assert "10,000" in ending.detail
