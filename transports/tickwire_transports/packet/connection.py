"""A connection on the packet layer: encrypted, acknowledged, paced datagrams.

It has no keys at first. Its `Handshaker` obtains them, and calls `install_keys`. An RUDP client's
handshaker then leaves, and an RUDP server's connection is made with its keys. QUIC's stays, as a
`StreamCarrier`, and shares the connection's congestion controller and burst.
"""

from typing import Final, Protocol, final

from tickwire_transports.address import Address, TunnelAddress
from tickwire_transports.base_connection import BaseConnection
from tickwire_transports.close_reason import CloseReason, read_goodbye
from tickwire_transports.connection import CLOSED, CLOSING, LINGERING, OPEN, OPENING
from tickwire_transports.counters import Health, PathStats
from tickwire_transports.formats import format_duration, format_path
from tickwire_transports.frames import (
    CLOCK,
    CONFIRM,
    GOODBYE,
    PATH_CHALLENGE,
    PATH_RESPONSE,
    PIECE,
    PING,
)
from tickwire_transports.pacing.uplink import UplinkShare
from tickwire_transports.packet.acks import DELAY_UNIT, read_ranges
from tickwire_transports.packet.congestion import CongestionController
from tickwire_transports.packet.goodbye import Goodbye, seal_close_packet, send_final
from tickwire_transports.packet.liveness import Liveness
from tickwire_transports.packet.monitor import Monitor
from tickwire_transports.packet.paths import TOKEN_SIZE, PathValidator
from tickwire_transports.packet.pieces import Joiner
from tickwire_transports.packet.probing import probe_path
from tickwire_transports.packet.protection import FIRST_NUMBER, Opener, Sealer
from tickwire_transports.packet.timing import RemoteClock, RttEstimator
from tickwire_transports.packet.transmitter import Transmitter
from tickwire_transports.packet_kinds import (
    DATA,
    FINAL,
    HAS_ACKS,
    RESET_TOKEN_SIZE,
    URGENT,
    is_protected,
)
from tickwire_transports.reasons import Reason, with_cause
from tickwire_transports.router import Router
from tickwire_transports.settings import Settings
from tickwire_transports.wire import BYTE, NEVER, Malformed, Reader, varint

_WORK_PER_STEP: Final = 1 << 16  # frames and messages, so that no peer can hold up the others
_JOINS_PIECES: Final = 1  # a bit of the transport parameter `features`
_NARROW_PATH: Final = with_cause(
    "The connection was lost: the network drops large packets. Try another network.",
    'QUIC cannot send smaller ones. Connect with transport="rudp", which can.',
)


class Handshaker(Protocol):
    """Obtains the connection's keys, with datagrams of its own."""

    def handle_datagram(self, data: bytes, address: Address, arrived: float, now: float) -> None:
        """Take a datagram for this connection that is not a protected packet."""

    def transmit(self, now: float) -> float:
        """Send all that may go, and return when to be called again."""


class StreamCarrier(Handshaker, Protocol):
    """A handshaker that stays, and carries the ordered lanes on streams."""

    burst_used: int
    """How many packets of the connection's burst its latest `transmit` took."""

    def handle_confirm(self, lane: int, count: int, now: float) -> None:
        """The other end has read `count` frames in all from that lane's stream."""

    def share_keys(self) -> None:
        """Give the other end the packet layer's keys now, although no greeting will follow."""

    def close(self, now: float) -> None:
        """The connection has ended."""


