"""A client's role: reaching its one server.

Each address gets a connection of its own, a moment after the one before (RFC 8305). Only the first
whose server proves its identity is sent the login. A tunnel is one more address, tried later.
"""

from functools import partial

from tickwire._engine import greetings, versions
from tickwire._engine.core import Core
from tickwire._engine.remote import Remote
from tickwire._engine.role import Role
from tickwire._engine.seats import CRASHED
from tickwire._engine.ticket_holder import TicketHolder
from tickwire._engine.tunnelling import TUNNEL_DELAY, open_tunnels, url_to_dial
from tickwire._identity.invites import Target
from tickwire_transports import (
    Address,
    CloseReason,
    Connection,
    PathChooser,
    Reason,
    Settings,
    TunnelAddress,
    preload,
)
from tickwire_transports.net import TunnelFailure, name_not_found, why_sends_fail

_ATTEMPT_DELAY = 0.25
_MAX_ADDRESSES = 16
_GRACE = 1.0  # for the other addresses, once one has given a definite refusal

NOT_LET_IN = CloseReason(
    Reason.TIMEOUT, "The game was found, but did not let you in before time ran out. Try again."
)


def _unreachable(advice: str) -> CloseReason:
    """`advice` is empty unless more is known than that nothing answered."""
    text = f"The server could not be reached. {advice}" if advice else ""
    return CloseReason(Reason.UNREACHABLE, text)


