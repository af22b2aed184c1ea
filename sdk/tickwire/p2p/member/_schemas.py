"""Each seat's version of the schema, so that any member who comes to host can screen a joiner.

A member learns them from its own connections. A joiner gets none to a player who is lost, or is
just being lost, so a host that holds seats passes on everybody's terms. None of this happens
without `Schema.oldest`.
"""

from tickwire._engine import versions
from tickwire._engine.core import Core
from tickwire._engine.logins import Login
from tickwire._schema.terms import unpack
from tickwire.p2p.member._neighbour import Neighbour
from tickwire.p2p.wire._messages import SeatTerms
from tickwire.p2p.wire._roster import Roster
from tickwire_transports import CloseReason, Connection, Malformed


class Schemas:
    def __init__(self, core: Core) -> None:
        self.screen = versions.Screen(core, versions.TWO_MEMBERS)
        self._layout = core.codec.layout
        self._by_seat: dict[int, bytes] = {}  # packed terms

    def remember(self, seat_id: int, connection: Connection) -> None:
        if self._layout.packed_terms:
            self._by_seat[seat_id] = versions.packed_terms_of(self._layout, connection)

    def follow(self, roster: Roster) -> None:
        seat_ids = roster.seat_ids
        self._by_seat = {key: each for key, each in self._by_seat.items() if key in seat_ids}

    def refusal(self, login: Login) -> CloseReason | None:
        """Why the joiner cannot play with one of the others, if that is so."""
        own_seat = None if login.seat is None else login.seat.id
        others = dict.fromkeys(each for key, each in self._by_seat.items() if key != own_seat)
        return self.screen.refusal_among(login.connection, filter(None, map(unpack, others)))

    def send_seats(self, joiner: Neighbour, now: float) -> None:
        others = {key: each for key, each in self._by_seat.items() if key != joiner.seat_id}
        for terms in dict.fromkeys(others.values()):
            joiner.send(SeatTerms([key for key in others if others[key] == terms], terms), now)

    def handle_seats(self, message: SeatTerms, roster: Roster) -> None:
        """Take the host's word, until a seat's player gives its own. Raises `Malformed`."""
        if unpack(message.terms) is None:
            raise Malformed("a seat's schema cannot be read")
        for seat_id in roster.seat_ids:
            if seat_id in message.seat_ids:
                self._by_seat.setdefault(seat_id, message.terms)
