"""Stages on live connections, and what the receiver does with bytes that a stage has spoiled."""

import tracemalloc

import msgspec
import pytest

import tickwire as tw
from support import KIB, MIB, MODES, RELIABLE, UNRELIABLE, noise


class Suffix(tw.Stage):
    """Appends its mark, and insists on finding it last."""

    def __init__(self, mark):
        self.mark = mark

    def outgoing(self, data):
        return bytes(data) + self.mark

    def incoming(self, data):
        if not bytes(data).endswith(self.mark):
            raise ValueError("the mark is missing")
        return data[: -len(self.mark)]


class Counter(tw.Stage):
    """Numbers messages, so it fails unless it sees every one of a connection's, in order."""

    def __init__(self):
        self.sent = 0
        self.received = 0

    def outgoing(self, data):
        self.sent += 1
        return bytes(data) + bytes([self.sent])

    def incoming(self, data):
        self.received += 1
        if data[-1] != self.received:
            raise ValueError("out of step")
        return data[:-1]


class Tap(tw.Stage):
    """Records what passes. A test may set `on_way_out` or `on_way_in` on a connection's copy."""

    changes_wire = False
    on_way_out = on_way_in = bytes

    def __init__(self):
        self.sent = []
        self.received = []

    def outgoing(self, data):
        self.sent.append(bytes(data))
        return self.on_way_out(data)

    def incoming(self, data):
        self.received.append(bytes(data))
        return self.on_way_in(data)


class Note(msgspec.Struct):
    words: str


class Verdict(msgspec.Struct):
    words: str


def schema(*stages, mode=RELIABLE, messages=(), **options):
    channel = tw.Channel("lane", mode.delivery, pipeline=stages, **options)
    return tw.Schema("staged", channels=[channel], messages=messages)


def tap_of(peer):
    (tap,) = [stage for stage in peer.stages("lane") if isinstance(stage, Tap)]
    return tap


def censor(data):
    return None if b"secret" in bytes(data) else data


def explode(data):
    raise ZeroDivisionError("a fault in the stage")


def protocol_errors(world, pair):
    """Both ends' details, once the server has refused what the client sent."""
    events = [world.expect(endpoint, tw.Disconnected) for endpoint in (pair.server, pair.client)]
    assert [event.reason for event in events] == [tw.Reason.PROTOCOL_ERROR] * 2
    assert world.messages(pair.server) == []
    return [event.detail for event in events]


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_stages_run_in_order_on_the_way_out_and_in_reverse_on_the_way_in(world, mode):
    server, client, peer = world.pair(schema(Suffix(b"-a"), Suffix(b"-b"), Tap(), mode=mode))
    client.send(b"core", channel="lane")
    assert world.receive(server, 1) == [b"core"]
    (on_the_wire,) = tap_of(client.server).sent
    assert on_the_wire.endswith(b"core-a-b")
    assert tap_of(peer).received == [on_the_wire]


def test_a_pipeline_sees_only_its_own_channel(world):
    server, client, peer = world.pair(schema(Tap()))
    client.send(b"elsewhere")
    world.receive(server, 1)
    assert tap_of(client.server).sent == tap_of(peer).received == []
    assert list(peer.stages("reliable")) == []
    with pytest.raises(tw.WrongChannel, match="gossip"):
        peer.stages("gossip")


def test_each_connection_has_its_own_copy_even_in_a_broadcast(world):
    originals = Tap(), Counter()
    game = schema(*originals)
    server, early, early_peer = world.pair(game)
    server.send("first", channel="lane")
    _, late, late_peer = world.join(server, schema=game)
    server.send("second", channel="lane")
    assert world.receive(early, 2) == ["first", "second"]
    assert world.receive(late, 1) == ["second"]
    assert [len(tap_of(peer).sent) for peer in (early_peer, late_peer)] == [2, 1]
    assert [peer.stages("lane")[1].sent for peer in (early_peer, late_peer)] == [2, 1]
    assert (originals[0].sent, originals[1].sent) == ([], 0)


def test_a_reliable_channel_shows_a_stage_every_message_once_in_order(world):
    server, client, peer = world.pair(schema(Counter()))
    world.net.link = tw.Link(latency=0.02, jitter=0.01, loss=0.15, duplicate=0.1, reorder=0.2)
    sent = [noise(3000 if number % 10 == 0 else 30, number) for number in range(60)]
    for message in sent:
        client.send(message, channel="lane")
        world.step()
    assert world.receive(server, 60) == sent
    assert peer.stages("lane")[0].received == 60


def test_a_refused_send_never_reaches_a_stage(world):
    game = schema(Counter(), capacity=1, messages=[tw.MessageType(Note, max_size=64)])
    server, client, _ = world.pair(game)
    with pytest.raises(tw.MessageTooLarge):
        client.send(Note("x" * 100), channel="lane")
    client.send(Note("first"), channel="lane")
    with pytest.raises(tw.QueueFull):
        client.send(Note("no room"), channel="lane")
    world.until(lambda: client.server.queued("lane") == 0)
    client.send(Note("second"), channel="lane")
    assert world.receive(server, 2) == [Note("first"), Note("second")]


def test_incoming_stages_run_only_inside_poll(world):
    server, client, peer = world.pair(schema(Tap()))
    client.send(b"waits", channel="lane")
    with world.unpolled(server):
        world.run(0.3)
    assert tap_of(peer).received == []
    world.poll(server)
    assert len(tap_of(peer).received) == 1


