"""Seeded values of any type that a schema allows, with a taste for the edges of each."""

import datetime as dt
import enum
import math
import re
import uuid
from decimal import Decimal

import msgspec
import numpy as np
from msgspec import inspect as kinds

INTS = [
    sign * 2**bits + step
    for bits in (0, 5, 7, 8, 15, 16, 31, 32, 53, 63, 64)
    for sign in (1, -1)
    for step in (-1, 0, 1)
]
INTS = [each for each in INTS if -(2**63) <= each < 2**64] + list(range(-50, 101, 10))
FLOATS = [0.0, -0.0, 0.5, -3.5, 4.0, 0.1, 1e300, 5e-324, math.inf, -math.inf, math.nan]
PIECES = ["", "a", "é", "名", "\U0001f600", "\ufeff", "\0", "\n", "__proto__", "x" * 31, "y" * 256]
DTYPES = ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
SECONDS = [0, 1, -1, 2**32 - 1, 2**32, 2**34 - 1, 2**34, -62135596800, 253402300799]


class Maker:
    def __init__(self, chance, hooks):
        self.chance, self.pick, self.hooks = chance, chance.choice, hooks

    def make(self, kind, depth=0):
        """A value that meets its constraints."""
        while isinstance(kind, kinds.Metadata):
            kind = kind.type
        while not allowed(kind, value := self.attempt(kind, depth + 1)):
            pass
        return value

    def count(self, depth):
        return self.pick([0, 1, 2, 3, 17] if depth < 3 else [0, 0, 1, 2])

    def attempt(self, kind, depth):
        match kind:
            case kinds.UnionType():
                return self.make(self.pick(kind.types), depth)
            case kinds.TupleType():
                return tuple(self.make(item, depth) for item in kind.item_types)
            case kinds.SetType(item_type=kinds.AnyType()):
                return {self.pick([1, "a", None, (1, (2,))]) for _ in range(self.count(depth))}
            case kinds.CollectionType():
                build = {kinds.ListType: list, kinds.VarTupleType: tuple}.get(type(kind), frozenset)
                count = (kind.min_length or 0) + self.count(depth)
                return build(self.make(kind.item_type, depth) for _ in range(count))
            case kinds.DictType(key_type=kinds.AnyType()):
                return self.plain_dict(depth)
            case kinds.DictType():
                pair = kinds.TupleType((kind.key_type, kind.value_type))
                return dict(self.make(pair, depth) for _ in range(self.count(depth)))
            case kinds.CustomType() if kind.cls is not object:
                return self.custom(kind.cls, depth)
            case kinds.AnyType() | kinds.CustomType():
                return self.plain(depth)
            case _ if hasattr(kind, "fields"):
                given = [each for each in kind.fields if each.required or self.pick([0, 1])]
                return kind.cls(**{each.name: self.make(each.type, depth) for each in given})
        return self.scalar(kind)

    def scalar(self, kind):
        pick = self.pick
        match kind:
            case kinds.NoneType():
                return None
            case kinds.BoolType():
                return pick([True, False])
            case kinds.IntType():
                return pick(INTS)
            case kinds.FloatType():
                return pick([*FLOATS, self.chance.random()])
            case kinds.StrType():
                return "".join(self.chance.choices(PIECES, k=pick([0, 1, 2, 3])))
            case kinds.BytesType() | kinds.ByteArrayType() | kinds.MemoryViewType():
                return self.chance.randbytes(pick([0, 1, 2, 255, 256]))
            case kinds.EnumType() if issubclass(kind.cls, enum.Flag):
                return pick([kind.cls(0), *kind.cls, ~kind.cls(0)])
            case kinds.EnumType():
                return pick(list(kind.cls))
            case kinds.LiteralType():
                return pick(kind.values)
            case kinds.DateTimeType() | kinds.DateType() | kinds.TimeType():
                return self.moment(kind)
            case kinds.TimeDeltaType():
                usual = dt.timedelta(seconds=self.chance.uniform(-1e6, 1e6))
                return pick([dt.timedelta(0), dt.timedelta.min, dt.timedelta.max, usual])
            case kinds.UUIDType():
                return uuid.UUID(bytes=self.chance.randbytes(16))
            case kinds.DecimalType():
                return Decimal(pick(["0", "-1.50", "1E+30", "1E-30", "NaN", "-Infinity"]))
            case kinds.ExtType():
                data = self.chance.randbytes(pick([0, 1, 2, 3, 4, 8, 16, 256]))
                return msgspec.msgpack.Ext(pick([-128, 0, 127]), data)
            case kinds.RawType():
                return msgspec.Raw(msgspec.msgpack.encode(self.plain(2)))
        raise NotImplementedError(kind)

    def moment(self, kind):
        """Whole milliseconds, which is what a Date holds."""
        since = dt.timedelta(seconds=self.pick(SECONDS), milliseconds=self.pick([0, 1, 999]))
        moment = dt.datetime(1970, 1, 1, tzinfo=dt.UTC) + since
        if isinstance(kind, kinds.DateType):
            return moment.date()
        if not (self.pick([True, False]) if kind.tz is None else kind.tz):
            moment = moment.replace(tzinfo=None)
        return moment.timetz() if isinstance(kind, kinds.TimeType) else moment

    def custom(self, cls, depth):
        if cls is np.ndarray:
            shape = self.pick([(), (0, 3), (3,), (2, 2)])
            return np.arange(math.prod(shape)).astype(self.pick(DTYPES)).reshape(shape)
        converter = self.hooks.find(cls)
        return converter.decode(self.make(kinds.type_info(converter.wire), depth))

    def plain(self, depth):
        """It has no whole float, which JavaScript could not tell from an int."""
        choice = self.pick(range(8))
        if choice == 0:
            return [self.plain(depth + 1) for _ in range(self.count(depth))]
        if choice == 1:
            return self.plain_dict(depth)
        if choice == 2:
            return self.pick([None, True, False, 0.5, -0.0, 1e300, math.inf])
        return self.scalar(self.pick([kinds.IntType(), kinds.StrType(), kinds.BytesType()]))

    def plain_dict(self, depth):
        keys = self.pick([PIECES, INTS, ["a", 1.5, None, (1, "b")]])
        return {self.pick(keys): self.plain(depth + 1) for _ in range(self.count(depth))}


def allowed(kind, value):
    tests = {
        "gt": lambda limit: value > limit,
        "ge": lambda limit: value >= limit,
        "lt": lambda limit: value < limit,
        "le": lambda limit: value <= limit,
        "multiple_of": lambda step: value % step == 0,
        "min_length": lambda limit: len(value) >= limit,
        "max_length": lambda limit: len(value) <= limit,
        "pattern": lambda pattern: re.search(pattern, value),
    }
    limits = {name: getattr(kind, name, None) for name in tests}
    return all(tests[name](limit) for name, limit in limits.items() if limit is not None)
