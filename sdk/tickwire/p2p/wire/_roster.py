"""Who is in a session, as its host has signed it."""

import hashlib
from itertools import pairwise
from typing import Annotated, TypeAlias

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec import Meta

from tickwire._identity.tickets import PUBLIC_KEY_SIZE
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._messages import (
    MAX_MEMBERS,
    Code,
    Key,
    Number,
    SignedRoster,
    Size,
    User,
    WireAddress,
    WireStruct,
)
from tickwire_transports import (
    MAX_DETAIL,
    CloseReason,
    Malformed,
    Reason,
    fingerprint_of,
    printable,
)

_CONTEXT = b"tickwire roster\0"

Seconds: TypeAlias = Annotated[float, Meta(ge=0)]
TicketKey: TypeAlias = Annotated[bytes, Meta(max_length=PUBLIC_KEY_SIZE)]


class Rules(WireStruct, frozen=True):
    """What the first host has chosen for the whole session."""

    host_timeout: Seconds | None = 10.0
    hold_seats: Seconds = 0.0


class Entry(WireStruct, frozen=True):
    id: Number
    key: Key
    user: Annotated[bytes, Meta(max_length=32)]  # a digest: `MemberInfo` carries the value
    address: WireAddress | None  # as the host sees it; only on a LAN
    absent: bool = False  # the host has not heard it lately, so no joiner waits for it
    seat: Number | None = None  # the earlier id that it has taken back
    ticket_key: TicketKey = b""
    absent_user: User = b""  # while it is absent and its seat may come to be held

    @property
    def seat_id(self) -> int:
        """The id by which games know it."""
        return self.id if self.seat is None else self.seat


class HeldSeat(WireStruct, frozen=True):
    id: Number
    ticket_key: TicketKey
    user: User
    remaining: Seconds


class Departure(WireStruct, frozen=True):
    id: Number
    reason: Reason
    text: Annotated[str, Meta(max_length=MAX_DETAIL)]

    @classmethod
    def of(cls, member: int, close_reason: CloseReason) -> "Departure":
        return cls(member, close_reason.reason, printable(close_reason.text)[:MAX_DETAIL])

    @property
    def close_reason(self) -> CloseReason:
        return CloseReason(self.reason, printable(self.text))


class Roster(WireStruct, frozen=True):
    code: Code
    serial: Number
    size: Size
    last_id: Number
    requires_login: bool  # a host has had `authenticate`, so later hosts need it
    accepting: bool
    entries: Annotated[list[Entry], Meta(min_length=1, max_length=MAX_MEMBERS)]  # oldest first
    departures: Annotated[list[Departure], Meta(max_length=MAX_MEMBERS)]  # since the last roster
    rules: Rules | None = None  # None from a host that runs 0.1
    held: Annotated[list[HeldSeat], Meta(max_length=MAX_MEMBERS)] = msgspec.field(
        default_factory=list
    )

    @property
    def seat_ids(self) -> list[int]:
        """Of the members, and of the seats that are held."""
        return [entry.seat_id for entry in self.entries] + [seat.id for seat in self.held]

    @property
    def host(self) -> Entry:
        return self.entries[0]

    def find(self, member: int) -> Entry | None:
        return next((entry for entry in self.entries if entry.id == member), None)


_rosters = msgspec.msgpack.Decoder(Roster)


def digest_of(user: bytes) -> bytes:
    return hashlib.sha256(user).digest()


def sign(roster: Roster, identity: Ed25519PrivateKey) -> SignedRoster:
    body = messages.write(roster)
    public_key = identity.public_key().public_bytes_raw()
    return SignedRoster(body, public_key, identity.sign(_CONTEXT + body))


def read_roster(body: bytes) -> Roster:
    """Raises `Malformed`."""
    roster = messages.read(body, _rosters)
    ids = [entry.id for entry in roster.entries]
    if any(older >= younger for older, younger in pairwise([*ids, roster.last_id + 1])):
        raise Malformed("a roster is out of order")
    if len({entry.key for entry in roster.entries}) < len(ids):
        raise Malformed("a roster has a key twice")
    seat_ids = roster.seat_ids
    if len(set(seat_ids)) < len(seat_ids) or max(seat_ids) > roster.last_id:
        raise Malformed("a roster has a seat twice, or one that was never given out")
    if len(seat_ids) > MAX_MEMBERS:
        raise Malformed("a roster has too many seats")
    if roster.host.absent:
        raise Malformed("a roster's host is absent")
    return roster


def verify(signed: SignedRoster, host_key: str, code: str) -> Roster:
    """The roster, if `host_key` signed it as the host of session `code`. Raises `Malformed`."""
    try:
        signer = Ed25519PublicKey.from_public_bytes(signed.public_key)
        signer.verify(signed.signature, _CONTEXT + signed.body)
    except (InvalidSignature, ValueError):
        raise Malformed("a roster is not signed") from None
    roster = read_roster(signed.body)
    if not fingerprint_of(signed.public_key) == roster.host.key == host_key or roster.code != code:
        raise Malformed("a roster is another host's")
    return roster
