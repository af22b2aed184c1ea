"""The sending half of the packet layer: what goes into each packet, and when it leaves."""

from typing import Final, final

from tickwire_transports.address import Address
from tickwire_transports.base_connection import BaseConnection
from tickwire_transports.channels.sent_frames import PacketBuilder
from tickwire_transports.connection import LINGERING
from tickwire_transports.frames import CLOCK, PING
from tickwire_transports.packet.acks import AckTracker
from tickwire_transports.packet.congestion import CongestionController, SentPacket
from tickwire_transports.packet.mtu import PathMtu
from tickwire_transports.packet.pieces import cut
from tickwire_transports.packet.protection import PACKET_OVERHEAD, Sealer
from tickwire_transports.packet.recovery import Recovery
from tickwire_transports.packet.redundancy import LOSSY_PERIOD, Redundancy
from tickwire_transports.packet.timing import RttEstimator
from tickwire_transports.packet_kinds import DATA, HAS_ACKS, URGENT
from tickwire_transports.settings import needs_immediate_acks
from tickwire_transports.wire import BYTE, NEVER, varint

_BURST_GAP: Final = 5e-5  # the pause after a full burst, so that other connections get a turn
_CLOCK_EVERY: Final = 1.0
_CLOCK_SIZE: Final = 9
_PIGGYBACK_PERIOD: Final = 0.1  # an end that sent data this recently will probably do so again


@final
class Transmitter:
    def __init__(
        self,
        connection: BaseConnection,
        rtt: RttEstimator,
        congestion: CongestionController,
        sealer: Sealer,
    ) -> None:
        settings = connection.settings
        self.sealer = sealer
        self.ack_tracker = AckTracker()
        self.recovery = Recovery(connection.sender, rtt, congestion, connection.counters)
        self.mtu = PathMtu(settings.packet_budget, self.recovery.black_hole)
        self.may_send_pieces = False  # the other end can join them
        self.ping = False  # the next packet must be ack-eliciting
        self.probe_packets = 0  # may exceed the congestion window (RFC 9002 section 7.5)
        self._connection = connection
        self._congestion = congestion
        self._redundancy = Redundancy(connection.counters)
        self._short_retries = needs_immediate_acks(settings.backoff.first)
        self._next_burst = 0.0
        self._next_clock = 0.0
        self._data_sent_at = -NEVER

    @property
    def capacity(self) -> int:
        """The largest body that a packet may have."""
        return self.mtu.size - PACKET_OVERHEAD

    def urgent(self, now: float) -> bool:
        """Whether all packets need immediate acks: retries are fast, or the path is lossy."""
        return self._short_retries or now - self.recovery.last_loss < LOSSY_PERIOD

    def can_piggyback_ack(self, now: float) -> bool:
        return now - self._data_sent_at < _PIGGYBACK_PERIOD

    def transmit(self, now: float, burst_used: int, streaming: bool) -> float:
        """Send what may go, and return when to be called again.

        On QUIC, the streams have sent `burst_used` packets of this burst, and are still `streaming`
        if they have more.
        """
        scheduler = self._connection.sender.packet_scheduler
        congestion = self._congestion
        burst = self._connection.settings.burst - burst_used if now >= self._next_burst else 0
        while True:
            wanted = len(scheduler.lanes) > 0 or self._redundancy.repeat_time() <= now
            allowed = wanted and (
                self.probe_packets > 0 or (burst > 0 and congestion.allowance(now) > 0)
            )
            if not (allowed or self.ping or self.ack_tracker.due <= now):
                break
            if not self._send_packet(now, allowed):
                break
            if allowed:
                burst -= 1
                self.probe_packets -= 1
                if not burst:
                    self._next_burst = now + _BURST_GAP
        self.probe_packets = 0

        repeat = self._redundancy.repeat_time()
        if not scheduler.lanes:
            if not streaming:
                congestion.on_app_limited()
            if repeat > now:
                return min(repeat, self.ack_tracker.due)
        if congestion.allowance(now) > 0:
            return min(max(self._next_burst, now + _BURST_GAP), self.ack_tracker.due)
        return min(congestion.next_send_time(), self.ack_tracker.due)

    def _send_packet(self, now: float, with_data: bool) -> bool:
        """Send one packet of acks, data or a PING. Returns False if there was nothing to send."""
        connection = self._connection
        kind = DATA
        acks = b""
        if self.ack_tracker.due != NEVER:
            kind |= HAS_ACKS
            acks = self.ack_tracker.write_block(now, self.capacity - 1)
            self.ack_tracker.on_block_sent()
        builder = PacketBuilder(self.capacity, self.capacity - len(acks), now)
        if with_data:
            connection.sender.packet_scheduler.fill(builder)
            if now - self.recovery.last_loss < LOSSY_PERIOD and connection.settings.redundancy:
                self._redundancy.add_copies(builder, self._congestion.loss)
            elif self._redundancy.waiting:
                self._redundancy.waiting = []

        parts = [acks]
        for frame in builder.frames:
            parts.append(frame.data)
        if builder.frames:
            self._data_sent_at = now
        elif self.ping:
            parts.append(BYTE[PING])
        elif not acks:
            return False
        ack_eliciting = len(parts) > 1
        if ack_eliciting and (self.ping or builder.urgent or self._wants_immediate_ack(now)):
            kind |= URGENT
        self.ping = False
        if now >= self._next_clock and builder.room > _CLOCK_SIZE:
            self._next_clock = now + _CLOCK_EVERY
            parts.append(BYTE[CLOCK] + varint(int(now * 1e6)))

        number = self.sealer.number
        body = parts[1] if len(parts) == 2 and not acks else b"".join(parts)
        size = self.send(kind, body, connection.address)
        if ack_eliciting:
            sent_packet = SentPacket(number, size, now)
            sent_packet.frames = builder.frames
            self.recovery.handle_sent(sent_packet)
        return True

    def _wants_immediate_ack(self, now: float) -> bool:
        return (
            self.urgent(now)
            or self._congestion.wants_immediate_acks()
            or self._connection.state == LINGERING
        )

    def send(self, kind: int, body: bytes, address: Address, whole: bool = False) -> int:
        """Seal and send a packet, outside congestion control. Returns the bytes sent.

        One that is too large for the path goes in pieces, unless it must go `whole`.
        """
        packet = self.sealer.seal(kind, body)
        if len(packet) > self.mtu.size and self.may_send_pieces and not whole:
            pieces = cut(packet, self.sealer.number - 1, self.capacity)
            return sum(self.send(DATA, piece, address) for piece in pieces)
        connection = self._connection
        connection.router.send(packet, address)
        connection.counters.packets_sent += 1
        connection.counters.bytes_sent += len(packet)
        return len(packet)
