"""What a game declares about its channels and messages, and the numbering that follows from it."""

import functools
import weakref
from collections import Counter
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from tickwire import _checks as checks
from tickwire._errors import ConfigError
from tickwire._schema import outline as _outline
from tickwire._schema.channels import BUILT_IN, SEQUENCED, Channel, Delivery, Overflow
from tickwire._schema.converter import Converter
from tickwire._schema.forms import Form
from tickwire._schema.hooks import Hooks
from tickwire._schema.message_type import MessageType
from tickwire._schema.terms import Terms, pack

__all__ = ["Channel", "Delivery", "Layout", "MessageType", "Overflow", "Schema", "layout"]

MAX_CHANNELS = 64


@dataclass(frozen=True, eq=False)
class Schema:
    """A game's channels and message types. Give the same one to both ends.

    Ends whose fingerprints differ get `Reason.SCHEMA_MISMATCH`, with a text that says what differs,
    unless both set `oldest` and their differences are compatible.

    Attributes:
        name: The game's name.
        version: Raise it to turn old builds away when only the meaning of messages has changed.
        channels: Up to 64, beside the five built-in ones, which are named after the deliveries in
            lower case.
        messages: Message classes or `MessageType`s, kept as `MessageType`s. If there are none,
            any plain value may be sent.
        converters: Let fields have classes of the game's own. pygame's `Vector2`, `Vector3`,
            `Rect`, `FRect` and `Color`, and `numpy.ndarray`, need none.
        raw_bytes: Whether `bytes` may be sent as a message, to which no type's rules apply.
        oldest: The lowest `version` that this one plays with. None allows no other schema.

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

    def __post_init__(self) -> None:
        fields = checks.Fields(self, "Schema.")
        fields.check("name", checks.name)
        fields.check("version", checks.integer, 0)
        fields.check("channels", _channels)
        fields.check("messages", _messages)
        fields.check("converters", _converters)
        fields.check("raw_bytes", checks.flag)
        fields.optional("oldest", checks.integer, 0, self.version)
        layout(self)

    @property
    def fingerprint(self) -> str:
        """A hash of all that the two ends must agree on.

        It covers the name, version, channels, capacities, types with their fields, limits and
        wire-changing stages. Declaration order, module names, the Python version and `oldest` do
        not count.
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
    description = _outline.describe_all(declared, types, hooks, schema.raw_bytes)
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
    )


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


def _converters(what: str, value: object) -> tuple[Converter, ...]:
    converters = checks.instances(what, value, Converter)
    for cls, count in Counter(converter.cls for converter in converters).items():
        if count > 1:
            raise ConfigError(f"{what} has {count} for {cls.__name__}. Keep one.")
    return converters


def _message_type(message: Any) -> MessageType:
    return message if isinstance(message, MessageType) else MessageType(message)
