"""Encodes a game's messages as bytes on a numbered channel, and decodes them.

A message's tag holds two numbers. Its low two bits are its purpose: an ordinary message, a request,
a reply or a failure. The rest is its type: raw bytes, a plain value, and then the schema's types in
the order of their names.
"""

import operator
from typing import Any, Final, final

from tickwire._errors import InvalidMessage, MessageTooLarge, UnknownMessage, WrongChannel
from tickwire._schema.channels import Overflow, PrivateChannel
from tickwire._schema.collisions import KeyCheck
from tickwire._schema.forms import Form
from tickwire._schema.schema import Layout, MessageType
from tickwire._schema.values import MAX_DEPTH, PLAIN_TYPES, check_shape, decode_plain, encode_plain
from tickwire_transports import (
    MAX_UNRELIABLE,
    NO_KEY,
    RELIABLE,
    RELIABLE_SEQUENCED,
    RELIABLE_UNORDERED,
    UNLIMITED,
    UNRELIABLE,
    UNRELIABLE_SEQUENCED,
    Message,
)

# Purposes. In all but the first, the message's key is the number of the request.
ORDINARY: Final = 0
REQUEST: Final = 1
REPLY: Final = 2
FAILURE: Final = 3

# Pass one of these to `encode` in place of a delivery, and the codec chooses the channel.
ANY_DELIVERY: Final = -1
FOR_REQUEST: Final = -2
FOR_REPLY: Final = -3

_PURPOSE_BITS: Final = 2
_BYTES: Final = 0
_PLAIN: Final = 1
_FIRST_TYPE: Final = 2
_PURPOSE_MASK: Final = (1 << _PURPOSE_BITS) - 1
_MAX_KEY: Final = (1 << 61) - 1
_GOLDEN_RATIO_64: Final = 0x9E3779B97F4A7C15  # the multiplier of Fibonacci hashing

BYTES_TAG: Final = _BYTES << _PURPOSE_BITS
_PLAIN_TAG: Final = _PLAIN << _PURPOSE_BITS


def type_of(tag: int) -> int:
    return tag >> _PURPOSE_BITS


def is_plain(tag: int) -> bool:
    return type_of(tag) == _PLAIN


def purpose_of(tag: int) -> int:
    return tag & _PURPOSE_MASK


def with_purpose(tag: int, purpose: int) -> int:
    return tag | purpose


def is_answer(tag: int) -> bool:
    """Whether the message is a reply or a failure."""
    return purpose_of(tag) >= REPLY


def is_encoded(tag: int) -> bool:
    """Whether the message is MessagePack, as all but raw bytes are."""
    return type_of(tag) != _BYTES


class Invalid(Exception):
    """A message that must not reach the game. Both ends' `detail` gives the text as the cause."""


@final
class DeclaredType:
    """A message class of the schema, with its rules in the form that sending needs."""

    def __init__(self, number: int, declared: MessageType, channel: int, form: Form) -> None:
        self.tag = number << _PURPOSE_BITS
        self.type: Any = declared.type
        self.name: str = declared.type.__name__
        self.channel = channel  # or -1 if it names none
        self.max_size = UNLIMITED if declared.max_size is None else declared.max_size
        self.sender: str = declared.sender
        self.key_field = declared.key
        self.max_rate = 0.0 if declared.max_rate is None else float(declared.max_rate)
        self.form = form
        self.encode: Any = form.encode
        self.decode: Any = form.decode
        self.keys: KeyCheck = form.keys


