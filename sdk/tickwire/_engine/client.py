"""A client's role: reaching its one server.

Each address gets a connection of its own, a moment after the one before (RFC 8305). Only the first
whose server proves its identity is sent the login.
"""

from tickwire._api.events import ConnectFailed
from tickwire._engine import greetings
from tickwire._engine.core import Core
from tickwire._engine.remote import Remote
from tickwire._identity.invites import Target
from tickwire._runtime.interfaces import Role
from tickwire._schema.outline import differences
from tickwire_transports import backends
from tickwire_transports.close_reason import CloseReason
from tickwire_transports.connection import Connection
from tickwire_transports.reasons import SENTENCES, Reason, printable
from tickwire_transports.settings import Settings
from tickwire_transports.wire import Address

_STAGGER = 0.25
_MOST_ADDRESSES = 16
_GRACE = 1.0  # for the other addresses, once one has given a definite refusal


class ClientRole(Role):
    def __init__(self, core: Core, hello: greetings.Hello) -> None:
        self.id = 0
        self.failure: CloseReason | None = None
        self._core = core
        self._hello = hello
        self._untried: list[Address] = []
        self._attempts: list[Connection] = []
        self._chosen: Connection | None = None
        self._refusal: CloseReason | None = None
        self._timer = core.router.call_at(core.time() + core.config.connect_timeout, self._expire)

    def settled(self) -> bool:
        return self.failure is not None or self._core.upstream is not None

    def dial(self, target: Target, transport: str, settings: Settings) -> None:
        core = self._core
        dial = backends.dialler(transport, core.router)

        def try_next(now: float) -> None:
            if self._untried and self._chosen is None and not self.settled():
                address = self._untried.pop(0)
                self._attempts.append(dial(core.router, settings, address, target.pins, now))
                core.router.call_at(now + _STAGGER, try_next)

        def resolved(addresses: list[Address]) -> None:
            with core.lock:
                self._untried = addresses[:_MOST_ADDRESSES]
                if addresses:
                    try_next(core.time())
                else:
                    detail = f"The name {printable(target.host)} was not found. Check the address."
                    self._fail(CloseReason(Reason.UNREACHABLE, detail))

        core.runtime.resolve(target.host, target.port, resolved)

    def use(self, connection: Connection) -> None:
        """Log in over a connection that is already secured."""
        self._attempts.append(connection)
        connection.mark_readable()

    def handle_opening(self, connection: Connection, now: float) -> None:
        if self.settled() or connection not in self._attempts:
            return
        if connection.greeting is not None and connection is self._chosen:
            self._handle_welcome(connection, connection.greeting, now)
        elif connection.close_reason is not None:
            self._attempts.remove(connection)
            if connection is self._chosen or not (self._attempts or self._untried):
                self._fail(connection.close_reason)
            elif self._refusal is None:
                self._refusal = connection.close_reason
                self._core.router.call_at(
                    now + _GRACE + _STAGGER * len(self._untried), self._give_up
                )
        elif connection.secured and self._chosen is None:
            self._chosen = connection
            for other in self._attempts:
                if other is not connection:
                    other.abort(CloseReason(Reason.CLOSED), now, False)
            self._attempts = [connection]
            connection.greet(greetings.write(self._hello), now)

    def _handle_welcome(self, connection: Connection, greeting: bytes, now: float) -> None:
        core = self._core
        welcome = greetings.read(greeting, greetings.Welcome)
        connection.greeting = None
        if welcome is None:
            self._fail(
                CloseReason(Reason.PROTOCOL_ERROR, "The server's greeting could not be read.")
            )
        elif welcome.id <= 0:
            ours = core.codec.layout.outline
            found = differences(ours, welcome.outline, "on the client", "on the server")
            self._fail(
                CloseReason(Reason.SCHEMA_MISMATCH, f"{SENTENCES[Reason.SCHEMA_MISMATCH]} {found}")
            )
        else:
            self._timer.cancel()
            self.id = welcome.id
            core.upstream = core.admit(connection, 0, "server", None)

    def _give_up(self, now: float) -> None:
        if self._chosen is None:
            self._expire(now)

    def _expire(self, now: float) -> None:
        if self._chosen is not None:
            self._fail(CloseReason(Reason.TIMEOUT, "The server did not answer the login in time."))
        else:
            hints = [attempt.hint for attempt in self._attempts if attempt.hint is not None]
            self._fail(self._refusal or (hints[0] if hints else CloseReason(Reason.UNREACHABLE)))

    def _fail(self, close_reason: CloseReason) -> None:
        if not self.settled():
            self.failure = close_reason
            self._core.emit(
                ConnectFailed(close_reason.reason, close_reason.detail, close_reason.code)
            )
            self._core.begin_close("", 0.0)

    def handle_retired(self, remote: Remote) -> None:
        self._core.begin_close("", 0.0)

    def handle_close(self, detail: str, now: float) -> None:
        self._fail(CloseReason(Reason.CLOSED, detail))
