"""Puts aioquic's packets under the connection's one congestion controller."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from aioquic.quic.congestion.base import QuicCongestionControl, register_congestion_control
from aioquic.quic.connection import QuicConnection
from aioquic.quic.packet_builder import QuicSentPacket
from aioquic.quic.stream import QuicStreamSender

from tickwire_transports.packet.congestion import SentPacket
from tickwire_transports.packet.connection import PacketConnection

ALGORITHM = "tickwire"

PACKETS_PER_CALL = 16  # the most that aioquic's own pacer lets out at one instant

# aioquic's pacer sends one window per round trip. The packet layer does the pacing, so aioquic is
# told a window that gives this high rate, in bytes a second. It cannot be unlimited: above a packet
# a microsecond, aioquic's rounding lets out only one packet per call.
_REPORTED_RATE = 2e8
_FIRST_REPORTED_WINDOW = 1 << 17
_MAX_LOSSES = 64
_MAX_OFFSETS = 4096


class Controller(QuicCongestionControl):
    """aioquic may send `congestion_window - bytes_in_flight` bytes. `allow` sets that amount."""

    def __init__(self, connection: PacketConnection) -> None:
        self.congestion_window = self.bytes_in_flight = _FIRST_REPORTED_WINDOW
        self.sent_packets: dict[int, SentPacket] = {}
        self.lost_bytes = 0  # which aioquic will send again; the carrier resets it
        self.stuck = False  # one stream offset is lost every time, so nothing after it can be read
        self._connection = connection
        self._congestion = connection.congestion
        self._newest: SentPacket | None = None
        self._ack_delay = 0.0
        self._losses: dict[object, int] = {}  # how often each undelivered stream offset was lost

    def watch_ack_delay(self, quic: QuicConnection) -> None:
        """aioquic gives its controller round trips that include the time before the peer read them.

        A game that is busy would then look like a queue. There is no public way to that ack delay.
        """
        recovery: Any = quic._loss
        on_ack_received = recovery.on_ack_received

        def note_delay(*, ack_delay: float, **others: object) -> None:
            self._ack_delay = ack_delay
            on_ack_received(ack_delay=ack_delay, **others)

        recovery.on_ack_received = note_delay

    def allow(self, size: int) -> None:
        self.bytes_in_flight = self.congestion_window - size

    def on_packet_sent(self, *, packet: QuicSentPacket) -> None:
        # One counter numbers the packets of all of aioquic's epochs.
        sent_packet = SentPacket(packet.packet_number, packet.sent_bytes, packet.sent_time or 0.0)
        self.sent_packets[packet.packet_number] = sent_packet
        self._congestion.handle_sent(sent_packet)

    def on_packet_acked(self, *, now: float, packet: QuicSentPacket) -> None:
        sent_packet = self.sent_packets.pop(packet.packet_number, None)
        if sent_packet is not None:
            self._congestion.handle_delivered(sent_packet)
            self._congestion.update_loss_rate(1, 0)
            self._newest = sent_packet
        if self._losses:
            for offset in _stream_offsets(packet):
                self._losses.pop(offset, None)

    def finish_datagram(self, arrived: float, now: float) -> bool:
        """Update the model after a datagram. Returns whether that acknowledged anything."""
        newest, self._newest = self._newest, None
        if newest is not None:
            rtt = self._connection.rtt
            rtt.sample(arrived - newest.sent_at, self._ack_delay)
            self._congestion.handle_ack(newest, rtt.latest, now)
        return newest is not None

    def on_packets_expired(self, *, packets: Iterable[QuicSentPacket]) -> None:
        for packet in packets:
            sent_packet = self.sent_packets.pop(packet.packet_number, None)
            if sent_packet is not None:
                self._congestion.handle_abandoned(sent_packet)

    def on_packets_lost(self, *, now: float, packets: Iterable[QuicSentPacket]) -> None:
        lost = list(packets)
        for packet in lost:
            sent_packet = self.sent_packets.pop(packet.packet_number, None)
            if sent_packet is not None:
                self._congestion.handle_missing(sent_packet)
            for offset in _stream_offsets(packet):
                self._losses[offset] = self._losses.get(offset, 0) + 1
                self.stuck |= self._losses[offset] > _MAX_LOSSES
        # Entries linger if their data is resent from another offset.
        if len(self._losses) > _MAX_OFFSETS:
            self._losses = dict(Counter(self._losses).most_common(_MAX_OFFSETS // 2))
        if lost:
            size = sum(packet.sent_bytes for packet in lost)
            self.lost_bytes += size
            self._congestion.update_loss_rate(len(lost), len(lost))
            self._connection.counters.packets_lost += len(lost)
            self._connection.counters.bytes_resent += size
            if self._connection.transmitter is not None:
                self._connection.transmitter.recovery.last_loss = now

    def on_persistent_congestion(self) -> None:
        """Nothing to do: the delivery rate already reflects it."""

    def on_rtt_measurement(self, *, now: float, rtt: float) -> None:
        min_rtt = min(rtt, self._congestion.min_rtt)
        self.congestion_window = max(
            int(min_rtt * _REPORTED_RATE), 64 * self._congestion.packet_size
        )


def _stream_offsets(packet: QuicSentPacket) -> list[object]:
    """(stream, offset) for each STREAM frame in the packet.

    aioquic gives each such frame its stream's `on_data_delivery`, to call with start, stop and fin.
    """
    return [
        (handler, args[0])
        for handler, args in packet.delivery_handlers
        if getattr(handler, "__func__", None) is QuicStreamSender.on_data_delivery
    ]


_pending: ContextVar[Controller] = ContextVar("controller")


@contextmanager
def installed(controller: Controller) -> Iterator[None]:
    """Give `controller` to the `QuicConnection` that is made inside."""
    token = _pending.set(controller)
    try:
        yield
    finally:
        _pending.reset(token)


register_congestion_control(ALGORITHM, lambda *, max_datagram_size: _pending.get())
