"""Each Python type as a TypeScript type, and as the shape that checks and encodes its values.

A class is declared once and then referred to by name, which is what lets a type contain itself.
`Ship` names the type and its constructor, and `$Ship` its shape.
"""

import enum
import inspect
import math
from typing import Any, NamedTuple, get_args, get_origin

from msgspec import inspect as kinds

from tickwire._errors import ConfigError
from tickwire._schema import libraries, shapes
from tickwire._schema.entities import fields_of
from tickwire._schema.schema import Layout
from tickwire.cli.typescript import patterns, syntax
from tickwire.cli.typescript.defaults import packed_default
from tickwire.cli.typescript.syntax import Code, call, comment, expression, options
from tickwire.sync._marks import Smooth
from tickwire.sync._types import EntityType


class Translated(NamedTuple):
    type: str
    shape: Code


_ANY = Translated("unknown", Code("$.any"))
_SIMPLE: dict[type, tuple[str, str]] = {
    kinds.AnyType: _ANY,
    kinds.NoneType: ("null", "$.none"),
    kinds.BoolType: ("boolean", "$.bool"),
    kinds.DateType: ("string", "$.date"),
    kinds.TimeDeltaType: ("string", "$.timedelta"),
    kinds.UUIDType: ("string", "$.uuid"),
    kinds.DecimalType: ("string", "$.decimal"),
    kinds.ExtType: ("$.Ext", "$.ext"),
}


