"""What a schema declares for state sync: entity types, their fields' marks, and its channels."""

import copy
import typing
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import inspect as kinds

from tickwire._errors import ConfigError
from tickwire._schema import shapes
from tickwire._schema.channels import MAX_CAPACITY, Delivery, PrivateChannel
from tickwire._schema.hooks import Hooks

DEFAULT_TICK_RATE = 30.0

FRAMES = "sync.frames"
INPUTS = "sync.inputs"
MESSAGES = "sync.messages"
VIEWS = "sync.views"

CHANNELS = (
    PrivateChannel(FRAMES, Delivery.UNRELIABLE_SEQUENCED),
    PrivateChannel(INPUTS, Delivery.UNRELIABLE_SEQUENCED),
    PrivateChannel(MESSAGES, Delivery.RELIABLE, capacity=MAX_CAPACITY),
    PrivateChannel(VIEWS, Delivery.RELIABLE),
)


class Mark:
    """Something in the `Annotated` of an entity's field that both ends must agree on."""

    def _describe(self, field: "Field") -> str:
        """Its text in the fingerprint. Raises ConfigError if it does not suit the field."""
        raise NotImplementedError


class Field(NamedTuple):
    title: str  # such as "Ship.x"
    name: str
    wire_name: str
    annotation: Any
    kind: kinds.Type
    marks: tuple[Mark, ...]
    default: Callable[[], object] | None  # makes one
    may_be_unset: bool


def fields_of(cls: type) -> list[Field]:
    record: Any = kinds.type_info(cls)
    annotations = typing.get_type_hints(cls, include_extras=True)
    fields = []
    for each in record.fields:
        annotation, kind = annotations[each.name], shapes.without_metadata(each.type)
        extras = annotation.__metadata__ if typing.get_origin(annotation) is Annotated else ()
        marks = tuple(extra for extra in extras if isinstance(extra, Mark))
        unset = not each.required and each.default is each.default_factory is msgspec.NODEFAULT
        default = None if each.default_factory is msgspec.NODEFAULT else each.default_factory
        if default is None and not each.required:
            default = partial(copy.copy, msgspec.UNSET if unset else each.default)
        names = f"{cls.__name__}.{each.name}", each.name, each.encode_name
        fields.append(Field(*names, annotation, kind, marks, default, unset))
    return fields


def describe(parts: shapes.Parts, cls: type, hooks: Hooks) -> None:
    """Add to the `parts` of its type that `cls` is an entity. Raises ConfigError."""
    parts[f"entity {cls.__name__}"] = {}
    for field in fields_of(cls):
        if _count_marks(field.annotation) > len(field.marks):
            raise _misplaced(field.title)
        for text in sorted(mark._describe(field) for mark in field.marks):
            parts[f"type {cls.__name__}"][f"field {field.wire_name}"] += f" [{text}]"
    for inner in _classes_within(cls, hooks):
        for name, annotation in typing.get_type_hints(inner, include_extras=True).items():
            if _count_marks(annotation):
                raise _misplaced(f"{inner.__name__}.{name}, inside {cls.__name__},")


def _classes_within(cls: type, hooks: Hooks) -> Iterator[type]:
    for kind in shapes.types_within(cls, hooks)[1:]:
        if isinstance(kind, shapes.Record):
            yield shapes.class_of(kind)


def _count_marks(annotation: Any) -> int:
    if isinstance(annotation, type) and issubclass(annotation, Mark):
        raise ConfigError(f"Write {annotation.__name__}(), with its brackets, in Annotated.")
    return isinstance(annotation, Mark) + sum(map(_count_marks, typing.get_args(annotation)))


def _misplaced(title: str) -> ConfigError:
    """A mark that was ignored could give a secret away."""
    return ConfigError(
        f"{title} has Smooth or OwnerOnly where it would have no effect. Put it on a whole field "
        "of the entity itself, as in Annotated[int | None, OwnerOnly]."
    )
