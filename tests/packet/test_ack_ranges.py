"""The record of packets received: its ranges, its ack blocks and its ack timer."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tickwire_transports.pacing.rate import ACK_SPACING
from tickwire_transports.packet.acks import DELAY_UNIT, MAX_ACK_DELAY, AckTracker, read_ranges
from tickwire_transports.wire import NEVER, Malformed, Reader, varint

SMALL, LARGE = 100, 1200


def tracker_with(numbers, arrived=1.0):
    tracker = AckTracker()
    for number in numbers:
        assert tracker.add(number)
        tracker.on_ack_eliciting(number, arrived, SMALL, False, False)
    return tracker


def ranges_in(block):
    """(first, last) of each range, highest first."""
    reader = Reader(block)
    count = reader.byte()
    reader.varint()
    bounds = read_ranges(reader, count)
    assert not reader.more()
    return list(zip(bounds[1::2], bounds[::2], strict=True))


def ranges_of(numbers):
    """The model: the same, worked out from a set."""
    firsts = sorted(number for number in numbers if number - 1 not in numbers)
    lasts = sorted(number for number in numbers if number + 1 not in numbers)
    return list(zip(firsts, lasts, strict=True))[::-1]


def test_with_nothing_received_the_block_is_a_count_of_zero():
    assert AckTracker().write_block(1.0, 1000) == b"\0"


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        ([0, 1, 2], [(0, 2)]),
        ([0, 2], [(2, 2), (0, 0)]),
        ([0, 5, 1], [(5, 5), (0, 1)]),
        ([0, 5, 4], [(4, 5), (0, 0)]),
        ([0, 2, 1], [(0, 2)]),
        ([9, 3, 6], [(9, 9), (6, 6), (3, 3)]),
    ],
)
def test_neighbouring_packets_join_into_ranges(numbers, expected):
    assert ranges_in(tracker_with(numbers).write_block(1.0, 1000)) == expected


@given(st.lists(st.integers(0, 120), min_size=1, max_size=200))
def test_ranges_and_duplicates_agree_with_a_set(numbers):
    tracker, seen = AckTracker(), set()
    for number in numbers:
        is_new = tracker.add(number)
        assert is_new == (number not in seen)
        if is_new:
            tracker.on_ack_eliciting(number, 1.0, SMALL, False, False)
        seen.add(number)
        assert tracker.largest == max(seen)
    assert ranges_in(tracker.write_block(1.0, 1000)) == ranges_of(seen)


@given(st.sets(st.integers(0, 1 << 40), min_size=1, max_size=100), st.integers(25, 400))
def test_a_block_fits_its_room_and_keeps_the_highest_ranges(numbers, room):
    block = tracker_with(numbers).write_block(1.0, room)
    reported = ranges_in(block)
    assert len(block) <= room
    assert reported == ranges_of(numbers)[: len(reported)]


def test_a_block_has_at_most_64_ranges():
    assert len(ranges_in(tracker_with(range(0, 400, 2)).write_block(1.0, 9000))) == 64


def test_packets_below_the_256_remembered_ranges_count_as_replays():
    tracker = tracker_with(range(10, 10 + 3 * 257, 3))
    assert not tracker.add(10)
    assert not tracker.add(5)
    assert tracker.add(14)


def test_each_packet_is_reported_in_four_blocks():
    tracker = tracker_with([0])
    reported = []
    for number in range(2, 8):
        tracker.add(number)
        tracker.on_ack_eliciting(number, 1.0, SMALL, False, False)
        reported.append((0, 0) in ranges_in(tracker.write_block(1.0, 1000)))
        tracker.on_block_sent(1.0)
    assert reported == [True] * 4 + [False] * 2


def test_the_delay_runs_from_the_largest_ack_eliciting_packet():
    tracker = tracker_with([5], arrived=1.0)
    tracker.add(3)
    tracker.on_ack_eliciting(3, 1.01, SMALL, False, False)
    tracker.add(6)
    delay = Reader(tracker.write_block(1.025, 1000), 1).varint() * DELAY_UNIT
    assert delay == pytest.approx(0.025, abs=2 * DELAY_UNIT)


def test_an_ack_is_due_one_delay_after_the_first_packet_that_needs_it():
    tracker = AckTracker()
    tracker.add(0)
    assert tracker.due == NEVER
    for number, arrived in (1, 1.0), (2, 1.03):
        tracker.add(number)
        tracker.on_ack_eliciting(number, arrived, SMALL, False, False)
    assert tracker.due == 1.0 + MAX_ACK_DELAY
    tracker.on_block_sent(1.0)
    assert tracker.due == NEVER


def test_an_urgent_packet_or_the_sixteenth_is_acknowledged_at_once():
    assert tracker_with(range(15)).due > 1.0
    assert tracker_with(range(16)).due <= 1.0
    tracker = AckTracker()
    tracker.add(0)
    tracker.on_ack_eliciting(0, 1.0, SMALL, True, False)
    assert tracker.due <= 1.0


@pytest.mark.parametrize(
    ("count", "fields"), [(1, [3, 4]), (2, [9, 1, 9, 0]), (2, [9, 1, 2, 7]), (2, [9, 1, 2])]
)
def test_ranges_below_zero_or_cut_short_are_malformed(count, fields):
    with pytest.raises(Malformed):
        read_ranges(Reader(b"".join(map(varint, fields))), count)


@pytest.mark.parametrize(("size", "due"), [(SMALL, 0.0), (LARGE, 1.0 + ACK_SPACING)])
def test_only_large_packets_are_made_to_share_a_prompt_ack(size, due):
    tracker = tracker_with([0])
    tracker.on_block_sent(1.0)
    tracker.add(1)
    tracker.on_ack_eliciting(1, 1.001, size, False, True)
    assert tracker.due == due
