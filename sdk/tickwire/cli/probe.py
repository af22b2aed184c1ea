"""Measuring the path to a server without joining its game.

A probe finishes the handshake and never greets, so the server needs no schema or login of it, runs
no `authenticate` and yields no event. Until its `connect_timeout` it still acknowledges packets,
and that is all there is to measure: acks give the round trip and the loss on the way there, and
gaps in the server's packet numbers give the loss on the way back. When the server's patience ends,
the probe dials again.

This is the one part of the command line that reaches inside a connection.
"""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field

import tickwire as tw
from tickwire._api import setup
from tickwire._engine import greetings
from tickwire._engine.client import ClientRole
from tickwire._engine.core import Core
from tickwire._identity.invites import Target
from tickwire._runtime.threads import BLOCKING_RUNTIME
from tickwire._schema.codec import Codec
from tickwire._schema.schema import layout
from tickwire_transports.channels.message import CONTROL_LANE
from tickwire_transports.connection import Connection
from tickwire_transports.net import addresses
from tickwire_transports.packet.connection import PacketConnection
from tickwire_transports.wire import BYTE, NEVER

_KNOCK_EVERY = 0.1
_MOST_FRUITLESS = 3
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
    lost_there: int = 0
    answers: int = 0  # that the server sent
    lost_back: int = 0
    failure: tw.ConnectError | None = None


class _Stranger(ClientRole):
    """Keeps the first connection that is secured, where a client would log in."""

    connection: PacketConnection | None = None

    def handle_opening(self, connection: Connection, now: float) -> None:
        if self.connection is None and connection.secured and connection.close_reason is None:
            assert isinstance(connection, PacketConnection)
            self.connection = self._chosen = connection
            self._timer.cancel()
        else:
            super().handle_opening(connection, now)


class _Visit:
    """One connection, and the pings on it. It needs the core's lock throughout."""

    def __init__(
        self, core: Core, connection: PacketConnection, stopped: Callable[[], bool]
    ) -> None:
        assert connection._transmitter is not None
        self._core = core
        self._connection = connection
        self._transmitter = connection._transmitter
        self._stopped = stopped
        self._patience = core.config.connect_timeout
        self._round_trips: list[float] = []
        self._smoothed = connection.rtt.smoothed

    def measure(self, into: Measurement, count: int, interval: float) -> None:
        self._knock()
        counters = self._connection.counters
        sent, lost = counters.packets_sent, counters.packets_lost
        self._round_trips = into.round_trips
        due = self._core.time()
        while into.pings < count and not self._over():
            self._ping()
            into.pings += 1
            due += interval
            self._wait(lambda: False, due - self._core.time() if into.pings < count else 0.0)
        self._wait(self._accounted_for, self._patience)
        into.sent += counters.packets_sent - sent
        into.lost_there += counters.packets_lost - lost
        if bounds := self._transmitter.ack_tracker._bounds:
            into.answers += bounds[-1] - bounds[0] + 1
            gaps = zip(bounds[1:-1:2], bounds[2::2], strict=True)
            into.lost_back += sum(first - last - 1 for last, first in gaps)
        if self._silent():
            raise tw.ConnectError(tw.Reason.TIMEOUT, _STOPPED)

    def _knock(self) -> None:
        """Wait until the server has its keys, so that no ping is lost for want of them."""
        connection = self._connection
        connection.liveness.heard_at = self._core.time()
        if connection.transport == "quic":
            _share_secret(connection)
        while not connection.heard and not self._over():
            self._ping()
            self._wait(lambda: connection.heard, _KNOCK_EVERY)
        self._wait(self._accounted_for, self._patience)

    def _ping(self) -> None:
        self._transmitter.ping = True
        self._connection.mark_sendable()
        self._core.flush()

    def _wait(self, done: Callable[[], bool], seconds: float) -> None:
        def look() -> bool:
            rtt = self._connection.rtt
            if rtt.smoothed != self._smoothed:
                self._smoothed = rtt.smoothed
                self._round_trips.append(rtt.latest)
            return done() or self._over()

        self._core.block(look, seconds)

    def _accounted_for(self) -> bool:
        recovery = self._transmitter.recovery
        return not recovery.sent_packets and recovery.deadline() == NEVER

    def _silent(self) -> bool:
        quiet = self._core.time() - self._connection.liveness.heard_at
        return quiet >= self._patience + self._connection.settings.keep_alive

    def _over(self) -> bool:
        return self._connection.close_reason is not None or self._silent() or self._stopped()


def _share_secret(connection: PacketConnection) -> None:
    """Open the greeting's stream, which gives the server the packet layer's keys, and stop."""
    from tickwire_transports.quic.carrier import QuicCarrier  # aioquic is slow to import

    carrier = connection.carrier
    assert isinstance(carrier, QuicCarrier)
    stream = carrier.quic.get_next_available_stream_id(is_unidirectional=True)
    carrier.quic.send_stream_data(stream, BYTE[CONTROL_LANE] + carrier._secret)
    carrier._stirred = True
    connection.muted = False


def measure(
    target: Target,
    into: Measurement,
    count: int,
    interval: float,
    timeout: float,
    stopped: Callable[[], bool],
) -> None:
    """Send `count` pings, or fewer if `stopped()`. No silence is waited out beyond `timeout`."""
    config = tw.Config(connect_timeout=timeout, background=False)
    codec = Codec(layout(None), "client", config.max_message_size)
    settings = setup.settings_for(config, codec.layout, 1, config.retry)
    local = "127.0.0.1" if (addresses.literal(target.host) or "").startswith("127.") else ""
    fruitless = 0
    while into.pings < count and into.failure is None and not stopped():
        pings = into.pings
        core = Core(BLOCKING_RUNTIME, setup.bind(BLOCKING_RUNTIME, local, 0, False), codec, config)
        with core.lock, contextlib.ExitStack() as cleanup:
            stranger = _Stranger(core, greetings.hello(codec.layout.fingerprint, None))
            core.start(stranger)
            cleanup.callback(core.finish_close)
            cleanup.callback(core.begin_close, "", 0.0)
            stranger.dial(target, into.transport, settings)
            try:
                _visit(core, stranger, into, count, interval, stopped)
            except tw.ConnectError as error:
                into.failure = error
        fruitless = fruitless + 1 if into.pings == pings else 0
        if fruitless == _MOST_FRUITLESS:
            into.failure = into.failure or tw.ConnectError(tw.Reason.TIMEOUT, _TOO_BRIEF)


def _visit(
    core: Core,
    stranger: _Stranger,
    into: Measurement,
    count: int,
    interval: float,
    stopped: Callable[[], bool],
) -> None:
    began = core.time()
    core.block(lambda: stranger.connection or stranger.failure or stopped(), NEVER)
    if stranger.connection is not None and stranger.failure is None:
        into.handshake = into.handshake or core.time() - began
        into.fingerprint = stranger.connection.fingerprint
        _Visit(core, stranger.connection, stopped).measure(into, count, interval)
    close_reason = stranger.failure
    if close_reason is not None and close_reason.reason is not tw.Reason.TIMEOUT:
        raise tw.ConnectError(close_reason.reason, close_reason.detail)
