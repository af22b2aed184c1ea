"""Which lane fills a packet first: strict priority, round robin among equals, no starvation."""

from typing import Final, final

from tickwire_transports.channels.lane import Lane
from tickwire_transports.channels.sent_frames import PacketBuilder

WANTS_BULK: Final = 1
WANTS_INTERACTIVE: Final = 2

_MAX_SKIPS: Final = 8  # a lane that has missed this many packets in a row goes first in the next


@final
class Scheduler:
    def __init__(self) -> None:
        self.lanes: list[Lane] = []  # those with something to send, in the order of their turn

    def add(self, lane: Lane) -> None:
        """Put `lane` last among the lanes of its priority."""
        lane.scheduled = True
        lanes = self.lanes
        index = len(lanes)
        while index and lanes[index - 1].spec.priority < lane.spec.priority:
            index -= 1
        if index == len(lanes):
            lanes.append(lane)
        else:
            lanes.insert(index, lane)

    def demand(self, other: "Scheduler | None") -> int:
        """What is waiting: `WANTS_BULK`, `WANTS_INTERACTIVE`, both flags, or 0.

        A lane that ranks below another waiting lane, here or in `other`, counts as bulk.
        """
        lanes = self.lanes
        if not lanes:
            return 0
        top = lanes[0].spec.priority
        if other is not None and other.lanes:
            top = max(top, other.lanes[0].spec.priority)
        demand = 0
        for lane in lanes:
            demand |= WANTS_BULK if lane.bulk or lane.spec.priority < top else WANTS_INTERACTIVE
        return demand

    def fill(self, builder: PacketBuilder) -> None:
        """Offer the packet to every lane. The one that led goes to the back of its priority."""
        lanes = self.lanes
        if not lanes:
            return
        leader = lanes[0]
        for lane in lanes:
            if lane.skipped >= _MAX_SKIPS and lane.skipped > leader.skipped:
                leader = lane
        remaining = _offer(leader, builder)
        for lane in lanes:
            if lane is not leader:
                remaining += _offer(lane, builder)
        if not remaining:
            lanes.clear()
        elif len(lanes) > 1:
            self.lanes = [lane for lane in lanes if lane.scheduled and lane is not leader]
            if leader.scheduled:
                self.add(leader)


@final
class BurstSplitter:
    """Divides a burst between two schedulers whose lanes cannot share a packet.

    At equal priority they alternate. Otherwise the lower gets one packet in `_MAX_SKIPS` + 1.
    """

    def __init__(self) -> None:
        self._turn = 0

    def share(self, first: Scheduler, second: Scheduler, packets: int) -> int:
        """How many of the next `packets` are for `first`."""
        if not second.lanes:
            return packets
        lead = first.lanes[0].spec.priority - second.lanes[0].spec.priority if first.lanes else 0
        cycle = _MAX_SKIPS + 1 if lead else 2
        minority = (self._turn + packets) // cycle - self._turn // cycle
        self._turn += packets
        return packets - minority if lead > 0 else minority


def _offer(lane: Lane, builder: PacketBuilder) -> int:
    """Let the lane add to the packet. Returns 1 if it has more to send, and otherwise 0."""
    if lane.bulk and not builder.with_bulk:
        return 1
    room = builder.room
    if lane.ready():
        lane.fill(builder)
    lane.skipped = lane.skipped + 1 if builder.room == room else 0
    lane.scheduled = lane.ready()
    return 1 if lane.scheduled else 0
