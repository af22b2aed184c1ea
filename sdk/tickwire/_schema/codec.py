"""From what a game sends to bytes on a numbered channel, and back.

A message's tag is four times its kind, plus its role. The kinds are bytes, plain values, and then
the schema's types in the order of their names.
"""

import operator
import re
from typing import Any, Final, final

import msgspec

from tickwire._errors import MessageTooLarge, UnknownMessage, WrongChannel
from tickwire._schema.schema import Layout, MessageType
from tickwire._schema.values import MAX_CONTAINERS, check_shape, decode_plain, encode_plain
from tickwire_transports.channels.message import NO_KEY, Message
from tickwire_transports.settings import (
    MAX_UNRELIABLE,
    RELIABLE,
    RELIABLE_SEQUENCED,
    RELIABLE_UNORDERED,
    UNLIMITED,
    UNRELIABLE,
    UNRELIABLE_SEQUENCED,
)

# Roles. In all but the first, the message's key is the number of the call.
REQUEST: Final = 1
REPLY: Final = 2
FAILURE: Final = 3

# In place of a delivery.
ANY_DELIVERY: Final = -1
FOR_REQUEST: Final = -2
FOR_REPLY: Final = -3

_PLAIN: Final = 1
_FIRST_TYPE: Final = 2
_KEY_MASK: Final = (1 << 61) - 1

_encode_struct: Final = msgspec.msgpack.Encoder().encode


class Invalid(Exception):
    """A message that must not reach the game. The text is the detail for both ends."""


@final
class Kind:
    """A declared type."""

    def __init__(self, number: int, declared: MessageType, channel: int, decoder: Any) -> None:
        self.tag = number << 2
        self.type: Any = declared.type
        self.name: str = declared.type.__name__
        self.channel = channel  # or -1
        self.max_size = UNLIMITED if declared.max_size is None else declared.max_size
        self.sender: str = declared.sender
        self.key_field = declared.key
        self.max_rate = 0.0 if declared.max_rate is None else float(declared.max_rate)
        self.decode = decoder.decode


