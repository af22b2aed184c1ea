"""The `Hosting` state: admit and remove members, and publish the roster."""

from msgspec.structs import replace

from tickwire._engine.logins import Login
from tickwire._engine.seats import LOSSES, REPLACED
from tickwire._errors import UnknownMessage
from tickwire._schema.values import encode_plain
from tickwire.p2p.member._election import GONE_AFTER, RECOVERY_TIME, TIMEOUTS, cut_off
from tickwire.p2p.member._mesh import Mesh
from tickwire.p2p.member._neighbour import Neighbour
from tickwire.p2p.rendezvous._client import RendezvousClient
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._messages import MAX_MEMBERS, MAX_USER_SIZE, SessionRecord, SignedRoster
from tickwire.p2p.wire._roster import Departure, Entry, Roster, digest_of, sign
from tickwire_transports import CloseReason, Reason, printable

_NOT_ACCEPTING = CloseReason(Reason.REJECTED, "The host is not accepting players just now.")
_NO_LOGIN_CHECK = CloseReason(
    Reason.REJECTED, "The game has a new host, who cannot let players in. Ask for a new game."
)
_SUCCEEDED = CloseReason(
    Reason.TIMEOUT, "The connection was lost, and the game has a new host. Try joining again."
)
_TOO_OLD = CloseReason(
    Reason.VERSION_MISMATCH, "Your version is too old to join this game. Update the game."
)
_UNSENDABLE_USER = (
    "A login was refused, because in a session authenticate must return a plain value of at most "
    f"{MAX_USER_SIZE} bytes."
)


