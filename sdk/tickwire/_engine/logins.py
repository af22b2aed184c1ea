"""Deciding who comes in: reading a login, and running the game's `authenticate` on it."""

import inspect
import logging
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, final

from tickwire import _checks as checks
from tickwire._engine import greetings
from tickwire._engine.core import Core
from tickwire._errors import ConfigError, Reject, UsageError
from tickwire_transports import OPENING, CloseReason, Connection, Reason, RelayAddress, printable

_MISMATCH_LINGER = 5.0

_log = logging.getLogger("tickwire")


@final
@dataclass(frozen=True, slots=True)
class Attempt:
    """What `authenticate` is given.

    Attributes:
        login: What the client passed as `login`: bytes, or a plain value. Trust none of it.
        address: The client's `(ip, port)`, at which it has proved that it can be reached.
        relayed: It came by a code, so `address` is the relay's, and is no use for bans.
    """

    login: Any = field(repr=False)
    address: tuple[str, int]
    relayed: bool = False


Authenticate = Callable[[Attempt], Any]


def check_authenticate(authenticate: object, may_be_async: bool) -> None:
    if authenticate is not None and not callable(authenticate):
        raise checks.refusal("authenticate", "a function", authenticate)
    if inspect.iscoroutinefunction(authenticate) and not may_be_async:
        raise ConfigError("An async authenticate needs tickwire.aio. Use that, or a plain def.")


def refusal_for(error: Exception) -> CloseReason:
    """The refusal for an exception from `authenticate`. Only a `Reject` tells the client more."""
    if isinstance(error, Reject):
        return CloseReason(Reason.REJECTED, error.detail, error.code)
    # The exception's text may quote the login, so it is escaped like anything from the network.
    frames = "".join(traceback.format_tb(error.__traceback__))
    summary = printable(f"{type(error).__name__}: {error}")
    _log.error("authenticate failed, so the login was refused.\n%s%s", frames, summary)
    return CloseReason(Reason.REJECTED)


class LoginHandler:
    """Whoever a login is for: a server, or a session's host. Called with the lock held."""

    def refusal(self) -> CloseReason | None:
        """Why nobody can come in just now, if that is so."""
        raise NotImplementedError

    def accept(self, connection: Connection, user: object, now: float) -> None:
        raise NotImplementedError


class Logins:
    """Runs `authenticate` inside the game's polls, one login after another."""

    def __init__(
        self, core: Core, authenticate: Authenticate | None, handler: LoginHandler
    ) -> None:
        self.authenticate = authenticate
        self._core = core
        self._handler = handler
        self._waiting: dict[Connection, Attempt] = {}

    def handle_hello(self, connection: Connection, greeting: bytes, now: float) -> None:
        layout = self._core.codec.layout
        try:
            hello = greetings.read(greeting, greetings.Hello)
            if hello is None:
                raise ValueError("not a greeting")
            address = connection.address
            attempt = Attempt(hello.read_login(), address[:2], isinstance(address, RelayAddress))
        except ValueError:
            unreadable = CloseReason(Reason.PROTOCOL_ERROR, "The login could not be read.")
            connection.abort(unreadable, now)
            return
        if hello.schema != layout.fingerprint:
            connection.greet(greetings.write(greetings.Welcome(0, layout.outline)), now)
            connection.close("", now + _MISMATCH_LINGER)
        elif self.authenticate is None or self._handler.refusal() is not None:
            self.decide(connection, None)
        else:
            self.begin(connection, attempt)

    def begin(self, connection: Connection, attempt: Attempt) -> None:
        """Have the next poll run `authenticate`."""
        self._waiting[connection] = attempt
        if len(self._core.callbacks) < len(self._waiting):
            self._core.callbacks.append(self._run_next)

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
            self.decide(connection, None, refusal_for(error))
        except KeyboardInterrupt:  # the next poll tries again
            with self._core.lock:
                self.begin(connection, attempt)
            raise
        else:
            self.decide(connection, user)

    def decide(
        self, connection: Connection, user: object, refusal: CloseReason | None = None
    ) -> None:
        """Accept the login as `user`, unless there is a refusal or the connection has ended."""
        core = self._core
        with core.lock:
            if connection.state != OPENING:
                return
            refusal = refusal or self._handler.refusal()
            if refusal is None:
                self._handler.accept(connection, user, core.time())
            else:
                connection.abort(refusal, core.time())
