"""Each function of the C module against its twin in Python."""

import dataclasses
import math
import random
from typing import Annotated

import pytest
from msgspec import Meta, Struct, defstruct

import tickwire as tw
from tickwire import sync
from tickwire._schema.schema import layout
from tickwire.sync._deltas import write_records
from tickwire.sync._rows import NO_ROW, load_row
from tickwire.sync._sheets import find_changes
from tickwire.sync._types import EntityTypes

speedups = pytest.importorskip("tickwire.sync._speedups", reason="the C module is not built")


class Mixed(Struct):
    rounded: Annotated[float, sync.Smooth(step=0.1)] = 0.0
    exact: float = 0.0
    bounded: Annotated[float, Meta(gt=-1, le=100), sync.Smooth(step=3)] = 0.0
    count: int = 0
    small: Annotated[int, Meta(ge=0, le=255)] = 0
    flag: bool = False
    name: str = ""
    secret: Annotated[int, Meta(ge=0), sync.OwnerOnly] = 0


Wide = defstruct("Wide", [(f"field{number}", int, 0) for number in range(60)])
KINDS = list(EntityTypes(layout(tw.Schema("twins", entities=[Mixed, Wide]))).kinds.values())
EDGES = [
    sign * 2**bits + by
    for bits in (0, 5, 7, 8, 15, 16, 31, 32, 49)
    for by in (-1, 0)
    for sign in (1, -1)
]
NUMBERS = [*EDGES, *map(float, EDGES), -0.0, 0.05, -0.05, 0.25, 1.5, 99.9, 1e-300, True, False]
RARE = [2**50, 2**60, -(2**63), 2**64 - 1, 2**70, 1e300, math.inf, math.nan, None, ...]
TEXTS = ["", "a", "aa", "aba", "b" * 300, "b" * 3000, "b" * 70_000]


def any_value(rng, column):
    if rng.random() < 0.02:
        return rng.choice(RARE)
    wanted = type(column.default())
    if wanted is str:
        return rng.choice(TEXTS)
    return rng.choice([each for each in NUMBERS if type(each) is wanted or rng.random() < 0.02])


def walk(rng, kind, exact):
    """Yields a row, the next values, their mask, and the next row or None if they are invalid."""
    values = [column.default() for column in kind.columns]
    row = kind.write(tuple(values), [0, 0], exact, NO_ROW)
    for _ in range(600):
        changed, mask = values.copy(), 0
        for index in rng.sample(range(len(values)), rng.choice([1, 1, 2, 3])):
            changed[index], mask = any_value(rng, kind.columns[index]), mask | 1 << index
        try:
            kind.check_secrets(tuple(changed))
            new = kind.write(tuple(changed), [0, 0], exact, row)
        except ValueError:
            new = None
        yield row, changed, mask, new
        if new is not None:
            row, values = new, changed


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("kind", KINDS, ids=["mixed", "wide"])
def test_an_updated_row_is_the_one_that_python_writes(kind, exact):
    rules, taken = kind.exact_rules if exact else kind.public_rules, 0
    for old, values, mask, expected in walk(random.Random(1), kind, exact):
        row = speedups.update_row(old, rules, [None, *values], 1, mask)
        if row is not None:
            assert expected is not None
            assert load_row(row) == load_row(expected)
            assert (row is old) == (expected is old)
            assert speedups.update_row(row, rules, values, 0, mask) is row
            taken += 1
    assert taken > 150


def test_records_are_the_ones_that_python_writes():
    rng, blanks, taken = random.Random(2), [kind.blank_row for kind in KINDS], 0
    pairs = []
    for kind in KINDS:
        for old, values, mask, new in walk(rng, kind, False):
            if new is not None:  # C stores an int in more bytes than msgspec does
                pairs.append(
                    (old, speedups.update_row(old, kind.public_rules, values, 0, mask) or new)
                )
    for _ in range(400):
        changes, key = [], rng.choice([0, 1, 2**32, 2**61, 2**65, 500, 500])
        for old, new in rng.sample(pairs, rng.randrange(4)) * 2:
            for _ in range(rng.choice([1, 2])):
                key = abs(key + rng.choice([1, 2, 20, 5000, -3]))
                changes += [
                    key,
                    *rng.choice([(old, new)] * 5 + [(new, old), (NO_ROW, new), (old, NO_ROW)]),
                ]
        records = speedups.write_records(changes, blanks)
        assert records in (None, write_records(changes, blanks))
        taken += bool(records)
    assert taken > 100


@dataclasses.dataclass
class Plain:
    a: object = 0
    b: object = 0


@dataclasses.dataclass(slots=True)
class Slotted:
    a: object = 0
    b: object = 0


class Pair(Struct):
    a: object = 0
    b: object = 0


@pytest.mark.parametrize("cls", [Plain, Slotted, Pair])
def test_the_changes_are_those_that_python_finds(cls):
    rng, names = random.Random(3), ("a", "b")
    entities = [cls() for _ in range(20)] + [Plain()]
    ours, theirs, total = [None] * 42, [None] * 42, 0
    for _ in range(100):
        for entity in filter(None, rng.sample(entities, 3)):
            name = rng.choice(names)
            setattr(entity, name, rng.choice([0, 0.0, -0.0, False, math.nan, rng.random()]))
            if rng.random() < 0.1:
                delattr(entity, name)
        if rng.random() < 0.1:
            entities[rng.randrange(20)] = None
        found = speedups.find_changes(entities, ours, cls, names)
        assert found == find_changes(entities, theirs, cls, names)
        assert list(map(id, ours)) == list(map(id, theirs))
        total += len(found) // 2
    assert total > 150


@pytest.mark.parametrize("on_class", [False, True])
@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError, ValueError])
def test_only_a_missing_field_is_passed_over(error, on_class):
    class Failing:
        def __get__(self, entity, cls):
            if entity is not None or on_class:
                raise error
            return self

    class Entity:
        a = Failing()

    for find in (find_changes, speedups.find_changes):
        with pytest.raises(error):
            find([Entity()], [None], Entity, ("a",))
