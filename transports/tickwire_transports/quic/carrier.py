"""Pumps an aioquic connection that carries the ordered lanes, beside the packet layer.

- aioquic sees one placeholder address for ever. The packet layer validates paths and migrates.
- aioquic sends only what the connection's one congestion controller allows.
- An exception from aioquic ends this connection, and never reaches the endpoint.
"""

from collections.abc import Callable
from typing import Final, final

from aioquic.quic import events
from aioquic.quic.connection import QuicConnection

from tickwire_transports.address import Address
from tickwire_transports.channels.message import CONTROL_LANE
from tickwire_transports.channels.scheduler import WANTS_BULK, BurstSplitter
from tickwire_transports.close_reason import CloseReason
from tickwire_transports.connection import CLOSING, OPEN
from tickwire_transports.credentials import Credentials
from tickwire_transports.journal import QUIC_ERRORS
from tickwire_transports.pacing.rate import ACK_SPACING
from tickwire_transports.packet.acks import ACK_ELICITING_THRESHOLD, LARGE_PACKET
from tickwire_transports.packet.connection import PacketConnection
from tickwire_transports.quic.controller import PACKETS_PER_CALL, Controller, installed
from tickwire_transports.quic.handshake import QuicHandshake
from tickwire_transports.quic.key_updates import KeyUpdates
from tickwire_transports.quic.pings import Pings
from tickwire_transports.quic.streams import RecvStreams, SendStreams
from tickwire_transports.reasons import Reason
from tickwire_transports.wire import BYTE, NEVER, Malformed

PLACEHOLDER_ADDRESS = ("192.0.2.1", 443)

_NO_APPLICATION_PROTOCOL: Final = 0x178  # the ALPN did not match (RFC 9001 section 8.1)
_ACK_DELAY: Final = 0.0011  # aioquic acknowledges within this
_MIN_SLEEP: Final = 1e-4


