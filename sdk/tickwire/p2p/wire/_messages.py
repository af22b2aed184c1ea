"""The greetings and control messages of members and the rendezvous.

Each is a MessagePack array that starts with its tag. A later version may add fields at the end.
Every reader raises `Malformed`, and nothing else, for bytes that it cannot use.
"""

from typing import Annotated, TypeAlias, TypeVar

import msgspec
from msgspec import Meta

from tickwire._schema.values import check_shape
from tickwire.p2p.wire._datagrams import RELAY_TOKEN_SIZE, VERSION
from tickwire_transports import CloseReason, Connection, Malformed, Reason

MAX_MEMBERS = 64
MAX_USER_SIZE = 4096
MAX_ADDRESSES = 8
MAX_NODES = 8
SECRET_SIZE = 16
THROTTLED_EVERY = 30.0

# Values of `CloseReason.code`.
TRY_AGAIN = 1  # from the rendezvous: the refusal is temporary
LEAVING = 1  # from a member: it is leaving the whole session

GAME_ENDED = CloseReason(Reason.NOT_FOUND, "The game has ended.")

_MAX_BACKLOG = 512 << 10

Number: TypeAlias = Annotated[int, Meta(ge=0, le=2**48)]
Key: TypeAlias = Annotated[str, Meta(pattern=r"\A[a-z2-7]{52}\Z")]
Keys: TypeAlias = Annotated[list[Key], Meta(min_length=1, max_length=MAX_MEMBERS)]
Code: TypeAlias = Annotated[str, Meta(pattern=r"\A[0-9A-Z]{4}-[0-9A-Z]{4}\Z")]
Size: TypeAlias = Annotated[int, Meta(ge=1, le=MAX_MEMBERS)]
WireAddress: TypeAlias = tuple[
    Annotated[str, Meta(max_length=255)], Annotated[int, Meta(ge=1, le=65535)]
]
User: TypeAlias = Annotated[bytes, Meta(max_length=MAX_USER_SIZE)]


class WireStruct(msgspec.Struct, array_like=True, frozen=True):
    pass


# Between a member and the rendezvous.


class SessionRecord(WireStruct, frozen=True):
    """All that the rendezvous knows of a session. Members keep a copy, to restore it from."""

    code: Code
    size: Size
    term: Number  # rises with each host that the rendezvous appoints
    serial: Number  # of the roster that `keys` came from
    keys: Keys  # oldest first

    @property
    def host_key(self) -> str:
        return self.keys[0]

    @property
    def version(self) -> tuple[int, int]:
        return self.term, self.serial


class SealedRecord(WireStruct, tag=1, frozen=True):
    record: SessionRecord
    seal: Annotated[bytes, Meta(max_length=32)]


class CreateSession(WireStruct, tag=2, frozen=True):
    size: Size


class EnterSession(WireStruct, tag=3, frozen=True):
    code: Code
    sealed: SealedRecord | None


class Registered(WireStruct, tag=4, frozen=True):
    """The answer to a request. It is sent again whenever any of it changes."""

    relay_token: Annotated[bytes, Meta(min_length=RELAY_TOKEN_SIZE, max_length=RELAY_TOKEN_SIZE)]
    public_address: WireAddress
    nodes: Annotated[list[WireAddress], Meta(max_length=MAX_NODES)]
    sealed: SealedRecord


class Redirect(WireStruct, tag=5, frozen=True):
    node: WireAddress


class MemberList(WireStruct, tag=6, frozen=True):
    serial: Number
    keys: Keys


class HostLost(WireStruct, tag=7, frozen=True):
    term: Number


class Leaving(WireStruct, tag=8, frozen=True):
    """Sent to the rendezvous and to every member. Queued messages may still follow."""


class Throttled(WireStruct, tag=9, frozen=True):
    """The relay has dropped a datagram of this member's, for a limit of `rate` bytes a second."""

    rate: Number
    shared: bool  # the limit is the node's, for all sessions together


