"""A server's role: it gives each accepted login a seat, up to `max_peers` at a time."""

from collections.abc import Callable
from functools import partial

from tickwire._engine import greetings, versions
from tickwire._engine.core import Core
from tickwire._engine.event_factory import Handle
from tickwire._engine.logins import Authenticate, Login, LoginHandler, Logins
from tickwire._engine.remote import Remote
from tickwire._engine.role import Role
from tickwire._engine.seats import Seats
from tickwire_transports import NEVER, OPENING, CloseReason, Connection, Reason

_MAX_UNREPORTED = 1024  # peers that came and went while the game was not polling
_SWEEP_EVERY = 0.05  # at most, so that many seats that lapse together cost one pass


class ServerRole(Role, LoginHandler):
    kind = "server"

    def __init__(
        self,
        core: Core,
        authenticate: Authenticate | None,
        max_peers: int,
        hold_seats: float,
        logins: type[Logins],
    ) -> None:
        self.accepting = True
        self.max_peers = max_peers
        self.on_close: list[Callable[[], None]] = []
        self.seats = Seats(core, hold_seats)
        self._logins = logins(core, authenticate, self, self.seats)
        self._core = core
        self._last_id = 0
        self._sweeping = False
        self._warned_of_old_client = False

    def handle_opening(self, connection: Connection, now: float) -> None:
        greeting = versions.take_greeting(self._core, connection, self.sides, now)
        if connection.state != OPENING:
            self._logins.cancel(connection)
        elif greeting is not None:
            self._logins.handle_hello(connection, greeting, now)

    def refusal(self, login: Login) -> CloseReason | None:
        if login.seat is not None:
            return None
        if not self.accepting:
            return CloseReason(Reason.REJECTED, "The server is not accepting players just now.")
        remotes = self._core.remotes
        if len(remotes) + self.seats.absent_count() >= self.max_peers:
            present = {key for key, each in remotes.items() if each.connection.close_reason is None}
            taken = present | {seat.id for seat in self.seats.all() if not seat.given_up}
            if len(taken) >= self.max_peers or len(remotes) - len(present) > _MAX_UNREPORTED:
                return CloseReason(Reason.FULL)
        return None

    def accept(self, login: Login, user: object, now: float) -> None:
        if login.seat is None:
            self._last_id += 1
        connection, peer_id = login.connection, login.seat.id if login.seat else self._last_id
        connection.greet(greetings.write(login.welcome(peer_id)), now)
        if self.seats.hold_for:
            self.seats.put(peer_id, login.key)
            if not login.key and not self._warned_of_old_client:
                self._warned_of_old_client = True
                self._core.warn(
                    "A client runs a tickwire that is too old for tickets, and got none."
                )
        admit = partial(self._core.admit, connection, peer_id, "client", user)
        self.seats.admit(peer_id, connection, admit)

    # Holding seats.

    def handle_disconnect(self, remote: Remote, detail: str, linger: float) -> None:
        if self._core.remotes.get(remote.id, remote) is remote:
            self.seats.evict(remote.id, CloseReason(Reason.CLOSED, detail))

    def handle_retired(self, remote: Remote) -> None:
        seats = self.seats
        seats.handle_retired(remote)
        seat = seats.get(remote.id)
        if not remote.seat_held:
            seats.free(remote.id)
        elif seat is not None and seat.connection is remote.connection:
            seat.expires_at = self._core.time() + seats.hold_for
            if not self._sweeping:
                self._sweep(self._core.time())

    def _sweep(self, now: float) -> None:
        for seat_id in self.seats.lapsed(now):
            self.seats.free(seat_id)
        due = min((seat.expires_at for seat in self.seats.all()), default=NEVER)
        self._sweeping = due != NEVER
        if self._sweeping:
            self._core.endpoint.call_at(max(due, now + _SWEEP_EVERY), self._sweep)

    def report(self, events: list[Handle]) -> None:
        self.seats.report(events)

    def handle_crash(self, now: float) -> None:
        self._core.begin_close("The game's server has crashed.", NEVER)  # `close` sets the time

    def handle_close(self, detail: str, now: float) -> None:
        self.accepting = False
        self.seats.close(CloseReason(Reason.CLOSED, detail))
        self._core.endpoint.stop_listening()
        for close in self.on_close:
            close()
