"""Describes message types' wire forms as text, and checks that they can be encoded.

Invariant: the text depends on nothing but the types' names and wire forms. Every set of things
(fields, union members, enum values) is put in a fixed order before it is visited, and a class is
described once and then referred to by name, which is what lets a type contain itself.
"""

import dataclasses
import inspect
from collections.abc import Iterable
from typing import Any, NamedTuple, get_origin

import msgspec
from msgspec import inspect as kinds

from tickwire._errors import ConfigError
from tickwire._schema.converter import Converter
from tickwire._schema.hooks import Hooks

Parts = dict[str, dict[str, str]]
"""Each described thing, such as "type Chat", with its properties, such as "field text"."""

Record = kinds.StructType | kinds.DataclassType | kinds.TypedDictType | kinds.NamedTupleType
_CONSTRAINTS = ("gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern", "tz")


class Description(NamedTuple):
    parts: Parts
    optional: dict[str, list[str]]  # for each type, its fields that have a default
    closed: list[str]  # the types that refuse a field that they do not know


def describe(classes: Iterable[type], hooks: Hooks | None) -> Description:
    """Describe the classes, whose names differ, and each class that their fields reach.

    Without `hooks`, a class that needs a converter is taken to have one.

    Raises:
        ConfigError: A value of one of them could not be encoded or decoded.
    """
    ordered = list(classes)
    describer = _Describer({cls: cls.__name__ for cls in ordered}, hooks)
    for cls in ordered:
        describer.text(_inspect(cls, cls.__name__), cls.__name__)
    return Description(describer.parts, describer.optional, describer.closed)


def types_within(cls: type, hooks: Hooks) -> list[kinds.Type]:
    """Every type that a value of `cls` may hold, at any depth."""
    describer = _Describer({}, hooks)
    describer.text(_inspect(cls, cls.__name__), cls.__name__)
    return describer.visited


def check_key(cls: type, key: str) -> None:
    """Raise ConfigError unless `key` names a field of `cls` that always holds an int."""
    record = _inspect(cls, cls.__name__)
    assert isinstance(record, Record)
    fields = {field.name: without_metadata(field.type) for field in record.fields}
    if key not in fields:
        raise ConfigError(
            f"{cls.__name__} has no field {key!r} to use as its key. "
            f"Its fields are: {', '.join(fields) or 'none'}."
        )
    kind = fields[key]
    if not (
        isinstance(kind, kinds.IntType)
        or (isinstance(kind, kinds.EnumType) and issubclass(kind.cls, int))
        or (isinstance(kind, kinds.LiteralType) and all(type(v) is int for v in kind.values))
    ):
        raise ConfigError(f"{cls.__name__}.{key} is the key, so it must be declared as an int.")


def _inspect(cls: Any, title: str) -> kinds.Type:
    try:
        msgspec.msgpack.Decoder(cls)
        return kinds.type_info(cls)
    except NameError as error:
        raise ConfigError(
            f"An annotation in {title} cannot be resolved: {error}. Define or import that "
            "type at the top level of its module, before the schema is made."
        ) from error
    except Exception as error:  # annotations are evaluated here, and may raise anything
        raise ConfigError(f"{title} cannot be encoded as a message: {error}") from error


def without_metadata(kind: kinds.Type) -> kinds.Type:
    """The type inside any `Annotated` title, description or examples."""
    while isinstance(kind, kinds.Metadata):
        kind = kind.type
    return kind


def _kind_name(kind: kinds.Type) -> str:
    return type(kind).__name__.removesuffix("Type").lower()


def _literal(value: object) -> str:
    """The same text for equal values, whatever Unicode version this Python knows."""
    return ascii(int(value) if isinstance(value, float) and value.is_integer() else value)


def class_of(kind: Record) -> Any:
    """The class itself, for a generic one such as `Box[int]` too."""
    return get_origin(kind.cls) or kind.cls


def _hashable(kind: kinds.Type, within: tuple[type, ...] = ()) -> bool:
    """Whether a decoded value may be a set's member or a dict's key."""
    kind = without_metadata(kind)
    if isinstance(kind, kinds.UnionType):
        return all(_hashable(member, within) for member in kind.types)
    if isinstance(kind, kinds.TupleType):
        return all(_hashable(item, within) for item in kind.item_types)
    if isinstance(kind, kinds.VarTupleType):
        return _hashable(kind.item_type, within)
    if isinstance(kind, kinds.CustomType):
        return kind.cls.__hash__ is not None
    if isinstance(kind, Record):
        method = class_of(kind).__hash__
        if method is None:
            return False
        # A dataclass may leave fields out of its hash, and a hand-written method may do anything.
        if kind.cls in within or inspect.isfunction(method):
            return True
        return all(_hashable(field.type, (*within, kind.cls)) for field in kind.fields)
    return not isinstance(
        kind, kinds.ListType | kinds.SetType | kinds.DictType | kinds.ByteArrayType
    )


