"""A schema's terms: all that another version needs to know, to decide whether to play with it."""

import zlib
from typing import Annotated

import msgspec

from tickwire._errors import ConfigError
from tickwire._schema.shapes import Parts
from tickwire._schema.values import check_shape

MAX_PACKED = 60_000
_MAX_UNPACKED = 512 << 10
_FORMAT = b"\x01"

Version = Annotated[int, msgspec.Meta(ge=0)]


class Terms(msgspec.Struct, frozen=True):
    """The field names are part of the wire, and of a saved schema."""

    name: str
    version: Version
    oldest: Version | None
    parts: Parts
    optional: dict[str, list[str]]  # for each type, its fields that have a default
    closed: list[str]  # the types that refuse a field that they do not know


def pack(terms: Terms) -> bytes:
    """Raises ConfigError if they would not fit in a greeting."""
    data = msgspec.msgpack.encode(terms)
    packed = _FORMAT + zlib.compress(data)
    if len(data) > _MAX_UNPACKED or len(packed) > MAX_PACKED:
        raise ConfigError(
            f"The schema's description is {len(data):,} bytes, which is too large to compare "
            "with another version's. Declare fewer types, or leave Schema.oldest out."
        )
    return packed


def unpack(packed: bytes) -> Terms | None:
    """None if `packed`, which may be anything, cannot be read."""
    if len(packed) > MAX_PACKED or not packed.startswith(_FORMAT):
        return None
    try:
        data = zlib.decompressobj().decompress(packed[len(_FORMAT) :], _MAX_UNPACKED)
        check_shape(data, False)
        return msgspec.msgpack.decode(data, type=Terms)
    except (ValueError, zlib.error, msgspec.DecodeError):
        return None
