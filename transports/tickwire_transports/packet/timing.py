"""Estimates of the round trip and of the other end's clock."""

from typing import Final, final

from tickwire_transports.packet.acks import MAX_HOLD
from tickwire_transports.wire import NEVER

_INITIAL_RTT: Final = 0.1
_SHORTEST_RTT: Final = 2e-5
_GRANULARITY: Final = 0.002
_A_FRAME: Final = 0.02  # the other end may be that long in getting round to its socket
_LONGEST_HOLD: Final = 0.25
_CLOCK_SAMPLES: Final = 8


@final
class RoundTrip:
    """As in RFC 9002, but net of the time that the other end held the ack."""

    def __init__(self) -> None:
        self.smoothed = _INITIAL_RTT
        self.variation = _INITIAL_RTT / 2
        self.latest = _INITIAL_RTT
        self.measured = False
        self._hold = 0.0  # the recent peak

    def sample(self, elapsed: float, held: float) -> None:
        rtt = self.latest = max(elapsed - held, _SHORTEST_RTT)
        self._hold = max(min(min(held, elapsed), _LONGEST_HOLD), self._hold * 0.95)
        if self.measured:
            self.variation += (abs(rtt - self.smoothed) - self.variation) / 4
            self.smoothed += (rtt - self.smoothed) / 8
        else:
            self.measured = True
            self.smoothed = rtt
            self.variation = rtt / 2

    def timeout(self, urgent: bool) -> float:
        """When an ack is overdue, for packets that did or did not ask for a prompt one."""
        hold = max(self._hold * 1.25, _A_FRAME if urgent else _A_FRAME + MAX_HOLD)
        return self.smoothed + max(4 * self.variation, _GRANULARITY) + hold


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