class _Describer:
    def __init__(self, names: dict[Any, str], hooks: Hooks | None) -> None:
        self.parts: Parts = {}
        self.optional: dict[str, list[str]] = {}
        self.closed: list[str] = []
        self.visited: list[kinds.Type] = []
        self._names = names
        self._hooks = hooks

    def text(self, kind: kinds.Type, where: str) -> str:
        """Describe a type that was met at `where`, a path such as "Chat.text"."""
        kind = without_metadata(kind)
        self.visited.append(kind)
        if isinstance(kind, Record):
            return self._record(kind, where)
        if isinstance(kind, kinds.CustomType):
            return self._custom(kind.cls, where)
        if isinstance(kind, kinds.UnionType):
            members = sorted(
                map(without_metadata, kind.types),
                key=lambda one: (_kind_name(one), ascii(getattr(one, "tag", ""))),
            )
            return " | ".join(sorted(self.text(member, where) for member in members))
        if isinstance(kind, kinds.EnumType):
            values = [member.value for member in kind.cls.__members__.values()]
            return f"enum[{', '.join(sorted(set(map(_literal, values))))}]"
        if isinstance(kind, kinds.LiteralType):
            return f"literal[{', '.join(sorted(map(_literal, kind.values)))}]"

        inner = ", ".join(self.text(item, where) for item in self._contents(kind, where))
        limits = ", ".join(
            f"{name}={_literal(value)}"
            for name in _CONSTRAINTS
            if (value := getattr(kind, name, None)) is not None
        )
        return (
            _kind_name(kind) + (f"[{inner}]" if inner else "") + (f"({limits})" if limits else "")
        )

    def _custom(self, cls: Any, where: str) -> str:
        if cls is object or self._hooks is None:
            return "any"
        converter = self._hooks.find(cls) if isinstance(cls, type) else None
        if converter is None:
            raise ConfigError(
                f"{where} has the type {getattr(cls, '__name__', cls)}, which cannot be encoded. "
                "Use plain values, an enum, a dataclass or a msgspec.Struct, or add a Converter."
            )
        return self._converted(converter, where)

    def _converted(self, converter: Converter, where: str) -> str:
        name = self._name(converter.cls)
        if f"type {name}" not in self.parts:
            part = self.parts[f"type {name}"] = {}
            wire = _inspect(converter.wire, f"The wire type of {name}")
            part["wire type"] = self.text(wire, f"{where} (on the wire)")
        return name

    def _contents(self, kind: kinds.Type, where: str) -> tuple[kinds.Type, ...]:
        contents: tuple[kinds.Type, ...] = ()
        if isinstance(kind, kinds.TupleType):
            contents = kind.item_types
        elif isinstance(kind, kinds.CollectionType):
            contents = (kind.item_type,)
        elif hasattr(kind, "key_type") and hasattr(kind, "value_type"):
            contents = (kind.key_type, kind.value_type)
        hashed = isinstance(kind, kinds.SetType | kinds.FrozenSetType | kinds.DictType)
        if hashed and not _hashable(contents[0]):
            raise ConfigError(
                f"{where} could never be decoded: a set's members and a dict's keys must be "
                "hashable. Use a tuple or a frozen class for them."
            )
        return contents

    def _record(self, kind: Record, where: str) -> str:
        name = self._name(kind.cls)
        if f"type {name}" in self.parts:
            return name
        part = self.parts[f"type {name}"] = {}
        fields = sorted(kind.fields, key=lambda field: field.encode_name)
        if isinstance(kind, kinds.NamedTupleType) or getattr(kind, "array_like", False):
            part["array order"] = ", ".join(field.encode_name for field in kind.fields)
        if isinstance(kind, kinds.StructType) and kind.tag is not None:
            part["tag"] = f"{kind.tag_field}={_literal(kind.tag)}"
        if isinstance(kind, kinds.NamedTupleType) or getattr(kind, "forbid_unknown_fields", False):
            self.closed.append(f"type {name}")
        if optional := [f"field {field.encode_name}" for field in fields if not field.required]:
            self.optional[f"type {name}"] = optional
        omits_defaults = (
            isinstance(kind, kinds.StructType) and class_of(kind).__struct_config__.omit_defaults
        )
        for field in fields:
            first = len(self.visited)
            text = self.text(field.type, f"{where}.{field.name}")
            converted = any(isinstance(one, kinds.CustomType) for one in self.visited[first:])
            if omits_defaults and field.default is not msgspec.NODEFAULT:
                # The receiver supplies this value, so the two ends must agree on it.
                text += f" = {_default(field.default, self._hooks if converted else None)}"
            elif not field.required:
                text += " (optional)"
            part[f"field {field.encode_name}"] = text
        return name

    def _name(self, cls: Any) -> str:
        """The class's name, numbered if another class has taken it."""
        if cls not in self._names:
            taken = set(self._names.values())
            name, number = cls.__name__, 1
            while name in taken:
                number += 1
                name = f"{cls.__name__}#{number}"
            self._names[cls] = name
        return self._names[cls]


def _default(value: object, hooks: Hooks | None) -> str:
    if value is msgspec.UNSET:
        return "unset"
    try:
        return msgspec.json.encode(
            value, order="sorted", enc_hook=None if hooks is None else hooks.encode
        ).decode()
    except (TypeError, ValueError):  # JSON has no form for it, as for a dict with tuple keys
        return type(value).__name__


def is_message_class(cls: object) -> bool:
    """Whether `cls` is a msgspec.Struct class or a dataclass."""
    return isinstance(cls, type) and (
        issubclass(cls, msgspec.Struct) or dataclasses.is_dataclass(cls)
    )
