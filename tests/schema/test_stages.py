import random
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tickwire as tw
from tickwire._schema.pipeline import Pipeline


class Tag(tw.Stage):
    def __init__(self, tag):
        self.tag = tag
        self.seen = []

    def outgoing(self, data):
        self.seen.append(data)
        return data + self.tag

    def incoming(self, data):
        return data.removesuffix(self.tag)


class Returns(tw.Stage):
    def __init__(self, result):
        self.result = result

    def outgoing(self, data):
        return self.result

    incoming = outgoing


class Wrapped(tw.Stage):
    def incoming(self, data):
        return tw.Compress().incoming(data)


def test_stages_run_in_order_out_and_in_reverse_in():
    pipeline = Pipeline([Tag(b"a"), tw.Stage(), Tag(b"b")])
    assert pipeline.outgoing(b"-") == b"-ab"
    assert pipeline.incoming(b"-ab", 10) == b"-"


def test_each_connection_has_its_own_state():
    stage = Tag(b"a")
    one, other = Pipeline([stage]), Pipeline([stage])
    one.outgoing(b"x")
    assert (one.stages[0].seen, other.stages[0].seen, stage.seen) == ([b"x"], [], [])


def test_none_drops_a_message_but_empty_bytes_do_not():
    pipeline = Pipeline([Tag(b"a"), Returns(None), Tag(b"b")])
    assert (pipeline.outgoing(b"x"), pipeline.incoming(b"x", 10)) == (None, None)
    assert repr(Pipeline([Returns(bytearray())]).outgoing(b"x")) == "b''"


def test_a_stage_that_returns_something_else_is_named():
    with pytest.raises(TypeError, match=r"Returns\.outgoing must return bytes.*not str"):
        Pipeline([Returns("x")]).outgoing(b"")
    with pytest.raises(TypeError, match=r"Returns\.incoming must return bytes.*not int"):
        Pipeline([Returns(3)]).incoming(b"", 10)


@given(st.binary(), st.integers(1, 50))
def test_compress_round_trips_at_exactly_the_limit(piece, repeats):
    data = piece * repeats
    packed = Pipeline([tw.Compress()]).outgoing(data)
    assert len(packed) <= len(data) + 1
    assert Pipeline([tw.Compress()]).incoming(packed, len(data)) == data


def test_compress_shrinks_what_it_can_and_costs_a_byte_otherwise():
    assert len(tw.Compress().outgoing(b"grass " * 1000)) < 100
    assert len(tw.Compress().outgoing(random.Random(0).randbytes(1000))) == 1001


def test_compress_allows_for_what_an_earlier_stage_added():
    pipeline = Pipeline([Tag(b"signature"), tw.Compress()])
    assert pipeline.incoming(pipeline.outgoing(bytes(100)), 100) == bytes(100)


@pytest.mark.parametrize("stage", [tw.Compress(), Wrapped()])
def test_a_message_that_inflates_too_far_costs_about_the_limit(stage):
    bomb = tw.Compress().outgoing(bytes(4 << 20))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="past its limit of 50,000"):
            Pipeline([stage]).incoming(bomb, 50_000)
        assert tracemalloc.get_traced_memory()[1] < 250_000
    finally:
        tracemalloc.stop()


def test_damaged_compressed_data_is_refused():
    packed = tw.Compress().outgoing(b"grass " * 100)
    for data in [*(packed[:end] for end in range(len(packed))), packed + b"x", b"\1\xff", b"\2"]:
        with pytest.raises(ValueError, match=r"(?i)compress"):
            tw.Compress().incoming(data)
