"""Fields' defaults as MessagePack, the same on every run.

A default that is new each time, such as `uuid4`, is left to the server, and so is one that is not
valid for its own field, such as the None of `target: int = None`.
"""

import copy
import dataclasses
import dis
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


def _is_constant(factory: object, within: tuple[object, ...] = ()) -> bool:
    """Whether it only builds values, as `list` and `lambda: Vector2(1, 0)` do."""
    if factory in within:
        return True
    used = _values_used(factory) if inspect.isfunction(factory) else [factory]
    return all(
        isinstance(each, float | int | str | enum.Enum) or _is_builder(each, (*within, factory))
        for each in used
    )


def _values_used(function: Callable[[], object]) -> list[object]:
    """What each dotted name in it stands for, and None for whatever else might vary."""
    found = inspect.getclosurevars(function)
    scope = {**found.builtins, **found.globals, **found.nonlocals}
    values: list[object] = []
    in_name = False
    for step in dis.get_instructions(function):
        is_attribute = step.opname in ("LOAD_ATTR", "LOAD_METHOD")
        if is_attribute and in_name:
            values[-1] = getattr(values[-1], step.argval, None)
        elif in_name := step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            values.append(scope.get(step.argval))
        elif is_attribute or step.opname.startswith(("STORE", "IMPORT", "MAKE_FUNCTION")):
            values.append(None)
    return values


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
        names = list(value.__struct_fields__)
    elif dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
    else:
        return value
    changed = copy.copy(value)
    is_struct = isinstance(value, msgspec.Struct)
    assign: Any = msgspec.structs.force_setattr if is_struct else object.__setattr__
    for name in names:
        if hasattr(value, name):
            assign(changed, name, _ordered(getattr(value, name), encode))
    return changed
