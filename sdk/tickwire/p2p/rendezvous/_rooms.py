"""A session as the rendezvous sees it, and the relay within it.

A visitor whose key is on the charter is a member. Any other is a guest, who knew the code: it can
exchange datagrams only with the host, under a small quota of its own, and not for long.
"""

import os

from msgspec.structs import replace

from tickwire.p2p.rendezvous._limits import Limits, Tally
from tickwire.p2p.rendezvous._token_bucket import Bucket
from tickwire.p2p.wire import _messages as notes
from tickwire.p2p.wire._datagrams import RELAY_PREFIX, TICKET_SIZE, read_relayed, seat_of
from tickwire.p2p.wire._messages import Charter, Seated
from tickwire_transports import NEVER, Address, Connection, TransportEndpoint

GRACE = 30.0  # for a guest to be admitted, and for a former member to finish sending

_SILENT = 2.5  # members are heard every second
_GATHERING = 3.0  # after a session is brought back, its members may take this long to follow
_GUEST_RATE = 16 << 10
_GUEST_BURST = 128 << 10
_NOTES_A_SECOND = 50
_NOTES_AT_ONCE = 500
_LEAST_COST = 128  # small datagrams cost the relay as much work as large ones


class Visitor:
    def __init__(self, connection: Connection, subscriber: str, now: float) -> None:
        self.connection = connection
        self.subscriber = subscriber
        self.key = connection.fingerprint
        self.seat = seat_of(self.key)
        self.ticket = os.urandom(TICKET_SIZE)
        self.room: Room | None = None
        self.told: Seated | None = None
        self.leaving = False
        self.was_member = False
        self.throttled_at = -NEVER
        self.until = now + GRACE
        self.quota = Bucket(_GUEST_RATE, _GUEST_BURST)
        self.notes = Bucket(_NOTES_A_SECOND, _NOTES_AT_ONCE)

    def present(self, now: float) -> bool:
        connection = self.connection
        heard = now - connection.last_heard() < _SILENT
        return heard and connection.close_reason is None and not self.leaving


class Room:
    def __init__(self, charter: Charter, limits: Limits, now: float, restored: bool) -> None:
        self.charter = charter
        self.visitors: dict[bytes, Visitor] = {}  # by seat
        self.quota = Bucket(limits.relay_rate, limits.relay_rate)
        self.claimed_at = now
        self.gathered_at = now + _GATHERING if restored else now

    def amend(self, charter: Charter, now: float) -> None:
        self.charter = charter
        for visitor in self.visitors.values():
            if visitor.key in charter.keys:
                visitor.was_member, visitor.until = True, NEVER
            else:
                visitor.until = min(visitor.until, now + GRACE)

    def members(self) -> list[Visitor]:
        """Those who are connected and mean to stay."""
        return [
            each
            for each in self.visitors.values()
            if each.until == NEVER and each.connection.close_reason is None and not each.leaving
        ]

    def succession(self, now: float) -> Charter | None:
        """The charter under the oldest member who is present, unless that is still the host."""
        keys = self.charter.keys
        for place, key in enumerate(keys):
            visitor = self.visitors.get(seat_of(key))
            if visitor is None and now < self.gathered_at:
                break
            if visitor is not None and visitor.present(now):
                term = self.charter.term + 1
                return replace(self.charter, term=term, keys=keys[place:]) if place else None
        return None


class Relay:
    """Passes each datagram on at the size at which it came, and only between proven addresses."""

    def __init__(self, endpoint: TransportEndpoint, limits: Limits, tally: Tally) -> None:
        self.tickets: dict[bytes, Visitor] = {}
        self._endpoint = endpoint
        self._limits = limits
        self._tally = tally
        self._quota = Bucket(limits.total_relay_rate, limits.total_relay_rate)

    def handle_datagram(self, data: bytes, address: Address, now: float) -> None:
        relayed = read_relayed(data)
        if relayed is None:
            self._endpoint.refused.malformed += 1
            return
        ticket, seat, payload = relayed
        tally = self._tally
        sender = self.tickets.get(ticket)
        if sender is None or sender.room is None:
            tally.relay_drops["stranger"] += 1
            return
        if address != sender.connection.address:
            tally.relay_drops["stranger"] += 1
            sender.connection.validate_path(address, now)  # it may have moved
            return
        recipient = sender.room.visitors.get(seat)
        quota = None if recipient is None else _quota_between(sender.room, sender, recipient)
        cost = max(len(data), _LEAST_COST)
        if recipient is None or quota is None:
            tally.relay_drops["no_recipient"] += 1
        elif not quota.take(cost, now):
            tally.relay_drops["quota"] += 1
            if quota is sender.room.quota:
                _explain(sender, self._limits.relay_rate, False, now)
        elif not self._quota.take(cost, now):
            tally.relay_drops["quota"] += 1
            _explain(sender, self._limits.total_relay_rate, True, now)
        else:
            tally.relayed_datagrams += 1
            tally.relayed_bytes += len(data)
            header = RELAY_PREFIX + recipient.ticket + sender.seat
            self._endpoint.send_datagram(header + payload, recipient.connection.address)


def _explain(sender: Visitor, rate: int, shared: bool, now: float) -> None:
    if now - sender.throttled_at >= notes.THROTTLED_EVERY:
        sender.throttled_at = now
        notes.tell(sender.connection, notes.Throttled(rate, shared), now)


def _quota_between(room: Room, one: Visitor, other: Visitor) -> Bucket | None:
    if one.was_member and other.was_member:
        return room.quota
    guest, member = (other, one) if one.was_member else (one, other)
    return guest.quota if member.key == room.charter.keys[0] else None