class Declarations:
    """Attributes: `texts` has the declaration of each class that was met, by its name."""

    def __init__(self, layout: Layout, names: syntax.Names, taken: str) -> None:
        self.texts: dict[str, str] = {}
        self._layout = layout
        self._names = names
        self._identifiers: dict[object, str] = {}
        self._type_names: dict[object, str] = {}  # each value of `$type`, by class
        self._unused_type_names = syntax.Names()
        classes = [each.type for each in layout.types]
        classes += [*layout.entities, *filter(None, [layout.input])]
        for cls in classes:  # these come first, so that no nested class takes one's name
            self._identifier(cls)
            self._type_name(cls)
        inside = [kind for cls in classes for kind in shapes.types_within(cls, layout.hooks)]
        self._shadowed = {taken, *(kind.cls.__name__ for kind in inside if hasattr(kind, "cls"))}

    def of_class(self, cls: type) -> Translated:
        return self._translate(kinds.type_info(cls), cls.__name__)

    def builtin(self, name: str) -> str:
        """A game may well have a class of its own that is called Map."""
        return f"globalThis.{name}" if name in self._shadowed else name

    def _translate(self, kind: kinds.Type, where: str) -> Translated:
        """`where` is a path such as "Chat.text"."""
        kind = shapes.without_metadata(kind)
        if type(kind) in _SIMPLE:
            name, shape = _SIMPLE[type(kind)]
            return Translated(name, Code(shape))
        if isinstance(kind, shapes.Record | kinds.EnumType):
            return self._named(kind.cls, kind, where)
        if isinstance(kind, kinds.CustomType):
            return self._custom(kind, where)
        if isinstance(kind, kinds.UnionType):
            return self._union(list(map(shapes.without_metadata, kind.types)), where)
        if isinstance(kind, kinds.TupleType):
            items = [self._translate(item, where) for item in kind.item_types]
            types = ", ".join(item.type for item in items)
            return Translated(f"[{types}]", call("tuple", *(item.shape for item in items)))
        if isinstance(kind, kinds.CollectionType):
            return self._collection(kind, where)
        if hasattr(kind, "key_type") and hasattr(kind, "value_type"):
            key, value = (self._translate(one, where) for one in (kind.key_type, kind.value_type))
            shape = call("dict", key.shape, value.shape, _lengths(kind))
            return Translated(f"{self.builtin('Map')}<{key.type}, {value.type}>", shape)
        return self._scalar(kind, where)

    def _scalar(self, kind: kinds.Type, where: str) -> Translated:
        match kind:
            case kinds.IntType():
                limits = (kind.gt, kind.ge, kind.lt, kind.le)
                if any(abs(limit or 0) > syntax.MAX_SAFE_INTEGER + 1 for limit in limits):
                    return Translated("bigint", call("bigint", _bounds(kind)))
                return Translated("number", call("int", _bounds(kind)))
            case kinds.FloatType():
                bounds = {name: float(bound) for name, bound in _bounds(kind).items()}
                return Translated("number", call("float", bounds))
            case kinds.StrType():
                return Translated("string", call("str", _lengths(kind) | _pattern(kind, where)))
            case kinds.BytesType() | kinds.ByteArrayType() | kinds.MemoryViewType():
                return Translated(self.builtin("Uint8Array"), call("bytes", _lengths(kind)))
            case kinds.RawType():
                return Translated(self.builtin("Uint8Array"), Code("$.raw"))
            case kinds.LiteralType():
                values = sorted(kind.values, key=lambda value: (type(value).__name__, value))
                return Translated(syntax.union(map(expression, values)), call("oneOf", values))
            case kinds.TimeType():
                return Translated("string", call("time", options(tz=kind.tz)))
            case kinds.DateTimeType():
                date = self.builtin("Date")
                name = {True: date, False: "string", None: f"{date} | string"}[kind.tz]
                return Translated(name, call("datetime", options(tz=kind.tz)))
        raise ConfigError(f"{where} is of a kind that TypeScript cannot carry: {kind}.")

    def _collection(self, kind: kinds.CollectionType, where: str) -> Translated:
        item = self._translate(kind.item_type, where)
        if isinstance(kind, kinds.SetType | kinds.FrozenSetType):
            name = f"{self.builtin('Set')}<{item.type}>"
            return Translated(name, call("set", item.shape, _lengths(kind)))
        name = f"({item.type})[]" if "|" in item.type else f"{item.type}[]"
        return Translated(name, call("list", item.shape, _lengths(kind)))

    def _union(self, members: list[kinds.Type], where: str) -> Translated:
        if any(isinstance(each, kinds.AnyType) for each in members):
            return _ANY
        members = _without_covered_literals(members)
        members.sort(key=_rank)
        translated = [self._translate(each, where) for each in members]
        choices = [each.shape for each in translated]
        structs = sum(isinstance(each, kinds.StructType) for each in members)
        if structs > 1:
            choices[:structs] = [call("tagged", *choices[:structs])]
        shape = call("union", *choices) if len(choices) > 1 else choices[0]
        return Translated(syntax.union(each.type for each in translated), shape)

    def _custom(self, kind: kinds.CustomType, where: str) -> Translated:
        if kind.cls is object:
            return _ANY
        converter = self._layout.hooks.find(kind.cls)
        assert converter is not None  # or the schema would have been refused
        if libraries.is_array(kind.cls) and converter not in self._layout.hooks.converters:
            return Translated("$.NdArray", Code("$.ndarray"))
        return self._named(kind.cls, converter.wire, where)

    def _named(self, cls: Any, form: Any, where: str) -> Translated:
        """`form` is a record, an enum, or a converter's wire type."""
        name = self._identifier(cls)
        if name not in self.texts:
            self.texts[name] = ""
            if isinstance(form, shapes.Record):
                self.texts[name] = self._record(name, form)
            elif isinstance(form, kinds.EnumType):
                self.texts[name] = _enum(name, cls)
            else:
                wire = self._translate(kinds.type_info(form), f"{where} (on the wire)")
                self.texts[name] = (
                    f"export type {name} = {wire.type};\n"
                    f"const ${name}: $.Shape = $.lazy(() => {wire.shape});\n"
                )
        return Translated(name, Code(f"${name}"))

    def _record(self, name: str, kind: shapes.Record) -> str:
        cls = shapes.class_of(kind)
        bare = isinstance(kind, kinds.TypedDictType)
        type_name = self._type_name(cls)
        columns = _columns(cls, self._layout) if kind.cls in self._layout.entities else {}
        lines = [] if bare else [f"  readonly $type: {expression(type_name)};\n"]
        specs, defaulted = [], []
        for field in kind.fields:
            translated = self._translate(field.type, f"{cls.__name__}.{field.name}")
            default = packed_default(kind, field, self._layout.hooks)
            optional = default is None and not field.required
            lines.append(
                f"{comment(_description(field.type), '  ')}"
                f"  {syntax.member(field.name)}{'?' if optional else ''}: {translated.type};\n"
            )
            if default is not None:
                defaulted.append(expression(field.name))
            spec = options(
                name=field.name,
                wire=field.encode_name if field.encode_name != field.name else None,
                shape=translated.shape,
                default=default and default.hex(),
                optional=optional or None,
                column=columns.get(field.name),
            )
            specs.append(spec)
        fields = Code(f"() => {expression(specs)}")
        record = options(name=type_name, bare=bare or None, **_settings(kind), fields=fields)
        doc = comment(_docstring(cls))
        text = (
            f"{doc}export interface {name} {{\n{''.join(lines)}}}\n"
            f"const ${name}: $.RecordShape = {call('record', record)};\n"
        )
        if bare:
            return text
        parameters = f"{name}, {syntax.union(defaulted)}" if defaulted else name
        return f"{text}{doc}export const {name} = $.construct<{parameters}>(${name});\n"

    def _identifier(self, cls: Any) -> str:
        if cls not in self._identifiers:
            arguments = get_args(cls) if get_origin(cls) else ()
            words = [getattr(each, "__name__", "") for each in (cls, *arguments)]
            self._identifiers[cls] = self._names.take(syntax.identifier("_".join(words)))
        return self._identifiers[cls]

    def _type_name(self, cls: type) -> str:
        if cls not in self._type_names:
            self._type_names[cls] = self._unused_type_names.take(cls.__name__)
        return self._type_names[cls]


