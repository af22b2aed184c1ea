"""A broadcast reaches every peer or none, and the sender's own limits are blamed on nobody."""

import threading
import zlib
from contextlib import suppress

import msgspec
import pytest

import tickwire as tw
from support import KIB, MIB, RELIABLE, UNRELIABLE, check_sentence, noise, numbered, tight
from tickwire._engine.rates import SendRates


class Blob(msgspec.Struct):
    data: bytes


class Numbering(tw.Stage):
    """Fails at the other end unless that gets every message that has passed here."""

    fault = None

    def __init__(self):
        self.sent = self.received = 0

    def outgoing(self, data):
        if self.fault:
            return self.fault(data)
        self.sent += 1
        return data + bytes([self.sent])

    def incoming(self, data):
        self.received += 1
        assert data[-1] == self.received
        return data[:-1]


class Reverse(tw.Stage):
    def outgoing(self, data):
        return data[::-1]

    incoming = outgoing


class Watcher(tw.Stage):
    changes_wire = False


def explode(data):
    raise ZeroDivisionError("a secret")


def interrupt(data):
    raise KeyboardInterrupt


def swell(data):
    return bytes(MIB)


def party(world, players, *stages, mode=RELIABLE, **settings):
    schema = tw.Schema("party", channels=[tw.Channel("lane", mode.delivery, pipeline=stages)])
    server = world.listen(schema=schema, config=tight(**settings))
    return server, [world.join(server, schema=schema) for _ in range(players)]


def fill(send, size):
    """Send distinct messages until one is refused, and return the others."""
    sent = []
    with suppress(tw.QueueFull):
        for number in range(10_000):
            send(message := numbered(number, size))
            sent.append(message)
        pytest.fail("nothing was refused")
    return sent


@pytest.mark.parametrize("receipt", [None, "map"])
@pytest.mark.parametrize("stages", [(), (tw.Compress(),), (Watcher(), tw.Compress(), Watcher())])
def test_shared_bytes_count_once(world, stages, receipt):
    server, pairs = party(world, 5, *stages, total_buffer=128 * KIB)
    sent = [noise(40_000, n) for n in range(3)]
    assert [server.send(each, channel="lane", receipt=receipt) for each in sent] == [5] * 3
    with pytest.raises(tw.QueueFull):
        server.send(noise(40_000, 3), channel="lane", receipt=receipt)
    assert [world.receive(pair.client, 3) for pair in pairs] == [sent] * 5
    world.run(0.2)
    assert len(world.events(server, tw.Delivered)) == (15 if receipt else 0)
    assert not world.events(server, tw.Unconfirmed | tw.Disconnected)
    assert server.send(noise(60_000), channel="lane") == 5


def test_equal_results_of_a_games_own_stage_count_once(world):
    server, _ = party(world, 4, Reverse(), total_buffer=256 * KIB)
    assert [server.send(noise(40_000, n), channel="lane") for n in range(3)] == [4] * 3


def test_copies_that_cannot_fit_are_refused_before_any_stage_has_run(world):
    server, pairs = party(world, 4, Numbering(), total_buffer=128 * KIB)
    with pytest.raises(tw.QueueFull):
        server.send(bytes(40_000), channel="lane")
    assert server.send(b"next", channel="lane") == 4
    assert [world.receive(pair.client, 1) for pair in pairs] == [[b"next"]] * 4


def test_a_small_broadcast_passes_while_downloads_fill_the_total_buffer(world):
    server, pairs = party(world, 3, total_buffer=256 * KIB)
    downloads = [fill(pair.peer.send_reliable, 20_000) for pair in pairs]
    assert server.send_reliable(bytes(100)) == 3
    for pair, download in zip(pairs, downloads, strict=True):
        assert world.receive(pair.client, len(download) + 1) == [*download, bytes(100)]


@pytest.mark.parametrize("size", [1000, 8000, 20_000])
def test_broadcasts_that_fill_the_total_buffer_are_refused_whole(world, size):
    server, pairs = party(world, 3, total_buffer=128 * KIB)
    sent = fill(server.send_reliable, size)
    assert sent
    world.until(lambda: not any(pair.peer.stats.queued_bytes for pair in pairs))
    world.step()
    assert [world.messages(pair.client) for pair in pairs] == [sent] * 3
    assert len(server.peers) == 3