@final
class PacketConnection(BaseConnection):
    def __init__(
        self,
        router: Router,
        settings: Settings,
        transport: str,
        address: Address,
        is_initiator: bool,
        now: float,
    ) -> None:
        super().__init__(router, settings, transport, address, is_initiator)
        self.handshaker: Handshaker | None = None
        self.carrier: StreamCarrier | None = None  # if set, it is the handshaker too
        self.rtt = RttEstimator()
        share = UplinkShare(self.mark_sendable)
        self.congestion = CongestionController(settings.packet_budget, router.uplink, share)
        self.liveness = Liveness(settings, now)
        self._monitor: Final = Monitor(router.journal, self.counters, self.rtt, self.congestion)
        self.keys_confirmed = False  # a protected packet has come, so the other end has the keys
        self.awaits_first_packet = False  # send no protected packet until one has come
        self.allows_migration = not is_initiator  # to a new source address, once validated
        self.reset_token = b""  # the responder's stateless reset token
        self._login_deadline = NEVER if is_initiator else now + settings.connect_timeout
        self._local_id = b""
        self._opener: Opener | None = None
        self.transmitter: Transmitter | None = None
        self._clock = RemoteClock()
        self._path_validator: PathValidator | None = None
        self._step = 0
        self._timer_backed_off = False  # a timeout has fired since the last packet came
        self._acked_sent_at = -NEVER  # when the newest acknowledged packet left
        self._joiner: Joiner | None = None
        self._joined = b""  # a packet whose last piece is in the packet being handled
        self._goodbye: Goodbye | None = None

    def install_keys(
        self, local_id: bytes, remote_id: bytes, sending: bytes, receiving: bytes
    ) -> None:
        self._local_id = local_id
        self._opener = Opener(receiving)
        self.transmitter = Transmitter(self, self.rtt, self.congestion, Sealer(sending, remote_id))

    def local_parameters(self, now: float) -> bytes:
        reset_token = b"" if self.is_initiator else self.reset_token
        return varint(int(now * 1e6)) + reset_token + varint(_JOINS_PIECES)

    def handle_parameters(self, parameters: Reader, now: float) -> None:
        self._clock.sample(parameters.varint() / 1e6, now)
        if self.is_initiator:
            self.reset_token = parameters.take(RESET_TOKEN_SIZE)
        features = parameters.varint() if parameters.more() else 0
        transmitter = self.transmitter
        if transmitter is not None:
            transmitter.may_send_pieces = features & _JOINS_PIECES != 0
            if parameters.more():
                transmitter.mtu.limit(parameters.varint())
            # Without pieces, a reliable frame that is too large for the path could never arrive.
            # QUIC's handshake has already shown that large packets pass.
            transmitter.mtu.start(not transmitter.may_send_pieces and self.carrier is None)

    def remote_time(self, now: float) -> float:
        return self._clock.read(now, min(self.congestion.min_rtt, self.rtt.smoothed) / 2)

    def path_stats(self) -> PathStats:
        rtt, congestion = self.rtt, self.congestion
        size = self.settings.packet_budget  # QUIC's streams always keep to it
        if self.transmitter is not None and self.carrier is None:
            size = self.transmitter.mtu.size
        return PathStats(rtt.smoothed, rtt.rttvar, congestion.loss, congestion.bandwidth, size)

    def introduce(self, name: str, now: float) -> None:
        super().introduce(name, now)
        carries_messages = len(self.settings.channels) > 0  # one to a rendezvous does not
        self._monitor.start(name, carries_messages, now)

    def health(self) -> Health:
        return self._monitor.health(self.liveness.interrupted)

    def describe_path(self) -> str:
        return f"{'QUIC on ' if self.transport == 'quic' else ''}{format_path(self.address)}"

    def describe_figures(self) -> str:
        health, rtt = self.health(), format_duration(self.rtt.smoothed)
        out, back = health.loss_out * 100, health.loss_in * 100
        return f" Round trip {rtt}; loss {out:.0f}% out, {back:.0f}% in."

    def last_heard(self) -> float:
        return self.liveness.received_at

    def expect_policer(self, until: float) -> None:
        self.congestion.expect_policer(until)

    def pin_address(self) -> None:
        self.allows_migration = False

    def handle_datagram(self, data: bytes, address: Address, arrived: float, now: float) -> None:
        if self._step != self.router.steps:
            self._step = self.router.steps
            self.receiver.work = 0
        elif self.receiver.work > _WORK_PER_STEP:
            self.router.refused.busy += 1
            return
        self._handle_packet(data, len(data), address, arrived, now)

    def _handle_packet(
        self, data: bytes, wire_size: int, address: Address, arrived: float, now: float
    ) -> None:
        """`wire_size` is 0 for a packet that was joined from pieces, as those have been counted."""
        kind = data[0]
        opener = self._opener
        transmitter = self.transmitter
        if not is_protected(kind) or opener is None or transmitter is None:
            if self.handshaker is None:
                self.router.refused.replayed += 1
            else:
                self.handshaker.handle_datagram(data, address, arrived, now)
            return
        body = opener.open(data)
        if body is None:
            self.router.refused.forged += 1
            return
        ack_tracker = transmitter.ack_tracker
        number = opener.number
        in_order = number == ack_tracker.largest + 1
        if not ack_tracker.add(number):
            self.router.refused.replayed += 1
            self.counters.duplicates += 1
            return
        newest = number == ack_tracker.largest
        silence = now - self.liveness.received_at
        self._record_received(wire_size, now)
        if self.liveness.missed_ping(silence):
            transmitter.ping = True  # its ack shows whether the other clock stopped meanwhile
        try:
            reader = Reader(body)
            if kind & HAS_ACKS:
                self._handle_acks(transmitter, reader, arrived, now)
            if self._handle_frames(transmitter, reader, kind == FINAL, newest, arrived, now):
                prompt = not in_order or not transmitter.can_piggyback_ack(now)
                ack_tracker.on_ack_eliciting(number, arrived, len(data), kind & URGENT != 0, prompt)
            if self.state < CLOSING:
                self.after_receive(now)
        except Malformed as fault:
            self.protocol_error(fault, now)
        if self.receiver.flow_control.grant_stalled(now, silence):
            self.abort(CloseReason(Reason.TOO_SLOW), now)
        self._schedule_after_receive(transmitter, now)
        moved = self.allows_migration and address is not self.address and address != self.address
        if moved and newest:
            self.validate_path(address, now)
        if self._joined:
            joined, self._joined = self._joined, b""
            self._handle_packet(joined, 0, address, arrived, now)

    def _record_received(self, size: int, now: float) -> None:
        self.counters.packets_received += 1 if size else 0
        self.counters.bytes_received += size
        self.keys_confirmed = True
        self.awaits_first_packet = False
        self._monitor.opened += 1
        liveness = self.liveness
        silence = now - liveness.received_at
        liveness.received_at = now
        if liveness.interrupted:
            liveness.interrupted = False
            self.liveness_changes += 1
            self.mark_readable()
            self.mark_sendable()
            self.note(f"Heard again after {format_duration(silence)}.", now)

    def _schedule_after_receive(self, transmitter: Transmitter, now: float) -> None:
        """Ask to transmit, unless the packet has only brought a timer forward, as most do."""
        due = min(transmitter.ack_tracker.due, transmitter.recovery.deadline())
        due = min(due, transmitter.mtu.deadline)
        can_wait = self.state == OPEN and self.handshaker is None and not transmitter.urgent(now)
        can_wait = can_wait and not transmitter.ping and not transmitter.mtu.needs_poll(now)
        # An ack resets a backoff, so after one the deadline must be worked out afresh.
        backed_off, self._timer_backed_off = self._timer_backed_off, False
        if (
            can_wait
            and not backed_off
            and due > now
            and not self.receiver.has_feedback()
            and self.sender.is_idle()
        ):
            self.router.arm(self, min(self.deadline, due))
        else:
            self.mark_sendable()

    def _handle_acks(
        self, transmitter: Transmitter, reader: Reader, arrived: float, now: float
    ) -> None:
        count = reader.byte()
        if count:
            ack_delay = reader.varint() * DELAY_UNIT
            bounds = read_ranges(reader, count)
            if bounds[0] >= transmitter.sealer.number:
                raise Malformed("an ack for a packet that was not sent")
            self.rtt.elapsed = NEVER
            transmitter.recovery.handle_ack(bounds, ack_delay, arrived, now)
            self._acked_sent_at = max(self._acked_sent_at, arrived - self.rtt.elapsed)
            if transmitter.mtu.probes:
                transmitter.mtu.handle_ack(bounds, now)

    def _handle_frames(
        self,
        transmitter: Transmitter,
        reader: Reader,
        final: bool,
        newest: bool,
        arrived: float,
        now: float,
    ) -> bool:
        """Returns whether the packet is ack-eliciting. It is `newest` if none has overtaken it."""
        ack_eliciting = answered = False
        while reader.more():
            kind = reader.byte()
            self.receiver.work += 1
            if kind <= PING:  # the ack-eliciting kinds
                ack_eliciting = True
                if self.state >= CLOSING:
                    return False
                if kind < CONFIRM:  # the kinds that belong to the channels
                    self.receiver.handle_frame(kind, reader, now)
                elif kind == CONFIRM:
                    if self.carrier is None:
                        raise Malformed("a confirmation for a stream, where there is none")
                    self.carrier.handle_confirm(reader.byte(), reader.varint(), now)
            elif kind == CLOCK:
                not_before = self._acked_sent_at if newest else -NEVER
                self._clock.sample(reader.varint() / 1e6, arrived, not_before)
            elif kind == PIECE:
                if self._joiner is None:
                    self._joiner = Joiner()
                self._joined = self._joiner.add(reader)
            elif kind == PATH_CHALLENGE:
                if answered:
                    raise Malformed("two challenges in one packet")
                answered = True
                transmitter.send(DATA, BYTE[PATH_RESPONSE] + reader.take(TOKEN_SIZE), self.address)
            elif kind == PATH_RESPONSE:
                self._handle_path_response(reader.take(TOKEN_SIZE), now)
            elif kind == GOODBYE:
                peer_closed_first = self.end(read_goodbye(reader), now)
                self._finish_closing(
                    CloseReason(Reason.CLOSED) if peer_closed_first else None, not final, now
                )
                return False
            else:
                raise Malformed(f"a frame of unknown kind {kind}")
        return ack_eliciting

    def validate_path(self, address: Address, now: float) -> None:
        if self.transmitter is None or self.state == CLOSED:
            return
        if self._path_validator is None:
            self._path_validator = PathValidator()
        token = self._path_validator.challenge(address, now)
        if token is not None:
            self.transmitter.send(DATA, BYTE[PATH_CHALLENGE] + token, address)

    def _handle_path_response(self, token: bytes, now: float) -> None:
        address = (
            None if self._path_validator is None else self._path_validator.handle_response(token)
        )
        if address is not None:
            self.migrate(address, now)

    def migrate(self, address: Address, now: float) -> None:
        was_tunnelled = isinstance(self.address, TunnelAddress)
        if address[0] != self.address[0] or isinstance(address, TunnelAddress) != was_tunnelled:
            self.congestion.restart()
        before, self.address = self.address, address
        if self.transmitter is not None:
            self.transmitter.ping = True  # its ack shows what the old path lost
        self.mark_sendable()
        if address != before:
            old, new = format_path(before), format_path(address)
            move = f"to another address on {new}" if old == new else f"from {old} to {new}"
            self.note(f"Moved {move}.", now)

    def handle_timer(self, now: float, late: float) -> None:
        if self.state >= CLOSING:
            return
        if self.state == OPENING and now >= self._login_deadline:
            self.abort(CloseReason(Reason.TIMEOUT, "Joining took too long. Try again."), now, False)
            return
        liveness = self.liveness
        transmitter = self.transmitter
        if now >= liveness.ping_time():
            liveness.pinged(now)
            if transmitter is not None:
                transmitter.ping = True
        if late:
            liveness.discount_pause(late, now)
            self.sender.stall.discount_pause(late, now)
        if transmitter is None:
            return
        pto = self.rtt.pto(transmitter.urgent(now))
        if self.state != OPENING and self._check_timeouts(now, pto):
            return
        recovery = transmitter.recovery
        recovery.handle_timer(now)
        transmitter.probe_packets = 2 * self.sender.handle_timeout(now, pto, transmitter.capacity)
        if now >= recovery.probe_time(pto):
            recovery.pto_count += 1
            transmitter.ping = True
            transmitter.probe_packets += 1
        self._timer_backed_off = self._timer_backed_off or transmitter.probe_packets > 0

    def _check_timeouts(self, now: float, pto: float) -> bool:
        """Report a silence, and end the connection on a timeout. Returns whether it ended."""
        liveness = self.liveness
        if liveness.check_interrupted(now):
            self.liveness_changes += 1
            self.mark_readable()
            self.note(f"Silent for {format_duration(now - liveness.received_at)}.", now)
        if now >= self._stall_deadline(pto):
            self.abort(self.stall_reason(), now, False)
        elif liveness.timed_out(now):
            self.abort(CloseReason(Reason.TIMEOUT), now, False)
        return self.state >= CLOSING

    def stall_reason(self) -> CloseReason:
        narrow = self.transmitter is not None and self.transmitter.mtu.narrow
        text = _NARROW_PATH if narrow and self.carrier is not None else ""
        return CloseReason(Reason.MAX_RETRIES, text)

    def _stall_deadline(self, pto: float) -> float:
        """When the retry policy gives up on reliable data that draws no ack."""
        stall = self.sender.stall
        if not stall.outstanding:
            return NEVER
        return stall.since + max(self.settings.backoff.total_wait(pto), self.settings.min_stall)

    def transmit(self, now: float) -> float:
        if now >= self._monitor.due and self.transmitter is not None and self.state < CLOSING:
            numbered = self.transmitter.ack_tracker.largest + 1 - FIRST_NUMBER
            self._monitor.review(now, numbered, self.transmitter.mtu)
        deadline = self._transmit(now)
        self.congestion.end_transmit()
        return deadline

    def _transmit(self, now: float) -> float:
        if self.state < CLOSING:
            self.sender.patience = self.congestion.patience(now)
            self.before_transmit(now)
        deadline = NEVER
        carrier = self.carrier
        if self.handshaker is not None and self.state != CLOSED:
            deadline = self.handshaker.transmit(now)
        if self.state >= CLOSING:
            return self._repeat_goodbye(now)
        transmitter = self.transmitter
        if self.state == OPENING:
            deadline = min(deadline, self._login_deadline)
        elif self.state == LINGERING:
            deadline = min(deadline, self.linger_until)
        if transmitter is None or self.awaits_first_packet:
            return deadline
        if self.state != OPENING:
            deadline = min(deadline, probe_path(self, transmitter, self.rtt, self.congestion, now))
        if carrier is None:
            deadline = min(deadline, transmitter.transmit(now, 0))
        else:
            deadline = min(deadline, transmitter.transmit(now, carrier.burst_used))
        if self.state == LINGERING and self.sender.all_acked():
            return now
        pto = self.rtt.pto(transmitter.urgent(now))
        recovery = transmitter.recovery
        deadline = min(deadline, min(recovery.deadline(), recovery.probe_time(pto)))
        deadline = min(deadline, min(self.sender.deadline(now, pto), self.receiver.deadline()))
        if self.state < OPEN:
            return min(deadline, self.liveness.ping_time())
        return min(deadline, min(self.liveness.deadline(), self._stall_deadline(pto)))

    def start_closing(self, now: float, await_reply: bool) -> None:
        close_reason = self.close_reason
        if await_reply and self.transmitter is not None and close_reason is not None:
            # A closing endpoint will not be there to answer later, so a text gets the whole linger.
            persist = close_reason.text != "" and self.linger_until != NEVER
            until = self.linger_until if persist else now
            self._goodbye = Goodbye(self.transmitter, close_reason, until)
            self.mark_sendable()
        else:
            self._finish_closing(None, True, now)

    def _repeat_goodbye(self, now: float) -> float:
        if self._goodbye is None:
            return NEVER
        deadline = self._goodbye.transmit(self.address, now, self.rtt.pto(True))
        if deadline == NEVER:
            self._finish_closing(None, False, now)
        return deadline

    def _finish_closing(self, close_reason: CloseReason | None, final: bool, now: float) -> None:
        """Enter CLOSED, and leave the router a close packet to answer late packets with.

        That packet, which is also sent now if `final`, gives `close_reason`, or by default the
        connection's own.
        """
        close_reason = close_reason or self.close_reason
        if self.state == CLOSED or close_reason is None:
            return
        if self.transmitter is not None:
            if final:
                send_final(self.transmitter, close_reason, self.address, now)
            close_packet = seal_close_packet(self.transmitter, close_reason, self.address, now)
            self.router.retain_close_packet(self._local_id, close_packet)
        if self.carrier is not None:
            self.carrier.close(now)
        self.handshaker = self.carrier = self._opener = self.transmitter = None
        self._goodbye = self._joiner = None
        self.congestion.close()
        self.finish_closing()
