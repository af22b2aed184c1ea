"""A peer that holds real keys breaks the rules. The arena checks an honest player's ticks."""

import itertools
import zlib
from contextlib import suppress

import msgspec
import pytest
from proving_ground import Arena, memory, wire

import tickwire as tw
from support import KIB, MIB, numbered
from tickwire_transports import frames
from tickwire_transports.channels.message import BULK, CONTROL_LANE, FEEDBACK_LANE
from tickwire_transports.packet.protection import DATA, FIRST_NUMBER, HAS_ACKS
from tickwire_transports.settings import (
    RELIABLE,
    RELIABLE_SEQUENCED,
    RELIABLE_UNORDERED,
    UNRELIABLE,
    UNRELIABLE_SEQUENCED,
)
from tickwire_transports.wire import BYTE, varint

HUGE = (1 << 62) - 1
PLAIN = 4  # the tag of a plain value
TYPED = 8  # and that of a schema's first type
REQUEST = 1
DECLARED = 5  # the number of a schema's first channel
CHUNK = bytes(1000)
PING = BYTE[frames.PING]


@pytest.fixture
def arena(transport):
    with Arena(transport) as arena:
        yield arena


def acks(*numbers):
    return BYTE[len(numbers) // 2] + b"".join(map(varint, (0, *numbers)))


def send_large(arena, rogue, lane, data, tag=0, number=0, before=0):
    """Ask for credit and send one message in fragments, as an honest peer would."""
    rogue.say(wire.frame(frames.WANT, lane, before + len(data) + 64))
    arena.step()
    for index, start in enumerate(range(0, len(data), 8000)):
        header = wire.frame(frames.FRAGMENT, lane, number, len(data), tag << 2, 8000, index)
        rogue.say(header + data[start : start + 8000])


VIOLATIONS = {
    "an unknown frame": b"\x3f",
    "a frame cut short": wire.messages(RELIABLE, 0, [b"whole"])[:-1],
    "more messages announced than sent": wire.frame(frames.MESSAGES, UNRELIABLE, 0, HUGE),
    "a message longer than its packet": wire.frame(frames.MESSAGES, RELIABLE, 0, 1, HUGE, 0),
    "a size over the limit": wire.fragment(RELIABLE, 0, 33 * MIB, 0, CHUNK),
    "a size without credit": wire.fragment(RELIABLE, 0, 31 * MIB, 0, CHUNK),
    "an unreliable size over the limit": wire.fragment(UNRELIABLE, 0, 70 * KIB, 0, CHUNK),
    "a fragment past its message": wire.fragment(RELIABLE, 0, 2000, HUGE, CHUNK),
    "tiny fragments": wire.fragment(RELIABLE, 0, 2000, 0, b"x"),
    "fragments that disagree": b"".join(
        wire.fragment(RELIABLE, 0, size, 0, CHUNK[:200]) for size in (2000, 3000)
    ),
    "a channel that does not exist": wire.messages(60, 0, [b""]),
    "a bulk lane that does not exist": wire.messages(RELIABLE + BULK, 0, [b""]),
    "messages on the control lane": wire.messages(FEEDBACK_LANE, 0, [b""]),
    "a second greeting": wire.messages(CONTROL_LANE, 1, [b"again"]),
    "credit for an unused lane": wire.frame(frames.CREDIT, RELIABLE_SEQUENCED, HUGE),
    "credit for the control lane": wire.frame(frames.CREDIT, FEEDBACK_LANE, HUGE),
    "a want beyond any message": wire.frame(frames.WANT, RELIABLE, HUGE),
    "a want on an unreliable lane": wire.frame(frames.WANT, UNRELIABLE, 1),
    "a want for the greeting": wire.frame(frames.WANT, CONTROL_LANE, MIB),
    "a confirmation of what was not sent": wire.frame(frames.CONFIRM, CONTROL_LANE, 1000),
    "an undeclared type": wire.messages(RELIABLE, 0, [b"\xc0"], tag=400),
    "a request without a number": wire.messages(RELIABLE, 0, [b""], tag=1),
    "deep nesting": wire.messages(RELIABLE, 0, [b"\x91" * 8000 + b"\0"], tag=PLAIN),
    "an array that is only announced": wire.messages(RELIABLE, 0, [b"\xdd\xff\xff\xff\xff"], PLAIN),
}


def test_each_broken_rule_ends_that_connection_at_once(arena):
    for name, body in VIOLATIONS.items():
        rogue = arena.rogue()
        with memory() as used:
            rogue.say(body)
            assert arena.expel(rogue, within=0.1) is tw.Reason.PROTOCOL_ERROR, name
        assert used.peak < 256 * KIB, name
        arena.step()
        assert rogue.close_reason.reason is tw.Reason.PROTOCOL_ERROR, name
        arena.rogues.clear()
    assert arena.flooded == 0


@pytest.mark.parametrize(
    "block",
    [acks(FIRST_NUMBER + 5000, 0), acks(HUGE, HUGE), acks(5, 6), acks(5, 0, HUGE, 0), b"\xff\0"],
    ids=["ahead", "everything", "before the first", "a huge gap", "cut short"],
)
def test_acknowledging_what_was_not_sent_ends_the_connection(arena, block):
    rogue = arena.rogue()
    rogue.say(block, DATA | HAS_ACKS)
    assert arena.expel(rogue, within=0.1) is tw.Reason.PROTOCOL_ERROR


def test_a_message_before_the_login_never_reaches_the_game(arena):
    for body in (
        wire.messages(UNRELIABLE, 0, [b"early"]),
        wire.frame(frames.WANT, RELIABLE, MIB),
        wire.fragment(CONTROL_LANE, 0, MIB, 0, CHUNK),
    ):
        rogue = arena.secured()
        rogue.say(body)
        assert arena.until(lambda r=rogue: r.close_reason, 0.2).reason is tw.Reason.PROTOCOL_ERROR
    assert (arena.flooded, arena.server.peers) == (0, [arena.peer])


def test_a_login_that_never_finishes_is_dropped_however_lively(transport):
    with Arena(transport, config=tw.Config(connect_timeout=1.0)) as arena:
        rogue = arena.secured()
        rogue.say(wire.fragment(CONTROL_LANE, 0, 4000, 0, CHUNK))
        arena.run(1.1, lambda: rogue.say(PING))
        assert rogue.close_reason.reason is tw.Reason.TIMEOUT
        assert arena.server.peers == [arena.peer]


def test_a_peer_with_an_absurd_size_limit_costs_the_others_no_broadcast(arena):
    rogue = arena.rogue(max_message_size=1)
    with pytest.raises(tw.MessageTooLarge, match="other end"):
        rogue.peer.send_reliable(bytes(100))
    assert arena.server.send_reliable(numbered(arena.last_tick())) == 1
    assert arena.expel(rogue, within=0.1) is tw.Reason.PROTOCOL_ERROR


class Order(msgspec.Struct):
    pass


def test_a_message_that_only_the_server_may_send_is_refused_from_a_client(transport):
    schema = tw.Schema("orders", messages=[tw.MessageType(Order, sender="server")])
    with Arena(transport, schema) as arena:
        for role in (0, REQUEST):
            rogue = arena.rogue()
            keyed = wire.frame(frames.MESSAGES, RELIABLE, 0, 1, 1, (TYPED | role) << 2 | 1, 0)
            rogue.say(keyed + b"\x80")
            assert arena.expel(rogue, within=0.1) is tw.Reason.PROTOCOL_ERROR
            arena.step()
            assert "Order message came from the client" in rogue.close_reason.detail
        assert arena.flooded == 0
        assert not arena.events(arena.server, tw.Requested)


def test_a_goodbye_cannot_steer_the_terminal(arena):
    rogue = arena.rogue()
    text = b"\x1b[2J\r\nforged\xff"
    rogue.say(BYTE[frames.GOODBYE] + b"\xff" + bytes(8) + varint(len(text)) + text)
    assert arena.expel(rogue, within=0.1) is tw.Reason.CLOSED_BY_PEER
    assert arena.events(arena.server, tw.Disconnected)[0].detail.isprintable()


# Room that is asked for, and not used.


def sit_on_a_grant(arena, size=32 * MIB):
    rogue = arena.rogue()
    rogue.say(wire.frame(frames.WANT, RELIABLE, size))
    arena.step()
    return rogue


def test_an_announced_size_takes_no_memory_and_is_not_waited_for(transport):
    with Arena(transport, frame=0.5) as arena:
        rogue = sit_on_a_grant(arena)
        with memory() as used:
            rogue.say(wire.fragment(RELIABLE, 0, 31 * MIB, 30_000, CHUNK))
            arena.step()
        assert used.peak < 256 * KIB
        assert arena.expel(rogue, 45, lambda: rogue.say(PING)) is tw.Reason.TOO_SLOW


def test_short_silences_do_not_excuse_sitting_on_a_grant():
    with Arena("rudp", frame=0.5) as arena:
        rogue = sit_on_a_grant(arena)
        turns = itertools.cycle([[rogue]] * 10 + [[]] * 6)

        def come_and_go():
            arena.rogues[:] = next(turns)

        assert arena.expel(rogue, 90, come_and_go) is tw.Reason.TOO_SLOW


def test_a_grant_cannot_be_kept_by_withholding_its_first_message():
    with Arena("rudp", frame=0.5) as arena:
        rogue = sit_on_a_grant(arena, 100 * (8000 + 64))
        for number in range(1, 101):
            rogue.say(wire.messages(RELIABLE, number, [bytes(8000)]))
        assert arena.expel(rogue, 90, lambda: rogue.say(PING)) is tw.Reason.TOO_SLOW


def test_unreliable_messages_that_never_complete_are_forgotten(arena):
    rogue = arena.rogue()
    with memory() as used:
        for number in range(1500):
            rogue.say(wire.fragment(UNRELIABLE, number, 64 * KIB, 1, CHUNK))
            if number % 100 == 0:
                arena.step()
        arena.step()
    assert used.kept < 700 * KIB
    arena.frame = 0.5
    arena.run(6)
    assert rogue.peer.progress("unreliable") is None


# Floods.


@pytest.mark.parametrize("lane", [RELIABLE_UNORDERED, RELIABLE_SEQUENCED])
def test_a_number_far_past_a_missing_one_is_refused(lane):
    """Otherwise the record of which numbers have come would grow for as long as the peer liked."""
    with Arena("rudp") as arena:
        rogue = arena.rogue()
        rogue.say(wire.messages(lane, 1 << 24, [b""]))
        assert arena.expel(rogue, within=0.1) is tw.Reason.PROTOCOL_ERROR


def test_one_poll_does_bounded_work_for_a_flood_of_tiny_messages():
    with Arena("rudp", config=tw.Config(background=False)) as arena:
        rogue = arena.rogue()
        run = wire.messages(UNRELIABLE_SEQUENCED, 0, [b""] * 4000)
        for _ in range(60):
            rogue.say(run)
        arena.step()
        stats = rogue.peer.stats
        assert 0 < stats.messages_received + stats.dropped_on_receive <= 100_000
        assert arena.largest_poll <= 4096 + 8


def test_a_flood_that_outruns_the_game_stops_at_the_receive_buffer(transport):
    config = tw.Config(max_message_size=64 * KIB, receive_buffer=256 * KIB)
    with Arena(transport, config=config) as arena:
        rogue = arena.rogue()
        run = wire.messages(UNRELIABLE, 0, [b"x" * 100] * 80)
        with memory() as used:
            for _ in range(200):
                rogue.say(run)
                arena.net.advance(1e-5)
        assert used.kept < 2 * config.receive_buffer
        assert rogue.peer.stats.dropped_on_receive > 14_000


def test_sending_past_the_credit_ends_the_connection(arena):
    rogue = arena.rogue()
    for number in range(40):
        rogue.say(wire.messages(RELIABLE, number + 1, [bytes(8000)]))
    assert arena.expel(rogue, within=0.1) is tw.Reason.PROTOCOL_ERROR


def test_a_packet_of_challenges_draws_one_answer(arena):
    rogue = arena.secured()
    before = arena.server.stats.packets_sent
    rogue.say((BYTE[frames.CHALLENGE] + bytes(8)) * 900)
    arena.step()
    assert arena.server.stats.packets_sent - before < 10


def test_scattered_packet_numbers_and_ack_ranges_take_bounded_memory(arena):
    rogue = arena.rogue()
    ranges = acks(FIRST_NUMBER, 0, *[2, 0] * 254)
    with memory() as used:
        for count in range(2000):
            rogue.sealer.number += 2
            rogue.say(*((PING, DATA) if count % 50 else (ranges, DATA | HAS_ACKS)))
            if count % 200 == 0:
                arena.step()
        arena.step()
    assert used.kept < 100 * KIB
    assert rogue.peer.connected


def test_receipts_that_were_not_asked_for_mean_nothing(arena):
    rogue = arena.rogue()
    rogue.peer.send_unreliable(b"", receipt="once")
    outcomes = b"".join(varint(outcome) for outcome in (3, 3, 2, *range(4, 250)))
    for _ in range(20):
        rogue.say(BYTE[frames.RECEIPTS] + BYTE[249] + outcomes)
    arena.run(0.2)
    receipts = arena.events(arena.server, tw.Delivered | tw.Unconfirmed)
    assert [event.receipt for event in receipts] == ["once"]


def test_asking_for_receipts_and_never_acknowledging_them_ends_the_connection():
    with Arena("rudp") as arena:
        rogue = arena.rogue()
        rogue.acknowledges = lambda body: False
        run = wire.messages(UNRELIABLE_SEQUENCED, 0, [b""] * 800, receipt=1 << 40)

        def flood():
            for _ in range(10):
                rogue.say(run)

        assert arena.expel(rogue, 2, flood) is tw.Reason.TOO_SLOW


def test_withholding_one_ack_does_not_make_the_sender_remember_all_that_follows():
    config = tw.Config(redundancy=False, retry=tw.RetryPolicy(0.5, 1.0, 3))
    with Arena("rudp", config=config, frame=0.25) as arena:
        rogue = arena.rogue(window=HUGE)
        rogue.acknowledges = lambda body: b"withheld" not in body
        rogue.peer.send_reliable_unordered(b"withheld".ljust(1100))
        sent = 0
        with suppress(tw.QueueFull):
            while rogue.peer.connected and sent < 100_000:
                sent += sum(rogue.peer.send_reliable_unordered(b"") for _ in range(10_000))
                arena.step()
        arena.run(0.5)
        assert not rogue.peer.connected or rogue.peer.queued("reliable_unordered") > 1000


# A peer that does not take what it is sent.


def test_a_peer_that_talks_and_never_acknowledges_is_given_up_on(transport):
    config = tw.Config(retry=tw.RetryPolicy(0.1, 0.2, 5))
    with Arena(transport, config=config) as arena:
        rogue = arena.rogue()
        rogue.acknowledges = lambda body: False
        rogue.peer.send_reliable(b"anyone there?")
        assert arena.expel(rogue, 1.3, lambda: rogue.say(PING)) is tw.Reason.MAX_RETRIES


def test_a_peer_that_never_reads_costs_its_send_buffer_and_no_more(transport):
    config = tw.Config(max_message_size=64 * KIB, send_buffer=256 * KIB)
    with Arena(transport, config=config) as arena:
        rogue = arena.rogue(window=2 * KIB)

        def broadcast():
            arena.server.send_reliable_unordered(bytes(30 * KIB), exclude=arena.peer)

        with memory() as used:
            assert arena.expel(rogue, 1, broadcast) is tw.Reason.TOO_SLOW
        assert used.peak < 2 * config.send_buffer


# Messages that are cheap to send and dear to read.


def test_compression_cannot_multiply_what_one_poll_returns():
    channel = tw.Channel("packed", tw.Delivery.RELIABLE, pipeline=[tw.Compress()])
    with Arena("rudp", tw.Schema("bombs", channels=[channel])) as arena:
        rogue = arena.rogue()
        bomb = b"\1" + zlib.compress(bytes(4 * MIB), 9, -15)
        for number in range(12):
            rogue.say(wire.messages(DECLARED, number, [bomb]))
        arena.until(lambda: arena.flooded == 12)
        assert arena.largest_poll <= 4


def test_millions_of_empty_lists_are_refused_before_they_are_built():
    with Arena("rudp") as arena:
        rogue = arena.rogue()
        count = 6 * MIB
        send_large(arena, rogue, RELIABLE, b"\xdd" + count.to_bytes(4) + b"\x90" * count, PLAIN)
        assert arena.expel(rogue, within=1) is tw.Reason.PROTOCOL_ERROR


class Chat(msgspec.Struct):
    pass


def test_messages_held_for_their_rate_do_not_keep_a_departed_peer():
    schema = tw.Schema("chatty", messages=[tw.MessageType(Chat, max_rate=5)])
    with Arena("rudp", schema, frame=0.5) as arena:
        rogue = arena.rogue()
        rogue.say(wire.messages(RELIABLE, 0, [b"\x80"] * 1000, tag=TYPED))
        arena.step()
        rogue.say(wire.goodbye())
        assert arena.expel(rogue, within=65) is tw.Reason.CLOSED_BY_PEER


# QUIC streams. A client's own one-way streams are 2, 6, 10 and so on.

STREAM_VIOLATIONS = {
    "streams without end": [(6 + 4 * index, BYTE[RELIABLE]) for index in range(100)],
    "a two-way stream": [(0, BYTE[RELIABLE])],
    "a stream for datagrams": [(6, BYTE[UNRELIABLE])],
    "a frame that is only announced": [(6, BYTE[RELIABLE] + varint(MIB))],
    "an empty frame": [(6, BYTE[RELIABLE] + varint(0))],
    "another lane's frame": [(6, BYTE[RELIABLE] + wire.streamed(wire.messages(1, 0, [b""])))],
    "the end of a stream": [(2, b"", True)],
}


def test_each_misuse_of_a_stream_ends_that_connection_at_once():
    with Arena("quic") as arena:
        for name, writes in STREAM_VIOLATIONS.items():
            rogue = arena.rogue()
            for write in writes:
                rogue.write(*write)
            assert arena.expel(rogue, within=0.2) is tw.Reason.PROTOCOL_ERROR, name


def test_confirming_stream_data_that_never_left_does_not_empty_the_queue_for_ever():
    """Otherwise it would leave the send buffer's books, and pile up inside aioquic."""
    with Arena("quic") as arena:
        rogue = arena.rogue(stream_window=0, window=HUGE)
        for count in range(1, 1500):
            if not rogue.peer.send_reliable(bytes(1100)):
                break
            arena.server.flush()
            rogue.say(wire.frame(frames.CONFIRM, RELIABLE, count))
            if count % 25 == 0:
                arena.step()
        assert count > 500
        assert not rogue.peer.connected or rogue.peer.queued("reliable") > 100


def test_confirming_past_a_hole_in_a_stream_ends_the_connection():
    """aioquic keeps all that follows a piece of stream until that piece is acknowledged."""
    with Arena("quic") as arena:
        rogue = arena.rogue(window=HUGE)
        hear = rogue.quic.receive_datagram
        rogue.quic.receive_datagram = lambda data, *rest: 700 < len(data) < 900 or hear(data, *rest)
        counts = itertools.count(1)

        def send_and_confirm():
            count = next(counts)
            rogue.peer.send_reliable(bytes(700 if count == 1 else 1100))
            arena.server.flush()
            rogue.say(wire.frame(frames.CONFIRM, RELIABLE, count))

        assert arena.expel(rogue, 20, send_and_confirm) is tw.Reason.PROTOCOL_ERROR
        assert "never arrives" in arena.events(arena.server, tw.Disconnected)[-1].detail


def test_a_peer_that_never_acknowledges_quic_packets_is_given_up_on():
    """aioquic keeps a record of each packet that it sends, acks included, until it is answered."""
    with Arena("quic", frame=0.25) as arena:
        rogue = arena.rogue()
        rogue.hears_quic = False
        assert arena.expel(rogue, 45, lambda: rogue.quic.send_ping(0)) is tw.Reason.MAX_RETRIES
