"""A game as the rendezvous sees it: a room, and the participants who are connected to it.

A participant is a member if its key is in the session record, or a server has listed it as a
player. Any other is a guest, who knew the code. A guest can exchange datagrams only with the host,
under a small quota, and for 30 s. A server's players too can reach only the server.
"""

import os
from collections import Counter
from typing import final

from msgspec.structs import replace

from tickwire.p2p.rendezvous._limits import Limits
from tickwire.p2p.rendezvous._token_bucket import TokenBucket
from tickwire.p2p.wire._datagrams import RELAY_TOKEN_SIZE, relay_id_of
from tickwire.p2p.wire._messages import Kind, Registered, SessionRecord
from tickwire_transports import NEVER, Connection

CLOSE_GRACE = 2.0  # keep relaying: a member may close this connection just before its others

_MAX_GUESTS = 64  # beyond a full game
_GUEST_TIME = 30.0  # for a guest to be admitted, and for a former member to finish sending

_ABSENT_AFTER = 2.5  # members send a keep-alive every second
_RESTORE_GRACE = 3.0  # after a session is restored, its members may take this long to return
_GUEST_RATE = 16 << 10
_GUEST_BURST = 128 << 10
_CONTROL_RATE = 50
_CONTROL_BURST = 500
_UPDATE_RATE = 64 << 10
_UPDATE_BURST = 512 << 10


@final
class Participant:
    def __init__(self, connection: Connection, prefix: str, now: float) -> None:
        self.connection = connection
        self.prefix = prefix
        self.key = connection.fingerprint
        self.relay_id = relay_id_of(self.key)
        self.relay_token = os.urandom(RELAY_TOKEN_SIZE)
        self.room: Room | None = None
        self.last_sent: Registered | None = None
        self.leaving = False
        self.was_member = False  # now, or earlier in a session
        self.throttled_at = -NEVER
        self.expires_at = now + _GUEST_TIME  # NEVER while it is a member
        self.quota = TokenBucket(_GUEST_RATE, _GUEST_BURST)
        self.control_quota = TokenBucket(_CONTROL_RATE, _CONTROL_BURST)

    def present(self, now: float) -> bool:
        connection = self.connection
        heard = now - connection.last_heard() < _ABSENT_AFTER
        return heard and connection.close_reason is None and not self.leaving


@final
class Room:
    def __init__(
        self, kind: Kind, record: SessionRecord, limits: Limits, now: float, restored: bool
    ) -> None:
        self.kind: Kind = kind
        self.record = record
        self.players: frozenset[bytes] = frozenset()  # a server's, by relay id
        self.participants: dict[bytes, Participant] = {}  # by relay id
        self.quota = TokenBucket(limits.relay_rate, limits.relay_rate)
        self.update_quota = TokenBucket(_UPDATE_RATE, _UPDATE_BURST)  # bytes of `Registered`
        self.listed_at = NEVER  # when it was first advertised
        self.claimed_at = now  # when the lease on its code was last renewed
        self.restore_ends = now + _RESTORE_GRACE if restored else now

    def has_member(self, participant: Participant) -> bool:
        return participant.key in self.record.keys or participant.relay_id in self.players

    def is_host(self, participant: Participant) -> bool:
        return participant.key == self.record.host_key

    def make_place_for(self, guest: Participant) -> Participant | None:
        """Who must be turned away, if the room is full.

        That is `guest`, unless another address has clearly more guests here than its own has. Then
        it is the oldest of those, so that no one address can keep everybody else out.
        """
        is_back = guest.relay_id in self.participants
        if is_back or len(self.participants) < self.record.size + _MAX_GUESTS:
            return None
        guests = [each for each in self.participants.values() if not self.has_member(each)]
        counts = Counter(each.prefix for each in guests)
        greediest = max(guests, key=lambda each: counts[each.prefix], default=guest)
        if counts[greediest.prefix] <= counts[guest.prefix] + 1:
            return guest
        return self.participants.pop(greediest.relay_id)

    def set_record(self, record: SessionRecord, now: float) -> None:
        self.record = record
        for participant in self.participants.values():
            if self.has_member(participant):
                participant.was_member, participant.expires_at = True, NEVER
            else:
                participant.expires_at = min(participant.expires_at, now + _GUEST_TIME)
                participant.was_member &= self.kind == "session"

    def wind_down(self, now: float) -> None:
        """Give everybody a last while, in which what is queued can still be relayed."""
        for participant in self.participants.values():
            participant.expires_at = min(participant.expires_at, now + _GUEST_TIME)

    def members(self) -> list[Participant]:
        """The members who are connected and are not leaving."""
        return [
            each
            for each in self.participants.values()
            if each.expires_at == NEVER
            and each.connection.close_reason is None
            and not each.leaving
        ]

    def next_record(self, now: float) -> SessionRecord | None:
        """A record whose host is the oldest member present. None if the host should stay."""
        keys = self.record.keys
        for index, key in enumerate(keys):
            participant = self.participants.get(relay_id_of(key))
            if participant is None and now < self.restore_ends:
                break
            if participant is not None and participant.present(now):
                term = self.record.term + 1
                return replace(self.record, term=term, keys=keys[index:]) if index else None
        return None
