"""The paths that the soak runs over, and the disruptions that players meet on them."""

from typing import NamedTuple

from tickwire import Link


class Profile(NamedTuple):
    link: Link
    outage: float = 0.0  # the longest time for which a player goes offline
    moves: bool = False  # players change address
    pause: float = 0.0  # the longest time for which a player's game does not poll
    packet_budget: int = 1200  # on RUDP; QUIC needs 1,200
    cramped: bool = False  # the endpoints' `total_buffer` is less than what the players queue
    sessions: bool = False  # a chain of session hosts runs over it too
    codes: bool = False  # on RUDP, some players join by the server's code, from behind a NAT

    @property
    def healthy(self) -> bool:
        """Whether even unreliable messages and close packets must all arrive."""
        link = self.link
        troubled = link.loss or link.bandwidth or link.max_packets or link.latency > 0.05
        return not (troubled or self.outage or self.moves or self.cramped or self.codes)


PROFILES = {
    "perfect": Profile(Link()),
    "lan": Profile(Link(latency=0.0005, jitter=0.0002), sessions=True),
    "fibre": Profile(Link(latency=0.008, jitter=0.001, loss=0.001), codes=True),
    "cable": Profile(Link(latency=0.02, jitter=0.004, loss=0.005, bandwidth=2e6), sessions=True),
    "dsl": Profile(Link(latency=0.03, loss=0.01, bandwidth=120e3, max_packets=40)),
    "bufferbloat": Profile(Link(latency=0.02, bandwidth=60e3)),
    "shallow-queue": Profile(Link(latency=0.04, bandwidth=250e3, max_packets=6)),
    "wifi": Profile(Link(latency=0.006, jitter=0.006, loss=0.03, burst=3), codes=True),
    "crowded-wifi": Profile(Link(latency=0.03, jitter=0.03, loss=0.12, burst=5, duplicate=0.02)),
    "mobile": Profile(
        Link(latency=0.05, jitter=0.025, loss=0.02, reorder=0.02), moves=True, codes=True
    ),
    "train": Profile(Link(latency=0.08, jitter=0.05, loss=0.05, burst=4), outage=8, moves=True),
    "ocean": Profile(Link(latency=0.15, jitter=0.005, loss=0.01)),
    "satellite": Profile(Link(latency=0.3, jitter=0.02, loss=0.02, bandwidth=500e3), outage=2),
    "one-second": Profile(Link(latency=1.0)),
    "one-second-lossy": Profile(Link(latency=1.0, jitter=0.1, loss=0.1)),
    "loss-10": Profile(Link(latency=0.04, loss=0.1)),
    "loss-25": Profile(Link(latency=0.04, loss=0.25)),
    "bursts": Profile(Link(latency=0.04, loss=0.15, burst=6)),
    "duplicates": Profile(Link(latency=0.02, jitter=0.01, duplicate=0.25)),
    "reordering": Profile(Link(latency=0.05, reorder=0.3)),
    "small-packets": Profile(Link(latency=0.02, loss=0.03, mtu=1200), packet_budget=300),
    "outages": Profile(Link(latency=0.02), outage=10, codes=True),
    "roaming": Profile(Link(latency=0.03, reorder=0.1, duplicate=0.1), moves=True),
    "long-frames": Profile(Link(latency=0.02, loss=0.02), pause=4, codes=True),
    "full-buffers": Profile(Link(latency=0.04, loss=0.02, bandwidth=400e3), pause=1, cramped=True),
    "everything": Profile(
        Link(latency=0.1, jitter=0.05, loss=0.25, burst=2, duplicate=0.25, reorder=0.3),
        outage=4,
        moves=True,
        pause=1,
    ),
    "everything-far": Profile(Link(latency=1.0, loss=0.25, duplicate=0.25, reorder=0.3)),
}