# Between members.


class JoinRequest(WireStruct, tag=16, frozen=True):
    code: Code
    hello: bytes  # the greeting that a client sends a server


class MeshRequest(WireStruct, tag=17, frozen=True):
    initiator_id: Number
    responder_id: Number


class SignedRoster(WireStruct, tag=18, frozen=True):
    body: bytes
    public_key: bytes
    signature: bytes


class Admitted(WireStruct, tag=19, frozen=True):
    user: User
    roster: SignedRoster


class MemberInfo(WireStruct, tag=20, frozen=True):
    user: User
    secret: Annotated[bytes, Meta(min_length=SECRET_SIZE, max_length=SECRET_SIZE)]
    relay_only: bool


class Punch(WireStruct, tag=21, frozen=True):
    step: Annotated[int, Meta(ge=0, le=2)]
    public: WireAddress
    local: Annotated[list[WireAddress], Meta(max_length=MAX_ADDRESSES)]


Request: TypeAlias = CreateSession | EnterSession
ToRendezvous: TypeAlias = MemberList | HostLost | Leaving
FromRendezvous: TypeAlias = Registered | Redirect | Throttled
MemberGreeting: TypeAlias = JoinRequest | MeshRequest
FromMember: TypeAlias = SignedRoster | Admitted | MemberInfo | Punch | Leaving

T = TypeVar("T")

_requests: msgspec.msgpack.Decoder[Request] = msgspec.msgpack.Decoder(Request)
_to_rendezvous: msgspec.msgpack.Decoder[ToRendezvous] = msgspec.msgpack.Decoder(ToRendezvous)
_from_rendezvous: msgspec.msgpack.Decoder[FromRendezvous] = msgspec.msgpack.Decoder(FromRendezvous)
_member_greetings: msgspec.msgpack.Decoder[MemberGreeting] = msgspec.msgpack.Decoder(MemberGreeting)
_from_member: msgspec.msgpack.Decoder[FromMember] = msgspec.msgpack.Decoder(FromMember)

write = msgspec.msgpack.encode


class OtherVersion(Malformed):
    """The greeting is of a version that this end does not speak."""


def close_reason_for(fault: Malformed) -> CloseReason:
    if isinstance(fault, OtherVersion):
        return CloseReason(Reason.VERSION_MISMATCH)
    return CloseReason(Reason.PROTOCOL_ERROR, f"The protocol was broken: {fault}.")


def read(data: bytes, decoder: msgspec.msgpack.Decoder[T]) -> T:
    try:
        check_shape(data, False)
        return decoder.decode(data)
    except (ValueError, msgspec.DecodeError):
        raise Malformed("a control message could not be read") from None


def write_greeting(message: Request | MemberGreeting) -> bytes:
    return bytes([VERSION]) + write(message)


def _read_greeting(data: bytes, decoder: msgspec.msgpack.Decoder[T]) -> T:
    if not data.startswith(bytes([VERSION])):
        raise OtherVersion("a greeting of another version")
    return read(data[1:], decoder)


def read_request(data: bytes) -> Request:
    return _read_greeting(data, _requests)


def read_member_greeting(data: bytes) -> MemberGreeting:
    return _read_greeting(data, _member_greetings)


def read_to_rendezvous(data: bytes) -> ToRendezvous:
    return read(data, _to_rendezvous)


def read_from_rendezvous(data: bytes) -> FromRendezvous:
    return read(data, _from_rendezvous)


def read_from_member(data: bytes) -> FromMember:
    return read(data, _from_member)


def send(connection: Connection, message: WireStruct, now: float) -> None:
    """Send a control message, or close the connection if too many are unacknowledged."""
    if connection.control_backlog() > _MAX_BACKLOG:
        connection.abort(CloseReason(Reason.TOO_SLOW), now)
    else:
        connection.send_control(write(message))
