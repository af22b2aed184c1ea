"""Everything but the player's own ship, drawn a little in the past and so between two snapshots.

Snapshots are stamped with the server's clock, and `Peer.remote_time` says what that clock reads
now. Motion is therefore even, however unevenly the snapshots come.
"""

import math
from collections import deque
from collections.abc import Sequence

import tickwire as tw

from .prediction import TELEPORT
from .protocol import Pose, Snapshot

CUSHION = 0.1  # three snapshots' worth, so that two in a row may be lost


class Timeline:
    def __init__(self, server: tw.Peer) -> None:
        self._server = server
        self._snapshots: deque[Snapshot] = deque(maxlen=64)
        self._delay = self._wanted_delay()

    def add(self, snapshot: Snapshot) -> None:
        """The channel is sequenced, so each one is newer than the last."""
        self._snapshots.append(snapshot)
        self._delay += (self._wanted_delay() - self._delay) * 0.05

    def moment(self) -> float:
        """The time on the server's clock to draw."""
        return self._server.remote_time() - self._delay

    def sample(self) -> tuple[list[Pose], list[Pose]]:
        """The ships and the bullets at that moment. If snapshots stop coming, they stand still."""
        moment, snapshots = self.moment(), self._snapshots
        while len(snapshots) > 1 and snapshots[1].time <= moment:
            snapshots.popleft()
        if not snapshots:
            return [], []
        old = snapshots[0]
        if len(snapshots) == 1 or moment <= old.time:
            return list(old.ships), list(old.bullets)
        new = snapshots[1]
        share = (moment - old.time) / (new.time - old.time)
        return _blend(old.ships, new.ships, share), _blend(old.bullets, new.bullets, share)

    def _wanted_delay(self) -> float:
        stats = self._server.stats  # a snapshot is half a round trip old when it arrives
        return stats.rtt / 2 + stats.jitter + CUSHION


def _blend(old: Sequence[Pose], new: Sequence[Pose], share: float) -> list[Pose]:
    later = {pose.id: pose for pose in new}
    poses = []
    for a in old:
        b = later.get(a.id, a)
        if math.hypot(b.x - a.x, b.y - a.y) > TELEPORT:
            b = a
        x, y = a.x + (b.x - a.x) * share, a.y + (b.y - a.y) * share
        degrees = a.degrees + math.remainder(b.degrees - a.degrees, 360) * share
        poses.append(Pose(a.id, a.colour, round(x), round(y), round(degrees), a.health))
    return poses
