"""One host and its players: the host's line, and what the game sends over it."""

from dataclasses import dataclass, replace

import tickwire as tw

KBIT = 1000 / 8  # in bytes a second
MBIT = 1000 * KBIT
PACKET = 1200
WIRE_OVERHEAD = 40  # about what a small message costs beyond its own bytes


@dataclass(frozen=True)
class Line:
    """The host's line. Only its uplink is a bottleneck, unless `back` is given."""

    rate: float
    rtt: float = 0.04
    queue: float | None = None  # seconds; None is deep (2 s)
    loss: float = 0.0
    burst: float = 1.0
    jitter: float = 0.0
    reorder: float = 0.0
    least_packets: int = 4  # that the queue holds, however short it is in seconds
    back: float | None = None  # the rate towards the host
    bucket: int | None = None  # if set, a policer with this bucket takes the place of the queue

    def uplink(self) -> tw.Link:
        if self.bucket is not None:
            return replace(self._noise(), police=(self.rate, self.bucket))
        packets = None
        if self.queue is not None:
            packets = max(self.least_packets, round(self.queue * self.rate / PACKET))
        return replace(self._noise(), bandwidth=self.rate, max_packets=packets)

    def downlink(self) -> tw.Link:
        return replace(self._noise(), bandwidth=self.back)

    def _noise(self) -> tw.Link:
        return tw.Link(
            latency=self.rtt / 2,
            jitter=self.jitter,
            loss=self.loss,
            burst=self.burst,
            reorder=self.reorder,
        )


@dataclass(frozen=True)
class Scenario:
    """Rates of traffic are for all players together, in bytes a second.

    The first `players` get the state and the small reliable messages. Each of `downloaders` more
    gets bulk, or with `shared_download` the players do. Downloads go on to the end, unless they
    have a `download_size`.
    """

    line: Line
    players: int = 1
    state: float = 0.0
    state_size: int = 1000
    keys: int = 0  # of each player's state; 0 sends it with no key
    reliable: float = 0.0
    downloaders: int = 0
    shared_download: bool = False
    download_size: int | None = None
    stagger: float = 0.0  # between the starts of the downloads
    later: Line | None = None  # the line from a third of the way through
    rival: bool = False  # a loss-based flow shares the line
    seconds: float = 15.0
    settle: float = 3.0  # not measured: at the start, and after a change of line
    frame: float = 1 / 60
    transport: str = "rudp"
    config: tw.Config | None = None
    seed: int = 0

    @property
    def measured_line(self) -> Line:
        return self.later or self.line

    @property
    def measured_from(self) -> float:
        return self.settle + (self.seconds / 3 if self.later else 0.0)