def test_a_stage_that_leaves_the_wire_alone_may_be_on_one_end_only(world):
    server = world.listen(schema=schema(Tap(), tw.Compress()))
    _, client, peer = world.join(server, schema=schema(tw.Compress()))
    client.send(b"up", channel="lane")
    peer.send(b"down", channel="lane")
    assert world.receive(server, 1) == [b"up"]
    assert world.receive(client, 1) == [b"down"]
    assert len(tap_of(peer).sent) == len(tap_of(peer).received) == 1


@pytest.mark.parametrize("side", ["outgoing", "incoming"])
def test_a_dropped_message_is_unconfirmed_and_holds_up_nothing(world, side):
    server, client, peer = world.pair(schema(Suffix(b"-a"), Tap(), Suffix(b"-b")))
    if side == "outgoing":
        tap_of(client.server).on_way_out = censor
    else:
        tap_of(peer).on_way_in = censor
    for words in ("before", "secret", "after"):
        client.send(words, channel="lane", receipt=words)
    world.run(1.0)
    assert world.messages(server) == ["before", "after"]
    assert sorted(e.receipt for e in world.events(client, tw.Delivered)) == ["after", "before"]
    assert [e.receipt for e in world.events(client, tw.Unconfirmed)] == ["secret"]


def test_empty_bytes_from_a_stage_are_not_a_drop(world):
    server, client, peer = world.pair(schema(Tap()))
    sender = tap_of(client.server)
    sender.on_way_out = lambda data: b""
    tap_of(peer).on_way_in = lambda data: sender.sent[0]
    client.send("squeezed to nothing", channel="lane")
    assert world.receive(server, 1) == ["squeezed to nothing"]


def test_an_exception_on_the_way_out_reaches_the_caller_and_queues_nothing(world):
    server, client, _ = world.pair(schema(Tap()))
    tap_of(client.server).on_way_out = explode
    with pytest.raises(ZeroDivisionError):
        client.send("lost", channel="lane")
    tap_of(client.server).on_way_out = bytes
    client.send("kept", channel="lane")
    assert world.receive(server, 1) == ["kept"]


@pytest.mark.parametrize("fault", [explode, lambda data: 42], ids=["raises", "returns no bytes"])
def test_a_fault_on_the_way_in_is_a_protocol_error(world, fault):
    pair = world.pair(schema(Tap()))
    tap_of(pair.peer).on_way_in = fault
    pair.client.send("anything", channel="lane")
    protocol_errors(world, pair)


@pytest.mark.parametrize("stages", [(), (tw.Compress(),)], ids=["plain", "compressed"])
def test_a_truncated_message_is_a_protocol_error(world, stages):
    pair = world.pair(schema(*stages, Tap(), messages=[Note]))
    tap_of(pair.client.server).on_way_out = lambda data: data[: len(data) // 2]
    pair.client.send(Note("echo " * 200), channel="lane")
    protocol_errors(world, pair)


def test_the_receiver_enforces_max_size_itself(world):
    pair = world.pair(schema(Tap(), messages=[tw.MessageType(Note, channel="lane", max_size=64)]))
    short, long = msgspec.msgpack.encode("short"), msgspec.msgpack.encode("long" * 100)
    tap_of(pair.client.server).on_way_out = lambda data: bytes(data).replace(short, long)
    pair.client.send(Note("short"))
    assert all("Note" in detail for detail in protocol_errors(world, pair))


@pytest.mark.parametrize("mode", [RELIABLE, UNRELIABLE], ids=str)
def test_compress_shrinks_what_repeats_and_carries_what_does_not(world, mode):
    server, client, _ = world.pair(schema(tw.Compress(), mode=mode))
    sent = [b"", b"x", noise(2 * KIB), b"wall" * (15 * KIB)]
    before = client.server.stats.bytes_sent
    for message in sent:
        client.send(message, channel="lane")
    assert sorted(world.receive(server, 4), key=len) == sent
    assert client.server.stats.bytes_sent - before < 6 * KIB


def test_a_compressed_message_decodes_without_those_before_it(world):
    server, client, _ = world.pair(schema(tw.Compress(), Tap(), mode=UNRELIABLE))
    tap_of(client.server).on_way_out = lambda data: None
    client.send("echo " * 100, channel="lane")
    tap_of(client.server).on_way_out = bytes
    client.send("echo " * 101, channel="lane")
    assert world.receive(server, 1) == ["echo " * 101]


@pytest.mark.parametrize("mode", [RELIABLE, UNRELIABLE], ids=str)
def test_a_message_at_the_size_limit_passes_compress_whatever_it_holds(world, mode):
    config = tw.Config(max_message_size=64 * KIB)
    server, client, _ = world.pair(schema(tw.Compress(), mode=mode), config=config)
    for count, message in enumerate((bytes(64 * KIB), noise(64 * KIB)), 1):
        client.send(message, channel="lane")
        assert world.receive(server, count)[-1] == message


@pytest.mark.parametrize(
    ("mode", "config"),
    [(RELIABLE, tw.Config(max_message_size=64 * KIB)), (UNRELIABLE, None)],
    ids=["max_message_size", "the unreliable limit"],
)
def test_a_message_that_inflates_past_its_limit_costs_no_more_than_the_limit(world, mode, config):
    pair = world.pair(schema(Tap(), tw.Compress(), mode=mode), server_config=config)
    tap_of(pair.client.server).on_way_out = lambda data: bytes(data) + bytes(8 * MIB)
    pair.client.send(b"swells", channel="lane")
    tracemalloc.start()
    try:
        world.expect(pair.server, tw.Disconnected)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    protocol_errors(world, pair)
    assert peak < MIB  # 64 KiB, zlib's state and both endpoints' packets
