"""What a game declares about its channels and messages, and the numbering that follows from it."""

import functools
import weakref
from collections import Counter
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from tickwire import _checks as checks
from tickwire._errors import ConfigError
from tickwire._schema import entities as _entities
from tickwire._schema import outline as _outline
from tickwire._schema.channels import BUILT_IN, SEQUENCED, Channel, Delivery, Overflow
from tickwire._schema.converter import Converter
from tickwire._schema.forms import Form
from tickwire._schema.hooks import Hooks
from tickwire._schema.message_type import MessageType
from tickwire._schema.shapes import Parts, is_message_class
from tickwire._schema.terms import Terms, pack

__all__ = ["Channel", "Delivery", "Layout", "MessageType", "Overflow", "Schema", "layout"]

MAX_CHANNELS = 64
MAX_TICK_RATE = 1000


@dataclass(frozen=True, eq=False)
class Schema:
    """A game's channels and message types. Give the same one to both ends.

    If the two ends' schemas differ, connecting fails with `Reason.SCHEMA_MISMATCH`, and a text that
    says what differs. To let different versions play together, set `oldest` on both.

    Attributes:
        name: The game's name.
        version: The schema's version number. Raising it turns old builds away, unless `oldest`
            allows them. Do that when a message changes its meaning but not its fields.
        channels: Up to 64 channels of your own. There are also five built-in ones, one for each
            `Delivery` and named after it, such as `"reliable"`.
        messages: The types that may be sent, as classes or `MessageType`s. The attribute holds
            `MessageType`s. If there are none, any plain value may be sent: None, a bool, number,
            string or bytes, or lists and dicts of those.
        converters: `Converter`s, which let fields hold your own classes. pygame's `Vector2`,
            `Vector3`, `Rect`, `FRect` and `Color`, and `numpy.ndarray`, need none.
        raw_bytes: Whether `bytes` may be sent as a message. Raw bytes bypass the types' limits.
        oldest: The lowest `version` that this schema plays with, if their differences are
            compatible. With None, it plays only with an identical schema.
        entities: The Structs or dataclasses that a `tickwire.sync.World` may hold.
        input: The Struct or dataclass that a player passes to `Replica.input`.
        tick_rate: How many ticks a second the `World` runs.

    Raises:
        ConfigError: Two channels or types share a name, a type names an unknown channel, a keyed
            type's channel is not sequenced, a type cannot be encoded, or a value is out of range.
    """

    name: str
    version: int = 1
    _: KW_ONLY
    channels: Sequence[Channel] = ()
    messages: Sequence[type[Any] | MessageType] = ()
    converters: Sequence[Converter] = ()
    raw_bytes: bool = True
    oldest: int | None = None
    entities: Sequence[type[Any]] = ()
    input: type[Any] | None = None
    tick_rate: float = _entities.DEFAULT_TICK_RATE

    def __post_init__(self) -> None:
        fields = checks.Fields(self, "Schema.")
        fields.check("name", checks.name)
        fields.check("version", checks.integer, 0)
        fields.check("channels", _channels)
        fields.check("messages", _messages)
        fields.check("converters", _converters)
        fields.check("raw_bytes", checks.flag)
        fields.optional("oldest", checks.integer, 0, self.version)
        fields.check("entities", _classes)
        fields.optional("input", _class)
        fields.check("tick_rate", _tick_rate)
        layout(self)

    @property
    def fingerprint(self) -> str:
        """A hash of all that the two ends must agree on.

        It covers the name, version, channels, capacities, types with their fields, limits and
        wire-changing stages, and the entities, input and tick rate. Declaration order, module
        names, the Python version and `oldest` do not count.
        """
        return layout(self).fingerprint


@dataclass(frozen=True, eq=False)
class Layout:
    """A schema as the wire numbers it: ends with one fingerprint have the same indices."""

    name: str
    version: int
    channels: tuple[Channel, ...]
    types: tuple[MessageType, ...]
    forms: tuple[Form, ...]  # one for each type
    hooks: Hooks
    raw_bytes: bool
    plain_values: bool  # whether they may be sent
    fingerprint: str
    outline: bytes
    terms: Terms
    packed_terms: bytes  # empty unless it has an `oldest`
    entities: tuple[type[Any], ...]
    input: type[Any] | None
    tick_rate: float


_layouts: weakref.WeakKeyDictionary[Schema, Layout] = weakref.WeakKeyDictionary()


def layout(schema: Schema | None) -> Layout:
    """The schema's layout, made once. For None, it has the name "" and the version 0.

    Raises:
        ConfigError: `schema` is neither a Schema nor None.
    """
    if schema is None:
        return _plain_layout()
    found = _layouts.get(checks.instance("schema", schema, Schema))
    if found is None:
        found = _layouts[schema] = _lay_out(schema, schema.name, schema.version)
    return found


@functools.cache
def _plain_layout() -> Layout:
    return _lay_out(Schema("plain"), "", 0)


