"""Each receipt comes back once, and `Delivered` means that the other game has the message."""

import pytest

import tickwire as tw
from support import MODES, noise

RECEIPTS = (tw.Delivered, tw.Unconfirmed)


def outcomes(world, endpoint):
    events = world.events(endpoint, RECEIPTS)
    found = {event.receipt: type(event) for event in events}
    assert len(found) == len(events), "a receipt came back twice"
    return found


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_a_message_that_was_polled_is_delivered(world, mode, direction):
    pair = world.pair()
    peer, _ = pair.way(direction)
    sender, _ = pair.ends(direction)
    for size in (0, 5000):
        mode.send(peer, noise(size), receipt=size)
        world.run(0.5)
    mode.send(peer, b"wants no receipt")
    world.run(0.5)
    assert world.events(sender, RECEIPTS) == [tw.Delivered(peer, 0), tw.Delivered(peer, 5000)]


def test_any_object_is_a_receipt_and_comes_back_itself(world):
    _, client, _ = world.pair()
    unhashable = []
    receipts = [0, False, "", unhashable, unhashable, object()]
    for receipt in receipts:
        client.send(b"", receipt=receipt)
    world.run(0.5)
    returned = [event.receipt for event in world.events(client, tw.Delivered)]
    assert sorted(map(id, returned)) == sorted(map(id, receipts))


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_delivered_waits_for_the_other_ends_poll(world, mode):
    server, client, _ = world.pair()
    with world.unpolled(server):
        mode.send(client, "unread", receipt="letter")
        world.run(0.3)
    assert outcomes(world, client) == {}
    world.run(0.3)
    assert outcomes(world, client) == {"letter": tw.Delivered}


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_a_lost_message_is_delivered_late_if_reliable_and_otherwise_unconfirmed(world, mode):
    server, client, _ = world.pair()
    world.net.link = tw.Link(loss=1.0)
    mode.send(client, "into the dark", receipt="letter")
    world.run(0.2)
    world.net.link = tw.Link(latency=0.01)
    event = world.expect(client, RECEIPTS, timeout=15.0)
    assert type(event) is (tw.Delivered if mode.reliable else tw.Unconfirmed)
    assert world.count(server) == mode.reliable


@pytest.mark.parametrize("mode", [mode for mode in MODES if mode.keyed], ids=str)
def test_a_message_replaced_by_a_newer_one_is_unconfirmed(world, mode):
    _, client, _ = world.pair()
    for age in ("old", "new"):
        mode.send(client, age, key=7, receipt=age)
    world.run(0.5)
    assert outcomes(world, client) == {"old": tw.Unconfirmed, "new": tw.Delivered}


@pytest.mark.parametrize(
    ("overflow", "kept"), [(tw.Overflow.DROP_OLDEST, 2), (tw.Overflow.DROP_NEWEST, 0)]
)
def test_a_message_dropped_by_a_full_channel_is_unconfirmed(world, overflow, kept):
    channel = tw.Channel("lane", tw.Delivery.UNRELIABLE, capacity=1, overflow=overflow)
    _, client, _ = world.pair(tw.Schema("narrow", channels=[channel]))
    for number in range(3):
        client.send(number, channel="lane", receipt=number)
    world.run(0.5)
    assert outcomes(world, client) == dict.fromkeys(range(3), tw.Unconfirmed) | {kept: tw.Delivered}


def test_a_refused_send_has_no_receipt(world):
    _, client, _ = world.pair()
    with pytest.raises(tw.MessageTooLarge):
        client.send_unreliable(bytes(70_000), receipt="refused")
    client.close()
    world.expect(client, tw.Disconnected)
    assert outcomes(world, client) == {}


@pytest.mark.parametrize("ending", ["kick", "close", "timeout"])
def test_open_receipts_are_unconfirmed_before_the_disconnect(world, ending):
    server, client, peer = world.pair(config=tw.Config(silence_timeout=3.0))
    with world.unpolled(client):
        for mode in MODES:
            mode.send(peer, "arrives but is never read", receipt=mode.name)
        world.run(0.2)
        if ending == "kick":
            server.kick(peer)
        elif ending == "close":
            server.close(linger=0.5)
        else:
            world.net.link = tw.Link(loss=1.0)
        world.expect(server, tw.Disconnected)
        world.run(0.2)
    assert outcomes(world, server) == {mode.name: tw.Unconfirmed for mode in MODES}
    assert world.kinds(server)[-1] is tw.Disconnected


def test_a_message_that_the_other_end_refused_is_unconfirmed(world):
    class Refuse(tw.Stage):
        def incoming(self, data):
            raise ValueError("invalid")

    channel = tw.Channel("lane", tw.Delivery.RELIABLE, pipeline=[Refuse()])
    _, client, _ = world.pair(tw.Schema("strict", channels=[channel]))
    client.send("anything", channel="lane", receipt="letter")
    world.expect(client, tw.Disconnected)
    assert outcomes(world, client) == {"letter": tw.Unconfirmed}
