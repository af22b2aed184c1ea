import collections
import dataclasses
import datetime
import enum
import tracemalloc

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tickwire as tw
from tickwire._schema.values import (
    MAX_CONTAINERS,
    MAX_DEPTH,
    MAX_VALUES,
    check_shape,
    decode_plain,
    encode_plain,
)

scalars = (
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats(allow_nan=False)
    | st.text()
    | st.binary()
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(scalars, inner, max_size=3),
    max_leaves=20,
)


def nested(depth, wrap=lambda value: [value]):
    value = 0
    for _ in range(depth):
        value = wrap(value)
    return value


@given(values)
def test_plain_values_round_trip_and_no_part_of_one_passes(value):
    data = encode_plain(value)
    assert decode_plain(data) == value
    for wrong in (data[:-1], data[: len(data) // 2], data + b"\0"):
        with pytest.raises(ValueError, match=r"cut short|after its end"):
            decode_plain(wrong)


@pytest.mark.parametrize("size", [0, 15, 16, 31, 32, 255, 256, 65535, 65536])
def test_every_length_form_round_trips(size):
    value = ["x" * size, bytes(size), [None] * size, dict.fromkeys(range(size))]
    assert decode_plain(encode_plain(value)) == value


def test_subclasses_arrive_as_their_plain_types():
    value = collections.defaultdict(list)
    value[1, (2, 3)] = collections.namedtuple("Point", "x y")(1, 2)
    value["enum"] = enum.IntEnum("Team", "RED").RED
    value["sub"] = [type("Sub", (type(one),), {})(one) for one in (1.5, 7, "x", b"y")]
    value["buffers"] = [bytearray(b"a"), memoryview(b"b")]
    assert decode_plain(encode_plain(value)) == {
        (1, (2, 3)): [1, 2],
        "enum": 1,
        "sub": [1.5, 7, "x", b"y"],
        "buffers": [b"a", b"b"],
    }


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (frozenset([1]), "frozenset is not"),
        (msgspec.defstruct("Move", [], frozen=True)(), "Move is not"),
        (dataclasses.make_dataclass("Move", [], frozen=True)(), "Move is not"),
        (datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC), "datetime is not"),
        (enum.Enum("Team", "RED").RED, "Team is not"),
        (2**64, "64 bits"),
        (-(2**63) - 1, "64 bits"),
        ("\ud800", "surrogate"),
    ],
    ids=ascii,
)
def test_anything_else_is_refused_wherever_it_is(value, cause):
    for message in (value, {"a": [(value,)]}, {value: 1}, {(1, value): 1}):
        with pytest.raises(tw.UnknownMessage, match=cause):
            encode_plain(message)


def test_a_cycle_is_refused():
    value = {}
    value["a"] = value["b"] = [value]
    with pytest.raises(tw.UnknownMessage, match="contains itself"):
        encode_plain(value)


@pytest.mark.parametrize("wrap", [lambda value: [value], lambda value: {"k": value}])
def test_both_ends_agree_on_the_deepest_nesting(wrap):
    assert decode_plain(encode_plain(nested(MAX_DEPTH, wrap))) == nested(MAX_DEPTH, wrap)
    with pytest.raises(tw.UnknownMessage, match="nested"):
        encode_plain(nested(MAX_DEPTH + 1, wrap))
    with pytest.raises(ValueError, match="nested"):
        decode_plain(msgspec.msgpack.encode(nested(MAX_DEPTH + 1, wrap)))


@pytest.mark.parametrize("size", [0, 1, 2, 3, 4, 8, 16, 256, 65536])
def test_extensions_pass_only_where_they_are_allowed(size):
    data = msgspec.msgpack.encode([msgspec.msgpack.Ext(5, bytes(size)), 1])
    check_shape(data, True)
    with pytest.raises(ValueError, match="extension"):
        decode_plain(data)


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(b"\x91" * 1_000_000, id="deep"),
        pytest.param(b"\xdd\xff\xff\xff\xff", id="long array"),
        pytest.param(b"\xdf\x7f\xff\xff\xff", id="long map"),
        pytest.param(b"\xc6\xff\xff\xff\xff", id="long bytes"),
        pytest.param(b"\xdc\x07\xd0" * 90 + bytes(2000), id="arrays that claim the same bytes"),
        pytest.param(b"\xd6\xff\0\0\0\0", id="timestamp"),
        pytest.param(b"\x81\x80\x01", id="dict as key"),
        pytest.param(b"\xa1\xff", id="not UTF-8"),
        pytest.param(b"\xc1", id="reserved"),
    ],
)
def test_invalid_data_is_refused_without_taking_memory(data):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="not a valid plain value"):
            decode_plain(data)
        assert tracemalloc.get_traced_memory()[1] < 100_000
    finally:
        tracemalloc.stop()


@given(st.binary(max_size=12))
def test_any_bytes_are_refused_or_give_a_value_that_can_be_sent_on(rest):
    for first in range(0x7F, 0xE1):
        try:
            value = decode_plain(bytes([first]) + rest)
        except ValueError:
            continue
        assert repr(decode_plain(encode_plain(value))) == repr(value)


def test_too_many_lists_are_refused_by_the_sender_as_by_the_receiver():
    with pytest.raises(tw.UnknownMessage, match="1,000,000 lists and dicts"):
        encode_plain([()] * MAX_CONTAINERS)


def test_too_many_values_are_refused_before_any_is_built():
    with pytest.raises(ValueError, match="5,000,000 values"):
        decode_plain(msgspec.msgpack.encode([0] * (MAX_VALUES + 1)))
