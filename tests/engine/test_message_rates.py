"""`max_rate`: a second's burst, then the excess waits or is dropped."""

from contextlib import suppress

import msgspec
import pytest

import tickwire as tw

RATE = 5


class Chat(msgspec.Struct):
    number: int


class Ping(msgspec.Struct):
    number: int


class Move(msgspec.Struct):
    number: int


GAME = tw.Schema(
    "rates",
    channels=[
        tw.Channel("chat", tw.Delivery.RELIABLE, capacity=32),
        tw.Channel("pings", tw.Delivery.UNRELIABLE),
    ],
    messages=[
        tw.MessageType(Chat, channel="chat", max_rate=RATE),
        tw.MessageType(Ping, channel="pings", max_rate=RATE),
        Move,
    ],
)


def burst(sender, kind, count):
    messages = [kind(number) for number in range(count)]
    for message in messages:
        sender.send(message)
    return messages


def test_the_reliable_excess_waits_and_arrives_in_order_at_the_rate(world, direction):
    sender, receiver = world.pair(GAME).way(direction)
    sent = burst(sender, Chat, 20)
    assert world.receive(receiver, 20) == sent
    times = world.times(receiver, tw.Received)
    due = [max(0, number + 1 - RATE) / RATE for number in range(20)]
    assert [when - times[0] for when in times] == pytest.approx(due, abs=0.05)


def test_a_waiting_poll_wakes_when_a_held_message_is_due(world):
    server, client, _ = world.pair(GAME)
    burst(client, Chat, RATE + 1)
    world.receive(server, RATE)
    start = world.time()
    assert [event.message for event in server.poll(timeout=5.0)] == [Chat(RATE)]
    assert world.time() - start < 1 / RATE + 0.05


def test_the_unreliable_excess_is_dropped_and_counted(world):
    server, client, peer = world.pair(GAME)
    sent = burst(client, Ping, 20)
    world.run(2.0)
    assert world.messages(server) == sent[:RATE]
    assert peer.stats.dropped_on_receive == 20 - RATE
    assert peer.connected


def test_silence_saves_up_only_one_seconds_burst(world):
    server, client, _ = world.pair(GAME)
    for bursts in (1, 2):
        world.run(3.0)
        burst(client, Ping, 20)
        world.run(0.2)
        assert world.count(server) == bursts * RATE


def test_a_sender_that_keeps_to_the_rate_loses_nothing(world):
    server, client, _ = world.pair(GAME)
    for number in range(15):
        client.send(Ping(number))
        world.run(1 / RATE)
    assert world.messages(server) == [Ping(number) for number in range(15)]


def test_a_held_message_delays_no_other_channel_and_no_other_peer(world):
    server, flooder, _ = world.pair(GAME)
    _, other, other_peer = world.join(server, schema=GAME)
    burst(flooder, Chat, 30)
    world.run(0.1)
    moves = burst(flooder, Move, 10)
    chats = burst(other, Chat, RATE)
    world.run(0.1)
    assert world.messages(server, "reliable") == moves
    assert [e.message for e in world.events(server, tw.Received) if e.peer is other_peer] == chats


def test_a_reliable_flood_slows_its_sender_and_loses_nothing(world):
    config = tw.Config(max_message_size=1 << 12, receive_buffer=1 << 14)
    server, client, peer = world.pair(GAME, config=config)
    sent = []

    def flood():
        with suppress(tw.QueueFull):
            for _ in range(64):
                client.send(Chat(len(sent)))
                sent.append(Chat(len(sent)))

    world.run(3.0, flood)
    arrived = world.messages(server)
    assert arrived == sent[: len(arrived)]
    assert len(arrived) == pytest.approx(RATE + 3 * RATE, abs=1)
    assert len(sent) < 1000  # the buffer holds about 250; the path would have carried 3,000
    assert peer.connected


def test_the_sender_is_refused_once_the_other_end_holds_a_capacity(world):
    server, client, _ = world.pair(GAME)
    accepted = []

    def chatter():
        with suppress(tw.QueueFull):
            client.send(Chat(len(accepted)))
            accepted.append(Chat(len(accepted)))

    world.run(3, chatter)
    assert len(accepted) == pytest.approx(RATE + 3 * RATE + 32, abs=2)
    assert client.close() is True
    world.expect(server, tw.Disconnected)
    assert world.messages(server) == accepted
