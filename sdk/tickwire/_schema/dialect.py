"""What one connection uses of the schema, when its two ends have different versions.

On such a connection the channels and types that both ends have are numbered afresh, in the usual
order. A message is encoded once, by the endpoint's codec, and only its numbers are translated.
Plain values count as a type, which a schema has only if it declares no other.
"""

import dataclasses
from typing import final

from tickwire._schema.channels import BUILT_IN, Channel
from tickwire._schema.codec import Codec, is_plain
from tickwire._schema.compatibility import is_message, limit
from tickwire._schema.terms import Terms
from tickwire_transports import UNLIMITED, Connection, Message


@final
class Dialect:
    """`theirs` has no conflict with the codec's own terms, and `packed` is how it came.

    Attributes:
        inbound: Decodes what the other end sends, within this end's limits.
        outbound: Has the same numbers, and the other end's limits.
    """

    def __init__(self, codec: Codec, theirs: Terms, packed: bytes) -> None:
        self.version: int = theirs.version
        self.packed = packed  # far smaller than `theirs`, whose size a stranger chooses
        own = codec.layout
        parts = [theirs.parts.get(f"type {each.type.__name__}", {}) for each in own.types]
        shared = [index for index, part in enumerate(parts) if is_message(part)]
        common = dataclasses.replace(
            own,
            channels=BUILT_IN + _shared_channels(own.channels[len(BUILT_IN) :], theirs),
            types=tuple(own.types[index] for index in shared),
            forms=tuple(own.forms[index] for index in shared),
            plain_values=own.plain_values and not any(map(is_message, theirs.parts.values())),
        )
        self.inbound: Codec = codec.with_layout(common)
        self.outbound: Codec = codec.with_layout(common)
        self._codec = codec
        self._tags: dict[int, int] = {}
        for index, declared in zip(shared, self.outbound.declared, strict=True):
            declared.max_size = int(limit(parts[index], "max_size") or UNLIMITED)
            declared.max_rate = float(limit(parts[index], "max_rate") or 0.0)
            self._tags[codec.declared[index].tag] = declared.tag
        names = self.inbound.names
        self.channels = [names.index(name) if name in names else -1 for name in codec.names]

    def translate(self, message: Message) -> Message | None:
        """None if the other end lacks its type or its channel."""
        channel = self.channels[message.channel]
        tag = message.tag
        if self._codec.declared_type(tag) is not None:
            tag = self._tags.get(tag, -1)
        elif is_plain(tag) and not self.outbound.layout.plain_values:
            return None
        if channel < 0 or tag < 0:
            return None
        return Message(channel, message.data, tag, message.key, 0)

    def max_size(self, translated: Message) -> int:
        """The `max_size` that the other end has for the message's type."""
        declared = self.outbound.declared_type(translated.tag)
        return UNLIMITED if declared is None else declared.max_size


def _shared_channels(declared: tuple[Channel, ...], theirs: Terms) -> tuple[Channel, ...]:
    shared = []
    for channel in declared:
        part = theirs.parts.get(f"channel '{channel.name}'")
        if part is not None:
            capacity = min(channel.capacity, int(limit(part, "capacity") or channel.capacity))
            shared.append(dataclasses.replace(channel, capacity=capacity))
    return tuple(shared)


def dialect_of(connection: Connection) -> Dialect | None:
    agreement = connection.agreement
    return agreement if isinstance(agreement, Dialect) else None


def inbound_codec(own: Codec, connection: Connection) -> Codec:
    """The codec whose numbers the connection uses. `own` is the endpoint's."""
    dialect = dialect_of(connection)
    return own if dialect is None else dialect.inbound
