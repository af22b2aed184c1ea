"""A server's role when it has a rendezvous, at which it registers under its own identity.

Clients that come by the code arrive through the relay, and log in as any others do. The server
tells the rendezvous which of them it has admitted, as the rest may use the relay only briefly.
"""

from tickwire._engine.core import Core
from tickwire._engine.event_factory import Handle
from tickwire._engine.logins import Authenticate, Login, Logins
from tickwire._engine.server import ServerRole
from tickwire._identity.invites import Target
from tickwire.p2p.by_code._routes import Routes
from tickwire.p2p.rendezvous._client import RendezvousClient
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._messages import CreateServer, PlayerList, SessionRecord
from tickwire_transports import (
    OPENING,
    Address,
    CloseReason,
    Connection,
    Credentials,
    Reason,
    RelayAddress,
)


class CodeServerRole(ServerRole):
    """If it gets no code in time, it goes on as a server that has no rendezvous."""

    def __init__(
        self,
        core: Core,
        authenticate: Authenticate | None,
        max_peers: int,
        hold_seats: float,
        logins: type[Logins],
        credentials: Credentials,
        target: Target,
        relay_only: bool,
    ) -> None:
        super().__init__(core, authenticate, max_peers, hold_seats, logins)
        self.code: str | None = None  # as far as the game knows
        self.failure: CloseReason | None = None  # why it got no code
        self.rendezvous = RendezvousClient(
            core, target, credentials, CreateServer(), self._handle_record, self._fail
        )
        self._routes = Routes(core, self.rendezvous, relay_only, self._tick)
        self._start_by = core.time() + core.config.connect_timeout
        self._outcome_reported = False
        self._came_by_code: list[Connection] = []
        self._listed: tuple[bytes, list[bytes]] | None = None  # under which relay token, and who

    def relay_address(self) -> Address:
        return self.rendezvous.relay.node

    def settled(self) -> bool:
        """Whether it has got a code, or has failed to."""
        return self.failure is not None or self.rendezvous.record is not None

    def handle_opening(self, connection: Connection, now: float) -> None:
        if connection.owner is self.rendezvous:
            self.rendezvous.handle_readable(connection, now)
            return
        address = connection.address
        is_new = connection.state == OPENING and connection not in self._routes
        if is_new and isinstance(address, RelayAddress):
            self._routes.add(connection, address)
        super().handle_opening(connection, now)

    def accept(self, login: Login, user: object, now: float) -> None:
        connection = login.connection
        by_code = connection in self._routes
        if by_code and self._places_taken(login) >= self._limit():
            text = f"The game is full: at most {self._limit()} can join by its code. Try later."
            connection.abort(CloseReason(Reason.FULL, text), now)
            return
        super().accept(login, user, now)
        if by_code:
            self._came_by_code.append(connection)

    def _places_taken(self, login: Login) -> int:
        """By the other players who came by the code. One whose seat is held keeps its place."""
        seated = {seat.connection for seat in self.seats.all() if not seat.given_up}
        self._came_by_code = [
            each for each in self._came_by_code if each.close_reason is None or each in seated
        ]
        replaced = None if login.seat is None else login.seat.connection
        return sum(each is not replaced for each in self._came_by_code)

    def report(self, events: list[Handle]) -> None:
        super().report(events)
        record, factory = self.rendezvous.record, self._core.factory
        if not self._outcome_reported:
            self._outcome_reported = self.settled()
            if self.failure is not None:
                events.append(factory.connect_failed(self.failure))
            elif record is not None:
                self.code = record.code
                events.append(factory.session_started(record.code))
        self._routes.report(events)

    def handle_close(self, detail: str, now: float) -> None:
        super().handle_close(detail, now)
        self._fail(CloseReason(Reason.CLOSED, detail), now)
        self.rendezvous.send(messages.Leaving(), now)
        self._routes.close(now)

    def _limit(self) -> int:
        record = self.rendezvous.record
        return 0 if record is None else record.size

    def _tick(self, now: float) -> None:
        rendezvous = self.rendezvous
        if now >= self._start_by:
            self._fail(rendezvous.failure, now)
        players = self._routes.admitted()[: self._limit()]
        if rendezvous.registered and self._listed != (rendezvous.relay.token, players):
            self._listed = rendezvous.relay.token, players
            rendezvous.send(PlayerList(players), now)

    def _handle_record(self, record: SessionRecord, moved: bool, now: float) -> None:
        self._core.request_report()
        if moved:
            self._routes.restart_punching(now)

    def _fail(self, why: CloseReason, now: float) -> None:
        if not self.settled():
            self.failure = why
            self._core.note_ending("Getting a code failed", why)
            self._core.request_report()
            self._routes.close(now)
