"""Tells the loss that the sender causes from the loss that the path has anyway.

A policer, or a queue too short to show as delay, drops whatever is sent above its rate. A radio
drops a share of packets at any rate. So when a sample's loss stands out from the `background`, the
rate is capped at what got through, and the next sample decides. If the loss has gone, the cap stays
and rises slowly. If not, it was the path's own: it becomes the background, and the cap is lifted.

That trial costs a download nothing, but it delays a game. So without bulk, only loss that stands
out from that of bad Wi-Fi is tried.
"""

import math
from collections.abc import Callable
from typing import Final, final

from tickwire_transports.pacing.rate import RateController
from tickwire_transports.wire import NEVER

_MIN_RUNS: Final = 4  # acks that show new losses; an outage shows all of its losses at once
_MIN_EXCESS: Final = 0.05
_DEVIATIONS: Final = 3.5  # how far from the background a sample must be, to rule out chance
_MIN_PACKETS: Final = 16
_VERDICT_PACKETS: Final = 40
_MAX_PACKETS: Final = 200
_DOUBTFUL_PACKETS: Final = 1000  # a sample whose loss is high, but may be so by chance
_MIN_SPAN: Final = 0.06
_WARNING_ROUNDS: Final = 4.0
_MAX_GAP: Final = 0.5  # between the packets of one sample
_THIN_RATE: Final = 10_000.0  # bytes a second; so thin a flow is never capped
_MAX_BACKGROUND: Final = 0.6
_BAD_RADIO: Final = 0.15
_MARGIN: Final = 0.97
_REPEAT_WITHIN: Final = 0.75
_PACER_BURST: Final = 0.04  # for this long under a new cap, the sender spends what it had saved
_STEADY_TRIAL: Final = 1.5  # a cap that rose sooner during its trial would spoil the verdict
_MIN_STEP: Final = 0.25  # seconds, of the cap's rise
_STEP_BYTES: Final = 16_000  # on a slow line a step is longer, as losses take longer to show
_SLOW_LINE_STEP: Final = 0.5
_LAST_STEP: Final = 50.0  # by then the cap is six times what it was, and it is lifted


