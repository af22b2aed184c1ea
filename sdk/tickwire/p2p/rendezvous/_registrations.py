"""Sealing session records, and keeping each participant's `Registered` up to date.

One small message from a host changes the record for a whole room, so updates are metered. One that
must wait is sent by a later `update`, and then has the latest record.
"""

import hmac

from tickwire.p2p.rendezvous._registry import Node
from tickwire.p2p.rendezvous._rooms import Participant, Room
from tickwire.p2p.rendezvous._token_bucket import TokenBucket
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._messages import Kind, Registered, SealedRecord, SessionRecord
from tickwire_transports import derive

_MAX_BACKLOG = 8 << 10
_RESERVE = 256 << 10  # of a room's quota, so that news of a new host never waits behind the rest


class Registrations:
    """`secret` is the rendezvous's private key. Updates also count against `node_quota`."""

    def __init__(self, secret: bytes, node_quota: TokenBucket) -> None:
        self.fallback_nodes: list[Node] = []  # where players should try, if this node goes
        self._node_quota = node_quota
        # With a key for each kind, a record can restore a game only as what it was.
        self._seal_keys = {
            "session": derive(secret, b"charter"),
            "server": derive(secret, b"server record"),
        }

    def is_sealed(self, kind: Kind, sealed: SealedRecord) -> bool:
        return hmac.compare_digest(sealed.seal, self._seal(kind, sealed.record).seal)

    def _seal(self, kind: Kind, record: SessionRecord) -> SealedRecord:
        seal = hmac.digest(self._seal_keys[kind], messages.write(record), "sha256")
        return SealedRecord(record, seal)

    def update(self, room: Room, now: float) -> None:
        """Send to each participant whose registration has changed, as far as the limits allow."""
        stale = [each for each in room.participants.values() if self._is_stale(each, room)]
        if not stale:
            return
        sealed = self._seal(room.kind, room.record)
        for participant in stale:
            connection = participant.connection
            registered = Registered(
                participant.relay_token,
                connection.address[:2],
                self.fallback_nodes,
                sealed,
                messages.REVISION,
            )
            if self._may_send(participant, room, registered, now):
                participant.last_sent = registered
                messages.send(connection, registered, now)

    def _is_stale(self, participant: Participant, room: Room) -> bool:
        last_sent = participant.last_sent
        return (
            last_sent is None
            or last_sent.sealed.record != room.record
            or last_sent.public_address != participant.connection.address[:2]
            or last_sent.nodes != self.fallback_nodes
        )

    def _may_send(
        self, participant: Participant, room: Room, registered: Registered, now: float
    ) -> bool:
        last_sent = participant.last_sent
        if last_sent is None:  # it has paid for this one with a handshake
            return True
        size = len(messages.write(registered))
        reserve = _RESERVE if last_sent.sealed.record.term == room.record.term else 0
        backlog = participant.connection.control_backlog()
        if backlog >= _MAX_BACKLOG or not room.update_quota.holds(size + reserve, now):
            return False
        if not self._node_quota.take(size, now) and reserve:
            return False
        room.update_quota.spend(size)
        return True
