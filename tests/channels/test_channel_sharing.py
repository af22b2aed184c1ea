"""How channels share packets and a narrow path."""

import pytest

import tickwire as tw
from support import KIB, MIB, RELIABLE, RELIABLE_UNORDERED, UNRELIABLE, noise, numbered

NARROW = tw.Link(latency=0.01, bandwidth=200_000)

# Under QUIC the first travels on a stream and the second does not.
CARRIERS = [RELIABLE, RELIABLE_UNORDERED]


def settled(world, *channels, link=None):
    """A connection with nothing left over from its handshake."""
    if link:
        world.net.link = link
    pair = world.pair(tw.Schema("shares", channels=channels))
    world.run(0.3)
    return pair


def packets_to_carry(world, pair, sends):
    before = pair.client.stats.packets_sent
    for channel, message in sends:
        pair.client.send(message, channel=channel)
    arrived = world.receive(pair.server, len(sends))
    assert sorted(arrived) == sorted(message for _, message in sends)
    return pair.client.stats.packets_sent - before


def test_small_messages_of_different_channels_share_packets(world):
    channels = [tw.Channel(f"lane{n}", [*CARRIERS, UNRELIABLE][n % 3].delivery) for n in range(12)]
    sends = [(f"lane{number % 12}", numbered(number)) for number in range(48)]
    assert packets_to_carry(world, settled(world, *channels), sends) <= 3


@pytest.mark.parametrize("mode", [*CARRIERS, UNRELIABLE], ids=str)
@pytest.mark.parametrize(
    ("limit", "fewest", "most"),
    [({}, 1, 4), ({"max_messages_per_packet": 2}, 10, 16), ({"packet_budget": 220}, 7, 16)],
    ids=["unbounded", "two messages", "three messages' bytes"],
)
def test_a_channel_keeps_to_its_share_of_a_packet(world, mode, limit, fewest, most):
    pair = settled(world, tw.Channel("lane", mode.delivery, **limit))
    sends = [("lane", numbered(number, 60)) for number in range(20)]
    assert fewest <= packets_to_carry(world, pair, sends) <= most


def test_other_channels_use_the_room_that_a_bounded_one_leaves(world):
    names = ["left", "middle", "right"]
    channels = [tw.Channel(name, UNRELIABLE.delivery, max_messages_per_packet=1) for name in names]
    sends = [(names[number % 3], numbered(number)) for number in range(30)]
    assert 10 <= packets_to_carry(world, settled(world, *channels), sends) <= 13


@pytest.mark.parametrize("mode", [*CARRIERS, UNRELIABLE], ids=str)
def test_a_message_larger_than_its_channels_packet_budget_still_goes(world, mode):
    server, client, _ = settled(world, tw.Channel("lane", mode.delivery, packet_budget=100))
    sent = [noise(size) for size in (10, 500, 5000)]
    for message in sent:
        client.send(message, channel="lane")
    assert sorted(world.receive(server, 3), key=len) == sent


def race(world, pair, first, second):
    """Queue 100 KB on each channel, and count what each has carried when one has finished."""
    for channel in (first, second):
        for number in range(100):
            pair.client.send(numbered(number, 1000), channel=channel)

    def counts():
        return [len(world.messages(pair.server, channel)) for channel in (first, second)]

    world.until(lambda: 100 in counts())
    return counts()


@pytest.mark.parametrize("low", CARRIERS, ids=str)
@pytest.mark.parametrize("high", CARRIERS, ids=str)
def test_a_higher_priority_overtakes_what_was_queued_before_it(world, low, high):
    channels = [tw.Channel("bulk", low.delivery), tw.Channel("urgent", high.delivery, priority=1)]
    bulk, urgent = race(world, settled(world, *channels, link=NARROW), "bulk", "urgent")
    assert urgent == 100
    assert bulk < 50


@pytest.mark.parametrize("left", CARRIERS, ids=str)
@pytest.mark.parametrize("right", CARRIERS, ids=str)
def test_equal_priorities_take_turns(world, left, right):
    channels = [tw.Channel("left", left.delivery), tw.Channel("right", right.delivery)]
    assert min(race(world, settled(world, *channels, link=NARROW), "left", "right")) >= 70


@pytest.mark.parametrize("mode", CARRIERS, ids=str)
def test_a_priority_that_fills_the_path_starves_nothing(world, mode):
    channels = [tw.Channel("urgent", mode.delivery, priority=5), tw.Channel("bulk", mode.delivery)]
    server, client, _ = settled(world, *channels, link=NARROW)

    def keep_the_path_full():
        while client.server.queued("urgent") < 100:
            client.send(bytes(1000), channel="urgent")

    def bulk_has_arrived():
        keep_the_path_full()
        return len(world.messages(server, "bulk")) == 2

    world.run(0.3, keep_the_path_full)
    sent = [b"small", noise(20 * KIB)]
    for message in sent:
        client.send(message, channel="bulk")
    world.until(bulk_has_arrived, timeout=15.0)
    assert sorted(world.messages(server, "bulk"), key=len) == sent


@pytest.mark.parametrize("mode", CARRIERS, ids=str)
def test_a_stream_of_small_messages_does_not_starve_a_large_one(world, mode):
    channels = [tw.Channel("chatter", UNRELIABLE.delivery), tw.Channel("maps", mode.delivery)]
    server, client, _ = settled(world, *channels, link=NARROW)
    client.send(noise(100 * KIB), channel="maps")

    def map_has_arrived():
        for _ in range(4):  # twice what the path carries
            client.send(bytes(1000), channel="chatter")
        return world.messages(server, "maps")

    assert world.until(map_has_arrived, timeout=10.0) == [noise(100 * KIB)]


@pytest.mark.parametrize("mode", CARRIERS, ids=str)
def test_small_messages_do_not_wait_for_another_channels_large_one(world, mode):
    link = tw.Link(latency=0.02, bandwidth=500_000)
    _, client, peer = settled(world, tw.Channel("maps", mode.delivery), link=link)
    peer.send(bytes(32 * MIB), channel="maps")
    world.run(0.3)

    def send_the_time():
        peer.send_reliable(world.time())
        peer.send_unreliable(world.time())

    world.run(0.5, send_the_time)
    world.run(0.25)
    timed = zip(world.times(client, tw.Received), world.messages(client), strict=True)
    delays = [arrival - departure for arrival, departure in timed]
    assert len(delays) == 100
    assert max(delays) < 0.25
    received, total = client.server.progress("maps")
    assert 0 < received < total
