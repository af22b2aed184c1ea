"""A QUIC connection beside the packet layer, carrying the ordered lanes.

aioquic is told one stand-in address for good: the packet layer decides where the other end is.
"""

import logging
import os
from collections.abc import Callable

from aioquic.quic import events
from aioquic.quic.connection import QuicConnection

from tickwire_transports.address import Address
from tickwire_transports.channels.message import CONTROL_LANE
from tickwire_transports.channels.scheduler import BurstSplitter
from tickwire_transports.close_reason import CloseReason
from tickwire_transports.connection import CLOSING, OPEN
from tickwire_transports.keys import derive
from tickwire_transports.packet.connection import PacketConnection
from tickwire_transports.quic import tls
from tickwire_transports.quic.controller import PACKETS_PER_CALL, Controller, installed
from tickwire_transports.quic.streams import SECRET_SIZE, RecvStreams, SendStreams
from tickwire_transports.reasons import Reason
from tickwire_transports.router import RUDP_ID_SIZE
from tickwire_transports.wire import BYTE, NEVER, Malformed

PLACEHOLDER_ADDRESS = ("192.0.2.1", 443)

_REDIAL_WAIT = 0.3
_LOSSY = 0.01
_MOST_IGNORED = 40
_MOST_BARE_ACKS = 32
_LONGEST_NUDGE_WAIT = 0.5
_NO_COMMON_PROTOCOL = 0x178
_ACK_DELAY = 0.0011

_log = logging.getLogger("tickwire")


