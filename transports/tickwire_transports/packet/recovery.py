"""Loss detection, after RFC 9002.

A packet is *missing* once later ones have overtaken it by enough, and its pieces are sent again at
once. It is *lost* only if its ack still has not come two timeouts later. If the ack does come, the
path reorders, and "enough" grows. So reordering is not reported, or treated, as loss.
"""

from typing import Final, final

from tickwire_transports.channels.sender import Sender
from tickwire_transports.counters import Counters
from tickwire_transports.packet.congestion import Congestion, Flight
from tickwire_transports.packet.timing import RoundTrip
from tickwire_transports.wire import NEVER

_PACKET_THRESHOLD: Final = 3
_MAX_PACKET_THRESHOLD: Final = 1024
_ABANDON_AFTER: Final = 30.0


@final
class Recovery:
    def __init__(
        self, sender: Sender, rtt: RoundTrip, congestion: Congestion, counters: Counters
    ) -> None:
        self.flights: list[Flight] = []  # ascending, as is `_missing`
        self.last_loss = -NEVER
        self.probes = 0  # sent since the last ack
        self._missing: list[Flight] = []
        self._sender = sender
        self._rtt = rtt
        self._congestion = congestion
        self._counters = counters
        self._largest_acknowledged = -1
        self._newest_flight = -1
        self._packet_threshold = _PACKET_THRESHOLD
        self._reordering = 0.001
        self._missing_at = NEVER

    def handle_sent(self, flight: Flight) -> None:
        for piece in flight.pieces:
            piece.packet = flight.number
        self.flights.append(flight)
        self._congestion.handle_sent(flight)

    def handle_ack(self, bounds: list[int], held: float, arrived: float, now: float) -> None:
        """`bounds` is last, first, last, first..., descending."""
        self._largest_acknowledged = max(self._largest_acknowledged, bounds[0])
        if self._missing and self._missing[-1].number >= bounds[-1]:
            for late in _remove_acknowledged(self._missing, bounds):
                self._handle_late(late, now)
        acknowledged = _remove_acknowledged(self.flights, bounds)
        if acknowledged:
            self.probes = 0
            size = 0
            for flight in acknowledged:
                size += flight.size
                self._acknowledge(flight, now)
            newest = acknowledged[-1]
            if newest.number > self._newest_flight:  # the one whose holding time the ack gives
                self._newest_flight = newest.number
                self._rtt.sample(arrived - newest.sent_at, held)
            self._congestion.handle_delivered(size)
            self._congestion.handle_ack(newest, self._rtt.latest, now)
            self._congestion.count(len(acknowledged), 0)
        self._find_missing(now)

    def _acknowledge(self, flight: Flight, now: float) -> None:
        for piece in flight.pieces:
            self._sender.acknowledged(piece, now)

    def _handle_late(self, flight: Flight, now: float) -> None:
        self._acknowledge(flight, now)
        self._congestion.count(1, 0)
        overtaken = self._largest_acknowledged - flight.number + 1
        self._packet_threshold = min(max(self._packet_threshold, overtaken), _MAX_PACKET_THRESHOLD)
        lateness = now - flight.sent_at - self._rtt.smoothed
        self._reordering = max(self._reordering, min(lateness, self._rtt.smoothed + 0.01))

    def _find_missing(self, now: float) -> None:
        rtt = max(self._rtt.smoothed, self._rtt.latest)
        patience = rtt + max(rtt / 8, self._reordering)
        self._missing_at = NEVER
        count = 0
        for flight in self.flights:
            overtaken = self._largest_acknowledged - flight.number
            if overtaken < 0 and now - flight.sent_at < _ABANDON_AFTER:
                break
            if overtaken < self._packet_threshold and flight.sent_at + patience > now:
                self._missing_at = flight.sent_at + patience
                break
            count += 1
            flight.missed_at = now
            self._missing.append(flight)
            self._congestion.handle_missing(flight.size)
            for piece in flight.pieces:
                if piece.packet == flight.number:
                    self._sender.missing(piece)
        if count:
            del self.flights[:count]

    def handle_timer(self, now: float) -> None:
        self._find_missing(now)
        grace = self._grace()
        count = 0
        for flight in self._missing:
            if flight.missed_at + grace > now:
                break
            count += 1
            for piece in flight.pieces:
                self._sender.lost(piece)
        if count:
            del self._missing[:count]
            self._congestion.count(count, count)
            self._counters.packets_lost += count
            self.last_loss = now
            self._reordering = max(0.001, self._reordering * 0.95)
            self._packet_threshold = max(_PACKET_THRESHOLD, self._packet_threshold * 15 // 16)

    def _grace(self) -> float:
        return 2 * self._rtt.timeout(True)

    def probe_time(self, timeout: float) -> float:
        """When to ask for an ack, if the last packets sent have drawn none."""
        if not self.flights:
            return NEVER
        wait = timeout * (2 << min(self.probes, 8))
        return self.flights[-1].sent_at + max(timeout, min(wait, 1.0))

    def deadline(self) -> float:
        if self._missing:
            return min(self._missing_at, self._missing[0].missed_at + self._grace())
        return self._missing_at


def _remove_acknowledged(flights: list[Flight], bounds: list[int]) -> list[Flight]:
    acknowledged: list[Flight] = []
    kept = seen = 0
    place = len(bounds) - 2
    largest = bounds[0]
    for flight in flights:
        number = flight.number
        if number > largest:
            break
        while number > bounds[place]:
            place -= 2
        seen += 1
        if number >= bounds[place + 1]:
            acknowledged.append(flight)
        else:
            flights[kept] = flight
            kept += 1
    if len(acknowledged) == len(flights):
        flights.clear()
    elif acknowledged:
        del flights[kept:seen]
    return acknowledged
