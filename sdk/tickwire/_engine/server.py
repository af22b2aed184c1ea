"""Deciding who comes in: the checking of logins, and a server's role."""

from __future__ import annotations

import inspect
import logging
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, final

from tickwire._engine import greetings
from tickwire._engine.core import Core
from tickwire._engine.remote import Remote
from tickwire._errors import Reject, UsageError
from tickwire._runtime.interfaces import Role
from tickwire_transports.backends import Responder
from tickwire_transports.close_reason import CloseReason
from tickwire_transports.connection import OPENING, Connection
from tickwire_transports.reasons import Reason, printable

if TYPE_CHECKING:
    from tickwire.p2p._lan import Beacon

_MISMATCH_LINGER = 5.0
_UNREPORTED_ALLOWANCE = 1024  # peers that came and went while the game was not polling

_log = logging.getLogger("tickwire")


@final
@dataclass(frozen=True, slots=True)
class Attempt:
    """What `authenticate` is given.

    Attributes:
        login: What the client passed as `login`: bytes, or a plain value. Trust none of it.
        address: The client's `(ip, port)`, at which it has proved that it can be reached.
    """

    login: Any = field(repr=False)
    address: tuple[str, int]


Authenticate = Callable[[Attempt], Any]


def verdict_on(error: Exception) -> CloseReason:
    """The refusal for an exception from `authenticate`. Only a `Reject` tells the client more."""
    if isinstance(error, Reject):
        return CloseReason(Reason.REJECTED, error.detail, error.code)
    # The exception's text may quote the login, so it is escaped like anything from the network.
    frames = "".join(traceback.format_tb(error.__traceback__))
    summary = printable(f"{type(error).__name__}: {error}")
    _log.error("authenticate failed, so the login was refused.\n%s%s", frames, summary)
    return CloseReason(Reason.REJECTED)


class Gatekeeper:
    """Whoever a login is for: a server, or a session's host. Called with the lock held."""

    def obstacle(self) -> CloseReason | None:
        """Why nobody can come in just now."""
        raise NotImplementedError

    def let_in(self, connection: Connection, user: object, now: float) -> None:
        raise NotImplementedError


class Logins:
    def __init__(self, core: Core, authenticate: Authenticate | None, keeper: Gatekeeper) -> None:
        self.authenticate = authenticate
        self._core = core
        self._keeper = keeper
        self._waiting: dict[Connection, Attempt] = {}

    def handle_hello(self, connection: Connection, greeting: bytes, now: float) -> None:
        layout = self._core.codec.layout
        try:
            hello = greetings.read(greeting, greetings.Hello)
            if hello is None:
                raise ValueError("not a greeting")
            attempt = Attempt(hello.read_login(), (connection.address[0], connection.address[1]))
        except ValueError:
            connection.abort(
                CloseReason(Reason.PROTOCOL_ERROR, "The login could not be read."), now
            )
            return
        if hello.schema != layout.fingerprint:
            connection.greet(greetings.write(greetings.Welcome(0, layout.outline)), now)
            connection.close("", now + _MISMATCH_LINGER)
        elif self.authenticate is None or self._keeper.obstacle() is not None:
            self.decide(connection, None)
        else:
            self.begin(connection, attempt)

    def begin(self, connection: Connection, attempt: Attempt) -> None:
        """Have the next poll run `authenticate`."""
        self._waiting[connection] = attempt
        if len(self._core.chores) < len(self._waiting):
            self._core.chores.append(self._run_next)

    def cancel(self, connection: Connection) -> None:
        self._waiting.pop(connection, None)

    def _run_next(self) -> None:
        with self._core.lock:
            if not self._waiting or self.authenticate is None:
                return
            connection = next(iter(self._waiting))
            attempt = self._waiting.pop(connection)
        try:
            user = self.authenticate(attempt)
            if inspect.iscoroutine(user):
                user.close()
                raise UsageError("An async authenticate needs tickwire.aio.")
        except Exception as error:
            self.decide(connection, None, verdict_on(error))
        else:
            self.decide(connection, user)

    def decide(
        self, connection: Connection, user: object, refusal: CloseReason | None = None
    ) -> None:
        core = self._core
        with core.lock:
            if connection.state != OPENING:
                return
            refusal = refusal or self._keeper.obstacle()
            if refusal is None:
                self._keeper.let_in(connection, user, core.time())
            else:
                connection.abort(refusal, core.time())


class ServerRole(Role, Gatekeeper):
    def __init__(
        self, core: Core, authenticate: Authenticate | None, max_peers: int, logins: type[Logins]
    ) -> None:
        self.accepting = True
        self.responders: list[Responder] = []
        self.beacon: Beacon | None = None
        self._logins = logins(core, authenticate, self)
        self._core = core
        self._max_peers = max_peers
        self._last_id = 0

    def handle_opening(self, connection: Connection, now: float) -> None:
        greeting, connection.greeting = connection.greeting, None
        if connection.state != OPENING:
            self._logins.cancel(connection)
        elif greeting is not None:
            self._logins.handle_hello(connection, greeting, now)

    def obstacle(self) -> CloseReason | None:
        if not self.accepting:
            return CloseReason(Reason.REJECTED, "The server is not accepting players.")
        remotes = self._core.remotes
        if len(remotes) >= self._max_peers:
            present = sum(remote.connection.close_reason is None for remote in remotes.values())
            if present >= self._max_peers or len(remotes) - present > _UNREPORTED_ALLOWANCE:
                return CloseReason(Reason.FULL)
        return None

    def let_in(self, connection: Connection, user: object, now: float) -> None:
        self._last_id += 1
        connection.greet(greetings.write(greetings.Welcome(self._last_id)), now)
        self._core.admit(connection, self._last_id, "client", user)

    def kick(self, remote: Remote, detail: str) -> None:
        remote.expel(CloseReason(Reason.KICKED, detail))
        self._core.depart(remote)

    def handle_close(self, detail: str, now: float) -> None:
        self.accepting = False
        for responder in self.responders:
            responder.stop()
        if self.beacon is not None:
            self.beacon.close()
