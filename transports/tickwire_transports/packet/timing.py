"""Estimates of the round trip and of the other end's clock."""

from typing import Final, final

from tickwire_transports.packet.acks import MAX_ACK_DELAY
from tickwire_transports.wire import NEVER

_INITIAL_RTT: Final = 0.1
_MIN_RTT_SAMPLE: Final = 2e-5
_GRANULARITY: Final = 0.002
_POLL_INTERVAL: Final = 0.02  # a game may read its socket only once a frame
_MAX_COUNTED_ACK_DELAY: Final = 0.25
_CLOCK_SAMPLES: Final = 8
_CLOCK_SLACK: Final = 0.02  # Windows' clock may tick only every 16 ms


@final
class RttEstimator:
    """The estimator of RFC 9002 section 5, except that the ack delay is always subtracted."""

    def __init__(self) -> None:
        self.smoothed = _INITIAL_RTT
        self.rttvar = _INITIAL_RTT / 2
        self.latest = _INITIAL_RTT
        self.measured = False
        self.elapsed = NEVER  # of the latest sample, with its ack delay
        self._peak_ack_delay = 0.0  # decays with each sample; stands in for max_ack_delay

    def sample(self, elapsed: float, ack_delay: float) -> None:
        self.elapsed = elapsed
        if self.measured and elapsed < ack_delay - _CLOCK_SLACK:
            return  # impossible, unless this end's clock stood still while the machine slept
        rtt = self.latest = max(elapsed - ack_delay, _MIN_RTT_SAMPLE)
        self._peak_ack_delay = max(
            min(min(ack_delay, elapsed), _MAX_COUNTED_ACK_DELAY), self._peak_ack_delay * 0.95
        )
        if self.measured:
            self.rttvar += (abs(rtt - self.smoothed) - self.rttvar) / 4
            self.smoothed += (rtt - self.smoothed) / 8
        else:
            self.measured = True
            self.smoothed = rtt
            self.rttvar = rtt / 2

    def expected_ack_time(self) -> float:
        """How long an urgent packet's ack usually takes at most. Much shorter than the PTO."""
        return self.smoothed + max(2 * self.rttvar, _GRANULARITY) + self._peak_ack_delay

    def pto(self, urgent: bool) -> float:
        """The probe timeout (RFC 9002 section 6.2.1). An `urgent` packet's ack is not delayed."""
        ack_delay = max(
            self._peak_ack_delay * 1.25,
            _POLL_INTERVAL if urgent else _POLL_INTERVAL + MAX_ACK_DELAY,
        )
        return self.smoothed + max(4 * self.rttvar, _GRANULARITY) + ack_delay


@final
class RemoteClock:
    """The other end's clock, which never runs backwards.

    Delay can only make a timestamp look older, so the largest recent offset is the best estimate.
    The offset really falls if the other clock stops while its machine sleeps. That shows because a
    timestamp cannot be older than a packet of ours that was acknowledged before it.
    """

    def __init__(self) -> None:
        self._offsets: list[float] = []
        self._offset = 0.0
        self._latest = -NEVER

    def sample(self, remote: float, arrived: float, not_before: float = -NEVER) -> None:
        """The other clock read `remote` at some time from `not_before` to `arrived`."""
        highest = remote - not_before + _CLOCK_SLACK
        if self._offset > highest:
            self._offsets.clear()
        self._offsets.append(remote - arrived)
        if len(self._offsets) > _CLOCK_SAMPLES:
            del self._offsets[0]
        self._offset = max(self._offsets)

    def read(self, now: float, one_way: float) -> float:
        self._latest = max(self._latest, now + self._offset + one_way)
        return self._latest
