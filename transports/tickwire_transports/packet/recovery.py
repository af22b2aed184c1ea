"""Loss detection, after RFC 9002 section 6, in two stages.

- A packet is *missing* when it passes the RFC's packet threshold or time threshold. It leaves the
  bytes in flight, and its reliable frames are resent at once.
- It is *lost* only if its ack has still not come two PTOs later. Only then does it count in the
  statistics, turn on redundancy, and fail the receipts of its unreliable messages.

An ack for a missing packet shows that the path reorders, and widens both thresholds. Real losses
narrow them again. So reordering is not reported, or treated, as loss.
"""

from typing import Final, final

from tickwire_transports.channels.sender import Sender
from tickwire_transports.counters import Counters
from tickwire_transports.packet.congestion import CongestionController, SentPacket
from tickwire_transports.packet.mtu import BlackHoleDetector
from tickwire_transports.packet.timing import RttEstimator
from tickwire_transports.wire import NEVER

_PACKET_THRESHOLD: Final = 3
_MAX_PACKET_THRESHOLD: Final = 1024
_ABANDON_AFTER: Final = 30.0  # a packet this old is missing even if no later one was acknowledged


@final
class Recovery:
    def __init__(
        self,
        sender: Sender,
        rtt: RttEstimator,
        congestion: CongestionController,
        counters: Counters,
    ) -> None:
        self.sent_packets: list[SentPacket] = []  # in flight; ascending, as is `_missing`
        self.last_loss = -NEVER
        self.pto_count = 0  # probes sent since the last ack
        self.black_hole: Final = BlackHoleDetector()
        self._missing: Final[list[SentPacket]] = []
        self._sender: Final = sender
        self._rtt: Final = rtt
        self._congestion: Final = congestion
        self._counters = counters
        self._largest_acknowledged = -1
        self._largest_sampled = -1
        self._packet_threshold = _PACKET_THRESHOLD
        self._reorder_window = 0.001
        self._loss_time = NEVER  # when the next packet passes the time threshold

    def handle_sent(self, sent_packet: SentPacket) -> None:
        for frame in sent_packet.frames:
            frame.packet_number = sent_packet.number
        self.sent_packets.append(sent_packet)
        self._congestion.handle_sent(sent_packet)

    def handle_ack(self, bounds: list[int], ack_delay: float, arrived: float, now: float) -> None:
        """Apply an ack block that `arrived` at that time. `bounds` is as `read_ranges` gives it."""
        self._largest_acknowledged = max(self._largest_acknowledged, bounds[0])
        if self._missing and self._missing[-1].number >= bounds[-1]:
            for late in _remove_acknowledged(self._missing, bounds):
                self._handle_spurious_loss(late, now)
        acknowledged = self.sent_packets
        if _covers_all(bounds, acknowledged):
            self.sent_packets = []
        else:
            acknowledged = _remove_acknowledged(self.sent_packets, bounds)
        for sent_packet in acknowledged:
            self._congestion.handle_delivered(sent_packet)
            self._acknowledge(sent_packet, now)
        sampled = len(acknowledged) > 0 and acknowledged[-1].number > self._largest_sampled
        if acknowledged:
            self.pto_count = 0
            self._congestion.update_loss_rate(len(acknowledged), 0)
        if sampled:  # the ack delay applies only to the newest packet
            self._largest_sampled = acknowledged[-1].number
            self._rtt.sample(arrived - acknowledged[-1].sent_at, ack_delay)
        self._find_missing(now)
        if sampled:
            self._congestion.handle_ack(acknowledged[-1], self._rtt.latest, now)

    def _acknowledge(self, sent_packet: SentPacket, now: float) -> None:
        self.black_hole.handle_acked(sent_packet.size)
        for frame in sent_packet.frames:
            self._sender.handle_acked(frame, now)

    def _handle_spurious_loss(self, sent_packet: SentPacket, now: float) -> None:
        """A missing packet was only late: widen the thresholds so that it would have passed."""
        self._acknowledge(sent_packet, now)
        self._congestion.update_loss_rate(1, 0)
        overtaken = self._largest_acknowledged - sent_packet.number + 1
        self._packet_threshold = min(max(self._packet_threshold, overtaken), _MAX_PACKET_THRESHOLD)
        lateness = now - sent_packet.sent_at - self._rtt.smoothed
        self._reorder_window = max(self._reorder_window, min(lateness, self._rtt.smoothed + 0.01))

    def _find_missing(self, now: float) -> None:
        rtt = max(self._rtt.smoothed, self._rtt.latest)
        loss_delay = rtt + max(rtt / 8, self._reorder_window)
        self._loss_time = NEVER
        count = 0
        for sent_packet in self.sent_packets:
            overtaken = self._largest_acknowledged - sent_packet.number
            if overtaken < 0 and now - sent_packet.sent_at < _ABANDON_AFTER:
                break
            if overtaken < self._packet_threshold and sent_packet.sent_at + loss_delay > now:
                self._loss_time = sent_packet.sent_at + loss_delay
                break
            count += 1
            sent_packet.missed_at = now
            self._missing.append(sent_packet)
            self.black_hole.handle_missing(sent_packet.size)
            self._congestion.handle_missing(sent_packet)
            for frame in sent_packet.frames:
                if frame.packet_number == sent_packet.number:
                    self._sender.handle_missing(frame)
        if count:
            del self.sent_packets[:count]

    def handle_timer(self, now: float) -> None:
        self._find_missing(now)
        late_ack_wait = self._late_ack_wait()
        count = 0
        for sent_packet in self._missing:
            if sent_packet.missed_at + late_ack_wait > now:
                break
            count += 1
            for frame in sent_packet.frames:
                self._sender.handle_lost(frame)
        if count:
            del self._missing[:count]
            self._congestion.update_loss_rate(count, count)
            self._counters.packets_lost += count
            self.last_loss = now
            self._reorder_window = max(0.001, self._reorder_window * 0.95)
            self._packet_threshold = max(_PACKET_THRESHOLD, self._packet_threshold * 15 // 16)

    def _late_ack_wait(self) -> float:
        return 2 * self._rtt.pto(True)

    def probe_time(self, pto: float) -> float:
        """When the PTO expires, and a PING should ask for an ack (RFC 9002 section 6.2)."""
        if not self.sent_packets:
            return NEVER
        wait = pto * (2 << min(self.pto_count, 8))
        return self.sent_packets[-1].sent_at + max(pto, min(wait, 1.0))

    def deadline(self) -> float:
        """When `handle_timer` is next needed."""
        if self._missing:
            return min(self._loss_time, self._missing[0].missed_at + self._late_ack_wait())
        return self._loss_time


def _covers_all(bounds: list[int], sent_packets: list[SentPacket]) -> bool:
    """Whether there are packets, and all lie in the newest range."""
    if not sent_packets:
        return False
    return bounds[1] <= sent_packets[0].number and sent_packets[-1].number <= bounds[0]


def _remove_acknowledged(sent_packets: list[SentPacket], bounds: list[int]) -> list[SentPacket]:
    """Remove from `sent_packets`, and return, those that lie in the ranges."""
    acknowledged: list[SentPacket] = []
    kept = seen = 0
    index = len(bounds) - 2
    largest = bounds[0]
    for sent_packet in sent_packets:
        number = sent_packet.number
        if number > largest:
            break
        while number > bounds[index]:
            index -= 2
        seen += 1
        if number >= bounds[index + 1]:
            acknowledged.append(sent_packet)
        else:
            sent_packets[kept] = sent_packet
            kept += 1
    if acknowledged:
        del sent_packets[kept:seen]
    return acknowledged
