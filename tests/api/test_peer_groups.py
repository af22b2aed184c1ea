"""Groups: who is in one, and whom its broadcasts reach."""

import pytest

import tickwire as tw
from support import MODES


@pytest.fixture
def party(world):
    """A server, its three clients, and their peers."""
    server = world.listen()
    _, clients, peers = zip(*(world.join(server) for _ in range(3)), strict=True)
    return server, clients, peers


def group_of(server, peers):
    group = server.group()
    for peer in peers:
        group.add(peer)
    return group


def test_a_group_behaves_like_a_set_of_peers(party):
    server, _, (first, second, third) = party
    group = server.group()
    assert (len(group), list(group), group.send("to nobody")) == (0, [], 0)
    for peer in (first, second, first):
        group.add(peer)
    group.discard(third)
    assert (len(group), set(group)) == (2, {first, second})
    assert first in group
    assert third not in group
    group.discard(first)
    assert list(group) == [second]
    assert len(server.group()) == 0


def test_every_mode_reaches_the_members_and_nobody_else(world, party):
    server, clients, peers = party
    group = group_of(server, peers[:2])
    for mode in MODES:
        assert mode.send(group, mode.name) == 2
    world.run(0.3)
    expected = {mode.name: mode.name for mode in MODES}
    for client in clients[:2]:
        assert {e.channel: e.message for e in world.events(client, tw.Received)} == expected
    assert world.messages(clients[2]) == []


def test_exclude_takes_a_peer_or_several(world, party):
    server, clients, peers = party
    group = group_of(server, peers)
    assert group.send("one", exclude=peers[0]) == 2
    assert group.send("list", exclude=list(peers[:2])) == 1
    assert group.send("iterator", exclude=iter(peers[1:])) == 1
    assert server.send("group", exclude=group_of(server, peers[::2])) == 1
    assert group.send("all", exclude=group) == 0
    world.run(0.3)
    assert [world.messages(client) for client in clients] == [
        ["iterator"],
        ["one", "group"],
        ["one", "list"],
    ]


def test_group_server_and_direct_sends_share_a_channels_order(world, party):
    server, clients, peers = party
    senders = [group_of(server, peers), server, peers[0]]
    for number in range(30):
        senders[number % 3].send_reliable(number)
    assert world.receive(clients[0], 30) == list(range(30))


def test_a_peer_leaves_every_group_with_the_poll_that_reports_it(world, party):
    server, clients, peers = party
    everyone, alone = group_of(server, peers), group_of(server, peers[:1])
    clients[0].close(wait=False)
    with world.unpolled(server):
        world.run(0.5)
    assert (len(everyone), len(alone)) == (3, 1)
    assert [type(event) for event in world.poll(server)] == [tw.Disconnected]
    assert (set(everyone), set(alone)) == (set(peers[1:]), set())
    assert everyone.send("to the rest") == 2


def test_members_may_be_kicked_while_the_group_is_iterated(world, party):
    server, _, peers = party
    group = group_of(server, peers)
    for peer in group:
        server.kick(peer)
    assert group.send("to nobody") == 0
    world.until(lambda: len(world.events(server, tw.Disconnected)) == 3)
    assert len(group) == 0


def test_a_peer_that_has_gone_does_not_join_a_group(world):
    server, client, peer = world.pair()
    client.close()
    world.expect(server, tw.Disconnected)
    assert len(group_of(server, [peer])) == 0


def test_a_group_refuses_another_servers_peer(world):
    ours, theirs = world.pair(), world.pair()
    group = ours.server.group()
    with pytest.raises(tw.UsageError):
        group.add(theirs.peer)
    assert len(group) == 0


def test_a_receipt_comes_back_once_for_each_recipient(world, party):
    server, clients, peers = party
    with world.unpolled(clients[1]):
        group_of(server, peers).send("round over", receipt="result", exclude=peers[2])
        world.run(0.3)
        server.kick(peers[1])
        world.run(0.3)
    assert world.events(server, tw.Delivered) == [tw.Delivered(peers[0], "result")]
    assert world.events(server, tw.Unconfirmed) == [tw.Unconfirmed(peers[1], "result")]