@final
class PolicerDetector:
    """Costs nothing while `sampling` is False. A loss begins a sample.

    `confirm` is asked before a cap is set, with the sample's loss and the time.

    Until `expected_until` the path is known to police, so none of its loss passes for background.
    Otherwise senders that share a policer each find that slowing down alone does not help.
    """

    def __init__(self, confirm: Callable[[float, float], bool] | None = None) -> None:
        self._confirm = confirm
        self.sampling = False
        self.background = 0.0
        self.expected_until = -NEVER
        self._cap = NEVER
        self._last_cap = NEVER  # even if it has been lifted
        self._capped_at = 0.0
        self._ignored_until = -NEVER
        self._warned_at = -NEVER
        self._step = _MIN_STEP
        self._loss_before_cap = 0.0  # while the verdict on a cap is awaited
        self._begin_sample(0.0)
        self.sampling = False

    def _begin_sample(self, since: float) -> None:
        self.sampling = True
        self._since = self._newest = since
        self._packets = self._lost = self._runs = 0
        self._sent_bytes = self._delivered_bytes = 0
        self._lost_when_judged = 0
        self._first_ack_at = NEVER
        self._of_download = False

    def ignore_before(self, sent_at: float) -> None:
        """Earlier losses have another cause: an outage, or a queue that the delay has shown."""
        self._ignored_until = sent_at
        self.sampling = False
        self._loss_before_cap = 0.0

    def forget(self, now: float) -> None:
        """The losses so far were on another path or had another cause, so undo what they taught."""
        self.ignore_before(now)
        self.background = 0.0
        self._cap = self._last_cap = NEVER

    def is_losing(self) -> bool:
        """Whether the sample so far looks lossy, so that the rate should not rise meanwhile."""
        excess = self._lost - (self.background + 2 * _MIN_EXCESS) * self._packets
        return self.sampling and self._runs > 1 and excess > 2

    def has_cap(self) -> bool:
        """As of the last call of `cap`, which is what lifts an old one."""
        return self._cap != NEVER

    def cap(self, now: float) -> float:
        """The most that may be sent, in bytes a second."""
        if self._cap == NEVER:
            return NEVER
        if self._loss_before_cap and now < self._since + _STEADY_TRIAL:
            self._capped_at = now
        if (now - self._capped_at) / self._step > _LAST_STEP:
            self._cap = NEVER
        return self.cap_at(now)

    def cap_at(self, now: float) -> float:
        """As `cap`, but it changes nothing."""
        steps = (now - self._capped_at) / self._step
        return self._cap * (1 + 0.005 * steps + 0.002 * steps * steps)

    def on_delivered(self, sent_at: float, size: int) -> None:
        self._count(sent_at, size)
        self._delivered_bytes += size

    def on_missing(self, sent_at: float, size: int) -> None:
        if self._count(sent_at, size):
            self._lost += 1
        elif not self.sampling and sent_at > self._ignored_until:
            self._begin_sample(sent_at)

    def _count(self, sent_at: float, size: int) -> bool:
        if self.sampling and sent_at - self._newest > _MAX_GAP:
            self.ignore_before(self._newest)
        if not self.sampling or sent_at < self._since:
            return False
        self._newest = max(self._newest, sent_at)
        self._packets += 1
        self._sent_bytes += size
        return True

    def judge(
        self, rate: RateController, sent_at: float, rtt: float, overall_loss: float, now: float
    ) -> None:
        """Look at the sample, after an ack's deliveries and losses have been counted.

        The ack's newest packet left at `sent_at`, and `rate` has already seen it.
        """
        if rate.is_over_target():
            self.ignore_before(sent_at)
            return
        downloading = rate.is_downloading(now)
        if self._first_ack_at == NEVER:  # the rate is that of the acks after this one
            self._first_ack_at = now
            self._of_download = downloading
            self._delivered_bytes = 0
        elif downloading and not self._of_download and not self._loss_before_cap:
            self._begin_sample(now)  # the rate before a download says nothing of the path
            return
        self._runs += self._lost > self._lost_when_judged
        self._lost_when_judged = self._lost
        span = self._newest - self._since
        if self._packets < _MIN_PACKETS or min(span, now - self._first_ack_at) < max(
            _MIN_SPAN, rtt / 2
        ):
            return
        loss = self._lost / self._packets
        # Loss at a rate that has just passed is more likely a burst. It must not wear the cap down.
        over_cap = self._sent_bytes > self._cap * span
        suspected = (over_cap if self.has_cap() else downloading) or now < self.expected_until
        usual = self.background if suspected else max(self.background, _BAD_RADIO)
        if self._loss_before_cap:
            if self._packets >= _VERDICT_PACKETS:
                self._give_verdict(loss, rtt, now)
        elif self._stands_out(loss, usual) and self._sent_bytes > _THIN_RATE * span:
            # Another flow overflows the queue now and then, so beside one it takes two samples.
            warned = now - self._warned_at <= _WARNING_ROUNDS * rtt + _MAX_GAP
            if rate.has_foreign_queue(now) and not warned:
                self._warned_at = now
                self._begin_sample(now + rtt / 2)
            elif self._confirm is None or self._confirm(loss, now):
                self._set_cap(loss, rtt, now)
            else:
                self.sampling = False
        elif self._packets >= (_MAX_PACKETS if loss < usual + _MIN_EXCESS else _DOUBTFUL_PACKETS):
            self.sampling = False
            if self._cap == NEVER and now >= self.expected_until:
                untried_limit = max(self.background, _BAD_RADIO)
                self.background += (min(loss, untried_limit) - self.background) / 4
            self.background = min(self.background, overall_loss + _MIN_EXCESS)

    def _stands_out(self, loss: float, usual: float) -> bool:
        if self._runs < _MIN_RUNS:
            return False
        # Losses that come in runs vary more by chance than independent ones.
        variance = max(usual, 0.02) * min(self._lost / self._runs, 4.0) / self._packets
        return loss > usual + max(_MIN_EXCESS, _DEVIATIONS * math.sqrt(variance))

    def _set_cap(self, loss: float, rtt: float, now: float) -> None:
        cap = max(_MARGIN * self._delivered_bytes / (now - self._first_ack_at), _THIN_RATE / 2)
        # A first cap may be far too low, so it rises quickly. One that repeats is the real limit.
        repeats = _REPEAT_WITHIN < cap / self._last_cap < 1 / _REPEAT_WITHIN
        self._cap = self._last_cap = cap
        self._capped_at = now
        self._step = max(_MIN_STEP, 2 * rtt, min(_STEP_BYTES / cap, _SLOW_LINE_STEP)) / (
            1 if repeats else 4
        )
        self._loss_before_cap = loss
        self._begin_sample(now + _PACER_BURST)

    def _give_verdict(self, loss: float, rtt: float, now: float) -> None:
        before, self._loss_before_cap = self._loss_before_cap, 0.0
        expected = now < self.expected_until
        too_high = loss > min(2 * before, _MAX_BACKGROUND)  # it came from a mix of good and bad
        if too_high or (expected and self._stands_out(loss, self.background)):
            self._set_cap(loss, rtt, now)
            return
        self.sampling = False
        if expected:
            return
        self.background = loss
        if loss > before / 2:
            self._cap = self._last_cap = NEVER
