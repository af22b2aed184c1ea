"""Keys that would take quadratic time to put in a dict or set are refused, and no others."""

import decimal
import itertools
import sys
import uuid
from typing import Any

import msgspec
import pytest

import tickwire as tw
from tickwire._schema.codec import Codec, Invalid
from tickwire._schema.schema import layout
from tickwire._schema.values import decode_plain, encode_plain

COUNT = 1000
SAME_HASH = [number * sys.hash_info.modulus for number in range(COUNT)]
# These two numbers have one hash, and so have all the tuples of them.
TUPLES = list(itertools.product((-1, -2), repeat=10))


def ints_on_one_probe_path(size=4096):
    """Small ints, whose hashes all differ. The last of them each pass hundreds of the first."""
    path, slot = [], 1
    while len(path) < size // 2:
        path.append(slot)
        slot = (slot * 5 + 1) % size
    early = set(path[: size // 4])
    taken = set(path)

    def joins_the_path(key):
        slot, perturb = key % size, key
        while perturb and slot in taken:
            perturb >>= 5
            slot = (slot * 5 + perturb + 1) % size
        return not perturb and slot in early

    return path + list(itertools.islice(filter(joins_the_path, itertools.count(size)), 600))


def as_map(keys):
    pairs = b"".join(msgspec.msgpack.encode(key) + b"\0" for key in keys)
    return b"\xde" + len(keys).to_bytes(2, "big") + pairs


def decode_field(annotation, data):
    cls = msgspec.defstruct("Holder", [("field", annotation)], array_like=True)
    codec = Codec(layout(tw.Schema("keys", messages=[cls])), "server", 1 << 20)
    return codec.decode(codec.encode(cls(0), 0, None, None).tag, 0, b"\x91" + data, "client").field


class Cell(msgspec.Struct, frozen=True):
    path: tuple[int, ...]


@pytest.mark.parametrize("keys", [TUPLES, ints_on_one_probe_path()], ids=["tuples", "ints"])
def test_a_plain_dict_is_refused_at_both_ends(keys):
    for data in (as_map(keys), b"\x91" + as_map([*keys, {}])):
        with pytest.raises(ValueError, match="collide"):
            decode_plain(data)
    with pytest.raises(tw.InvalidMessage, match="collide"):
        encode_plain([dict.fromkeys(keys)])


def test_one_slow_key_cannot_be_repeated():
    with pytest.raises(ValueError, match="collide"):
        decode_plain(as_map(TUPLES[:70] + TUPLES[69:70] * 5000))


@pytest.mark.parametrize(
    ("key", "keys"),
    [
        (Any, TUPLES),
        (tuple[int, ...] | None, TUPLES),
        (Cell, list(map(Cell, TUPLES))),
        (uuid.UUID, [uuid.UUID(int=number) for number in SAME_HASH]),
        (decimal.Decimal, list(map(decimal.Decimal, SAME_HASH))),
    ],
    ids=["any", "tuple", "struct", "uuid", "decimal"],
)
def test_typed_dicts_and_sets_are_refused(key, keys):
    array = msgspec.msgpack.encode(keys)
    for annotation, data in [
        (dict[key, int], as_map(keys)),
        (set[key], array),
        (list[frozenset[key]], b"\x91" + array),
    ]:
        with pytest.raises(Invalid, match="collide"):
            decode_field(annotation, data)
    assert len(decode_field(list[key], array)) == len(keys)


@pytest.mark.parametrize(
    "keys",
    [
        range(-2000, 2000),
        [number << 48 for number in range(4000)],
        [number / 1024 for number in range(4000)],
        list(itertools.product(range(-8, 8), repeat=3)),
        [*map(str, range(2000)), *range(2000)],
    ],
    ids=["ints", "shifted", "floats", "cells", "mixed"],
)
def test_a_games_large_dicts_and_sets_pass(keys):
    assert decode_plain(as_map(keys)) == dict.fromkeys(keys, 0)
    assert decode_field(set[Any], msgspec.msgpack.encode(list(keys))) == set(keys)
