"""Watches one connection for the causes of lag, and tells the journal when they begin and end.

It only reads the connection's state, twice a second at most, so it changes nothing that is sent.
Each trouble ends at a lower level than it begins, so that a figure near the line is not noted over
and over.
"""

from typing import Final, final

from tickwire_transports.counters import Counters, Health
from tickwire_transports.formats import format_duration, format_rate
from tickwire_transports.journal import DECISIONS, TROUBLES, Journal
from tickwire_transports.packet.congestion import CongestionController
from tickwire_transports.packet.mtu import PathMtu
from tickwire_transports.packet.timing import RttEstimator
from tickwire_transports.wire import NEVER

_REVIEW_EVERY: Final = 0.5
_RATE_MEMORY: Final = 2.0  # seconds
_LOSS_PACKETS: Final = 200.0
_LOSS_SECONDS: Final = 20.0
_FEWEST_LOST: Final = 4.0  # fewer prove nothing
_LOSSY: Final = 0.04
_DELAYED: Final = 0.08  # seconds over the best round trip
_RELIEF: Final = 0.4  # of the level at which a trouble begins
_REVIEWS_TO_BEGIN: Final = 2
_REVIEWS_TO_END: Final = 6
_DECISIONS_APART: Final = 2.0  # seconds
_COPYING_MEMORY: Final = 10.0  # seconds
_NOTABLE_CHANGE: Final = 1.5  # of the rate, as a factor


@final
class _LossRate:
    """The share of packets lost, of about the last 200 or the last 20 s, from running totals."""

    def __init__(self) -> None:
        self.share = 0.0
        self._packets = self._lost = 0.0
        self._total = self._total_lost = 0

    def update(self, total: int, total_lost: int, span: float) -> None:
        new = total - self._total
        kept = 1 / (1 + new / _LOSS_PACKETS + span / _LOSS_SECONDS)
        self._packets = self._packets * kept + new
        # A packet that was only late lowers the total of lost ones.
        self._lost = max(0.0, self._lost * kept + (total_lost - self._total_lost))
        self._total, self._total_lost = total, total_lost
        self.share = min(1.0, self._lost / max(self._packets, 1.0))

    def level(self) -> float:
        return min(self.share / _LOSSY, self._lost / _FEWEST_LOST)


@final
class _Trouble:
    def __init__(self) -> None:
        self.active = False
        self.text = ""  # while it is active
        self.worst = 0.0  # of its figure, since it began
        self._reviews = 0  # in a row, that disagree with `active`

    def update(self, level: float) -> bool:
        """`level` is 1 where the trouble begins. Returns whether `active` has changed."""
        disagrees = level < _RELIEF if self.active else level >= 1
        self._reviews = self._reviews + 1 if disagrees else 0
        if self._reviews < (_REVIEWS_TO_END if self.active else _REVIEWS_TO_BEGIN):
            return False
        self._reviews = 0
        self.active = not self.active
        if self.active:
            self.worst = 0.0
        return True


