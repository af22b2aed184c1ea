"""Finds out how much queue an endpoint's connections have in common, and which have none of it.

A queue at the endpoint's own uplink delays every peer, and a queue on one player's line delays only
that player. So the shared delay is the *least* that the peers show, and one peer alone shows none.
RFC 8382 groups flows by the shape of their delay; here only one group matters.

A peer on the host's LAN never crosses the uplink, and would hide its queue. When most peers are
delayed, those that are not are set `outside`, until they are delayed too.
"""

from typing import Final, final

from tickwire_transports.wire import NEVER

_FRESH: Final = 1.5  # a sample counts this long; keep-alives come more often
_DELAYED: Final = 0.03
_REVIEW_EVERY: Final = 0.25


@final
class PathSignals:
    """What one connection's path has shown lately."""

    def __init__(self) -> None:
        self.queue = 0.0
        self.noise = 0.0  # which has been taken off `queue`
        self.sampled_at = -NEVER
        self.loss = 0.0  # of about the last 16 packets
        self.overflow = 0.0  # the part of that which the path would not have lost anyway
        self.delivery_rate = 0.0
        self.outside = False


@final
class BottleneckDetector:
    def __init__(self) -> None:
        self.paths: dict[PathSignals, None] = {}
        self._latest = PathSignals()  # the last two different paths that gave a sample
        self._other = PathSignals()
        self._review_at = 0.0

    def shared_delay(self, path: PathSignals, queue: float, now: float) -> float:
        """Take a sample of one path. Returns as much of it as a second path confirms."""
        path.queue = queue
        path.sampled_at = now
        if queue > _DELAYED and now >= self._review_at:
            self._review(now)
        if path.outside:
            if queue < _DELAYED / 2:
                return 0.0
            path.outside = False
        if path is not self._latest:
            self._latest, self._other = path, self._latest
        other = self._other
        return min(queue, other.queue) if now - other.sampled_at < _FRESH else 0.0

    def shares_loss(self, loss: float, now: float) -> bool:
        """Whether most paths, and at least two, have much of the `loss` that they have together.

        They do not if a third of the traffic is on paths that lose next to nothing.
        """
        fresh = [path for path in self.paths if now - path.sampled_at < _FRESH and not path.outside]
        lossy = [path for path in fresh if path.loss > loss / 3]
        total = sum([path.delivery_rate for path in fresh])
        spared = sum([path.delivery_rate for path in fresh if path.loss < loss / 20])
        return len(lossy) >= 2 and 2 * len(lossy) > len(fresh) and 3 * spared <= total

    def _review(self, now: float) -> None:
        self._review_at = now + _REVIEW_EVERY
        fresh = [path for path in self.paths if now - path.sampled_at < _FRESH]
        delayed = [path.queue for path in fresh if path.queue > _DELAYED]
        if len(delayed) >= 2 and 2 * len(delayed) >= len(fresh):
            for path in fresh:
                path.outside = path.queue < _DELAYED / 4
