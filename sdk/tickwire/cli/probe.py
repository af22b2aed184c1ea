"""Measuring the path to a server without joining its game.

A probe completes the handshake but never logs in. So it needs no schema or login, and the server
runs no `authenticate` and reports no event. When the server's `connect_timeout` ends the
connection, the probe connects again.
"""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field

import tickwire as tw
from tickwire._api.event_factory import PUBLIC_EVENTS
from tickwire._engine import greetings, wiring
from tickwire._engine.client import ClientRole
from tickwire._engine.core import Core
from tickwire._engine.ticket_holder import TicketHolder
from tickwire._identity.invites import Target
from tickwire._runtime.threads import BLOCKING_RUNTIME
from tickwire._schema.codec import Codec
from tickwire._schema.schema import layout
from tickwire_transports import NEVER, Connection, PathProbe

_FIRST_PING_INTERVAL = 0.1
_MAX_EMPTY_CONNECTIONS = 3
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


class _HandshakeOnly(ClientRole):
    """A client that stops once the handshake is done, and never logs in."""

    connection: Connection | None = None

    def log_in(self, connection: Connection, now: float) -> None:
        self.connection = connection
        self.timeout.cancel()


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
    target: Target,
    result: Measurement,
    count: int,
    interval: float,
    timeout: float,
    stopped: Callable[[], bool],
) -> None:
    """Send `count` pings, or fewer if `stopped()`. Gives up after `timeout` of silence."""
    config = tw.Config(connect_timeout=timeout, background=False)
    codec = Codec(layout(None), "client", config.max_message_size)
    settings = wiring.settings_for(config, codec.layout, 1, config.retry)
    empty_connections = 0
    while result.pings < count and result.failure is None and not stopped():
        pings = result.pings
        socket = wiring.bind_for_dialling(BLOCKING_RUNTIME, target.host)
        core = Core(BLOCKING_RUNTIME, socket, codec, config, PUBLIC_EVENTS)
        with core.lock, contextlib.ExitStack() as cleanup:
            role = _HandshakeOnly(
                core, greetings.hello(codec.layout.fingerprint, None), TicketHolder()
            )
            core.start(role)
            cleanup.callback(core.finish_close)
            cleanup.callback(core.begin_close, "", 0.0)
            role.dial(target, result.transport, settings)
            try:
                _measure_connection(core, role, result, count, interval, stopped)
            except tw.ConnectError as error:
                result.failure = error
        empty_connections = empty_connections + 1 if result.pings == pings else 0
        if empty_connections == _MAX_EMPTY_CONNECTIONS:
            result.failure = result.failure or tw.ConnectError(tw.Reason.TIMEOUT, _TOO_BRIEF)


def _measure_connection(
    core: Core,
    role: _HandshakeOnly,
    result: Measurement,
    count: int,
    interval: float,
    stopped: Callable[[], bool],
) -> None:
    began = core.time()
    core.block(lambda: role.connection or role.failure or stopped(), NEVER)
    if role.connection is not None and role.failure is None:
        result.handshake = result.handshake or core.time() - began
        result.fingerprint = role.connection.fingerprint
        _Pinger(core, role.connection, stopped).measure(result, count, interval)
    close_reason = role.failure
    if close_reason is not None and close_reason.reason is not tw.Reason.TIMEOUT:
        raise tw.ConnectError(close_reason.reason, close_reason.detail)
