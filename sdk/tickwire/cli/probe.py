"""Measuring the path to a server without joining its game.

A probe completes the handshake but never logs in. So it needs no schema or login, and the server
runs no `authenticate` and reports no event. When the server's `connect_timeout` ends the
connection, the probe connects again.
"""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import tickwire as tw
from tickwire._engine import greetings, wiring
from tickwire._engine.client import ClientRole
from tickwire._engine.core import Core
from tickwire._engine.ticket_holder import TicketHolder
from tickwire._identity.invites import Target
from tickwire._runtime.threads import BLOCKING_RUNTIME
from tickwire.cli import guest
from tickwire.p2p.by_code._routes import relayed_settings
from tickwire.p2p.rendezvous._arguments import bind_to_reach
from tickwire.p2p.wire._messages import SessionRecord
from tickwire_transports import NEVER, CloseReason, Connection, PathProbe, preload

_FIRST_PING_INTERVAL = 0.1
_MAX_EMPTY_CONNECTIONS = 3
_GUEST_TIME = 20.0  # on one connection, as a rendezvous drops a guest after 30 s
_HOST_IS_SILENT = CloseReason(
    tw.Reason.TIMEOUT, "The rendezvous knows this code, but the game's host did not answer."
)
_STOPPED = "The server stopped answering."
_TOO_BRIEF = "The server's connect_timeout keeps running out before a ping is answered."


@dataclass
class Measurement:
    """What one transport has shown so far."""

    transport: str
    fingerprint: str = ""
    handshake: float | None = None
    pings: int = 0
    round_trips: list[float] = field(default_factory=list)
    sent: int = 0
    lost_outbound: int = 0
    answers: int = 0  # packets that the server sent
    lost_inbound: int = 0
    failure: tw.ConnectError | None = None
    cause: str = ""  # what a WebSocket met, which a player's `detail` leaves to the log


class _HandshakeOnly(ClientRole):
    """A client that stops once the handshake is done, and never logs in."""

    def __init__(self, core: Core) -> None:
        super().__init__(core, greetings.hello(core.codec.layout.fingerprint, None), TicketHolder())
        self.core = core
        self.connection: Connection | None = None

    def log_in(self, connection: Connection, now: float) -> None:
        self.connection = connection
        self.timeout.cancel()


class _RelayedHandshake(guest.Guest):
    """The same by a code, with the host that the rendezvous names."""

    def __init__(self, core: Core, game: guest.Game, via: str) -> None:
        super().__init__(core, game.code.rendezvous, guest.request_for(game.code, game.kind), via)
        self.connection: Connection | None = None
        self._is_dialling = False
        core.endpoint.call_at(core.time() + core.config.connect_timeout, self._expire)

    def handle_record(self, record: SessionRecord, moved: bool, now: float) -> None:
        if not self._is_dialling:
            self._is_dialling = True
            address, pins = self.client.relay.address_of(record.host_key), {record.host_key}
            settings = relayed_settings(self.core, 1)
            self.core.endpoint.dial("rudp", settings, address, frozenset(pins), now)

    def handle_opening(self, connection: Connection, now: float) -> None:
        if connection.owner is self.client:
            super().handle_opening(connection, now)
        elif connection.close_reason is not None:
            self.failure = self.failure or connection.close_reason
        elif connection.secured:
            self.connection = connection

    def _expire(self, now: float) -> None:
        if self.connection is None and self.failure is None:
            self.failure = _HOST_IS_SILENT if self._is_dialling else self.client.failure