class QuicCarrier:
    def __init__(
        self,
        connection: PacketConnection,
        make: Callable[[], QuicConnection],
        pins: frozenset[str] | None = None,
        reset_token: Callable[[bytes], bytes] | None = None,
    ) -> None:
        self.busy = False
        self.burst_used = 0
        self._connection = connection
        self._pins = pins
        self._reset_token = reset_token
        self._controller = Controller(connection)
        with installed(self._controller):
            self.quic = make()
        self._burst_splitter = BurstSplitter()
        self._send_streams = SendStreams(connection)
        self._recv_streams = RecvStreams(connection)
        self._secret = b""
        self._needs_service = True  # aioquic may have something to send, or a new timer
        self._timer = NEVER
        self._blocked = False
        self._broken = False
        self._nudge_at = NEVER
        self._nudges = 0
        self._ignored = 0  # nudges that drew nothing, although the other end was being heard
        self._sent_since_ack = 0  # datagrams sent since the last ack
        self._opening: list[bytes] = []  # the caller's latest, until it is secured
        connection.handshaker = connection.carrier = self
        connection.router.route(self.quic.host_cid, connection)
        connection.mark_sendable()

    def handle_datagram(self, data: bytes, address: Address, now: float) -> None:
        connection = self._connection
        moved = connection.allows_migration and address != connection.address
        if self._broken or (moved and not connection.secured):
            connection.router.refused.unknown += 1
            return
        self._needs_service = True
        connection.mark_sendable()
        try:
            self.quic.receive_datagram(data, PLACEHOLDER_ADDRESS, now)
        except Exception as error:  # whatever a stranger's bytes find in aioquic ends only this
            self._fail(error, now)
            return
        acknowledged = self._controller.finish_datagram(now)
        if acknowledged:
            self._nudge_at = NEVER
            self._nudges = self._ignored = self._sent_since_ack = 0
        had_events = self._handle_events(now)
        if acknowledged or had_events or (self.quic.get_timer() or NEVER) <= now + _ACK_DELAY:
            connection.counters.packets_received += 1
            connection.counters.bytes_received += len(data)
            if moved and had_events:
                connection.validate_path(address, now)
        else:  # aioquic has dropped it, and does not say why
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
                if not self._secret and self._recv_streams.secret:
                    self._use_secret(self._recv_streams.secret)
                connection.after_receive(now)
        elif isinstance(event, events.HandshakeCompleted):
            self._handle_handshake(event, now)
        elif isinstance(event, events.ConnectionIdIssued):
            connection.router.route(event.connection_id, connection)
        elif isinstance(event, events.ConnectionIdRetired):
            connection.router.unroute(event.connection_id, connection)
        elif isinstance(event, events.ConnectionTerminated):
            if event.error_code == _NO_COMMON_PROTOCOL:
                connection.refusal_hint = CloseReason(Reason.VERSION_MISMATCH)
            self._fail(f"closed with code {event.error_code:#x}", now)
        elif isinstance(
            event, (events.StreamDataReceived, events.StreamReset, events.StopSendingReceived)
        ):
            raise Malformed("a stream was ended")

    def _fail(self, cause: object, now: float) -> None:
        _log.debug("QUIC failed: %r", cause)
        self._broken = True
        connection = self._connection
        # Until the pin has passed, anyone could have caused it: the attempt just runs out.
        if connection.secured or not connection.is_initiator:
            connection.abort(CloseReason(Reason.PROTOCOL_ERROR, "The QUIC connection failed."), now)

    def _handle_handshake(self, event: events.HandshakeCompleted, now: float) -> None:
        connection = self._connection
        if connection.is_initiator:
            fingerprint = tls.fingerprint(event.peer_certificates)
            if not fingerprint or (self._pins is not None and fingerprint not in self._pins):
                connection.abort(CloseReason(Reason.UNTRUSTED), now)
                return
            connection.fingerprint = fingerprint
            connection.awaits_first_packet = True
            self._use_secret(os.urandom(SECRET_SIZE))
            connection.mark_readable()
        connection.secured = True

    def _use_secret(self, secret: bytes) -> None:
        connection = self._connection
        self._secret = self._send_streams.secret = secret
        here, there = (
            (b"caller", b"answerer") if connection.is_initiator else (b"answerer", b"caller")
        )
        local_id = derive(secret, here + b" id")[:RUDP_ID_SIZE]
        if not connection.router.route(local_id, connection):
            raise Malformed("a connection id that is in use")
        remote_id = derive(secret, there + b" id")[:RUDP_ID_SIZE]
        connection.install_keys(local_id, remote_id, derive(secret, here), derive(secret, there))
        if self._reset_token is not None:
            connection.reset_token = self._reset_token(local_id)

    def share_keys(self) -> None:
        """Open the control lane's stream, whose first bytes are the secret, and send no more."""
        stream = self.quic.get_next_available_stream_id(is_unidirectional=True)
        self.quic.send_stream_data(stream, BYTE[CONTROL_LANE] + self._secret)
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
            # Asking aioquic for datagrams is dear. Whatever it owes goes with its ack, on a timer.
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
        deadline = min(recv_streams.confirm_at, self._wake_time())
        if self._blocked:
            deadline = min(deadline, connection.congestion.next_send_time())
        return max(deadline, now + 1e-4)

    def _wake_time(self) -> float:
        return min(self._timer, self._nudge_at)

    def _pump(self, now: float) -> None:
        connection = self._connection
        quic = self.quic
        controller = self._controller
        send_streams = self._send_streams
        size = connection.settings.packet_budget
        if self._timer <= now:
            quic.handle_timer(now)
        probe_packets = 0
        if self._nudge_at <= now:
            self._nudge(now)
            probe_packets = 1
        elif self._sent_since_ack >= _MOST_BARE_ACKS and not controller.sent_packets:
            quic.send_ping(0)  # aioquic keeps each bare ack until something draws an ack for it
        send_streams.backlog = (
            send_streams.backlog + controller.lost_bytes if controller.sent_packets else 0
        )
        resending = controller.lost_bytes > 0
        controller.lost_bytes = 0
        written_before = send_streams.frames_written

        congestion = connection.congestion
        burst = connection.settings.burst
        allowed = max(0, min(min(burst, PACKETS_PER_CALL), -(-congestion.allowance(now) // size)))
        share = self._burst_splitter.share(
            send_streams.scheduler, connection.sender.packet_scheduler, allowed
        )
        packets = max(share, probe_packets)
        sent = 0
        while True:
            for stream_id, data in send_streams.feed(packets - sent, now):
                quic.send_stream_data(stream_id, data)
            controller.allow(max(0, packets - sent) * size)
            emitted = self._emit(now)
            sent += emitted
            self.busy = send_streams.backlog > 0 or send_streams.can_feed()
            if not emitted or not self.busy or sent >= packets:
                break
        if resending or send_streams.frames_written != written_before:
            sent += self._send_tail_ping(packets - sent, now)
        # While both carriers have data, the datagrams get only their share of this round.
        self.burst_used = burst - max(0, allowed - packets) if self.busy else sent
        self._needs_service = False
        self._blocked = sent >= packets  # `backlog` is an estimate: only room left over is proof
        self._set_timers(now)
        if self._blocked and congestion.allowance(now) > 0:
            self._timer = now

    def _send_tail_ping(self, room: int, now: float) -> int:
        """On a lossy path, follow the last packet with a ping, whose ack shows its loss at once."""
        connection = self._connection
        lossy = connection.congestion.loss > _LOSSY and connection.settings.redundancy
        if not lossy or room <= 0 or self.busy or connection.state != OPEN:
            return 0
        self.quic.send_ping(0)
        self._controller.allow(connection.settings.packet_budget)
        return self._emit(now)

    def _set_timers(self, now: float) -> None:
        connection = self._connection
        self._timer = self.quic.get_timer() or NEVER
        if self._controller.sent_packets and self._nudge_at == NEVER:
            if connection.secured:
                pto = connection.rtt.pto(True)
                wait = min(pto * (2 << self._nudges), max(pto, _LONGEST_NUDGE_WAIT))
                self._nudge_at = now + wait
            elif connection.is_initiator:
                self._nudge_at = now + _REDIAL_WAIT

    def _nudge(self, now: float) -> None:
        """aioquic's own probes back off without limit, and would sleep through a recovery."""
        connection = self._connection
        self._nudge_at = NEVER
        if not connection.secured:
            for data in self._opening:
                connection.router.send(data, connection.address)
            return
        self.quic.send_ping(0)
        self._nudges = min(self._nudges + 1, 8)
        self._ignored += now - connection.liveness.received_at < 2 * connection.settings.keep_alive
        if self._ignored > _MOST_IGNORED:
            connection.abort(CloseReason(Reason.MAX_RETRIES), now)

    def _emit(self, now: float) -> int:
        connection = self._connection
        datagrams = self.quic.datagrams_to_send(now)
        self._sent_since_ack += len(datagrams)
        if datagrams and connection.is_initiator:
            self._opening = [] if connection.secured else [data for data, _ in datagrams]
        for data, _ in datagrams:
            connection.router.send(data, connection.address)
            connection.counters.packets_sent += 1
            connection.counters.bytes_sent += len(data)
            self._send_streams.handle_sent(len(data))
        return len(datagrams)

    def close(self, now: float) -> None:
        """Once the packet layer has keys, its goodbye is the only one: it says why."""
        if self._connection.is_initiator and not self._broken and not self._secret:
            try:
                self.quic.close()
                self._emit(now)
            except Exception as error:
                self._fail(error, now)
