"""Which unreliable messages are dropped when the path has no room for all of them."""

import random
from collections import Counter, defaultdict
from itertools import count

import pytest

import tickwire as tw
from support import number_of, numbered

SLOW = tw.Link(bandwidth=30_000)


def schema(delivery, **options):
    return tw.Schema("stale", channels=[tw.Channel("state", delivery, **options)])


def slow_pair(world, game=None):
    world.frame = 1 / 30
    pair = world.pair(game)
    world.hosts[pair.client].downlink = SLOW
    return pair


def test_unkeyed_state_gives_way_a_whole_flush_at_a_time(world):
    _, client, peer = slow_pair(world)
    flushes = count()

    def flush():
        number = next(flushes)
        for _ in range(5):
            peer.send_unreliable_sequenced(numbered(number, 700))

    world.run(6, flush)
    last = next(flushes) - 1
    world.run(0.4)
    arrived = Counter(map(number_of, world.messages(client)))
    assert set(arrived.values()) == {5}
    assert len(arrived) < last / 2
    assert last in arrived
    assert peer.stats.dropped_on_send == 5 * (last + 1 - len(arrived))


def test_keys_take_turns_beside_unkeyed_state(world):
    _, client, peer = slow_pair(world)

    def flush():
        peer.send_unreliable_sequenced(numbered(999, 300))
        for key in range(20):
            peer.send_unreliable_sequenced(numbered(key, 300), key)

    world.run(5, flush)  # the first burst overflows so slow a line
    world.forget(client)
    world.run(4, flush)
    arrived = Counter(map(number_of, world.messages(client)))
    assert arrived.pop(999) >= 0.7 * arrived[10]
    assert len(arrived) == 20
    assert min(arrived.values()) > 0.7 * max(arrived.values())


@pytest.mark.parametrize("seed", range(4))
def test_state_keeps_its_order_however_keyed_and_unkeyed_messages_mix(world, seed):
    _, client, peer = slow_pair(world)
    rng, keys = random.Random(seed), []

    def flush():
        for _ in range(rng.randrange(8)):
            keys.append(rng.choice([None, None, *range(4)]))
            size = rng.choice([20, 600, 1000, 3000])
            peer.send_unreliable_sequenced(numbered(len(keys) - 1, size), keys[-1])

    world.run(10, flush)
    arrived = defaultdict(list)
    for number in map(number_of, world.messages(client)):
        arrived[keys[number]].append(number)
    assert len(arrived) == 5
    assert arrived == {key: sorted(numbers) for key, numbers in arrived.items()}
    assert peer.stats.dropped_on_send > 100


def test_nothing_gives_way_on_a_path_with_room(world):
    world.net.link = tw.Link(latency=0.1, jitter=0.02)
    world.frame = 1 / 60
    _, client, peer = world.pair()
    world.run(4, lambda: [peer.send_unreliable_sequenced(bytes(1000)) for _ in range(3)])
    world.run(0.5)
    assert (peer.stats.dropped_on_send, world.count(client)) == (0, peer.stats.messages_sent)


@pytest.mark.parametrize("overflow", [tw.Overflow.DROP_OLDEST, tw.Overflow.DROP_NEWEST])
@pytest.mark.parametrize("max_age", [0.2, 1.5])
def test_max_age_bounds_how_long_a_message_is_held_back(world, max_age, overflow):
    delivery = tw.Delivery.UNRELIABLE
    if overflow is tw.Overflow.DROP_NEWEST:  # which also keeps a flush from giving way
        delivery = tw.Delivery.UNRELIABLE_SEQUENCED
    _, client, peer = slow_pair(world, schema(delivery, max_age=max_age, overflow=overflow))
    sent_at = {}

    def flush():
        for _ in range(3):
            message = numbered(len(sent_at), 1000)
            sent_at[message] = world.time()
            peer.send(message, channel="state")

    world.run(8, flush)
    late = world.delays(client, sent_at)[-30:]
    assert max_age - 0.05 < min(late) <= max(late) < max_age + 0.25
    assert peer.stats.dropped_on_send > 100


def test_max_age_is_the_senders_own_and_only_for_unreliable_channels():
    unreliable = tw.Delivery.UNRELIABLE
    assert schema(unreliable, max_age=0.1).fingerprint == schema(unreliable).fingerprint
    with pytest.raises(tw.ConfigError, match="max_age"):
        schema(tw.Delivery.RELIABLE, max_age=0.1)
    with pytest.raises(tw.ConfigError, match="max_age"):
        schema(unreliable, max_age=0)
