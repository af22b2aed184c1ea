"""The sending half of the packet layer: what goes into each packet, and when it leaves."""

from typing import Final, final

from tickwire_transports.address import Address
from tickwire_transports.base_connection import BaseConnection
from tickwire_transports.channels.sent_frames import PacketBuilder, SentFrame
from tickwire_transports.connection import LINGERING, OPEN
from tickwire_transports.frames import CLOCK, PING
from tickwire_transports.pacing.rate import ACK_SPACING
from tickwire_transports.packet.acks import LARGE_PACKET, AckTracker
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


def _join(acks: bytes, frames: list[SentFrame]) -> bytes:
    """Most packets have one frame or two, which are joined faster without a list."""
    if len(frames) == 1:
        return acks + frames[0].data if acks else frames[0].data
    if len(frames) == 2:
        return b"%b%b%b" % (acks, frames[0].data, frames[1].data)
    return acks + b"".join([frame.data for frame in frames]) if frames else acks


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
        self.sealer: Final = sealer
        self.ack_tracker: Final = AckTracker()
        self.recovery: Final = Recovery(connection.sender, rtt, congestion, connection.counters)
        self.mtu: Final = PathMtu(settings.packet_budget, self.recovery.black_hole)
        self.may_send_pieces = False  # the other end can join them
        self.ping = False  # the next packet must be ack-eliciting
        self.probe_packets = 0  # may exceed the congestion window (RFC 9002 section 7.5)
        self._connection: Final = connection
        self._congestion: Final = congestion
        self._redundancy: Final = Redundancy(rtt, congestion, connection.counters)
        self._short_retries = needs_immediate_acks(settings.backoff.first)
        self._next_burst = 0.0
        self._next_clock = 0.0
        self._urgent_at = -NEVER
        self._data_sent_at = -NEVER

    @property
    def capacity(self) -> int:
        """The largest body that a packet may have."""
        return self.mtu.size - PACKET_OVERHEAD

    def urgent(self, now: float) -> bool:
        """Whether all packets need immediate acks: retries are fast, or the path is lossy."""
        return self._short_retries or now - self.recovery.last_loss < LOSSY_PERIOD

    def _wants_copies(self, now: float) -> bool:
        return now - self.recovery.last_loss < LOSSY_PERIOD and self._connection.settings.redundancy

    def handle_streamed(self, frames: list[SentFrame], now: float) -> None:
        """These frames are leaving on QUIC streams, and on a lossy path copies follow them."""
        if self._wants_copies(now) and self._connection.state == OPEN:
            self._redundancy.track_streamed(frames, now)

    def can_piggyback_ack(self, now: float) -> bool:
        return now - self._data_sent_at < _PIGGYBACK_PERIOD

    def transmit(self, now: float, burst_used: int) -> float:
        """Send what may go, and return when to be called again.

        On QUIC, the streams have already sent `burst_used` packets of this burst.
        """
        sender = self._connection.sender
        scheduler = sender.packet_scheduler
        congestion = self._congestion
        burst = self._connection.settings.burst - burst_used if now >= self._next_burst else 0
        while True:
            repeat_at = self._redundancy.repeat_time()
            resume_at = repeat_at
            allowed = with_bulk = False
            if scheduler.lanes or repeat_at <= now:
                if self.probe_packets > 0 and not congestion.shares_budget():
                    allowed = with_bulk = True
                elif burst <= 0:
                    resume_at = max(self._next_burst, now + _BURST_GAP)
                else:
                    demand = scheduler.demand(sender.stream_scheduler)
                    allowed = congestion.allowance(now, demand) > 0
                    with_bulk = congestion.may_send_bulk()
                    resume_at = congestion.next_send_time()
            if not (allowed or self.ping or self.ack_tracker.due <= now):
                break
            if not self._send_packet(now, allowed, with_bulk):
                resume_at = now + _BURST_GAP if scheduler.lanes else self._redundancy.repeat_time()
                break
            if allowed:
                burst -= 1
                self.probe_packets -= 1
                if not burst:
                    self._next_burst = now + _BURST_GAP
        self.probe_packets = 0
        return min(resume_at, self.ack_tracker.due)

    def _send_packet(self, now: float, with_data: bool, with_bulk: bool) -> bool:
        """Send one packet of acks, data or a PING. Returns False if there was nothing to send."""
        connection = self._connection
        kind = DATA
        acks = b""
        if self.ack_tracker.due != NEVER:
            kind |= HAS_ACKS
            acks = self.ack_tracker.write_block(now, self.capacity - 1)
            self.ack_tracker.on_block_sent(now)
        builder = PacketBuilder(self.capacity, self.capacity - len(acks), now)
        if with_data:
            builder.with_bulk = with_bulk
            connection.sender.packet_scheduler.fill(builder)
            if self._wants_copies(now):
                self._redundancy.add_copies(builder)
            else:
                self._redundancy.stop()

        body = _join(acks, builder.frames)
        ack_eliciting = self.ping or len(builder.frames) > 0
        if builder.frames:
            self._data_sent_at = now
        elif self.ping:
            body += BYTE[PING]
        elif not acks:
            return False
        if ack_eliciting and (self.ping or builder.urgent or self._wants_immediate_ack(builder)):
            kind |= URGENT
            self._urgent_at = now
        self.ping = False
        if now >= self._next_clock and builder.room > _CLOCK_SIZE:
            self._next_clock = now + _CLOCK_EVERY
            body += BYTE[CLOCK] + varint(int(now * 1e6))

        number = self.sealer.number
        size = self.send(kind, body, connection.address)
        if ack_eliciting:
            sent_packet = SentPacket(number, size, now)
            sent_packet.frames = builder.frames
            self.recovery.handle_sent(sent_packet)
        return True

    def _wants_immediate_ack(self, builder: PacketBuilder) -> bool:
        """In a stream of large packets, only one in each `ACK_SPACING` asks, and the last."""
        connection = self._connection
        if self._short_retries:
            return True
        lingering = connection.state == LINGERING
        if not (lingering or self.urgent(builder.now) or self._congestion.is_pressed()):
            return False
        return (
            builder.capacity - builder.room < LARGE_PACKET
            or builder.now - self._urgent_at >= ACK_SPACING
            or not connection.sender.packet_scheduler.lanes
            or self._congestion.is_nearly_blocked()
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