class _Pinger:
    """One connection, and the pings on it. It needs the core's lock throughout."""

    def __init__(self, core: Core, connection: Connection, stopped: Callable[[], bool]) -> None:
        self._core = core
        self._connection = connection
        self._probe = PathProbe(connection, core.time())
        self._stopped = stopped
        self._timeout = core.config.connect_timeout
        self._round_trips: list[float] = []

    def measure(self, result: Measurement, count: int, interval: float) -> None:
        self._await_first_answer()
        counters = self._connection.counters
        sent, lost = counters.packets_sent, counters.packets_lost
        self._round_trips = result.round_trips
        due = self._core.time()
        while result.pings < count and not self._should_stop():
            self._ping()
            result.pings += 1
            due += interval
            self._wait(lambda: False, due - self._core.time() if result.pings < count else 0.0)
        self._wait(self._probe.is_settled, self._timeout)
        result.sent += counters.packets_sent - sent
        result.lost_outbound += counters.packets_lost - lost
        answers, lost_inbound = self._probe.return_path()
        result.answers += answers
        result.lost_inbound += lost_inbound
        if self._timed_out():
            raise tw.ConnectError(tw.Reason.TIMEOUT, _STOPPED)

    def _await_first_answer(self) -> None:
        """Wait until the server has its keys, so that no ping is dropped as undecryptable."""
        while not self._probe.has_answered() and not self._should_stop():
            self._ping()
            self._wait(self._probe.has_answered, _FIRST_PING_INTERVAL)
        self._wait(self._probe.is_settled, self._timeout)

    def _ping(self) -> None:
        self._probe.ping()
        self._core.flush()

    def _wait(self, done: Callable[[], bool], seconds: float) -> None:
        def look() -> bool:
            if (rtt := self._probe.poll_rtt()) is not None:
                self._round_trips.append(rtt)
            return done() or self._should_stop()

        self._core.block(look, seconds)

    def _timed_out(self) -> bool:
        return self._probe.silence(self._core.time()) >= self._timeout

    def _should_stop(self) -> bool:
        return self._connection.close_reason is not None or self._timed_out() or self._stopped()


def measure(
    path: Target | guest.Game,
    result: Measurement,
    count: int,
    interval: float,
    timeout: float,
    stopped: Callable[[], bool],
) -> None:
    """Send `count` pings, or fewer if `stopped()`. Gives up after `timeout` of silence."""
    preload("quic" if result.transport == "quic" else "rudp")  # or it would count as handshake
    per_connection = max(1, int(_GUEST_TIME / interval)) if isinstance(path, guest.Game) else count
    empty_connections = 0
    while result.pings < count and result.failure is None and not stopped():
        pings = result.pings
        try:
            with _dial(path, result.transport, timeout) as role:
                _measure_connection(
                    role, result, min(count, pings + per_connection), interval, stopped
                )
        except tw.ConnectError as error:
            result.failure = error
        empty_connections = empty_connections + 1 if result.pings == pings else 0
        if empty_connections == _MAX_EMPTY_CONNECTIONS:
            result.failure = result.failure or tw.ConnectError(tw.Reason.TIMEOUT, _TOO_BRIEF)


@contextlib.contextmanager
def _dial(
    path: Target | guest.Game, transport: str, timeout: float
) -> Iterator[_HandshakeOnly | _RelayedHandshake]:
    via = "websocket" if transport == "websocket" else "udp"
    if isinstance(path, guest.Game):
        core = guest.new_core(bind_to_reach(BLOCKING_RUNTIME, path.code.rendezvous), timeout)
        relayed = _RelayedHandshake(core, path, via)
        with guest.running(core, relayed):
            yield relayed
        return
    core = guest.new_core(wiring.bind_for_dialling(BLOCKING_RUNTIME, path.host), timeout)
    role = _HandshakeOnly(core)
    role.allow_tunnel(path, via)
    with guest.running(core, role):
        settings = wiring.settings_for(core.config, core.codec.layout, 1, core.config.retry)
        role.dial(path, "quic" if transport == "quic" else "rudp", settings)
        yield role


def _measure_connection(
    role: _HandshakeOnly | _RelayedHandshake,
    result: Measurement,
    count: int,
    interval: float,
    stopped: Callable[[], bool],
) -> None:
    core = role.core
    began = core.time()
    core.block(lambda: role.connection or role.failure or stopped(), NEVER)
    if role.connection is not None and role.failure is None:
        result.handshake = result.handshake or core.time() - began
        result.fingerprint = role.connection.fingerprint
        _Pinger(core, role.connection, stopped).measure(result, count, interval)
    why = role.failure
    if why is not None and (why.reason is not tw.Reason.TIMEOUT or role.connection is None):
        dialler = role if isinstance(role, _HandshakeOnly) else role.client
        if (tunnel := dialler.tunnel_failure) is not None:
            result.cause = f"The WebSocket could not be opened. {tunnel.cause}"
        raise tw.ConnectError(why.reason, why.detail)
