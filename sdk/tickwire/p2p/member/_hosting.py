"""What only the host does: admit, remove, and tell everybody the roster."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tickwire._engine.logins import LoginHandler
from tickwire._errors import UnknownMessage
from tickwire._schema.values import encode_plain
from tickwire.p2p.member._mesh import SILENT, Neighbour
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._messages import MAX_MEMBERS, MAX_USER_SIZE
from tickwire.p2p.wire._roster import Departure, Entry, Roster, digest_of, sign
from tickwire_transports import CloseReason, Connection, Reason, printable

if TYPE_CHECKING:
    from tickwire.p2p.member._member import Member

_CLOSED_DOOR = CloseReason(Reason.REJECTED, "The host is not accepting players.")
_UNGUARDED = CloseReason(Reason.REJECTED, "The game has a new host, who cannot check logins.")
_NOT_HOSTING = CloseReason(Reason.TIMEOUT, "The game is changing hosts.")

_log = logging.getLogger("tickwire")


class HostGatekeeper(LoginHandler):
    def __init__(self, member: Member) -> None:
        self._member = member

    def refusal(self) -> CloseReason | None:
        member = self._member
        if member.hosting is None or member.over:
            return _NOT_HOSTING
        roster = member.hosting.roster
        if not roster.accepting:
            return _CLOSED_DOOR
        if roster.requires_login and member.logins.authenticate is None:
            return _UNGUARDED
        return CloseReason(Reason.FULL) if len(roster.entries) >= roster.size else None

    def accept(self, connection: Connection, user: object, now: float) -> None:
        assert self._member.hosting is not None
        try:
            encoded = encode_plain(user)
            if len(encoded) > MAX_USER_SIZE:
                raise UnknownMessage(f"It is {len(encoded):,} bytes.")
        except UnknownMessage as error:
            _log.error(
                "A login was refused, because in a session authenticate must return a plain value "
                "of at most %d bytes. %s",
                MAX_USER_SIZE,
                printable(str(error)),
            )
            connection.abort(CloseReason(Reason.REJECTED), now)
        else:
            self._member.hosting.admit(connection, encoded, now)


class Hosting:
    def __init__(self, member: Member, roster: Roster) -> None:
        self.roster = roster
        self._member = member
        self._reported: tuple[bytes, list[str]] | None = None
        self._owed: dict[Neighbour, messages.SignedRoster] = {}

    def publish(self, roster: Roster, now: float) -> messages.SignedRoster:
        """A member who is still taking in one roster is sent only the latest of those that follow.

        One with departures cannot be skipped, as no later roster repeats them.
        """
        member = self._member
        roster = replace(roster, serial=roster.serial + 1)
        self.roster = replace(roster, departures=[])
        self.report(now)
        signed = sign(roster, member.credentials.identity)
        self._owed = dict.fromkeys(member.mesh.neighbours.values(), signed)
        self.send_rosters(now, everybody=bool(roster.departures))
        member.follow(roster, now)
        return signed

    def send_rosters(self, now: float, everybody: bool) -> None:
        for neighbour in list(self._owed):
            if everybody or not messages.backlog(neighbour.connection):
                neighbour.send(self._owed.pop(neighbour), now)

    def report(self, now: float) -> None:
        """Tell the rendezvous who the members are, unless this node of it knows."""
        member = self._member
        rendezvous, record = member.rendezvous, member.record
        if (
            rendezvous is None
            or rendezvous.registration is None
            or record is None
            or not rendezvous.connected
        ):
            return
        keys = [entry.key for entry in self.roster.entries]
        if record.keys[0] == member.key and self._reported != (
            rendezvous.registration.relay_token,
            keys,
        ):
            self._reported = (rendezvous.registration.relay_token, keys)
            self.roster = replace(self.roster, serial=max(self.roster.serial, record.serial) + 1)
            rendezvous.send(messages.MemberList(self.roster.serial, keys), now)

    def make_way(self, key: str, now: float) -> None:
        """A member with this key is joining again, so its earlier place is void."""
        for neighbour in list(self._member.mesh.neighbours.values()):
            if neighbour.connection.fingerprint == key:
                self.remove([neighbour], CloseReason(Reason.TIMEOUT), now)

    def admit(self, connection: Connection, user: bytes, now: float) -> None:
        member = self._member
        self.make_way(connection.fingerprint, now)
        roster = self.roster
        place = connection.address[:2] if member.rendezvous is None else None
        entry = Entry(roster.last_id + 1, connection.fingerprint, digest_of(user), place)
        roster = replace(roster, last_id=entry.id, entries=[*roster.entries, entry])
        signed = self.publish(roster, now)
        neighbour = member.mesh.answer(connection, entry, now)
        neighbour.send(messages.Admitted(user, signed), now)
        member.mesh.show_card(neighbour, now)

    def remove(
        self, neighbours: list[Neighbour], close_reason: CloseReason | None, now: float
    ) -> None:
        """Take members off the roster, for `close_reason` or else for their links' own."""
        fallback = CloseReason(Reason.TIMEOUT)
        gone = {
            neighbour.id: close_reason or neighbour.connection.close_reason or fallback
            for neighbour in neighbours
        }
        roster = self.roster
        entries = [entry for entry in roster.entries if entry.id not in gone]
        if len(entries) < len(roster.entries):
            departures = [Departure.of(*each) for each in gone.items()][:MAX_MEMBERS]
            self.publish(replace(roster, entries=entries, departures=departures), now)

    def set_accepting(self, accepting: bool, now: float) -> None:
        if accepting != self.roster.accepting:
            self.publish(replace(self.roster, accepting=accepting), now)

    def tick(self, now: float) -> None:
        member = self._member
        neighbours = member.mesh.neighbours
        listed = [
            neighbours[entry.id] for entry in self.roster.entries[1:] if entry.id in neighbours
        ]
        ended = [neighbour for neighbour in listed if neighbour.connection.close_reason is not None]
        if ended and member.succession.is_cut_off(ended, now):
            member.lose_network(ended[0].connection.close_reason, now)
            return
        self.remove(ended, None, now)
        absent = {
            neighbour.id for neighbour in listed if member.mesh.silence(neighbour, now) >= SILENT
        }
        entries = self.roster.entries
        if any(entry.absent != (entry.id in absent) for entry in entries):
            entries = [replace(entry, absent=entry.id in absent) for entry in entries]
            self.publish(replace(self.roster, entries=entries), now)
        self.report(now)
        self.send_rosters(now, everybody=False)
