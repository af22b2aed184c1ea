"""What a client and a server say first. A later version may add fields at the end of either."""

from typing import TypeVar

import msgspec

from tickwire._errors import ConfigError, UnknownMessage
from tickwire._schema.terms import Version
from tickwire._schema.values import check_shape, decode_plain, encode_plain

MAX_LOGIN_SIZE = 4096

# Values of `Welcome.seat`.
SEAT_UNKNOWN = 0  # the server runs 0.1
SEAT_NONE = 1  # there is no ticket for this player
SEAT_NEW = 2  # under the new key
SEAT_BY_TICKET = 3
SEAT_RECLAIMED = 4  # an earlier seat, now under the new key


class Offer(msgspec.Struct, array_like=True, frozen=True):
    """The versions of its schema that an end has, and plays with."""

    version: Version
    oldest: Version | None


class Hello(msgspec.Struct, array_like=True):
    schema: str  # its fingerprint
    login: bytes
    login_is_plain: bool
    new_key_proof: bytes = b""  # of the key for a new ticket; a client of 0.1 has none
    ticket_proof: bytes = b""  # of the key in a saved ticket
    offer: Offer | None = None  # a client of 0.1 has none, nor one with no schema

    def read_login(self) -> object:
        """Raises ValueError."""
        if len(self.login) > MAX_LOGIN_SIZE:
            raise ValueError("the login is too long")
        return decode_plain(self.login) if self.login_is_plain else self.login


class Welcome(msgspec.Struct, array_like=True):
    id: int  # 0 if the schemas differ
    outline: bytes = b""  # then, the server's
    seat: int = SEAT_UNKNOWN
    terms: bytes = b""  # in place of the outline, to ask for the client's own


def hello(schema_fingerprint: str, login: object) -> Hello:
    raw = isinstance(login, bytes | bytearray | memoryview)
    try:
        data = (
            bytes(login)
            if isinstance(login, bytes | bytearray | memoryview)
            else encode_plain(login)
        )
    except UnknownMessage as error:
        raise ConfigError(f"login must be bytes or a plain value. {error}") from None
    if len(data) > MAX_LOGIN_SIZE:
        raise ConfigError(
            f"login is {len(data):,} bytes, and at most {MAX_LOGIN_SIZE:,} may go. Send the rest "
            "as a message, once connected."
        )
    return Hello(schema_fingerprint, data, not raw)


Greeting = TypeVar("Greeting", bound=msgspec.Struct)


def write(greeting: msgspec.Struct) -> bytes:
    return msgspec.msgpack.encode(greeting)


def read(data: bytes, kind: type[Greeting]) -> Greeting | None:
    try:
        check_shape(data, False)
        return msgspec.msgpack.decode(data, type=kind)
    except (ValueError, msgspec.DecodeError):
        return None
