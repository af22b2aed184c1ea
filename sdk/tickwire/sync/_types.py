"""A schema's entity types, and the table by which a host tells a replica how it lays them out."""

import math
from collections.abc import Callable
from operator import attrgetter
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import inspect as kinds

from tickwire import _checks as checks
from tickwire._errors import ConfigError, UnknownMessage
from tickwire._schema.codec import Invalid
from tickwire._schema.entities import Field, fields_of
from tickwire._schema.forms import Form
from tickwire._schema.hooks import Hooks
from tickwire._schema.schema import Layout
from tickwire._schema.values import check_shape
from tickwire.sync._marks import OwnerOnly, Smooth, is_number
from tickwire.sync._rows import BOOL, FLOAT, INT, PACKED, Column, Kind

_MAX_TABLE = 1 << 20
_SCALARS = (
    *(kinds.NoneType, kinds.BoolType, kinds.IntType, kinds.FloatType, kinds.StrType),
    *(kinds.EnumType, kinds.LiteralType),
)


class _Entry(NamedTuple):
    """A column, as the table has it."""

    name: str
    code: Annotated[int, msgspec.Meta(ge=INT, le=PACKED)]
    step: Annotated[float, msgspec.Meta(ge=0, le=1e308)]
    private: bool


_Table = list[tuple[str, Annotated[list[_Entry], msgspec.Meta(max_length=4096)]]]


class EntityType:
    """A class of `Schema.entities`.

    Attributes:
        columns: By their names on the wire.
        smooth: The names of its `Smooth` fields, each with its `wrap` or 0.
        values: Gives an entity's values, in the order of `columns`.
        flat: Whether no value can change in place.
        checks_itself: Whether it has a `__post_init__`, which may refuse values.
    """

    def __init__(self, cls: Any, hooks: Hooks) -> None:
        fields = fields_of(cls)
        self.cls = cls
        self.name: str = cls.__name__
        self.columns = {field.wire_name: _column(cls, field, hooks) for field in fields}
        self.smooth = {
            field.name: mark.wrap or 0.0
            for field in fields
            for mark in field.marks
            if isinstance(mark, Smooth)
        }
        self.values = _getter([field.name for field in fields])
        self.pack = Form(cls, hooks).encode
        self.flat = all(_is_scalar(field.kind) for field in fields)
        self.checks_itself = hasattr(cls, "__post_init__")
        self._is_struct = issubclass(cls, msgspec.Struct)
        self._set = msgspec.structs.force_setattr if self._is_struct else object.__setattr__

    def add_defaults(self, values: dict[str, object]) -> None:
        """Fill in the fields that the host's version lacks."""
        if len(values) < len(self.columns):
            for column in self.columns.values():
                if column.name not in values and column.default is not None:
                    values[column.name] = column.default()

    def build(self, values: dict[str, object]) -> Any:
        if self._is_struct:
            entity = self.cls(**values)
        else:  # as msgspec does, since `__init__` need not take every field
            entity = object.__new__(self.cls)
            self.update(entity, values)
            if self.checks_itself:
                entity.__post_init__()
        if self.checks_itself:  # the host's values stand, whatever that has made of them
            self.update(entity, values)
        return entity

    def update(self, entity: Any, values: dict[str, object]) -> None:
        for name, value in values.items():
            self._set(entity, name, value)


class EntityTypes:
    """Attributes: `kinds` has the types as this end would host them, and `table` says so."""

    def __init__(self, layout: Layout) -> None:
        if not layout.entities and layout.input is None:
            raise ConfigError("The endpoint's schema has no entities. Give Schema(entities=[...]).")
        types = [EntityType(cls, layout.hooks) for cls in layout.entities]
        self._by_name = {each.name: each for each in types}
        self.kinds = {
            each.cls: Kind(number, list(each.columns.values()), each)
            for number, each in enumerate(types)
        }
        self.table = msgspec.msgpack.encode([(each.name, _entries(each)) for each in types])

    def kind_of(self, cls: object) -> Kind:
        kind = self.kinds.get(cls) if isinstance(cls, type) else None
        if kind is None:
            name = cls.__name__ if isinstance(cls, type) else checks.shown(cls)
            raise UnknownMessage(
                f"The schema does not declare {name} as an entity. Add it to the Schema's entities."
            )
        return kind

    def read_table(self, data: bytes) -> list[Kind]:
        """The types as the host lays them out. Raises `Invalid`."""
        if data == self.table:
            return list(self.kinds.values())
        try:
            if len(data) > _MAX_TABLE:
                raise ValueError("too large")
            check_shape(data, False)
            table = msgspec.msgpack.decode(data, type=_Table)
        except (ValueError, msgspec.DecodeError):
            raise Invalid("The host's table of entity types cannot be read.") from None
        return [self._match(number, *each) for number, each in enumerate(table)]

    def _match(self, number: int, name: str, entries: list[_Entry]) -> Kind:
        declared = self._by_name.get(name)
        unmatched = {} if declared is None else dict(declared.columns)
        columns = []
        for entry in entries:
            own = unmatched.pop(entry.name, None)
            if own is not None and (own.code, own.step, own.private) != entry[1:]:
                raise Invalid(f"The host lays out {name}.{own.name} unlike its schema.")
            columns.append(own or Column(entry.name, entry.code, entry.step, entry.private, None))
        if any(column.default is None for column in unmatched.values()):
            raise Invalid(f"The host's {name} lacks a field that has no default.")
        return Kind(number, columns, declared)


def _entries(declared: EntityType) -> list[_Entry]:
    columns = declared.columns.items()
    return [_Entry(name, column.code, column.step, column.private) for name, column in columns]


def _getter(names: list[str]) -> Callable[[Any], tuple[object, ...]]:
    if len(names) > 1:
        return attrgetter(*names)
    return lambda entity: tuple(getattr(entity, name) for name in names)


def _is_scalar(kind: kinds.Type) -> bool:
    if isinstance(kind, kinds.UnionType):
        return all(map(_is_scalar, kind.types))
    return isinstance(kind, _SCALARS)


def _column(cls: type, field: Field, hooks: Hooks) -> Column:
    kind = field.kind
    code = BOOL if isinstance(kind, kinds.BoolType) else PACKED
    if is_number(kind):
        code = INT if isinstance(kind, kinds.IntType) else FLOAT
    step = next((mark.step for mark in field.marks if isinstance(mark, Smooth)), None)
    unset = [msgspec.UNSET] if field.may_be_unset else []
    only: Any = (field.name, field.annotation, *unset)
    form = Form(msgspec.defstruct(cls.__name__, [only], array_like=True), hooks)
    column = Column(field.name, code, step or 0.0, OwnerOnly in field.marks, form)
    column.default = field.default
    if code == BOOL:
        column.least, column.most = 0, 1
    elif code == INT:
        _bound_int(column, kind)
    elif code == FLOAT:
        _bound_float(column, kind)
    return column


def _bound_int(column: Column, kind: Any) -> None:
    if kind.ge is not None or kind.gt is not None:
        column.least = kind.gt + 1 if kind.ge is None else kind.ge
    if kind.le is not None or kind.lt is not None:
        column.most = kind.lt - 1 if kind.le is None else kind.le


def _bound_float(column: Column, kind: Any) -> None:
    if kind.ge is not None or kind.gt is not None:
        column.low = math.nextafter(kind.gt, math.inf) if kind.ge is None else float(kind.ge)
        column.bounded = True
    if kind.le is not None or kind.lt is not None:
        column.high = math.nextafter(kind.lt, -math.inf) if kind.le is None else float(kind.le)
        column.bounded = True
