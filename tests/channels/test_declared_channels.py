"""A declared channel's capacity, overflow policy and resend timer."""

import pytest

import tickwire as tw
from support import MODES, RELIABLE, World, check_promise, numbered

RELIABLE_MODES = [mode for mode in MODES if mode.reliable]
UNRELIABLE_MODES = [mode for mode in MODES if not mode.reliable]


def schema(mode, **options):
    return tw.Schema("lanes", channels=[tw.Channel("lane", mode.delivery, **options)])


def test_sixty_four_channels_work_beside_the_built_in_ones(world):
    modes = {f"lane{number}": MODES[number % 5] for number in range(64)}
    channels = [tw.Channel(name, mode.delivery) for name, mode in modes.items()]
    modes |= {mode.name: mode for mode in MODES}
    server, client, peer = world.pair(tw.Schema("wide", channels=channels))
    for sender, receiver in ((client, server), (peer, client)):
        for name, mode in modes.items():
            mode.send(sender, name, channel=name)
        world.receive(receiver, len(modes))
        arrived = {event.channel: event.message for event in world.events(receiver, tw.Received)}
        assert arrived == {name: name for name in modes}


@pytest.mark.parametrize("mode", RELIABLE_MODES, ids=str)
def test_the_third_send_on_a_reliable_channel_of_two_is_refused_and_queues_nothing(world, mode):
    server, client, _ = world.pair(schema(mode, capacity=2))

    def send(number):
        return mode.send(client, number, channel="lane", **({"key": number} if mode.keyed else {}))

    assert [send(1), send(2)] == [1, 1]
    with pytest.raises(tw.QueueFull) as refusal:
        send(3)
    assert refusal.value.channel == "lane"
    assert client.server.queued("lane") == 2
    assert client.server.stats.dropped_on_send == 0

    world.run(0.5)
    assert client.server.queued("lane") == 0
    send(4)
    assert sorted(world.receive(server, 3)) == [1, 2, 4]


def test_a_reliable_channel_holds_a_message_until_it_is_acknowledged(world):
    server, client, _ = world.pair(schema(RELIABLE, capacity=2))
    world.net.link = tw.Link(loss=1.0)
    client.send(1, channel="lane")
    client.send(2, channel="lane")
    world.run(0.5)
    with pytest.raises(tw.QueueFull):
        client.send(3, channel="lane")
    world.net.link = tw.Link()
    world.until(lambda: client.server.queued("lane") == 0)
    assert world.receive(server, 2) == [1, 2]


def test_a_full_channel_leaves_other_channels_and_other_peers_free(world):
    game = schema(RELIABLE, capacity=1)
    server, client, peer = world.pair(game)
    _, other, other_peer = world.join(server, schema=game)
    peer.send("fills it", channel="lane")
    peer.send("beside it")
    other_peer.send("its own", channel="lane")
    assert sorted(world.receive(client, 2)) == ["beside it", "fills it"]
    assert world.receive(other, 1) == ["its own"]


@pytest.mark.parametrize("mode", UNRELIABLE_MODES, ids=str)
@pytest.mark.parametrize(
    ("overflow", "kept"),
    [(None, [3, 4]), (tw.Overflow.DROP_OLDEST, [3, 4]), (tw.Overflow.DROP_NEWEST, [0, 1])],
)
def test_five_sends_on_an_unreliable_channel_of_two_leave_two_and_count_three(
    world, mode, overflow, kept
):
    server, client, _ = world.pair(schema(mode, capacity=2, overflow=overflow))
    for number in range(5):
        client.send(number, channel="lane")
    assert client.server.queued("lane") == 2
    assert client.server.stats.dropped_on_send == 3
    world.run(0.3)
    assert world.messages(server) == kept


@pytest.mark.parametrize("mode", UNRELIABLE_MODES, ids=str)
def test_an_unreliable_channel_set_to_fail_refuses_until_its_queue_has_left(world, mode):
    server, client, _ = world.pair(schema(mode, capacity=2, overflow=tw.Overflow.FAIL))
    client.send(0, channel="lane")
    client.send(1, channel="lane")
    with pytest.raises(tw.QueueFull):
        client.send(2, channel="lane")
    world.step()
    client.send(3, channel="lane")
    assert world.receive(server, 3) == [0, 1, 3]
    assert client.server.stats.dropped_on_send == 0


@pytest.mark.parametrize("mode", RELIABLE_MODES, ids=str)
def test_a_reliable_broadcast_waits_past_the_capacity(world, mode):
    server, client, _ = world.pair(schema(mode, capacity=2))
    for number in range(20):
        assert server.send(number, channel="lane") == 1
    world.run(2.0)
    check_promise(mode, list(range(20)), world.messages(client))


def test_queued_names_a_channel_that_does_not_exist(world):
    _, _, peer = world.pair(schema(RELIABLE))
    with pytest.raises(tw.WrongChannel, match="gossip"):
        peer.queued("gossip")


@pytest.mark.parametrize("interval", [0.1, 0.25])
def test_resend_interval_fixes_the_timer_whatever_the_retry_policy(interval):
    config = tw.Config(retry=tw.RetryPolicy(2.0, 2.0), redundancy=False)
    with World("rudp", tw.Link(latency=0.01)) as world:
        server, client, _ = world.pair(schema(RELIABLE, resend_interval=interval), config=config)
        world.run(0.5)
        world.net.link = tw.Link(loss=1.0)
        before = client.server.stats.bytes_resent
        client.send(numbered(0, 400), channel="lane")
        world.run(1.55)
        resends = (client.server.stats.bytes_resent - before) / 400
        assert resends == pytest.approx(1.5 / interval, rel=0.25)
        world.net.link = tw.Link(latency=0.01)
        assert world.receive(server, 1, timeout=interval + 0.05) == [numbered(0, 400)]


def test_a_channels_quick_resends_do_not_use_up_the_retry_count(world):
    config = tw.Config(retry=tw.RetryPolicy(0.3, 1.0, 5))
    server, client, _ = world.pair(schema(RELIABLE, resend_interval=0.05), config=config)
    world.net.link = tw.Link(loss=1.0)
    client.send("patient", channel="lane")
    world.run(1.5)
    world.net.link = tw.Link()
    assert world.receive(server, 1) == ["patient"]
    assert client.connected