class Hosting:
    def __init__(
        self, mesh: Mesh, rendezvous: RendezvousClient | None, roster: Roster, checks_logins: bool
    ) -> None:
        self.roster = replace(roster, requires_login=roster.requires_login or checks_logins)
        self._mesh = mesh
        self._rendezvous = rendezvous
        self._checks_logins = checks_logins
        record = None if rendezvous is None else rendezvous.record
        self._term = 0 if record is None else record.term
        self._reported: tuple[bytes, list[str]] | None = None  # under which relay token, and what
        self._unsent: dict[Neighbour, SignedRoster] = {}

    def tick(self, now: float) -> CloseReason | None:
        """Returns a reason if the session is over for this member."""
        mesh = self._mesh
        ids = [entry.id for entry in self.roster.entries[1:]]
        members = [mesh.neighbours[each] for each in ids if each in mesh.neighbours]
        closed = {each: why for each in members if (why := each.connection.close_reason)}
        if closed and self._is_own_outage(closed, now):
            return cut_off(next(iter(closed.values())).reason)
        self.remove(closed, now)
        self._free_seats(mesh.seating.seats.lapsed(now), now)
        absent = {each.id for each in members if mesh.silence(each, now) >= GONE_AFTER}
        entries = self.roster.entries
        if any(entry.absent != (entry.id in absent) for entry in entries):
            entries = [mesh.seating.marked(entry, entry.id in absent) for entry in entries]
            self.publish(replace(self.roster, entries=entries), now)
        self._report_members(now)
        self.send_rosters(now, everybody=False)
        return None

    def _is_own_outage(self, closed: dict[Neighbour, CloseReason], now: float) -> bool:
        """True if these connections closed because this machine has lost the network."""
        mesh = self._mesh
        timed_out = all(
            why.reason in TIMEOUTS and mesh.silence(each, now) >= RECOVERY_TIME
            for each, why in closed.items()
        )
        alone = all(mesh.is_gone(each, now) for each in mesh.all())
        return timed_out and alone and mesh.connectivity.is_offline

    # The rendezvous's view.

    def handle_record(self, record: SessionRecord, now: float) -> CloseReason | None:
        """Returns a reason if the rendezvous has appointed another host."""
        if record.host_key == self._mesh.own_key:
            self._term = record.term
        return _SUCCEEDED if record.term > self._term else None

    def seek_appointment(self, now: float) -> None:
        """A host that took over while the rendezvous was away asks it to catch up."""
        rendezvous = self._rendezvous
        if rendezvous is None or rendezvous.record is None:
            return
        if rendezvous.record.host_key != self._mesh.own_key:
            rendezvous.report_host_lost(now)

    def _report_members(self, now: float) -> None:
        """Tell the rendezvous who the members are, unless the current node has been told."""
        rendezvous = self._rendezvous
        if rendezvous is None or rendezvous.record is None or not rendezvous.registered:
            return
        record, keys = rendezvous.record, [entry.key for entry in self.roster.entries]
        report = (rendezvous.relay.token, keys)
        if record.host_key == self._mesh.own_key and report != self._reported:
            self._reported = report
            self.roster = replace(self.roster, serial=max(self.roster.serial, record.serial) + 1)
            rendezvous.send(messages.MemberList(self.roster.serial, keys), now)

    # Publishing.

    def publish(self, roster: Roster, now: float) -> SignedRoster:
        """Sign a new roster, send it, and follow it.

        A member who has not acknowledged the previous roster skips to the latest. A roster with
        departures goes to everybody at once, because no later one repeats them.
        """
        mesh = self._mesh
        roster = replace(mesh.seating.counted_down(roster, now), serial=roster.serial + 1)
        self.roster = replace(roster, departures=[])
        self._report_members(now)
        signed = sign(roster, mesh.credentials.identity)
        self._unsent = dict.fromkeys(mesh.neighbours.values(), signed)
        self.send_rosters(now, everybody=bool(roster.departures))
        mesh.follow(roster, now)
        return signed

    def send_rosters(self, now: float, everybody: bool) -> None:
        for neighbour in list(self._unsent):
            if everybody or not neighbour.connection.control_backlog():
                neighbour.send(self._unsent.pop(neighbour), now)

    # Admitting and removing.

    def set_accepting(self, accepting: bool, now: float) -> None:
        if accepting != self.roster.accepting:
            self.publish(replace(self.roster, accepting=accepting), now)

    def refusal(self, login: Login) -> CloseReason | None:
        roster = self.roster
        if self._mesh.seating.seats.hold_for and not login.key:
            return _TOO_OLD
        if login.seat is not None:
            return None
        if not roster.accepting:
            return _NOT_ACCEPTING
        if roster.requires_login and not self._checks_logins:
            return _NO_LOGIN_CHECK
        return CloseReason(Reason.FULL) if len(roster.seat_ids) >= roster.size else None

    def admit(self, login: Login, user: object, now: float) -> None:
        mesh, connection = self._mesh, login.connection
        if refusal := mesh.schemas.refusal(login):
            connection.abort(refusal, now)
            return
        seat_id = None if login.seat is None else login.seat.id
        try:
            encoded = encode_user(user) if seat_id is None else mesh.seating.user_of(seat_id)
        except UnknownMessage as error:
            mesh.journal.error(now, _UNSENDABLE_USER, printable(str(error)))
            connection.abort(CloseReason(Reason.REJECTED), now)
            return
        key = connection.fingerprint
        self.remove_earlier_join(key, now)
        roster = self.roster if seat_id is None else self._vacated(seat_id, REPLACED)
        address = connection.address[:2] if self._rendezvous is None else None
        entry = Entry(
            roster.last_id + 1, key, digest_of(encoded), address, False, seat_id, login.key
        )
        mesh.seating.remember_user(entry.seat_id, encoded)
        roster = replace(roster, last_id=entry.id, entries=[*roster.entries, entry])
        signed = self.publish(roster, now)
        neighbour = mesh.accept(connection, entry, login.welcome(entry.id), now)
        neighbour.send(messages.Admitted(encoded, signed), now)
        if mesh.seating.seats.hold_for:
            mesh.schemas.send_seats(neighbour, now)
        mesh.send_info(neighbour, now)

    def remove_earlier_join(self, key: str, now: float) -> None:
        """A joiner that starts again uses the same key, which may still be on the roster."""
        for neighbour in list(self._mesh.neighbours.values()):
            if neighbour.connection.fingerprint == key:
                self.remove({neighbour: CloseReason(Reason.TIMEOUT)}, now)

    def remove(self, members: dict[Neighbour, CloseReason], now: float) -> None:
        """Take these members off the roster, each for its reason. The lost keep their seats."""
        reasons = {neighbour.id: why for neighbour, why in members.items()}
        lost = {n.id for n, why in members.items() if why.reason in LOSSES and n.keeps_seat}
        roster = self.roster
        entries = [entry for entry in roster.entries if entry.id not in reasons]
        if len(entries) < len(roster.entries):
            departures = [Departure.of(*each) for each in reasons.items()][:MAX_MEMBERS]
            roster = self._mesh.seating.holding(roster, [e for e in roster.entries if e.id in lost])
            self.publish(replace(roster, entries=entries, departures=departures), now)

    def evict(self, seat_id: int, why: CloseReason, now: float) -> None:
        """Remove whoever has the seat, if anybody does, and do not hold it."""
        if seat_id in self.roster.seat_ids:
            self.publish(self._vacated(seat_id, why), now)

    def _vacated(self, seat_id: int, why: CloseReason) -> Roster:
        roster = self.roster
        return replace(
            roster,
            entries=[entry for entry in roster.entries if entry.seat_id != seat_id],
            departures=[Departure.of(e.id, why) for e in roster.entries if e.seat_id == seat_id],
            held=[held for held in roster.held if held.id != seat_id],
        )

    def _free_seats(self, seat_ids: list[int], now: float) -> None:
        if seat_ids:
            held = [each for each in self.roster.held if each.id not in seat_ids]
            self.publish(replace(self.roster, held=held), now)


def encode_user(user: object) -> bytes:
    """A member's `user`, as every member will get it. Raises `UnknownMessage`."""
    encoded = encode_plain(user)
    if len(encoded) > MAX_USER_SIZE:
        raise UnknownMessage(f"It is {len(encoded):,} bytes.")
    return encoded
