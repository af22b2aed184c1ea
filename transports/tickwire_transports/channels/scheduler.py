"""Which lane goes next: higher priority first, equals in turn, and nobody passed over for long."""

from typing import Final, final

from tickwire_transports.channels.lane import Lane
from tickwire_transports.channels.pieces import Batch

_PATIENCE: Final = 8  # packets that may leave without a waiting lane before it leads one


@final
class Scheduler:
    def __init__(self) -> None:
        self.lanes: list[Lane] = []  # those with something to send, in the order of their turn

    def add(self, lane: Lane) -> None:
        """Put `lane` behind its equals."""
        lane.scheduled = True
        lanes = self.lanes
        place = len(lanes)
        while place and lanes[place - 1].spec.priority < lane.spec.priority:
            place -= 1
        if place == len(lanes):
            lanes.append(lane)
        else:
            lanes.insert(place, lane)

    def fill(self, batch: Batch) -> None:
        lanes = self.lanes
        if len(lanes) == 1:
            only = lanes[0]
            if only.ready():
                only.fill(batch)
            if not only.ready():
                only.scheduled = False
                self.lanes = []
        elif lanes:
            self._share(batch, lanes)

    def _share(self, batch: Batch, lanes: list[Lane]) -> None:
        leader = lanes[0]
        for lane in lanes:
            if lane.passed_over >= _PATIENCE and lane.passed_over > leader.passed_over:
                leader = lane
        self.lanes = []
        _offer(leader, batch)
        for lane in lanes:
            if lane is not leader:
                _offer(lane, batch)
                self._requeue(lane)
        self._requeue(leader)

    def _requeue(self, lane: Lane) -> None:
        lane.scheduled = False
        if lane.ready():
            self.add(lane)


@final
class Turns:
    """The same rule between two schedulers, whose lanes cannot share a packet."""

    def __init__(self) -> None:
        self._turn = 0

    def share(self, first: Scheduler, second: Scheduler, packets: int) -> int:
        """How many of the next `packets` are for `first`."""
        if not second.lanes:
            return packets
        lead = first.lanes[0].spec.priority - second.lanes[0].spec.priority if first.lanes else 0
        cycle = _PATIENCE + 1 if lead else 2
        rare = (self._turn + packets) // cycle - self._turn // cycle
        self._turn += packets
        return packets - rare if lead > 0 else rare


def _offer(lane: Lane, batch: Batch) -> None:
    room = batch.room
    if lane.ready():
        lane.fill(batch)
    lane.passed_over = lane.passed_over + 1 if batch.room == room else 0
