"""Seats: who may come back, and the order in which the game hears of it.

A seat is a player's id, and the public half of its ticket. A server keeps this table itself; each
member of a session copies it from the roster. On both, the game sees

    Disconnected(seat_held=True), and then either Connected with `rejoined`, or SeatFreed

A player can be back before the game has polled the end of its old connection. The new connection
then works at once, and waits here for its `Remote`. Everything here needs the core's lock.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from tickwire._engine.core import Core
from tickwire._engine.event_factory import Handle
from tickwire._engine.remote import Remote
from tickwire_transports import NEVER, SENTENCES, CloseReason, Connection, Reason

ACCIDENTS = (Reason.TIMEOUT, Reason.MAX_RETRIES, Reason.TOO_SLOW, Reason.RESET)
LOSSES = (*ACCIDENTS, Reason.REPLACED)  # the endings after which a seat is held

CRASHED = CloseReason(Reason.TIMEOUT, "The player's game has crashed.")

# The sentence goes along for a client of 0.1, which does not know the reason.
REPLACED = CloseReason(Reason.REPLACED, SENTENCES[Reason.REPLACED])


@dataclass
class Seat:
    id: int
    key: bytes  # empty if the player has no ticket
    expires_at: float = NEVER  # NEVER unless it is being held
    connection: Connection | None = None  # the latest that this end has had to its player

    @property
    def given_up(self) -> bool:
        """True if its connection has ended by a goodbye, a kick or a protocol error."""
        closed = None if self.connection is None else self.connection.close_reason
        return closed is not None and closed.reason not in LOSSES


class _Waiting(NamedTuple):
    connection: Connection
    admit: Callable[[], Remote]


class Seats:
    """With `hold_for` at 0 the table stays empty, and peers come and go without a trace here."""

    def __init__(self, core: Core, hold_for: float = 0.0) -> None:
        self.hold_for = hold_for
        self._core = core
        self._by_id: dict[int, Seat] = {}
        self._by_key: dict[bytes, Seat] = {}
        self._waiting: dict[int, _Waiting] = {}
        self._absent = core.held_seats
        self._freed: list[Remote] = []  # for the next poll to report

    # The table.

    def get(self, seat_id: int) -> Seat | None:
        return self._by_id.get(seat_id)

    def find(self, key: bytes) -> Seat | None:
        """The seat that the holder of this key may take."""
        seat = self._by_key.get(key)
        return None if seat is None or seat.given_up else seat

    def all(self) -> list[Seat]:
        return list(self._by_id.values())

    def absent_count(self) -> int:
        return len(self._absent)

    def lapsed(self, now: float) -> list[int]:
        """The ids of held seats whose time is up, or whose player turned out to have left."""
        held = (seat for seat in self._by_id.values() if seat.expires_at != NEVER)
        return [seat.id for seat in held if now >= seat.expires_at or seat.given_up]

    def put(self, seat_id: int, key: bytes, expires_at: float = NEVER) -> None:
        seat = self._by_id.setdefault(seat_id, Seat(seat_id, key))
        self._by_key.pop(seat.key, None)
        seat.key, seat.expires_at = key, expires_at
        if key:
            self._by_key[key] = seat

    def free(self, seat_id: int) -> None:
        seat = self._by_id.pop(seat_id, None)
        if seat is not None:
            self._by_key.pop(seat.key, None)
        if seat_id in self._absent:
            self._core.note(f"Peer {seat_id}: The held seat is freed.")
            self._freed.append(self._absent.pop(seat_id))
            for observe in self._core.on_seat_freed:
                observe(self._freed[-1])
            self._core.request_report()

    def keep_only(self, seat_ids: Iterable[int]) -> None:
        for seat_id in sorted(self._by_id.keys() - seat_ids):
            self.free(seat_id)

    def evict(self, seat_id: int, why: CloseReason) -> None:
        """Free the seat, and turn away its player if it is back and the game has yet to hear."""
        self._drop_waiting(seat_id, why)
        self.free(seat_id)

    def kick(self, seat_id: int, why: CloseReason) -> None:
        """`evict`, and kick whichever peer has the seat now."""
        self.evict(seat_id, why)
        if (remote := self._core.remotes.get(seat_id)) is not None:
            remote.kick(why)

    def close(self, why: CloseReason) -> None:
        for seat_id in sorted({*self._by_id, *self._waiting}):
            self.evict(seat_id, why)

    # Peers.

    def admit(self, seat_id: int, connection: Connection, admit: Callable[[], Remote]) -> None:
        """Give the seat to `connection`. `admit` is called when the one before it is out."""
        if (seat := self.get(seat_id)) is not None:
            seat.connection = connection
        earlier = self._core.remotes.get(seat_id)
        if earlier is None:
            self._hand_over(admit())
            return
        earlier.give_way(REPLACED)
        self._drop_waiting(seat_id, REPLACED)
        self._waiting[seat_id] = _Waiting(connection, admit)
        connection.owner = self  # so that what it receives is kept, even if it ends
        connection.open()

    def is_waiting(self, seat_id: int, connection: Connection) -> bool:
        return seat_id in self._waiting and self._waiting[seat_id].connection is connection

    def _drop_waiting(self, seat_id: int, why: CloseReason) -> None:
        if seat_id in self._waiting:
            self._waiting.pop(seat_id).connection.reject(why, self._core.time())

    def _hand_over(self, remote: Remote) -> None:
        if remote.id in self._absent:
            self._core.note(f"Peer {remote.id}: It has taken its seat back.")
            remote.succeed(self._absent.pop(remote.id))

    def handle_retired(self, remote: Remote) -> None:
        """Decide the `seat_held` of its `Disconnected`."""
        waiting = self._waiting.pop(remote.id, None)
        closed = remote.connection.close_reason
        lost = closed is not None and closed.reason in LOSSES and not remote.closed_here
        remote.seat_held = waiting is not None or (lost and remote.id in self._by_id)
        if remote.seat_held:
            self._absent[remote.id] = remote
        if waiting is not None:
            self._hand_over(waiting.admit())

    def report(self, events: list[Handle]) -> None:
        events += [self._core.factory.seat_freed(remote.peer) for remote in self._freed]
        self._freed.clear()
