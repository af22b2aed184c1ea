"""A peer that holds real keys breaks the rules. The arena checks an honest player's ticks."""

import itertools

import pytest

import tickwire as tw
from proving_ground import CHUNK, HUGE, PING, PLAIN, Arena, memory, wire
from support import KIB, MIB
from tickwire_transports import frames
from tickwire_transports.channels.message import BULK, CONTROL_LANE, FEEDBACK_LANE
from tickwire_transports.settings import (
    RELIABLE,
    RELIABLE_SEQUENCED,
    RELIABLE_UNORDERED,
    UNRELIABLE,
    UNRELIABLE_SEQUENCED,
)
from tickwire_transports.wire import BYTE, varint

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
        with pytest.raises(tw.QueueFull):
            for _ in range(10):
                for _ in range(10_000):
                    assert rogue.peer.send_reliable_unordered(b"") == 1
                arena.step()
        arena.run(0.5)
        assert rogue.peer.connected
        assert rogue.peer.queued("reliable_unordered") == 32_768


def test_a_peer_that_never_reads_costs_its_send_buffer_and_no_more(transport):
    config = tw.Config(max_message_size=64 * KIB, send_buffer=256 * KIB)
    with Arena(transport, config=config) as arena:
        rogue = arena.rogue(window=2 * KIB)

        def broadcast():
            arena.server.send_reliable_unordered(bytes(30 * KIB), exclude=arena.peer)

        with memory() as used:
            assert arena.expel(rogue, 1, broadcast) is tw.Reason.TOO_SLOW
        assert used.peak < 2 * config.send_buffer
