"""Deciding who comes in: reading a login, and running the game's `authenticate` on it."""

import inspect
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, final

from tickwire import _checks as checks
from tickwire._engine import greetings, versions
from tickwire._engine.core import Core
from tickwire._engine.seats import Seat, Seats
from tickwire._errors import ConfigError, Reject, UsageError
from tickwire._identity.tickets import proven_key
from tickwire_transports import OPENING, CloseReason, Connection, Reason, RelayAddress, printable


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
    _reclaim: Callable[[object], None] | None = field(
        default=None, repr=False, compare=False, kw_only=True
    )

    def reclaim(self, peer: Any) -> None:
        """Give the seat of `peer`, who may be connected or lost, to this newcomer.

        Call it only for a verified identity. If `authenticate` then returns, it is a rejoin with
        a new ticket and the seat's own `user`. If the seat is gone, it is an ordinary join.

        Raises:
            UsageError: `hold_seats` is 0, or the peer is `Session.me` or another endpoint's.
        """
        if self._reclaim is None:
            raise UsageError("There is no seat to reclaim. Pass hold_seats= to keep seats.")
        self._reclaim(peer)


Authenticate = Callable[[Attempt], Any]


def check_authenticate(authenticate: object, may_be_async: bool) -> None:
    if authenticate is not None and not callable(authenticate):
        raise checks.refusal("authenticate", "a function", authenticate)
    if inspect.iscoroutinefunction(authenticate) and not may_be_async:
        raise ConfigError("An async authenticate needs tickwire.aio. Use that, or a plain def.")


def refusal_for(error: Exception, core: Core) -> CloseReason:
    """The refusal for an exception from `authenticate`. Only a `Reject` tells the client more."""
    if isinstance(error, Reject):
        return CloseReason(Reason.REJECTED, error.detail, error.code)
    # The exception's text may quote the login, so it is escaped like anything from the network.
    frames = "".join(traceback.format_tb(error.__traceback__))
    summary = printable(f"{type(error).__name__}: {error}")
    with core.lock:
        text = "authenticate failed, so the login was refused."
        core.endpoint.journal.error(core.time(), text, frames + summary)
    return CloseReason(Reason.REJECTED)


class Login:
    """A login that is being decided."""

    def __init__(self, connection: Connection, hello: greetings.Hello) -> None:
        self.connection = connection
        self.hello = hello
        self.seat: Seat | None = None  # that it takes back
        self.key = b""  # the public half of the ticket that it will have, if any
        self.outcome = greetings.SEAT_NONE
        self.reclaimed_id = -1  # as `authenticate` has asked

    def check_proofs(self, seats: Seats) -> None:
        """The new key has a seat already if a session's joiner has had to start again."""
        binding = self.connection.binding
        saved_key = proven_key(self.hello.ticket_proof, binding)
        self.seat = seats.find(saved_key)
        if self.seat is not None:
            self.key, self.outcome = saved_key, greetings.SEAT_BY_TICKET
        elif new_key := proven_key(self.hello.new_key_proof, binding):
            self.key, self.outcome, self.seat = new_key, greetings.SEAT_NEW, seats.find(new_key)

    def take_reclaimed(self, seats: Seats) -> None:
        seat = seats.get(self.reclaimed_id)
        if seat is not None and not seat.given_up:
            self.seat, self.outcome = seat, greetings.SEAT_RECLAIMED

    def welcome(self, peer_id: int) -> greetings.Welcome:
        return greetings.Welcome(peer_id, seat=self.outcome)


class LoginHandler:
    """Whoever a login is for: a server, or a session's host. Called with the lock held."""

    sides = versions.CLIENT_AND_SERVER

    def refusal(self, login: Login) -> CloseReason | None:
        """Why it cannot come in just now, whatever `authenticate` may say."""
        raise NotImplementedError

    def accept(self, login: Login, user: object, now: float) -> None:
        raise NotImplementedError


class Logins:
    """Runs `authenticate` inside the game's polls, one login after another."""

    def __init__(
        self, core: Core, authenticate: Authenticate | None, handler: LoginHandler, seats: Seats
    ) -> None:
        self.authenticate = authenticate
        self._core = core
        self._handler = handler
        self._seats = seats
        self._screen = versions.Screen(core, handler.sides)
        self._waiting: dict[Connection, tuple[Login, Attempt]] = {}

    def handle_hello(self, connection: Connection, greeting: bytes, now: float) -> None:
        try:
            hello = greetings.read(greeting, greetings.Hello)
            if hello is None:
                raise ValueError("not a greeting")
            value = hello.read_login()
        except ValueError:
            unreadable = CloseReason.for_fault("The login could not be read.")
            connection.abort(unreadable, now)
            return
        again = partial(self.handle_hello, connection, greeting)
        if not self._screen.passes(connection, hello.schema, hello.offer, again, now):
            return
        login = Login(connection, hello)
        if self._seats.hold_for:
            login.check_proofs(self._seats)
        if self._needs_authenticate(login):
            reclaim = partial(self._reclaim, login) if self._seats.hold_for else None
            address, relayed = connection.address[:2], isinstance(connection.address, RelayAddress)
            self.begin(login, Attempt(value, address, relayed, _reclaim=reclaim))
        else:
            self.decide(login, None)

    def _needs_authenticate(self, login: Login) -> bool:
        """Where seats are held it also runs for a full game, as it may reclaim one."""
        if self.authenticate is None or login.seat is not None:
            return False
        refusal = self._handler.refusal(login)
        return refusal is None or (refusal.reason is Reason.FULL and self._seats.hold_for > 0)

    def _reclaim(self, login: Login, peer: object) -> None:
        remote = self._core.factory.remote_of(self._core, peer, "Reclaim one of this game's own.")
        if remote.is_self:
            raise UsageError("The host's own seat cannot be reclaimed while it hosts.")
        login.reclaimed_id = remote.id

    def begin(self, login: Login, attempt: Attempt) -> None:
        """Have the next poll run `authenticate`."""
        self._waiting[login.connection] = login, attempt
        if len(self._core.callbacks) < len(self._waiting):
            self._core.callbacks.append(self._run_next)

    def cancel(self, connection: Connection) -> None:
        self._waiting.pop(connection, None)

    def _run_next(self) -> None:
        with self._core.lock:
            if not self._waiting or self.authenticate is None:
                return
            login, attempt = self._waiting.pop(next(iter(self._waiting)))
        try:
            user = self.authenticate(attempt)
            if inspect.iscoroutine(user):
                user.close()
                raise UsageError("An async authenticate needs tickwire.aio.")
        except Exception as error:
            self.decide(login, None, refusal_for(error, self._core))
        except KeyboardInterrupt:  # the next poll tries again
            with self._core.lock:
                self.begin(login, attempt)
            raise
        else:
            self.decide(login, user)

    def decide(self, login: Login, user: object, refusal: CloseReason | None = None) -> None:
        """Accept the login as `user`, unless there is a refusal or the connection has ended."""
        core, connection = self._core, login.connection
        with core.lock:
            if connection.state != OPENING:
                return
            login.take_reclaimed(self._seats)
            refusal = refusal or self._handler.refusal(login)
            if refusal is None:
                self._handler.accept(login, user, core.time())
            else:
                connection.abort(refusal, core.time())
