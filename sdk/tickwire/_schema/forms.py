"""A message class's wire form: its encoder, its decoder, and the words for what they refuse."""

import dataclasses
import datetime
import decimal
import re
import uuid
from typing import Any, Literal, Union

import msgspec
from msgspec import inspect as kinds

from tickwire._schema import libraries, shapes
from tickwire._schema.collisions import KeyCheck
from tickwire._schema.hooks import Hooks
from tickwire._schema.values import check_shape

_SALTED = (str, bytes)  # a sender cannot foresee their hashes
_SIMPLE: dict[type, object] = {
    kinds.NoneType: None,
    kinds.BoolType: bool,
    kinds.IntType: int,
    kinds.FloatType: float,
    kinds.StrType: str,
    kinds.BytesType: bytes,
    kinds.UUIDType: uuid.UUID,
    kinds.DecimalType: decimal.Decimal,
    kinds.DateTimeType: datetime.datetime,
    kinds.DateType: datetime.date,
    kinds.TimeType: datetime.time,
    kinds.TimeDeltaType: datetime.timedelta,
}


class Form:
    """`decode` may see only what `check_shape` has passed, with `keys` as its key check."""

    def __init__(self, cls: Any, hooks: Hooks) -> None:
        inside = shapes.types_within(cls, hooks)
        custom = [kind.cls for kind in inside if isinstance(kind, kinds.CustomType)]
        self.encode = Hooks(hooks.converters, any(map(libraries.is_array, custom))).pack
        self.decode = msgspec.msgpack.Decoder(cls, dec_hook=hooks.decode).decode
        self.keys = _key_check(inside, hooks)
        self._cls = cls

    def explain(self, error: Exception) -> str:
        """A decoder's error, with the field's name in place of an array-like Struct's index."""
        text = str(error)[:300]
        fields: tuple[str, ...] = getattr(self._cls, "__struct_fields__", ())
        position = re.search(r"`\$\[(\d+)\]", text)
        if position is not None and fields:
            index = int(position[1]) - (self._cls.__struct_config__.tag is not None)
            if 0 <= index < len(fields):
                return text.replace(position[0], f"`$.{fields[index]}")
        return text

    def blame(self, message: Any, error: Exception) -> str:
        """An error from the encoder or `check_shape`, with the field that is its cause."""
        names = getattr(message, "__struct_fields__", None)
        if names is None:
            names = [field.name for field in dataclasses.fields(message)]
        for name in names:
            value = getattr(message, name, None)
            try:
                if value is not msgspec.UNSET:
                    check_shape(self.encode([value]), True, self.keys)
            except Exception:
                return f"{error} - at `$.{name}`"
        return str(error)


def _key_check(inside: list[kinds.Type], hooks: Hooks) -> KeyCheck:
    dict_keys: list[object] = []
    set_members: list[object] = []
    for kind in inside:
        if isinstance(kind, kinds.AnyType | kinds.CustomType):  # both are first decoded untyped
            dict_keys.append(Any)
        elif isinstance(kind, kinds.SetType | kinds.FrozenSetType):
            set_members.append(_annotation(kind.item_type))
        elif hasattr(kind, "key_type"):
            dict_keys.append(_annotation(kind.key_type))
    return KeyCheck(_unsalted(dict_keys), _unsalted(set_members), hooks.decode)


def _unsalted(annotations: list[object]) -> list[object]:
    return [one for one in dict.fromkeys(annotations) if one not in _SALTED]


def _annotation(kind: kinds.Type) -> Any:
    """An annotation that decodes all that a hashable `kind` does, to the same values."""
    generic: Any
    arguments: tuple[object, ...]
    match kind:
        case kinds.Metadata():
            return _annotation(kind.type)
        case kinds.LiteralType():
            generic, arguments = Literal, kind.values
        case kinds.UnionType():
            generic, arguments = Union, tuple(map(_annotation, kind.types))
        case kinds.TupleType():
            generic, arguments = tuple, tuple(map(_annotation, kind.item_types))
        case kinds.VarTupleType():
            generic, arguments = tuple, (_annotation(kind.item_type), ...)
        case kinds.FrozenSetType():
            generic, arguments = frozenset, (_annotation(kind.item_type),)
        case _:
            return getattr(kind, "cls", None) or _SIMPLE.get(type(kind), Any)
    return generic[arguments]