@pytest.mark.parametrize("direction", ["up", "down"])
def test_a_few_peers_cannot_take_everyones_share_of_the_total_buffer(world, direction):
    """Up, the hogs' messages are held by a rate limit. Down, the hogs do not poll."""
    schema = tw.Schema("share", messages=[tw.MessageType(Blob, max_rate=0.01)])
    server = world.listen(schema=schema, config=tight(total_buffer=MIB))
    hogs = [world.join(server, schema=schema, config=tight(total_buffer=MIB)) for _ in range(4)]
    with world.unpolled(*(hog.client for hog in hogs)):
        for hog in hogs:
            sender, _ = hog.way(direction)
            for _ in range(2):
                fill(lambda data, sender=sender: sender.send_reliable(Blob(data)), 20_000)
                world.run(0.3)
        for hog in hogs:
            sender, _ = hog.way(direction)
            fill(lambda data, sender=sender: sender.send_reliable(Blob(data)), 20_000)
        sender, receiver = world.join(server, schema=schema).way(direction)
        world.forget(receiver)
        sent = [noise(20_000, n) for n in range(3)]
        for count, message in enumerate(sent, 1):
            assert sender.send_reliable(message) == 1
            assert world.receive(receiver, count, timeout=2) == sent[:count]
            world.run(0.1)


@pytest.mark.parametrize("stages", [(), (Watcher(),)])
@pytest.mark.parametrize("to_all", [True, False])
def test_compress_runs_once_and_leaves_the_endpoint_free(world, monkeypatch, stages, to_all):
    server, pairs = party(world, 3, *stages, tw.Compress())
    compress, free = zlib.compress, []

    def watched(*arguments):
        other = threading.Thread(target=lambda: server.peers)
        other.start()
        other.join(2)
        free.append(not other.is_alive())
        return compress(*arguments)

    monkeypatch.setattr(zlib, "compress", watched)
    level = b"wall" * 10_000
    assert (server if to_all else pairs[0].peer).send(level, channel="lane")
    assert free == [True]
    assert world.receive(pairs[0].client, 1) == [level]


@pytest.mark.parametrize("unlucky", [0, 1, 2])
@pytest.mark.parametrize("fault", [explode, swell])
def test_a_stage_that_fails_for_one_peer_costs_only_that_peer(world, caplog, fault, unlucky):
    server, pairs = party(world, 3, Numbering())
    loser = pairs.pop(unlucky)
    loser.peer.stages("lane")[0].fault = fault
    assert server.send(b"one", channel="lane", receipt=1) == 2
    assert server.send(b"two", channel="lane") == 2
    assert [world.receive(pair.client, 2) for pair in pairs] == [[b"one", b"two"]] * 2
    ending = world.expect(loser.client, tw.Disconnected)
    assert ending.reason is tw.Reason.PROTOCOL_ERROR
    check_sentence(ending.detail)
    assert "'lane'" in ending.detail and "secret" not in ending.detail
    assert [event.peer for event in world.events(server, tw.Unconfirmed)] == [loser.peer]
    assert len([record for record in caplog.records if record.exc_info]) == 1


def test_on_an_unreliable_channel_that_peer_only_misses_the_message(world):
    server, pairs = party(world, 2, Numbering(), mode=UNRELIABLE)
    pairs[1].peer.stages("lane")[0].fault = explode
    assert server.send(b"one", channel="lane") == 1
    assert pairs[1].peer.stats.dropped_on_send == 1
    world.check_talks(pairs[1])


@pytest.mark.parametrize(
    ("fault", "error"),
    [(explode, ZeroDivisionError), (swell, tw.MessageTooLarge)],
)
def test_a_stage_that_fails_for_everyone_raises_and_costs_nobody(world, fault, error):
    server, pairs = party(world, 3, Numbering())
    stages = [pair.peer.stages("lane")[0] for pair in pairs]
    for stage in stages:
        stage.fault = fault
    with pytest.raises(error):
        server.send(b"lost", channel="lane", receipt=1)
    for stage in stages:
        stage.fault = None
    assert server.send(b"kept", channel="lane") == 3
    assert [world.receive(pair.client, 1) for pair in pairs] == [[b"kept"]] * 3
    assert not world.events(server, tw.Unconfirmed)


def test_ctrl_c_in_a_later_peers_stage_leaves_no_hole(world):
    server, (first, second, third) = party(world, 3, Numbering())
    second.peer.stages("lane")[0].fault = interrupt
    with pytest.raises(KeyboardInterrupt):
        server.send(b"one", channel="lane")
    assert world.receive(first.client, 1) == world.receive(third.client, 1) == [b"one"]
    assert world.expect(second.client, tw.Disconnected).reason is tw.Reason.PROTOCOL_ERROR


def test_an_exception_between_two_peers_leaves_no_hole(world, monkeypatch):
    """Rates are interpreted in both builds, so a signal's handler could raise there."""
    schema = tw.Schema("rated", messages=[tw.MessageType(Blob, max_rate=10)])
    server = world.listen(schema=schema)
    first, second, third = (world.join(server, schema=schema) for _ in range(3))
    faults = [lambda _: None, interrupt, lambda _: None]
    monkeypatch.setattr(SendRates, "spend", lambda *_: faults.pop(0)(b""))
    with pytest.raises(KeyboardInterrupt):
        server.send(Blob(b"one"))
    assert world.receive(first.client, 1) == world.receive(third.client, 1) == [Blob(b"one")]
    check_sentence(world.expect(second.client, tw.Disconnected).detail)