@final
class QuicCarrier:
    """A `StreamCarrier`. It calls `make` to create its aioquic connection."""

    def __init__(
        self,
        connection: PacketConnection,
        make: Callable[[], QuicConnection],
        pins: frozenset[str] | None = None,
        credentials: Credentials | None = None,
    ) -> None:
        self.burst_used = 0
        self._connection = connection
        self._controller = Controller(connection)
        with installed(self._controller):
            self.quic = make()
        self._controller.watch_ack_delay(self.quic)
        self._burst_splitter = BurstSplitter()
        self._send_streams = SendStreams(connection)
        self._recv_streams = RecvStreams(connection)
        self._handshake = QuicHandshake(connection, self._send_streams, pins, credentials)
        self._pings = Pings(connection, self.quic, self._controller)
        self._key_updates = KeyUpdates(self.quic)
        self._needs_service = True  # aioquic may have something to send, or a new timer
        self._timer = NEVER  # aioquic's
        self._blocked = False  # the last pump used all the packets that it was allowed
        self._resume_at = NEVER  # and when it may go on, unless that needs an ack or a turn
        self._emitted_at = -NEVER
        self._large_since_emit = 0  # large datagrams that have come since anything was sent
        self._broken = False  # aioquic has failed or closed, and is not called again
        connection.handshaker = connection.carrier = self
        connection.router.route(self.quic.host_cid, connection)
        connection.mark_sendable()

    def handle_datagram(self, data: bytes, address: Address, arrived: float, now: float) -> None:
        connection = self._connection
        moved = connection.allows_migration and address != connection.address
        if self._broken or (moved and not connection.secured):
            connection.router.refused.unknown += 1
            return
        self._needs_service = True
        self._large_since_emit += len(data) >= LARGE_PACKET
        connection.mark_sendable()
        try:
            self.quic.receive_datagram(data, PLACEHOLDER_ADDRESS, arrived)
        except Exception as error:  # hostile bytes may raise anything in aioquic
            self._fail(error, now)
            return
        acknowledged = self._controller.finish_datagram(arrived, now)
        if acknowledged:
            self._pings.handle_ack()
        had_events = self._handle_events(now)
        # aioquic does not say whether it accepted a datagram. It did if that acknowledged
        # something, caused an event, or started the ack timer.
        if acknowledged or had_events or (self.quic.get_timer() or NEVER) <= now + _ACK_DELAY:
            self._key_updates.received += 1
            connection.counters.packets_received += 1
            connection.counters.bytes_received += len(data)
            if moved and had_events:
                connection.validate_path(address, now)
        else:  # dropped
            connection.router.refused.unknown += 1

    def _handle_events(self, now: float) -> bool:
        connection = self._connection
        had_events = False
        while (event := self.quic.next_event()) is not None:
            had_events = True
            if connection.state < CLOSING:
                try:
                    self._handle_event(event, now)
                except Malformed as fault:
                    connection.protocol_error(fault, now)
        return had_events

    def _handle_event(self, event: events.QuicEvent, now: float) -> None:
        connection = self._connection
        if isinstance(event, events.StreamDataReceived) and not event.end_stream:
            if not connection.secured:
                raise Malformed("data before the handshake had ended")
            if event.data:
                self._recv_streams.handle_data(event.stream_id, event.data, now)
                if not self._handshake.has_secret and self._recv_streams.secret:
                    self._handshake.install_keys(self._recv_streams.secret)
                connection.after_receive(now)
        elif isinstance(event, events.HandshakeCompleted):
            self._handshake.handle_completed(event, now)
        elif isinstance(event, events.ConnectionIdIssued):
            connection.router.route(event.connection_id, connection)
        elif isinstance(event, events.ConnectionIdRetired):
            connection.router.unroute(event.connection_id, connection)
        elif isinstance(event, events.ConnectionTerminated):
            if event.error_code == _NO_APPLICATION_PROTOCOL:
                connection.refusal_hint = CloseReason(Reason.VERSION_MISMATCH)
            self._fail(f"closed with code {event.error_code:#x}", now)
        elif isinstance(
            event, (events.StreamDataReceived, events.StreamReset, events.StopSendingReceived)
        ):
            raise Malformed("a stream was ended")

    def _fail(self, cause: object, now: float) -> None:
        self._broken = True
        connection = self._connection
        connection.router.journal.note(QUIC_ERRORS, now, "QUIC failed.", repr(cause))
        # Before the pin is checked, anyone could have caused this. So an initiator does not report
        # it, and lets the attempt time out.
        if connection.secured or not connection.is_initiator:
            connection.abort(CloseReason.for_fault("The QUIC connection failed."), now)

    def share_keys(self) -> None:
        """Open the control lane's stream, whose first bytes are the secret, and send no more."""
        stream = self.quic.get_next_available_stream_id(is_unidirectional=True)
        self.quic.send_stream_data(stream, BYTE[CONTROL_LANE] + self._send_streams.secret)
        self._needs_service = True
        self._connection.awaits_first_packet = False

    def handle_confirm(self, lane: int, count: int, now: float) -> None:
        if self._controller.stuck:
            raise Malformed("a confirmation of data that never arrives")
        self._send_streams.handle_confirm(lane, count, now)

    def transmit(self, now: float) -> float:
        connection = self._connection
        self.burst_used = 0
        if self._broken or connection.state >= CLOSING:
            return NEVER
        recv_streams = self._recv_streams
        if recv_streams.confirm_at <= now or (
            recv_streams.confirm_at != NEVER and connection.sender.packet_scheduler.lanes
        ):
            recv_streams.confirm()
            connection.sender.prepare(now)
        steady = connection.state == OPEN and not self._controller.lost_bytes
        if self._needs_service and steady and not self.quic.is_closing():
            # Asking aioquic for datagrams is slow, so wait for its ack timer, which is soon.
            self._needs_service = False
            self._set_timers(now)
        if (
            self._needs_service
            or self._send_streams.pending()
            or self._blocked
            or self._wake_time() <= now
        ):
            try:
                self._pump(now)
            except Exception as error:
                self._fail(error, now)
            self._handle_events(now)
        deadline = min(min(recv_streams.confirm_at, self._resume_at), self._wake_time())
        return max(deadline, now + _MIN_SLEEP)

    def _wake_time(self) -> float:
        return min(self._timer, self._pings.probe_at)

    def _pump(self, now: float) -> None:
        """Fire aioquic's timers, feed it frames, and send its share of the allowed packets."""
        connection = self._connection
        quic = self.quic
        controller = self._controller
        send_streams = self._send_streams
        size = connection.settings.packet_budget
        if self._timer <= now:
            quic.handle_timer(now)
        probe_packets = 0
        if self._pings.probe_at <= now:
            self._handle_probe_timeout(now)
            probe_packets = 1
        else:
            self._pings.queue_ack_request()
        send_streams.backlog = (
            send_streams.backlog + controller.lost_bytes if controller.sent_packets else 0
        )
        resending = controller.lost_bytes > 0
        controller.lost_bytes = 0

        congestion = connection.congestion
        burst = connection.settings.burst
        wanted = resending or self._blocked or self._needs_service or send_streams.pending()
        paced = (self._allowance(now) + size - 1) // size if wanted else 1
        with_bulk = congestion.may_send_bulk()
        allowed = max(0, min(min(burst, PACKETS_PER_CALL), paced))
        share = self._burst_splitter.share(
            send_streams.scheduler, connection.sender.packet_scheduler, allowed
        )
        packets = max(share, probe_packets)
        sent = 0
        while True:
            for stream_id, data in send_streams.feed(packets - sent, with_bulk, now):
                quic.send_stream_data(stream_id, data)
            controller.allow(max(0, packets - sent) * size)
            emitted = self._emit(now)
            sent += emitted
            busy = send_streams.backlog > 0 or send_streams.can_feed()
            if not emitted or not busy or sent >= packets:
                break
        # If the streams have used their share and have more, leave the packet layer only its own.
        wants_more = busy and allowed > 0 and sent >= packets
        self.burst_used = burst - max(0, allowed - packets) if wants_more else sent
        self._needs_service = False
        # `backlog` is an estimate; only unused room proves it empty.
        bulk_waits = (
            not with_bulk and len(send_streams.scheduler.lanes) > 0 and send_streams.can_feed()
        )
        self._blocked = sent >= packets or bulk_waits
        self._set_timers(now)
        self._resume_at = NEVER
        if self._blocked:
            self._resume_at = now if self._allowance(now) > 0 else congestion.next_send_time()

    def _allowance(self, now: float) -> int:
        """What the streams and the packet layer may share now, if the streams may have any."""
        congestion = self._connection.congestion
        streams = self._send_streams.scheduler
        packets = self._connection.sender.packet_scheduler
        own = streams.demand(packets)
        allowance = congestion.allowance(now, own | (packets.demand(streams) if own else 0))
        return 0 if own == WANTS_BULK and not congestion.may_send_bulk() else allowance

    def _set_timers(self, now: float) -> None:
        self._timer = self.quic.get_timer() or NEVER
        if 0 < self._large_since_emit < ACK_ELICITING_THRESHOLD and self._connection.state == OPEN:
            # aioquic would acknowledge every millisecond, which fills a narrow return path.
            self._timer = max(self._timer, self._emitted_at + ACK_SPACING)
        self._pings.arm_probe(now)

    def _handle_probe_timeout(self, now: float) -> None:
        self._pings.probe_at = NEVER
        if self._connection.secured:
            self._pings.queue_probe(now)
        else:
            self._handshake.resend()

    def _emit(self, now: float) -> int:
        """Send the datagrams that aioquic has ready. Returns how many."""
        connection = self._connection
        datagrams = self.quic.datagrams_to_send(now)
        self._pings.sent_since_ack += len(datagrams)
        self._key_updates.handle_sent(len(datagrams))
        if datagrams:
            self._emitted_at = now
            self._large_since_emit = 0
        if datagrams and connection.is_initiator and not connection.secured:
            self._handshake.flight = [data for data, _ in datagrams]
        for data, _ in datagrams:
            connection.router.send(data, connection.address)
            connection.counters.packets_sent += 1
            connection.counters.bytes_sent += len(data)
            self._send_streams.handle_sent(len(data))
        return len(datagrams)

    def close(self, now: float) -> None:
        """Send CONNECTION_CLOSE only if the packet layer has no keys to send its GOODBYE with."""
        if self._connection.is_initiator and not self._broken and not self._handshake.has_secret:
            try:
                self.quic.close()
                self._emit(now)
            except Exception as error:
                self._fail(error, now)