@final
class Monitor:
    """`review` is due at `due`. The connection adds one to `opened` for each new packet number."""

    def __init__(
        self,
        journal: Journal,
        counters: Counters,
        rtt: RttEstimator,
        congestion: CongestionController,
    ) -> None:
        self.due = NEVER
        self.opened = 0
        self._journal = journal
        self._counters = counters
        self._rtt = rtt
        self._congestion = congestion
        self._name = ""
        self._reviewed_at = 0.0
        self._sent = self._received = self._redundant = 0
        self._send_rate = self._receive_rate = 0.0
        self._loss_out, self._loss_in = _LossRate(), _LossRate()
        self._losing = _Trouble()
        self._delayed = _Trouble()
        self._overloaded = _Trouble()
        self._narrow_size = 0  # of the packets, while the path drops larger ones
        self._decisions_due = NEVER
        self._policy = ""
        self._noted_rate = 0.0
        self._copying = False
        self._copied_at = -NEVER

    def start(self, name: str, with_decisions: bool, now: float) -> None:
        self._name = name
        self._decisions_due = now if with_decisions else NEVER
        self._reviewed_at = now
        self.due = now + _REVIEW_EVERY

    def health(self, silent: bool) -> Health:
        troubles = [self._losing, self._delayed, self._overloaded]
        return Health(
            self._best_rtt(),
            self._loss_out.share,
            self._loss_in.share,
            self._send_rate,
            self._receive_rate,
            silent,
            [each.text for each in troubles if each.active],
        )

    def _best_rtt(self) -> float:
        return min(self._congestion.best_rtt(), self._rtt.smoothed)

    def review(self, now: float, numbered: int, mtu: PathMtu) -> None:
        """`numbered` is how many packets the other end has sent, by the largest number seen."""
        since, congestion = self._reviewed_at, self._congestion
        self._reviewed_at = now
        self.due = now + _REVIEW_EVERY
        self._measure_rates(now - since)
        self._loss_out.update(congestion.packets_settled, congestion.packets_lost, now - since)
        self._loss_in.update(numbered, numbered - self.opened, now - since)
        self._review_loss(now)
        self._review_delay(now)
        self._review_load(congestion.overloaded_at >= since, now)
        self._review_packet_size(mtu, now)
        if now >= self._decisions_due and self._journal.wants(DECISIONS):
            self._review_decisions(now)

    def _measure_rates(self, span: float) -> None:
        counters, weight = self._counters, min(1.0, span / _RATE_MEMORY)
        if self._sent == 0:
            weight = 1.0
        self._send_rate += ((counters.bytes_sent - self._sent) / span - self._send_rate) * weight
        received = (counters.bytes_received - self._received) / span
        self._receive_rate += (received - self._receive_rate) * weight
        self._sent, self._received = counters.bytes_sent, counters.bytes_received

    def _review_loss(self, now: float) -> None:
        trouble, out, back = self._losing, self._loss_out, self._loss_in
        changed = trouble.update(max(out.level(), back.level()))
        if trouble.active:
            trouble.worst = max(trouble.worst, out.share, back.share)
            shares = f"{out.share:.0%} going out, and {back.share:.0%} coming in"
            trouble.text = f"Packets are being lost: {shares}."
        if changed:
            relief = f"The packet loss has ended. At its worst it was {trouble.worst:.0%}."
            self._note(trouble.text if trouble.active else relief, now)

    def _review_delay(self, now: float) -> None:
        trouble, rtt, best = self._delayed, self._rtt.smoothed, self._best_rtt()
        changed = trouble.update((min(rtt, self._rtt.latest) - best) / _DELAYED)
        if trouble.active:
            trouble.worst = max(trouble.worst, rtt)
            figures = f"{format_duration(rtt)}, up from {format_duration(best)}"
            trouble.text = f"The round trip is {figures}, as when packets wait in a queue."
        if changed:
            worst = format_duration(trouble.worst)
            relief = f"The round trip is back to normal. At its worst it was {worst}."
            self._note(trouble.text if trouble.active else relief, now)

    def _review_load(self, held_back: bool, now: float) -> None:
        trouble = self._overloaded
        changed = trouble.update(1.0 if held_back else 0.0)
        if trouble.active and held_back:
            rate = format_rate(self._send_rate)
            trouble.text = f"This end has more to send than the line can take, at about {rate}."
        if changed:
            self._note(trouble.text if trouble.active else "The line has room again.", now)

    def _review_packet_size(self, mtu: PathMtu, now: float) -> None:
        size = mtu.size if mtu.narrow else 0
        if size != self._narrow_size:
            self._narrow_size = size
            cause = "The path drops large packets." if size else "Large packets get through again."
            self._note(f"{cause} The largest is now {mtu.size} bytes.", now)

    def _note(self, text: str, now: float) -> None:
        self._journal.note(TROUBLES, now, f"{self._name}: {text}")

    def _review_decisions(self, now: float) -> None:
        policy, rate = self._congestion.policy(now)
        moved = not self._noted_rate / _NOTABLE_CHANGE < rate < self._noted_rate * _NOTABLE_CHANGE
        if moved or policy != self._policy:
            self._policy, self._noted_rate = policy, rate
            rtt, best = format_duration(self._rtt.smoothed), format_duration(self._best_rtt())
            loss = self._loss_out.share * 100
            figures = f"Round trip {rtt} (best {best}), loss {loss:.0f}%."
            self._decide(f"The rate limit is {format_rate(rate)}, {policy}. {figures}", now)
        if self._counters.bytes_redundant > self._redundant:
            self._redundant, self._copied_at = self._counters.bytes_redundant, now
        copying = now - self._copied_at < _COPYING_MEMORY
        if copying != self._copying:
            self._copying = copying
            state = "being repeated ahead of any loss" if copying else "no longer being repeated"
            self._decide(f"Small reliable messages are {state}.", now)

    def _decide(self, text: str, now: float) -> None:
        self._decisions_due = now + _DECISIONS_APART
        self._journal.note(DECISIONS, now, f"{self._name}: {text}")
