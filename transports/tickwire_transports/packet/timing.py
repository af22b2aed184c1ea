"""Estimates of the round trip and of the other end's clock."""

from typing import Final, final

from tickwire_transports.packet.acks import MAX_ACK_DELAY
from tickwire_transports.wire import NEVER

_INITIAL_RTT: Final = 0.1
_MIN_RTT_SAMPLE: Final = 2e-5
_GRANULARITY: Final = 0.002
_POLL_INTERVAL: Final = 0.02  # the other end may be that long in getting round to its socket
_MAX_COUNTED_ACK_DELAY: Final = 0.25
_CLOCK_SAMPLES: Final = 8


@final
class RttEstimator:
    """As in RFC 9002, but net of the time that the other end held the ack."""

    def __init__(self) -> None:
        self.smoothed = _INITIAL_RTT
        self.rttvar = _INITIAL_RTT / 2
        self.latest = _INITIAL_RTT
        self.measured = False
        self._peak_ack_delay = 0.0  # the recent peak

    def sample(self, elapsed: float, ack_delay: float) -> None:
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

    def pto(self, urgent: bool) -> float:
        """When an ack is overdue, for packets that did or did not ask for a prompt one."""
        ack_delay = max(
            self._peak_ack_delay * 1.25,
            _POLL_INTERVAL if urgent else _POLL_INTERVAL + MAX_ACK_DELAY,
        )
        return self.smoothed + max(4 * self.rttvar, _GRANULARITY) + ack_delay


@final
class RemoteClock:
    """Delay only ever makes a timestamp look older, so the freshest of the last few is best."""

    def __init__(self) -> None:
        self._offsets: list[float] = []
        self._offset = 0.0
        self._latest = -NEVER

    def sample(self, remote: float, arrived: float) -> None:
        self._offsets.append(remote - arrived)
        if len(self._offsets) > _CLOCK_SAMPLES:
            del self._offsets[0]
        self._offset = max(self._offsets)

    def read(self, now: float, one_way: float) -> float:
        self._latest = max(self._latest, now + self._offset + one_way)
        return self._latest
