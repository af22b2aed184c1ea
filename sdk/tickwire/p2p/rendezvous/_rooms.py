"""A session as the rendezvous sees it, and the relay within it.

A visitor whose key is on the charter is a member. Any other is a guest, who knew the code: it can
exchange datagrams only with the host, under a small quota of its own, and not for long.
"""

import os

from msgspec.structs import replace

from tickwire.p2p.rendezvous._limits import Limits, NodeStats
from tickwire.p2p.rendezvous._token_bucket import TokenBucket
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._datagrams import RELAY_PREFIX, RELAY_TOKEN_SIZE, read_relayed, relay_id_of
from tickwire.p2p.wire._messages import Registered, SessionRecord
from tickwire_transports import NEVER, Address, Connection, TransportEndpoint

GRACE = 30.0  # for a guest to be admitted, and for a former member to finish sending

_SILENT = 2.5  # members are heard every second
_RESTORE_GRACE = 3.0  # after a session is brought back, its members may take this long to follow
_GUEST_RATE = 16 << 10
_GUEST_BURST = 128 << 10
_CONTROL_RATE = 50
_CONTROL_BURST = 500
_MIN_COST = 128  # small datagrams cost the relay as much work as large ones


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
        self.was_member = False
        self.throttled_at = -NEVER
        self.expires_at = now + GRACE
        self.quota = TokenBucket(_GUEST_RATE, _GUEST_BURST)
        self.control_quota = TokenBucket(_CONTROL_RATE, _CONTROL_BURST)

    def present(self, now: float) -> bool:
        connection = self.connection
        heard = now - connection.last_heard() < _SILENT
        return heard and connection.close_reason is None and not self.leaving


class Room:
    def __init__(self, record: SessionRecord, limits: Limits, now: float, restored: bool) -> None:
        self.record = record
        self.participants: dict[bytes, Participant] = {}  # by seat
        self.quota = TokenBucket(limits.relay_rate, limits.relay_rate)
        self.claimed_at = now
        self.restore_ends = now + _RESTORE_GRACE if restored else now

    def set_record(self, record: SessionRecord, now: float) -> None:
        self.record = record
        for participant in self.participants.values():
            if participant.key in record.keys:
                participant.was_member, participant.expires_at = True, NEVER
            else:
                participant.expires_at = min(participant.expires_at, now + GRACE)

    def members(self) -> list[Participant]:
        """Those who are connected and mean to stay."""
        return [
            each
            for each in self.participants.values()
            if each.expires_at == NEVER
            and each.connection.close_reason is None
            and not each.leaving
        ]

    def next_record(self, now: float) -> SessionRecord | None:
        """The charter under the oldest member who is present, unless that is still the host."""
        keys = self.record.keys
        for place, key in enumerate(keys):
            participant = self.participants.get(relay_id_of(key))
            if participant is None and now < self.restore_ends:
                break
            if participant is not None and participant.present(now):
                term = self.record.term + 1
                return replace(self.record, term=term, keys=keys[place:]) if place else None
        return None


class Relay:
    """Passes each datagram on at the size at which it came, and only between proven addresses."""

    def __init__(self, endpoint: TransportEndpoint, limits: Limits, stats: NodeStats) -> None:
        self.by_token: dict[bytes, Participant] = {}
        self._endpoint = endpoint
        self._limits = limits
        self._stats = stats
        self._quota = TokenBucket(limits.total_relay_rate, limits.total_relay_rate)

    def handle_datagram(self, data: bytes, address: Address, now: float) -> None:
        relayed = read_relayed(data)
        if relayed is None:
            self._endpoint.refused.malformed += 1
            return
        relay_token, relay_id, payload = relayed
        stats = self._stats
        sender = self.by_token.get(relay_token)
        if sender is None or sender.room is None:
            stats.relay_drops["stranger"] += 1
            return
        if address != sender.connection.address:
            stats.relay_drops["stranger"] += 1
            sender.connection.validate_path(address, now)  # it may have moved
            return
        recipient = sender.room.participants.get(relay_id)
        quota = None if recipient is None else _quota_between(sender.room, sender, recipient)
        cost = max(len(data), _MIN_COST)
        if recipient is None or quota is None:
            stats.relay_drops["no_recipient"] += 1
        elif not quota.take(cost, now):
            stats.relay_drops["quota"] += 1
            if quota is sender.room.quota:
                _report_throttling(sender, self._limits.relay_rate, False, now)
        elif not self._quota.take(cost, now):
            stats.relay_drops["quota"] += 1
            _report_throttling(sender, self._limits.total_relay_rate, True, now)
        else:
            stats.relayed_datagrams += 1
            stats.relayed_bytes += len(data)
            header = RELAY_PREFIX + recipient.relay_token + sender.relay_id
            self._endpoint.send_datagram(header + payload, recipient.connection.address)


def _report_throttling(sender: Participant, rate: int, shared: bool, now: float) -> None:
    if now - sender.throttled_at >= messages.THROTTLED_EVERY:
        sender.throttled_at = now
        messages.send(sender.connection, messages.Throttled(rate, shared), now)


def _quota_between(room: Room, one: Participant, other: Participant) -> TokenBucket | None:
    if one.was_member and other.was_member:
        return room.quota
    guest, member = (other, one) if one.was_member else (one, other)
    return guest.quota if member.key == room.record.keys[0] else None
