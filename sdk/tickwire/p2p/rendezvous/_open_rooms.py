"""The games that a node holds: what their members ask of it, and the leases on their codes."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from tickwire.p2p.rendezvous._directory import Directory
from tickwire.p2p.rendezvous._limits import NodeStats
from tickwire.p2p.rendezvous._registrations import Registrations
from tickwire.p2p.rendezvous._registry import (
    UNAVAILABLE,
    Node,
    Registry,
    Unavailable,
)
from tickwire.p2p.rendezvous._rooms import CLOSE_GRACE, Participant, Room
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._messages import SessionRecord
from tickwire_transports import Malformed

_CODE_LEASE = 60.0
_RENEW_AFTER = 20.0


class OpenRooms:
    """`locked` makes a callback for the registry."""

    def __init__(
        self,
        node: Node,
        registry: Registry,
        locked: Callable[[Callable[[Any, float], None]], Callable[[Any], None]],
        registrations: Registrations,
        directory: Directory,
        stats: NodeStats,
    ) -> None:
        self.by_code: dict[str, Room] = {}
        self._node = node
        self._registry = registry
        self._locked = locked
        self._registrations = registrations
        self._directory = directory
        self._stats = stats

    def add(self, room: Room) -> None:
        self.by_code[room.record.code] = room
        self._stats.sessions = len(self.by_code)

    # Keeping the session record.

    def handle_control(self, participant: Participant, data: bytes, now: float) -> None:
        if not participant.control_quota.take(1, now):
            raise Malformed("control messages came too fast")
        message = messages.read_to_rendezvous(data)
        room = participant.room
        if room is None:
            return
        record, is_host = room.record, room.is_host(participant)
        match message:
            case messages.Leaving():
                self.leave(participant, room, now)
            case messages.HostLost(term) if term == record.term and participant.key in record.keys:
                self._appoint(room, now)
            case messages.Advertise() if participant.key in record.keys:
                self._directory.advertise(participant, room, message, now)
            case messages.MemberList(serial, keys) if is_host and room.kind == "session":
                if serial <= record.serial:
                    return
                if keys[0] != participant.key or len(keys) > record.size:
                    raise Malformed("a list of members does not fit its session")
                self.set_record(room, replace(record, serial=serial, keys=keys), now)
            case messages.PlayerList(relay_ids) if is_host and room.kind == "server":
                if len(relay_ids) > record.size or participant.leaving:
                    raise Malformed("a list of players does not fit its server")
                room.players = frozenset(relay_ids)
                room.set_record(record, now)

    def _appoint(self, room: Room, now: float) -> None:
        record = room.next_record(now)
        if record is not None:
            self._stats.migrations += 1
            self.set_record(room, record, now)

    def set_record(self, room: Room, record: SessionRecord, now: float) -> None:
        room.set_record(record, now)
        self._registrations.update(room, now)

    # Leaving.

    def leave(self, participant: Participant, room: Room, now: float) -> None:
        participant.leaving = True
        if room.is_host(participant) and room.kind == "server":
            self._close(room, now)
        elif room.is_host(participant):
            self._appoint(room, now)
        self.close_if_empty(room, now)

    def close_if_empty(self, room: Room, now: float) -> None:
        if not room.members():
            self._close(room, now)

    def _close(self, room: Room, now: float) -> None:
        """Those who are leaving, and a server's players, may still have messages on their way."""
        if self._forget(room):
            self._registry.release(room.record.code, self._node)
            room.wind_down(now)
            for participant in room.participants.values():
                if not participant.leaving and participant.relay_id not in room.players:
                    participant.connection.abort(messages.GAME_ENDED, now)

    def _forget(self, room: Room) -> bool:
        known = self.by_code.get(room.record.code) is room
        if known:
            del self.by_code[room.record.code]
            self._stats.sessions = len(self.by_code)
        return known

    # Leases.

    def sweep(self, now: float) -> None:
        for room in list(self.by_code.values()):
            self._registrations.update(room, now)
            if now - room.claimed_at >= _RENEW_AFTER:
                room.claimed_at = now
                self.claim(room.record.code, partial(self._handle_renewal, room))

    def renew_at_next_sweep(self, now: float) -> None:
        for room in self.by_code.values():
            room.claimed_at = now - _RENEW_AFTER

    def _handle_renewal(self, room: Room, holder: Node | Unavailable, now: float) -> None:
        if holder is not UNAVAILABLE and holder != self._node and self._forget(room):
            for participant in room.participants.values():
                self.redirect(participant, holder, now)

    def claim(self, code: str, then: Callable[[Node | Unavailable, float], None]) -> None:
        self._registry.claim(code, self._node, _CODE_LEASE, self._locked(then))

    def redirect(self, participant: Participant, node: Node, now: float) -> None:
        self._stats.redirects += 1
        messages.send(participant.connection, messages.Redirect(node), now)
        participant.connection.close("", now + CLOSE_GRACE)