class ClientRole(Role):
    kind = "client"

    def __init__(self, core: Core, hello: greetings.Hello, holder: TicketHolder) -> None:
        self.holder = holder
        self.id = 0  # that the server gave it
        self.failure: CloseReason | None = None
        self._core = core
        self._hello = versions.with_offer(hello, core.codec.layout)
        self._untried: list[Address] = []
        self._udp: list[Address] = []  # all that the name has
        self._may_use_udp = True  # False also once the name is known to have no address
        self._missing_name = ""  # the advice, if so
        self._tunnel: TunnelAddress | None = None
        self.tunnel_failure: TunnelFailure | None = None
        self._attempts: list[Connection] = []
        self._chosen: Connection | None = None  # the one that has been sent the login
        self._first_refusal: CloseReason | None = None
        self.timeout = core.endpoint.call_at(
            core.time() + core.config.connect_timeout, self._expire
        )

    def settled(self) -> bool:
        """Whether connecting has succeeded or failed."""
        return self.failure is not None or self._core.server is not None

    def allow_tunnel(self, target: Target, via: str) -> None:
        """Call it before `core.start`."""
        self._may_use_udp = via != "websocket"
        if (url := url_to_dial(target, via)) is not None:
            self._tunnel = open_tunnels(self._core, self._handle_tunnel_failure).address_of(url)

    def dial(self, target: Target, transport: str, settings: Settings) -> None:
        core = self._core
        preload(transport)

        def try_address(address: Address, now: float) -> None:
            if self._chosen is None and not self.settled():
                attempt = core.endpoint.dial(transport, settings, address, target.pins, now)
                self._attempts.append(attempt)

        def try_next(now: float) -> None:
            if self._untried and self._chosen is None and not self.settled():
                try_address(self._untried.pop(0), now)
                core.endpoint.call_at(now + _ATTEMPT_DELAY, try_next)

        def resolved(addresses: list[Address]) -> None:
            with core.lock:
                self._untried = addresses[:_MAX_ADDRESSES]
                self._udp += self._untried
                self._may_use_udp = bool(addresses)
                if addresses:
                    try_next(core.time())
                    return
                self._missing_name = name_not_found(target.host).advice
                if self._tunnel is None:  # or a proxy may know the name, or the URL have another
                    self._fail(_unreachable(self._missing_name))
                else:
                    self._give_up_if_no_path(core.time())

        if not self._may_use_udp:
            assert self._tunnel is not None
            try_address(self._tunnel, core.time())
            return
        if self._tunnel is not None:
            core.endpoint.call_at(core.time() + TUNNEL_DELAY, partial(try_address, self._tunnel))
        core.runtime.resolve(target.host, target.port, resolved)

    def _handle_tunnel_failure(self, failure: TunnelFailure) -> None:
        self.tunnel_failure = failure
        # Not at once: the socket is in the middle of a read.
        self._core.endpoint.call_at(self._core.time(), self._give_up_if_no_path)

    def _give_up_if_no_path(self, now: float) -> None:
        """The look-up and the tunnel may fail in either order."""
        failure = self.tunnel_failure
        if failure and not self._may_use_udp and failure.ends_attempt(bool(self._missing_name)):
            self._give_up(now)

    def use(self, connection: Connection) -> None:
        """Log in over a connection that is already secured."""
        self._attempts.append(connection)
        connection.mark_readable()

    def handle_opening(self, connection: Connection, now: float) -> None:
        if self.settled() or connection not in self._attempts:
            return
        greeting = None
        if connection is self._chosen:
            sides = versions.CLIENT_AND_SERVER
            greeting = versions.take_greeting(self._core, connection, sides, now)
        if greeting is not None:
            self._handle_welcome(connection, greeting)
        elif connection.close_reason is not None:
            self._handle_failed_attempt(connection, connection.close_reason, now)
        elif connection.secured and self._chosen is None:
            self._chosen = connection
            for other in self._attempts:
                if other is not connection:
                    other.abort(CloseReason(Reason.CLOSED), now, False)
            self._attempts = [connection]
            if self._tunnel is not None and self._may_use_udp:
                PathChooser(self._core.endpoint, connection, self._udp, self._tunnel, now)
            self.log_in(connection, now)

    def log_in(self, connection: Connection, now: float) -> None:
        hello = self.holder.sign(self._hello, connection.fingerprint, connection)
        connection.greet(greetings.write(hello), now)

    def _handle_failed_attempt(
        self, connection: Connection, close_reason: CloseReason, now: float
    ) -> None:
        self._attempts.remove(connection)
        if connection is self._chosen or not (self._attempts or self._untried):
            self._fail(close_reason)
        elif self._first_refusal is None:
            self._first_refusal = close_reason
            give_up_at = now + _GRACE + _ATTEMPT_DELAY * len(self._untried)
            self._core.endpoint.call_at(give_up_at, self._give_up)

    def _handle_welcome(self, connection: Connection, greeting: bytes) -> None:
        core = self._core
        welcome = greetings.read(greeting, greetings.Welcome)
        if welcome is None:
            self._fail(CloseReason.for_fault("The server's greeting could not be read."))
        else:
            self.timeout.cancel()
            self.id = welcome.id
            self.holder.handle_welcome(welcome, connection.fingerprint)
            core.server = core.admit(connection, 0, "server", None)
            core.server.rejoined = self.holder.rejoined

    def _give_up(self, now: float) -> None:
        if self._chosen is None:
            self._expire(now)

    def _expire(self, now: float) -> None:
        if self._chosen is not None:
            self._fail(NOT_LET_IN)
            return
        clues = [self._first_refusal, *(attempt.refusal_hint for attempt in self._attempts)]
        of_tunnel = "" if self.tunnel_failure is None else self.tunnel_failure.advice
        advice = why_sends_fail(self._core.socket) or of_tunnel or self._missing_name
        self._fail(next(filter(None, clues), _unreachable(advice)))

    def _fail(self, close_reason: CloseReason) -> None:
        if not self.settled():
            self.failure = close_reason
            chosen = self._chosen
            if chosen is not None and self.holder.has_ticket_for(chosen.fingerprint):
                # The server may have given the seat back already, and a goodbye would free it.
                chosen.abort(CloseReason(Reason.TIMEOUT), self._core.time())
            self._core.note_ending("Connecting failed", close_reason)
            self._core.emit(self._core.factory.connect_failed(close_reason))
            self._core.begin_close("", 0.0)

    def handle_retired(self, remote: Remote) -> None:
        self._core.begin_close("", 0.0)

    def handle_crash(self, now: float) -> None:
        if self.holder.ticket is not None and self._core.server is not None:
            self._core.server.connection.abort(CRASHED, now)

    def handle_close(self, detail: str, now: float) -> None:
        self._fail(CloseReason(Reason.CLOSED, detail))