def _lengths(kind: Any) -> dict[str, object]:
    return options(minLength=kind.min_length, maxLength=kind.max_length)


def _bounds(kind: kinds.IntType | kinds.FloatType) -> dict[str, Any]:
    return options(gt=kind.gt, ge=kind.ge, lt=kind.lt, le=kind.le, multipleOf=kind.multiple_of)


def _pattern(kind: kinds.StrType, where: str) -> dict[str, object]:
    if kind.pattern is None:
        return {}
    try:
        return {"pattern": [kind.pattern, patterns.translate(kind.pattern)]}
    except patterns.Untranslatable as error:
        raise ConfigError(
            f"The pattern of {where} has {error}, which JavaScript cannot match as Python does. "
            "Write it another way."
        ) from None


def _without_covered_literals(members: list[kinds.Type]) -> list[kinds.Type]:
    """Beside an int or a str, msgspec ignores the literals of that type. The rest become one."""
    others = [each for each in members if not isinstance(each, kinds.LiteralType)]
    present = set(map(type, others))
    covered = {int: kinds.IntType, str: kinds.StrType}
    values: list[Any] = [
        value
        for each in members
        if isinstance(each, kinds.LiteralType)
        for value in each.values
        if covered.get(type(value)) not in present
    ]
    return [*others, kinds.LiteralType(tuple(values))] if values else others


def _rank(kind: kinds.Type) -> tuple[int, str]:
    """Structs are first. Those that also take another member's values come after it."""
    late = (kinds.FloatType, kinds.DecimalType, kinds.TypedDictType, kinds.NoneType)
    if isinstance(kind, kinds.StructType):
        return -2, str(kind.tag)
    return (late.index(type(kind)) if type(kind) in late else -1), type(kind).__name__


def _settings(kind: shapes.Record) -> dict[str, object]:
    if isinstance(kind, kinds.NamedTupleType):
        return {"arrayLike": True, "closed": True}
    if not isinstance(kind, kinds.StructType):
        return {}
    return options(
        arrayLike=kind.array_like or None,
        tag=None if kind.tag is None else [kind.tag_field, kind.tag],
        closed=kind.forbid_unknown_fields or None,
        omitDefaults=shapes.class_of(kind).__struct_config__.omit_defaults or None,
    )


def _columns(cls: type, layout: Layout) -> dict[str, dict[str, object]]:
    """How state sync carries each field of an entity type."""
    columns = EntityType(cls, layout.hooks).columns
    found = {}
    for field in fields_of(cls):
        column = columns[field.wire_name]
        marks = [mark for mark in field.marks if isinstance(mark, Smooth)]
        found[field.name] = options(
            code=column.code,
            smooth=options(step=marks[0].step, wrap=marks[-1].wrap) if marks else None,
            ownerOnly=column.private or None,
            low=column.low if column.step and math.isfinite(column.low) else None,
            high=column.high if column.step and math.isfinite(column.high) else None,
        )
    return found


def _enum(name: str, cls: Any) -> str:
    members = {key: member.value for key, member in cls.__members__.items()}
    values = list(dict.fromkeys(members.values()))
    if not issubclass(cls, enum.Flag):
        alias, shape = f"(typeof {name})[keyof typeof {name}]", call("oneOf", values)
    else:
        wide = sum(values) > syntax.MAX_SAFE_INTEGER
        alias = "number | bigint" if wide else "number"
        strict = getattr(cls, "_boundary_", None) is enum.STRICT
        shape = call("flags", values) if strict else call("int")
    return (
        f"{comment(_docstring(cls))}export const {name} = {expression(members)} as const;\n"
        f"export type {name} = {alias};\nconst ${name}: $.Shape = {shape};\n"
    )


def _docstring(cls: type) -> str | None:
    """Dataclasses and NamedTuples make one up from their signature, which may hold addresses."""
    text = vars(cls).get("__doc__")
    if not isinstance(text, str) or text.startswith(f"{cls.__name__}("):
        return None
    return inspect.cleandoc(text)


def _description(kind: kinds.Type) -> str | None:
    extras = kind.extra_json_schema if isinstance(kind, kinds.Metadata) else None
    return (extras or {}).get("description")
