"""A server's role: it gives each accepted login the next id, up to `max_peers` at a time."""

from collections.abc import Callable

from tickwire._engine import greetings
from tickwire._engine.core import Core
from tickwire._engine.logins import Authenticate, LoginHandler, Logins
from tickwire._engine.role import Role
from tickwire_transports import OPENING, CloseReason, Connection, Reason

_MAX_UNREPORTED = 1024  # peers that came and went while the game was not polling


class ServerRole(Role, LoginHandler):
    def __init__(
        self, core: Core, authenticate: Authenticate | None, max_peers: int, logins: type[Logins]
    ) -> None:
        self.accepting = True
        self.max_peers = max_peers
        self.on_close: list[Callable[[], None]] = []
        self._logins = logins(core, authenticate, self)
        self._core = core
        self._last_id = 0

    def handle_opening(self, connection: Connection, now: float) -> None:
        greeting = connection.take_greeting()
        if connection.state != OPENING:
            self._logins.cancel(connection)
        elif greeting is not None:
            self._logins.handle_hello(connection, greeting, now)

    def refusal(self) -> CloseReason | None:
        if not self.accepting:
            return CloseReason(Reason.REJECTED, "The server is not accepting players.")
        remotes = self._core.remotes
        if len(remotes) >= self.max_peers:
            present = sum(remote.connection.close_reason is None for remote in remotes.values())
            if present >= self.max_peers or len(remotes) - present > _MAX_UNREPORTED:
                return CloseReason(Reason.FULL)
        return None

    def accept(self, connection: Connection, user: object, now: float) -> None:
        self._last_id += 1
        connection.greet(greetings.write(greetings.Welcome(self._last_id)), now)
        self._core.admit(connection, self._last_id, "client", user)

    def handle_close(self, detail: str, now: float) -> None:
        self.accepting = False
        self._core.endpoint.stop_listening()
        for close in self.on_close:
            close()
