"""Cutting a packet into PIECE frames, and joining them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import noise
from tickwire_transports.packet.pieces import Joiner, cut
from tickwire_transports.packet_kinds import DATA
from tickwire_transports.wire import BYTE, Malformed, Reader


def packet_of(size):
    return BYTE[DATA] + noise(size - 1)


def add(joiner, frame):
    return joiner.add(Reader(frame, 1))


@given(st.integers(513, 9000), st.integers(0, 2**61), st.randoms())
def test_pieces_fit_and_join_in_any_order(size, number, rng):
    pieces = cut(packet_of(size), number, 486)
    assert max(map(len, pieces)) == 486
    rng.shuffle(pieces)
    joiner = Joiner()
    assert [add(joiner, each) for each in pieces] == [b""] * (len(pieces) - 1) + [packet_of(size)]


def test_only_the_latest_incomplete_packets_are_kept():
    joiner = Joiner()
    halves = [cut(packet_of(600), number, 486) for number in range(100)]
    for first, _ in halves:
        add(joiner, first)
    assert [bool(add(joiner, last)) for _, last in halves[:82:-1]] == [True] * 16 + [False]


@pytest.mark.parametrize(
    "frames",
    [
        [b"\0\1\x0c"],
        [b"\2\2\x0c"],
        [b"\0\x21\x0c"],
        [b"\0\2"],
        [b"\0\2\x0c", b"\1\3\x0c"],
        [b"\0\3" + bytes(5000), b"\1\3" + bytes(5000)],
        [b"\0\2\x04", b"\1\2\x04"],
    ],
    ids=["single", "outside", "too-many", "empty", "disagreeing", "too-long", "unprotected"],
)
def test_bad_pieces_break_the_protocol(frames):
    joiner = Joiner()
    *before, last = [b"\x0c\7" + frame for frame in frames]
    for frame in before:
        add(joiner, frame)
    with pytest.raises(Malformed):
        add(joiner, last)