@final
class Codec:
    def __init__(self, layout: Layout, side: str, max_message_size: int) -> None:
        self.layout = layout
        self.side = side  # "server" or "client"
        self.names = [channel.name for channel in layout.channels]
        self.deliveries: list[int] = [channel.delivery.value for channel in layout.channels]
        self.piped = any(channel.pipeline for channel in layout.channels)
        self._max_size = max_message_size
        self._numbers = {name: number for number, name in enumerate(self.names)}
        self._kinds = [
            Kind(_FIRST_TYPE + index, each, self._numbers.get(each.channel or "", -1), decoder)
            for index, (each, decoder) in enumerate(zip(layout.types, layout.decoders, strict=True))
        ]
        self._by_type: dict[object, Kind] = {kind.type: kind for kind in self._kinds}
        self.rated = any(kind.max_rate for kind in self._kinds)

    def channel_number(self, name: object) -> int:
        number = self._numbers.get(name, -1) if isinstance(name, str) else -1
        if number < 0:
            raise WrongChannel(
                f"No channel is called {name!r}. Declare it in the Schema, or use one of: "
                f"{', '.join(self.names)}."
            )
        return number

    def encode(self, message: object, delivery: int, channel: object, key: object) -> Message:
        if isinstance(message, bytes):
            return self._address(message, 0, -1, delivery, channel, key)
        kind = self._by_type.get(type(message))
        if kind is not None:
            return self._encode_declared(kind, message, delivery, channel, key)
        if isinstance(message, (bytearray, memoryview)):
            return self._address(bytes(message), 0, -1, delivery, channel, key)
        if self._kinds:
            raise UnknownMessage(
                f"The schema does not declare {type(message).__name__}. Add it to the Schema's "
                "messages; only bytes may go undeclared."
            )
        return self._address(encode_plain(message), _PLAIN << 2, -1, delivery, channel, key)

    def _encode_declared(
        self, kind: Kind, message: object, delivery: int, channel: object, key: object
    ) -> Message:
        if kind.sender != "any" and kind.sender != self.side:
            raise UnknownMessage(
                f"The schema lets only the {kind.sender} send {kind.name}. Send it from there, or "
                "change its MessageType's sender."
            )
        try:
            data = _encode_struct(message)
            if len(data) > MAX_CONTAINERS:  # large enough to hold more than a receiver accepts
                check_shape(data, True)
        except (TypeError, ValueError, OverflowError, RecursionError, msgspec.EncodeError) as error:
            raise UnknownMessage(
                f"This {kind.name} cannot be encoded ({error}). Check its fields' types and sizes."
            ) from None
        if len(data) > kind.max_size:
            advice = f"Shorten it, or raise the max_size of {kind.name}."
            raise MessageTooLarge(len(data), kind.max_size, advice)
        if key is None and kind.key_field is not None:
            key = getattr(message, kind.key_field)
        return self._address(data, kind.tag, kind.channel, delivery, channel, key)

    def _address(
        self, data: bytes, tag: int, usual: int, delivery: int, channel: object, key: object
    ) -> Message:
        lane = delivery
        if channel is not None or usual >= 0 or delivery < 0:
            lane = self._route(usual, delivery, channel)
            delivery = self.deliveries[lane]
        if len(data) > self._max_size or (delivery >= UNRELIABLE and len(data) > MAX_UNRELIABLE):
            if delivery >= UNRELIABLE and self._max_size > MAX_UNRELIABLE:
                raise MessageTooLarge(len(data), MAX_UNRELIABLE, "Send it reliably, or in parts.")
            raise MessageTooLarge(len(data), self._max_size)
        if key is None or delivery not in (RELIABLE_SEQUENCED, UNRELIABLE_SEQUENCED):
            return Message(lane, data, tag, NO_KEY, 0)
        return Message(lane, data, tag, _wire_key(key), 0)

    def _route(self, usual: int, delivery: int, channel: object) -> int:
        lane = usual if channel is None else self.channel_number(channel)
        if delivery == FOR_REPLY:
            # `channel` is the request's. A reply may be read out of turn, which no stage allows.
            for choice in (usual, lane):
                ordinary = choice >= 0 and self.deliveries[choice] <= RELIABLE_UNORDERED
                if ordinary and not self.layout.channels[choice].pipeline:
                    return choice
            return RELIABLE
        if lane < 0:
            return max(delivery, RELIABLE)
        if delivery == FOR_REQUEST:
            return lane if self.deliveries[lane] <= RELIABLE_UNORDERED else RELIABLE
        if delivery != ANY_DELIVERY and delivery != self.deliveries[lane]:
            raise WrongChannel(
                f"Channel {self.names[lane]!r} is not {self.names[delivery].upper()}. Use send() "
                f"or send_{self.names[self.deliveries[lane]]}(), or name another channel."
            )
        return lane

    def kind(self, tag: int) -> Kind | None:
        """The declared type that `tag` stands for, if it stands for one."""
        index = (tag >> 2) - _FIRST_TYPE
        return self._kinds[index] if 0 <= index < len(self._kinds) else None

    def size_limit(self, tag: int, channel: int) -> int:
        limit = self._max_size
        if self.deliveries[channel] >= UNRELIABLE:
            limit = min(limit, MAX_UNRELIABLE)
        kind = self.kind(tag)
        return limit if kind is None else min(limit, kind.max_size)

    def decode(self, tag: int, channel: int, data: bytes, side: str) -> object:
        """The message that the other end, which is on `side`, has sent. Raises `Invalid`."""
        kind = self.kind(tag)
        limit = self.size_limit(tag, channel)
        if len(data) > limit:
            name = "A message" if kind is None else f"The {kind.name} message"
            raise Invalid(f"{name} of {len(data):,} bytes is over its limit of {limit:,}.")
        if kind is None:
            if not tag >> 2:
                return data
            if tag >> 2 != _PLAIN or self._kinds:
                raise Invalid("A message is of a type that the schema does not declare.")
            try:
                return decode_plain(data)
            except ValueError as error:
                raise Invalid(f"A message is {error}.") from None
        if kind.sender != "any" and kind.sender != side:
            raise Invalid(f"The {kind.name} message came from the {side}, which may not send one.")
        try:
            check_shape(data, True)
            return kind.decode(data)
        except Exception as error:  # the game's own __post_init__ may raise anything
            raise Invalid(f"The {kind.name} message is invalid: {_explain(kind, error)}.") from None


def _explain(kind: Kind, error: Exception) -> str:
    """The error's text, with a field's name where an array-like Struct gives only its place."""
    text = str(error)[:300]
    fields: tuple[str, ...] = getattr(kind.type, "__struct_fields__", ())
    place = re.search(r"`\$\[(\d+)\]", text)
    if place is not None and fields:
        index = int(place[1]) - (kind.type.__struct_config__.tag is not None)
        if 0 <= index < len(fields):
            return text.replace(place[0], f"`$.{fields[index]}")
    return text


def _wire_key(key: Any) -> int:
    try:
        number = operator.index(key)
    except TypeError:
        raise UnknownMessage(
            f"A key must be an int, such as an entity's id, not {type(key).__name__}."
        ) from None
    if 0 <= number <= _KEY_MASK:
        return number
    # Spread the others over the range, far from the small numbers that most games use.
    return (number * 0x9E3779B97F4A7C15 + (1 << 60)) % _KEY_MASK
