"""Each of the five deliveries keeps its promise."""

import pytest

import tickwire as tw
from support import (
    MODES,
    RELIABLE,
    RELIABLE_SEQUENCED,
    RELIABLE_UNORDERED,
    UNRELIABLE,
    UNRELIABLE_SEQUENCED,
    check_promise,
    number_of,
    numbered,
)

every_mode = pytest.mark.parametrize("mode", MODES, ids=str)
keyed_modes = pytest.mark.parametrize("mode", [mode for mode in MODES if mode.keyed], ids=str)

BAD_LINKS = {
    "lossy": {"latency": 0.03, "loss": 0.2},
    "bursty": {"latency": 0.03, "jitter": 0.01, "loss": 0.1, "burst": 5},
    "shuffled": {"latency": 0.05, "jitter": 0.04, "reorder": 0.3, "duplicate": 0.3, "loss": 0.02},
}


@every_mode
def test_a_clean_path_delivers_everything_on_the_modes_own_channel(world, mode):
    server, client, peer = world.pair()
    sent = [numbered(n, 20) for n in range(200)]
    for message in sent:
        assert mode.send(client, message) == mode.send(peer, message) == 1
    world.run(1)
    for receiver, source in ((server, peer), (client, client.server)):
        assert sorted(world.messages(receiver)) == sent
        check_promise(mode, sent, world.messages(receiver))
        origins = {(e.peer, e.channel) for e in world.events(receiver, tw.Received)}
        assert origins == {(source, mode.name)}


@every_mode
@pytest.mark.parametrize("link", BAD_LINKS)
def test_a_mode_keeps_its_promise_both_ways_on_a_bad_path(world, mode, link):
    server, client, peer = world.pair()
    world.net.link = tw.Link(**BAD_LINKS[link])
    sent = [numbered(n, 2500 if n % 25 == 10 else 30) for n in range(100)]
    for message in sent:
        mode.send(client, message)
        mode.send(peer, message)
        world.step()
    world.until(lambda: not peer.queued(mode.name) and not client.server.queued(mode.name))
    world.run(1)
    for receiver in (server, client):
        check_promise(mode, sent, world.messages(receiver))
        assert world.count(receiver) >= 10
        assert not world.events(receiver, tw.Disconnected)


def test_all_modes_keep_their_promises_side_by_side(world, direction):
    sender, receiver = world.pair().way(direction)
    world.net.link = tw.Link(latency=0.04, jitter=0.02, loss=0.1, duplicate=0.1, reorder=0.1)
    sent = [numbered(n, 4 + n * 37 % 400) for n in range(120)]
    for message in sent:
        for mode in MODES:
            mode.send(sender, message)
        world.step()
    world.until(lambda: not any(sender.queued(mode.name) for mode in MODES))
    world.run(1)
    for mode in MODES:
        assert world.messages(receiver, mode.name)
        check_promise(mode, sent, world.messages(receiver, mode.name))


def lose_one(world, mode, client, message, **options):
    with world.blackout():
        mode.send(client, message, **options)
        client.flush()


@every_mode
def test_only_a_reliable_mode_resends_a_lost_message(world, mode):
    server, client, _ = world.pair()
    world.run(0.5)
    lose_one(world, mode, client, b"lost")
    world.run(3)
    assert world.messages(server) == ([b"lost"] if mode.reliable else [])


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        (RELIABLE, [b"first", b"second"]),
        (RELIABLE_UNORDERED, [b"second", b"first"]),
        (RELIABLE_SEQUENCED, [b"second"]),
        (UNRELIABLE, [b"second"]),
        (UNRELIABLE_SEQUENCED, [b"second"]),
    ],
    ids=[mode.name for mode in MODES],
)
def test_only_reliable_waits_for_an_earlier_message(world, mode, expected):
    server, client, _ = world.pair(config=tw.Config(redundancy=False))
    world.run(0.5)
    lose_one(world, mode, client, b"first")
    mode.send(client, b"second")
    world.run(3)
    assert world.messages(server) == expected


def test_a_loss_on_one_channel_holds_up_no_other(world):
    server, client, _ = world.pair(config=tw.Config(redundancy=False))
    world.run(0.5)
    lose_one(world, RELIABLE, client, "reliable")
    for mode in MODES[1:]:
        mode.send(client, mode.name)
    assert world.receive(server, len(MODES))[-1] == "reliable"


@keyed_modes
def test_each_key_has_an_order_of_its_own(world, direction, mode):
    sender, receiver = world.pair().way(direction)
    world.net.link = tw.Link(latency=0.04, jitter=0.03, loss=0.15, duplicate=0.1, reorder=0.3)
    sent = [numbered(n) for n in range(160)]
    for n, message in enumerate(sent):
        mode.send(sender, message, key=n % 8)
        if n % 2:
            world.step()
    world.until(lambda: not sender.queued(mode.name))
    world.run(1)
    arrived = world.messages(receiver)
    for key in range(8):
        of_key = [message for message in arrived if number_of(message) % 8 == key]
        assert of_key
        check_promise(mode, sent[key::8], of_key)
    assert arrived != sorted(arrived), "one key must be able to overtake another"


@keyed_modes
def test_a_newer_message_replaces_an_unsent_one_with_the_same_key(world, mode):
    server, client, _ = world.pair()
    for value in range(50):
        for key in (1, 2):
            mode.send(client, [key, value], key=key)
    assert client.server.queued(mode.name) == 2
    world.run(1)
    assert sorted(world.messages(server)) == [[1, 49], [2, 49]]


def test_a_lost_key_is_not_superseded_by_another_key(world):
    server, client, _ = world.pair()
    world.run(0.5)
    lose_one(world, RELIABLE_SEQUENCED, client, "door", key=1)
    client.send_reliable_sequenced("lamp", key=2)
    client.send_reliable_sequenced("no key")
    assert sorted(world.receive(server, 3)) == ["door", "lamp", "no key"]


@keyed_modes
def test_an_endless_supply_of_keys_keeps_working(world, mode):
    server, client, _ = world.pair()
    keys = [n * 1_000_003 for n in range(6000)]
    for start in range(0, len(keys), 200):
        for key in keys[start : start + 200]:
            mode.send(client, key, key=key)
        world.step()
    assert sorted(world.receive(server, len(keys))) == keys
    mode.send(client, "the first key again", key=0)
    assert world.receive(server, len(keys) + 1)[-1] == "the first key again"


@keyed_modes
def test_a_key_that_is_no_int_is_refused_at_the_call(world, mode):
    server, client, _ = world.pair()
    with pytest.raises(tw.UnknownMessage, match="key"):
        mode.send(client, b"refused", key="hero")
    mode.send(client, b"accepted", key=7)
    world.run(0.5)
    assert world.messages(server) == [b"accepted"]


def test_send_is_reliable_where_no_schema_says_otherwise(world):
    server, client, _ = world.pair()
    assert client.send({"say": "hello"}) == 1
    event = world.expect(server, tw.Received)
    assert (event.message, event.channel) == ({"say": "hello"}, "reliable")


def test_a_channel_must_exist_and_match_the_method(world):
    server, client, _ = world.pair()
    with pytest.raises(tw.WrongChannel, match="nowhere"):
        client.send_reliable(b"refused", channel="nowhere")
    with pytest.raises(tw.WrongChannel):
        client.send_reliable(b"refused", channel="unreliable")
    client.send_reliable(b"one", channel="reliable")
    client.send(b"two", channel="unreliable")
    world.run(0.5)
    assert world.messages(server, "reliable") == [b"one"]
    assert world.messages(server, "unreliable") == [b"two"]