def _lay_out(schema: Schema, name: str, version: int) -> Layout:
    declared = tuple(sorted(schema.channels, key=lambda channel: channel.name))
    messages = map(_message_type, schema.messages)
    types = tuple(sorted(messages, key=lambda message: message.type.__name__))
    by_name = {channel.name: channel for channel in BUILT_IN + declared}
    for message in types:
        _check_route(message, by_name)
    hooks = Hooks(schema.converters)
    entities = tuple(sorted(schema.entities, key=lambda cls: cls.__name__))
    synced = [*entities, *filter(None, [schema.input])]
    if synced:
        _check_sync_names([*(message.type for message in types), *synced], by_name)
        declared += _entities.CHANNELS
    description = _outline.describe_all(declared, types, synced, hooks, schema.raw_bytes)
    _describe_sync(description.parts, schema, hooks)
    fingerprint, outline = _outline.build(name, version, description.parts)
    terms = Terms(name, version, schema.oldest, *description)
    return Layout(
        name=name,
        version=version,
        channels=BUILT_IN + declared,
        types=types,
        forms=tuple(Form(message.type, hooks) for message in types),
        hooks=hooks,
        raw_bytes=schema.raw_bytes,
        plain_values=not types,
        fingerprint=fingerprint,
        outline=outline,
        terms=terms,
        packed_terms=b"" if schema.oldest is None else pack(terms),
        entities=entities,
        input=schema.input,
        tick_rate=schema.tick_rate,
    )


def _describe_sync(parts: Parts, schema: Schema, hooks: Hooks) -> None:
    for cls in schema.entities:
        _entities.describe(parts, cls, hooks)
    if schema.input is not None:
        parts["the input"] = {"type": schema.input.__name__}
    if schema.tick_rate != _entities.DEFAULT_TICK_RATE:
        parts[f"the setting tick_rate={schema.tick_rate!r}"] = {}


def _check_sync_names(classes: list[type], channels: dict[str, Channel]) -> None:
    for name, count in Counter(cls.__name__ for cls in set(classes)).items():
        if count > 1:
            raise ConfigError(
                f"The schema has two classes called {name}. Types are known by their class names "
                "alone, so rename one."
            )
    for channel in _entities.CHANNELS:
        if channel.name in channels:
            raise ConfigError(f"State sync uses the channel name {channel.name!r}. Choose another.")


def _check_route(message: MessageType, channels: dict[str, Channel]) -> None:
    if message.channel is None:
        return
    title = f"Message type {message.type.__name__}"
    channel = channels.get(message.channel)
    if channel is None:
        raise ConfigError(
            f"{title} names the channel {message.channel!r}, which the schema does not declare. "
            f"Its channels are: {', '.join(channels)}."
        )
    if message.key is not None and channel.delivery not in SEQUENCED:
        raise ConfigError(
            f"{title} has the key {message.key!r}, but its channel {channel.name!r} is "
            f"{channel.delivery.name}. Use a sequenced channel, or leave the key out."
        )


def _channels(what: str, value: object) -> tuple[Channel, ...]:
    channels = checks.instances(what, value, Channel)
    if len(channels) > MAX_CHANNELS:
        raise ConfigError(f"{what} has {len(channels)} channels; the most is {MAX_CHANNELS}.")
    for name, count in Counter(channel.name for channel in channels).items():
        if count > 1:
            raise ConfigError(f"{what} has a duplicate name, {name!r}. Rename or remove one.")
        if any(name == channel.name for channel in BUILT_IN):
            raise ConfigError(f"{what} has {name!r}, a built-in channel's name. Choose another.")
    return channels


def _messages(what: str, value: object) -> tuple[MessageType, ...]:
    messages = tuple(map(_message_type, checks.items(what, value)))
    for name, count in Counter(message.type.__name__ for message in messages).items():
        if count > 1:
            raise ConfigError(
                f"{what} has a duplicate name, {name}. Types are known by their class names "
                "alone, so rename or remove one."
            )
    return messages


def _class(what: str, value: object) -> object:
    if not is_message_class(value):
        raise checks.refusal(what, "a msgspec.Struct class or a dataclass", value)
    return value


def _classes(what: str, value: object) -> tuple[object, ...]:
    return tuple(dict.fromkeys(_class(f"Each of {what}", cls) for cls in checks.items(what, value)))


def _tick_rate(what: str, value: object) -> float:
    rate = checks.positive(what, value)
    if rate > MAX_TICK_RATE:
        raise checks.refusal(what, f"at most {MAX_TICK_RATE:,}", value)
    return rate


def _converters(what: str, value: object) -> tuple[Converter, ...]:
    converters = checks.instances(what, value, Converter)
    for cls, count in Counter(converter.cls for converter in converters).items():
        if count > 1:
            raise ConfigError(f"{what} has {count} for {cls.__name__}. Keep one.")
    return converters


def _message_type(message: Any) -> MessageType:
    return message if isinstance(message, MessageType) else MessageType(message)
