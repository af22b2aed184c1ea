"""Fields' defaults as MessagePack, the same on every run.

A default that is new each time, such as `uuid4`, is left to the server, and so is one that is not
valid for its own field, such as the None of `target: int = None`.
"""

import copy
import dataclasses
import enum
import inspect
import typing
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import inspect as kinds

from tickwire._schema import libraries, shapes
from tickwire._schema.forms import Form
from tickwire._schema.hooks import Hooks


def packed_default(record: shapes.Record, field: kinds.Field, hooks: Hooks) -> bytes | None:
    """None if the client cannot have one."""
    factory = field.default_factory
    if factory is msgspec.NODEFAULT:
        if field.default is msgspec.NODEFAULT:
            return None
    elif not _is_constant(factory):
        return None
    only: Any = ("value", _annotation(record, field.name))
    form = Form(msgspec.defstruct("Default", [only], array_like=True), hooks)
    try:
        value = field.default if factory is msgspec.NODEFAULT else factory()
        data: bytes = form.encode(_ordered(value, form.encode))
        form.decode(b"\x91" + data)
    except Exception:  # the game's own factory, converter or __post_init__ may raise anything
        return None
    return data


def _annotation(record: shapes.Record, name: str) -> object:
    if isinstance(record, kinds.StructType):  # this also fills in type variables
        return next(each.type for each in msgspec.structs.fields(record.cls) if each.name == name)
    cls = shapes.class_of(record)
    hint = typing.get_type_hints(cls, include_extras=True)[name]
    given = dict(zip(getattr(cls, "__parameters__", ()), typing.get_args(record.cls), strict=False))
    if isinstance(hint, typing.TypeVar):
        return given.get(hint, hint)
    variables = getattr(hint, "__parameters__", ())
    return hint[tuple(given.get(each, each) for each in variables)] if variables else hint


def _is_constant(factory: Any, within: tuple[object, ...] = ()) -> bool:
    """Whether it only builds values, as `list` and `lambda: Vector2(1, 0)` do."""
    if factory in within:
        return True
    within = (*within, factory)
    if inspect.isfunction(factory):
        used = inspect.getclosurevars(factory)
        values = [*used.nonlocals.values(), *used.globals.values(), *used.builtins.values()]
        enums = [each for each in values if isinstance(each, enum.EnumType)]
        return (
            not any(map(inspect.iscode, factory.__code__.co_consts))
            and all(any(name in each.__members__ for each in enums) for name in used.unbound)
            and all(
                isinstance(each, float | int | str) or _is_builder(each, within) for each in values
            )
        )
    return _is_builder(factory, within)


def _is_builder(cls: object, within: tuple[object, ...]) -> bool:
    if not isinstance(cls, type):
        return False
    if cls.__module__ in ("builtins", "decimal") or issubclass(cls, enum.Enum):
        return True
    record = kinds.type_info(cls)
    if not isinstance(record, shapes.Record):
        return libraries.converter_for(cls) is not None
    factories = [field.default_factory for field in record.fields]
    return all(each is msgspec.NODEFAULT or _is_constant(each, within) for each in factories)


def _ordered(value: Any, encode: Callable[[object], bytes]) -> object:
    """With each set as a sorted list, as a set's own order changes from run to run."""
    if isinstance(value, set | frozenset):
        return tuple(sorted((_ordered(item, encode) for item in value), key=encode))
    if isinstance(value, list | tuple):
        return tuple(_ordered(item, encode) for item in value)
    if isinstance(value, dict):
        return {_ordered(key, encode): _ordered(item, encode) for key, item in value.items()}
    if isinstance(value, msgspec.Struct):
        names, assign = list(value.__struct_fields__), msgspec.structs.force_setattr
    elif dataclasses.is_dataclass(value):
        names, assign = [field.name for field in dataclasses.fields(value)], _force_setattr
    else:
        return value
    changed = copy.copy(value)
    for name in names:
        if hasattr(value, name):
            assign(changed, name, _ordered(getattr(value, name), encode))
    return changed


_force_setattr: Any = object.__setattr__
