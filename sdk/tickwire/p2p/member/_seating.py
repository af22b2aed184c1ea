"""A session's seats. The roster lists them, and each member copies them into its `Seats`.

So whoever succeeds the host knows every ticket's public half, and how long each seat has left. A
player who comes back is a new, youngest member, whose entry names the seat that it has taken.
"""

from collections.abc import Collection

from msgspec.structs import replace

from tickwire._engine.seats import Seats
from tickwire._schema.values import encode_plain
from tickwire.p2p.wire._roster import Entry, HeldSeat, Roster


class Seating:
    def __init__(self, seats: Seats) -> None:
        self.seats = seats
        self._users: dict[int, bytes] = {}  # encoded, by seat: an entry has only a digest

    def user_of(self, seat_id: int) -> bytes:
        """None's encoding if neither the seat's player nor a roster has told this member."""
        return self._users.get(seat_id) or encode_plain(None)

    def remember_user(self, seat_id: int, user: bytes) -> None:
        self._users[seat_id] = user

    def follow(self, roster: Roster, own_id: int, now: float) -> None:
        """This member's own seat stays out of the table, so that no ticket can take a host's."""
        seats, ids = self.seats, roster.seat_ids
        self._users = {key: self._users[key] for key in ids if key in self._users}
        seats.hold_for = 0.0 if roster.rules is None else roster.rules.hold_seats
        seats.keep_only(ids if seats.hold_for else ())
        if not seats.hold_for:
            return
        for entry in roster.entries:
            if entry.id != own_id:
                seats.put(entry.seat_id, entry.ticket_key)
            if entry.absent_user:
                self._users[entry.seat_id] = entry.absent_user
        for held in roster.held:
            seats.put(held.id, held.ticket_key, now + held.remaining)
            self._users[held.id] = held.user

    def marked(self, entry: Entry, absent: bool) -> Entry:
        """An absent member's entry has its user, for a joiner who may never connect to it."""
        user = self.user_of(entry.seat_id) if absent and self.seats.hold_for else b""
        return replace(entry, absent=absent, absent_user=user)

    def holding(self, roster: Roster, lost: Collection[Entry]) -> Roster:
        """`roster`, with seats held for these members, if the session holds any."""
        seconds = self.seats.hold_for
        if not seconds:
            return roster
        held = [HeldSeat(e.seat_id, e.ticket_key, self.user_of(e.seat_id), seconds) for e in lost]
        return replace(roster, held=[*roster.held, *held])

    def counted_down(self, roster: Roster, now: float) -> Roster:
        """`roster`, with the time that each held seat has left by now."""
        held = []
        for each in roster.held:
            seat = self.seats.get(each.id)
            left = each.remaining if seat is None else max(0.0, seat.expires_at - now)
            held.append(replace(each, remaining=min(each.remaining, left)))
        return replace(roster, held=held)