@final
class Codec:
    def __init__(
        self, layout: Layout, side: str, max_message_size: int, check_sends: bool = False
    ) -> None:
        self.layout = layout
        self.side = side  # "server" or "client"; "any" for what a host sends to itself
        self.names = [channel.name for channel in layout.channels]
        self.deliveries: list[int] = [channel.delivery.value for channel in layout.channels]
        self.stages = [channel.pipeline for channel in layout.channels]
        self.has_pipelines = any(self.stages)
        self.raw_bytes = layout.raw_bytes
        self._plain_values: bool = layout.plain_values
        self._check_sends = check_sends
        self._max_size = max_message_size
        self._numbers = {
            channel.name: number
            for number, channel in enumerate(layout.channels)
            if not isinstance(channel, PrivateChannel)
        }
        self.first_private = len(self._numbers)  # private channels come last
        self.declared = [
            DeclaredType(_FIRST_TYPE + index, each, self._numbers.get(each.channel or "", -1), form)
            for index, (each, form) in enumerate(zip(layout.types, layout.forms, strict=True))
        ]
        self._by_type: dict[object, DeclaredType] = {
            declared.type: declared for declared in self.declared
        }

    def with_layout(self, layout: Layout) -> "Codec":
        return Codec(layout, self.side, self._max_size, self._check_sends)

    @property
    def has_rates(self) -> bool:
        return any(declared.max_rate for declared in self.declared)

    def accepts(self, cls: type) -> bool:
        """Whether the schema has a place for messages of this class."""
        if issubclass(cls, (bytes, bytearray, memoryview)):
            return self.raw_bytes
        return issubclass(cls, PLAIN_TYPES) if self._plain_values else cls in self._by_type

    def channel_number(self, name: object) -> int:
        number = self._numbers.get(name, -1) if isinstance(name, str) else -1
        if number < 0:
            raise WrongChannel(
                f"No channel is called {name!r}. Declare it in the Schema, or use one of: "
                f"{', '.join(self._numbers)}."
            )
        return number

    def fails_when_full(self, channel: int) -> bool:
        """Whether a send that finds no room on the channel raises, rather than drops."""
        return self.layout.channels[channel].overflow is Overflow.FAIL

    def encode(self, message: object, delivery: int, channel: object, key: object) -> Message:
        if isinstance(message, bytes) and self.raw_bytes:
            return self._make_message(message, BYTES_TAG, -1, delivery, channel, key)
        declared = self._by_type.get(type(message))
        if declared is not None:
            return self._encode_declared(declared, message, delivery, channel, key)
        if isinstance(message, (bytes, bytearray, memoryview)):
            if not self.raw_bytes:
                raise UnknownMessage(
                    "The schema has raw_bytes=False. Put the bytes in a field of a message."
                )
            return self._make_message(bytes(message), BYTES_TAG, -1, delivery, channel, key)
        if not self._plain_values:
            raise UnknownMessage(
                f"The schema does not declare {type(message).__name__}. Add it to the Schema's "
                f"messages{'; only bytes may go undeclared' if self.raw_bytes else ''}."
            )
        data = encode_plain(message, self.layout.hooks)
        return self._make_message(data, _PLAIN_TAG, -1, delivery, channel, key)

    def encode_failure(self, detail: bytes, channel: object) -> Message:
        """Why a request on `channel` has failed. It goes as bytes, whatever the schema allows."""
        return self._make_message(detail, BYTES_TAG, -1, FOR_REPLY, channel, None)

    def _encode_declared(
        self, declared: DeclaredType, message: object, delivery: int, channel: object, key: object
    ) -> Message:
        if declared.sender != "any" and declared.sender != self.side and self.side != "any":
            raise UnknownMessage(
                f"The schema lets only the {declared.sender} send {declared.name}. Send it from "
                "there, or change its MessageType's sender."
            )
        try:
            data: bytes = declared.encode(message)
            if len(data) > MAX_DEPTH or self._check_sends:  # anything shorter is within the limits
                check_shape(data, True, declared.keys)
        except Exception as error:
            raise InvalidMessage(
                f"This {declared.name} cannot be encoded: {declared.form.blame(message, error)}. "
                "Check its fields' types and sizes."
            ) from error.__cause__
        if len(data) > declared.max_size:
            advice = f"Shorten it, or raise the max_size of {declared.name}."
            raise MessageTooLarge(len(data), declared.max_size, advice)
        if key is None and declared.key_field is not None:
            key = getattr(message, declared.key_field)
        encoded = self._make_message(data, declared.tag, declared.channel, delivery, channel, key)
        if self._check_sends:
            try:
                declared.decode(data)
            except Exception as error:
                raise InvalidMessage(
                    f"This {declared.name} is invalid: {declared.form.explain(error)}. "
                    "The receiver would refuse it, so it was not sent."
                ) from None
        return encoded

    def _make_message(
        self, data: bytes, tag: int, type_channel: int, delivery: int, channel: object, key: object
    ) -> Message:
        number = delivery
        if channel is not None or type_channel >= 0 or delivery < 0:
            number = self._choose_channel(type_channel, delivery, channel)
            delivery = self.deliveries[number]
        if len(data) > self._max_size or (delivery >= UNRELIABLE and len(data) > MAX_UNRELIABLE):
            if delivery >= UNRELIABLE and self._max_size > MAX_UNRELIABLE:
                raise MessageTooLarge(len(data), MAX_UNRELIABLE, "Send it reliably, or in parts.")
            raise MessageTooLarge(len(data), self._max_size)
        if key is None or delivery not in (RELIABLE_SEQUENCED, UNRELIABLE_SEQUENCED):
            return Message(number, data, tag, NO_KEY, 0)
        return Message(number, data, tag, _wire_key(key), 0)

    def _choose_channel(self, type_channel: int, delivery: int, channel: object) -> int:
        number = type_channel if channel is None else self.channel_number(channel)
        if delivery == FOR_REPLY:
            # `channel` is the request's. An awaited reply is decoded ahead of earlier messages, and
            # a pipeline's stages must see messages in order, so channels with stages are avoided.
            for choice in (type_channel, number):
                ordinary = choice >= 0 and self.deliveries[choice] <= RELIABLE_UNORDERED
                if ordinary and not self.layout.channels[choice].pipeline:
                    return choice
            return RELIABLE
        if number < 0:
            return max(delivery, RELIABLE)
        if delivery == FOR_REQUEST:
            return number if self.deliveries[number] <= RELIABLE_UNORDERED else RELIABLE
        if delivery != ANY_DELIVERY and delivery != self.deliveries[number]:
            raise WrongChannel(
                f"Channel {self.names[number]!r} is not {self.names[delivery].upper()}. Use send() "
                f"or send_{self.names[self.deliveries[number]]}(), or name another channel."
            )
        return number

    def declared_type(self, tag: int) -> DeclaredType | None:
        """The declared type that `tag` stands for, if it stands for one."""
        index = type_of(tag) - _FIRST_TYPE
        return self.declared[index] if 0 <= index < len(self.declared) else None

    def size_limit(self, tag: int, channel: int) -> int:
        limit = self._max_size
        if self.deliveries[channel] >= UNRELIABLE:
            limit = min(limit, MAX_UNRELIABLE)
        declared = self.declared_type(tag)
        return limit if declared is None else min(limit, declared.max_size)

    def decode(self, tag: int, channel: int, data: bytes, side: str) -> object:
        """Decode a message from the other end. `side` is the sender's. Raises `Invalid`."""
        declared = self.declared_type(tag)
        limit = self.size_limit(tag, channel)
        if len(data) > limit:
            name = "A message" if declared is None else f"The {declared.name} message"
            raise Invalid(f"{name} of {len(data):,} bytes is over its limit of {limit:,}.")
        if declared is None:
            if not is_encoded(tag):
                if self.raw_bytes or purpose_of(tag) == FAILURE:
                    return data
                raise Invalid("A message is raw bytes, which the schema does not allow.")
            if not is_plain(tag) or not self._plain_values:
                raise Invalid("A message is of a type that the schema does not declare.")
            try:
                return decode_plain(data)
            except ValueError as error:
                raise Invalid(f"A message is {error}.") from None
        if declared.sender != "any" and declared.sender != side and side != "any":
            raise Invalid(
                f"The {declared.name} message came from the {side}, which may not send one."
            )
        try:
            check_shape(data, True, declared.keys)
            return declared.decode(data)
        except Exception as error:  # the game's own __post_init__ may raise anything
            raise Invalid(
                f"The {declared.name} message is invalid: {declared.form.explain(error)}."
            ) from None


def _wire_key(key: Any) -> int:
    try:
        number = operator.index(key)
    except TypeError:
        raise UnknownMessage(
            f"A key must be an int, such as an entity's id, not {type(key).__name__}."
        ) from None
    if 0 <= number <= _MAX_KEY:
        return number
    # Hash a negative or huge key into the range, away from the small numbers that most games use.
    return (number * _GOLDEN_RATIO_64 + (1 << 60)) % _MAX_KEY
