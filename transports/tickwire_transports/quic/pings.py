"""The two reasons to make aioquic send a PING.

- A *probe*, when a probe timeout passes with no ack (RFC 9002 section 6.2). aioquic's own probes
  back off without limit, so after an outage it would stay asleep although the path is back.
- To get acks acknowledged (RFC 9000 section 13.2.4). aioquic keeps a record of each ack-only
  packet until then, so an end that only receives would grow without bound.
"""

from typing import Final, final

from aioquic.quic.connection import QuicConnection

from tickwire_transports.packet.connection import PacketConnection
from tickwire_transports.quic.controller import Controller
from tickwire_transports.wire import NEVER

_HANDSHAKE_RESEND_WAIT: Final = 0.3
_MAX_PROBE_WAIT: Final = 0.5
_MAX_BACKOFFS: Final = 8
_MAX_IGNORED_PROBES: Final = 40
_MAX_ACK_ONLY_PACKETS: Final = 32


@final
class Pings:
    """Decides when a PING is needed, and queues it in aioquic. The carrier sends it."""

    def __init__(
        self, connection: PacketConnection, quic: QuicConnection, controller: Controller
    ) -> None:
        self.probe_at = NEVER  # during the handshake, when the initiator resends instead
        self.sent_since_ack = 0  # datagrams
        self._connection = connection
        self._quic = quic
        self._controller = controller
        self._backoffs = 0
        self._ignored = 0  # probes that drew no ack while the packet layer heard the other end
        self._ignored_since = 0.0

    def handle_ack(self) -> None:
        self.probe_at = NEVER
        self._backoffs = self._ignored = self.sent_since_ack = 0

    def arm_probe(self, now: float) -> None:
        """Start the probe timer, if it is not running and packets are in flight.

        An initiator's runs throughout its handshake (RFC 9002 section 6.2.2.1).
        """
        connection = self._connection
        if self.probe_at != NEVER:
            return
        if not connection.secured:
            if connection.is_initiator:
                self.probe_at = now + connection.router.jitter(_HANDSHAKE_RESEND_WAIT)
        elif self._controller.sent_packets:
            pto = connection.rtt.pto(True)
            self.probe_at = now + min(pto * (2 << self._backoffs), max(pto, _MAX_PROBE_WAIT))

    def queue_probe(self, now: float) -> None:
        """Also ends a connection whose other end is alive, but never acknowledges over QUIC."""
        connection = self._connection
        self._quic.send_ping(0)
        self._backoffs = min(self._backoffs + 1, _MAX_BACKOFFS)
        if now - connection.liveness.received_at < 2 * connection.settings.keep_alive:
            if not self._ignored:
                self._ignored_since = now
            self._ignored += 1
        overdue = now >= self._ignored_since + connection.settings.min_stall
        if self._ignored > _MAX_IGNORED_PROBES and overdue:
            connection.abort(connection.stall_reason(), now)

    def queue_ack_request(self) -> None:
        """Queue a PING if many ack-only packets have gone, and nothing else will draw an ack."""
        if self.sent_since_ack >= _MAX_ACK_ONLY_PACKETS and not self._controller.sent_packets:
            self._quic.send_ping(0)
