"""The greetings and control messages of players and the rendezvous.

Each is a MessagePack array that starts with its tag. A later version may add fields at the end.
Every reader raises `Malformed`, and nothing else, for bytes that it cannot use.
"""

from typing import Annotated, Literal, TypeAlias, TypeVar

import msgspec
from msgspec import Meta

from tickwire._checks import MAX_NAME
from tickwire._engine.greetings import Offer
from tickwire._schema.terms import MAX_PACKED, Version
from tickwire._schema.values import check_shape
from tickwire.p2p.wire._datagrams import RELAY_ID_SIZE, RELAY_TOKEN_SIZE, VERSION
from tickwire.p2p.wire._versions import Versions
from tickwire_transports import CloseReason, Connection, Malformed, Reason

MAX_MEMBERS = 64
MAX_USER_SIZE = 4096
MAX_ADDRESSES = 8
MAX_NODES = 8
MAX_INFO_SIZE = 512  # of a listing's name and info together
MAX_LISTINGS = 100
SECRET_SIZE = 16
THROTTLED_EVERY = 30.0

# What a rendezvous can do, as `Registered.revision`. 0 has only sessions.
REVISION = 1  # adds servers and listings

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
Nodes: TypeAlias = Annotated[list[WireAddress], Meta(max_length=MAX_NODES)]
User: TypeAlias = Annotated[bytes, Meta(max_length=MAX_USER_SIZE)]
Secret: TypeAlias = Annotated[bytes, Meta(min_length=SECRET_SIZE, max_length=SECRET_SIZE)]
RelayId: TypeAlias = Annotated[bytes, Meta(min_length=RELAY_ID_SIZE, max_length=RELAY_ID_SIZE)]
Name: TypeAlias = Annotated[str, Meta(max_length=MAX_NAME)]
Kind: TypeAlias = Literal["server", "session"]


class WireStruct(msgspec.Struct, array_like=True, frozen=True):
    pass


# Between a player and the rendezvous.


class SessionRecord(WireStruct, frozen=True):
    """All that the rendezvous knows of a session. Members keep a copy, to restore it from.

    A server's has only the server's key, and never changes. Its `size` limits joins by code.
    """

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
    nodes: Nodes
    sealed: SealedRecord
    revision: Number = 0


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


class CreateServer(WireStruct, tag=10, frozen=True):
    pass


class EnterServer(WireStruct, tag=11, frozen=True):
    """From a server's client, or from the server when it comes back."""

    code: Code
    sealed: SealedRecord | None


class PlayerList(WireStruct, tag=12, frozen=True):
    """The clients that a server has admitted by its code."""

    relay_ids: Annotated[list[RelayId], Meta(max_length=MAX_MEMBERS)]


class PublicAdvert(WireStruct, frozen=True):
    name: Name
    info: Annotated[bytes, Meta(max_length=MAX_INFO_SIZE)]
    schema: Annotated[str, Meta(max_length=64)]  # its fingerprint
    players: Number
    max_players: Number
    versions: Versions | None = None

    def __post_init__(self) -> None:
        if len(self.name.encode()) + len(self.info) > MAX_INFO_SIZE:
            raise ValueError("a listing is too long")


class Advertise(WireStruct, tag=13, frozen=True):
    game: Name  # the schema's name
    advert: PublicAdvert | None  # None withdraws it
    age: Number  # seconds since it was first listed, so that it keeps its place on another node


class Browse(WireStruct, tag=14, frozen=True):
    game: Name


class Listed(WireStruct, frozen=True):
    code: Code
    kind: Kind
    advert: PublicAdvert


class Listings(WireStruct, tag=15, frozen=True):
    """The answer to `Browse`. It is sent again when it changes."""

    games: Annotated[list[Listed], Meta(max_length=MAX_LISTINGS)]  # newest first
    nodes: Nodes


# Between members, and between a server and a client that came by its code.


class JoinRequest(WireStruct, tag=16, frozen=True):
    code: Code
    hello: bytes  # the greeting that a client sends a server


class MeshRequest(WireStruct, tag=17, frozen=True):
    initiator_id: Number
    responder_id: Number
    schema: str = ""  # its fingerprint. 0.1 sends none, but never mixes with other versions
    offer: Offer | None = None


class SignedRoster(WireStruct, tag=18, frozen=True):
    body: bytes
    public_key: bytes
    signature: bytes


class Admitted(WireStruct, tag=19, frozen=True):
    user: User
    roster: SignedRoster


class MemberInfo(WireStruct, tag=20, frozen=True):
    user: User
    secret: Secret
    relay_only: bool
    knows_rules: bool = False  # it keeps to a roster's `rules`, as 0.1 does not
    oldest: Version | None = None  # its schema's


class Punch(WireStruct, tag=21, frozen=True):
    step: Annotated[int, Meta(ge=0, le=2)]
    public: WireAddress
    local: Annotated[list[WireAddress], Meta(max_length=MAX_ADDRESSES)]


class SeatTerms(WireStruct, tag=22, frozen=True):
    """The packed terms of the players who have these seats."""

    seat_ids: Annotated[list[Number], Meta(max_length=MAX_MEMBERS)]
    terms: Annotated[bytes, Meta(max_length=MAX_PACKED)]


class RouteInfo(WireStruct, tag=32, frozen=True):
    """What a server and its client tell each other in place of `MemberInfo`."""

    secret: Secret
    relay_only: bool


Enter: TypeAlias = EnterSession | EnterServer
Request: TypeAlias = CreateSession | CreateServer | Enter | Browse
ToRendezvous: TypeAlias = MemberList | HostLost | Leaving | PlayerList | Advertise
FromRendezvous: TypeAlias = Registered | Redirect | Throttled | Listings
AboutRoute: TypeAlias = RouteInfo | Punch
MemberGreeting: TypeAlias = JoinRequest | MeshRequest
FromMember: TypeAlias = SignedRoster | Admitted | MemberInfo | Punch | SeatTerms | Leaving

T = TypeVar("T")

_requests: msgspec.msgpack.Decoder[Request] = msgspec.msgpack.Decoder(Request)
_to_rendezvous: msgspec.msgpack.Decoder[ToRendezvous] = msgspec.msgpack.Decoder(ToRendezvous)
_from_rendezvous: msgspec.msgpack.Decoder[FromRendezvous] = msgspec.msgpack.Decoder(FromRendezvous)
_member_greetings: msgspec.msgpack.Decoder[MemberGreeting] = msgspec.msgpack.Decoder(MemberGreeting)
_from_member: msgspec.msgpack.Decoder[FromMember] = msgspec.msgpack.Decoder(FromMember)
_about_route: msgspec.msgpack.Decoder[AboutRoute] = msgspec.msgpack.Decoder(AboutRoute)

write = msgspec.msgpack.encode


class OtherVersion(Malformed):
    """The greeting is of a version that this end does not speak."""


def close_reason_for(fault: Malformed) -> CloseReason:
    if isinstance(fault, OtherVersion):
        return CloseReason(Reason.VERSION_MISMATCH)
    return CloseReason.for_fault(f"The protocol was broken: {fault}.")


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


def read_about_route(data: bytes) -> AboutRoute:
    return read(data, _about_route)


def send(connection: Connection, message: WireStruct, now: float) -> None:
    """Send a control message, or close the connection if too many are unacknowledged."""
    if connection.control_backlog() > _MAX_BACKLOG:
        connection.abort(CloseReason(Reason.TOO_SLOW), now)
    else:
        connection.send_control(write(message))
