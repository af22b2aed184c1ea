"""The receiving side of a lane: reassembly, duplicates, ordering and sequencing."""

from typing import Final, final

from tickwire_transports.channels.message import MAX_SPAN, MIN_FRAGMENT_SIZE, PLACEHOLDER, Message
from tickwire_transports.settings import RELIABLE, ChannelSpec
from tickwire_transports.wire import Malformed

_MAX_KEYS: Final = 8192


@final
class Reassembly:
    """A message whose fragments are arriving. It takes memory only as they do."""

    def __init__(self, message: Message, size: int, fragment_size: int, now: float) -> None:
        if fragment_size < MIN_FRAGMENT_SIZE or not size:
            raise Malformed("a fragment is too short")
        self.message = message
        self.size = size
        self.fragment_size = fragment_size
        self.received = 0
        self.started_at = now
        self._parts: list[bytes] = []
        self._out_of_order: dict[int, bytes] = {}

    def add(self, index: int, chunk: bytes) -> bool:
        """Returns whether the fragment is new. With the last one, `message` gets its data."""
        parts = self._parts
        out_of_order = self._out_of_order
        if index == len(parts):
            parts.append(chunk)
            while out_of_order and len(parts) in out_of_order:
                parts.append(out_of_order.pop(len(parts)))
        elif index < len(parts) or index in out_of_order:
            return False
        else:
            out_of_order[index] = chunk
        self.received += len(chunk)
        if self.received == self.size:
            head = self.message
            self.message = Message(head.channel, b"".join(parts), head.tag, head.key, head.receipt)
            self.message.lane = head.lane
        return True


@final
class RecvChannel:
    """Receives one reliable lane. It accepts each number once, and its credit bounds its memory."""

    def __init__(self, number: int, spec: ChannelSpec, credit: int) -> None:
        self.number = number
        self.reassemblies: dict[int, Reassembly] = {}
        # Cumulative costs: consumed <= arrived <= started <= credit.
        self.credit = credit
        self.started = 0  # messages of which any part has arrived, at their whole cost
        self.arrived = 0
        self.consumed = 0
        self.wanted = 0  # the largest WANT
        self.granted = 0  # the latest WANT that was granted
        self.extension = 0  # credit beyond the window
        self._ordered = spec.delivery == RELIABLE
        self._sequenced = spec.sequenced
        self._floor = 0  # every number below it has been accepted
        self._out_of_order: dict[int, Message] = {}
        self._newest: dict[int, int] = {}  # by key, the largest number above the floor

    def is_new(self, number: int) -> bool:
        if number == self._floor:
            return True
        if number >= self._floor + MAX_SPAN:
            raise Malformed("a message is too far ahead of one that has not come")
        return number > self._floor and number not in self._out_of_order

    def awaits_grant(self) -> bool:
        """Whether it has an extension that cannot be freed until the other end sends more."""
        return self.extension > 0 and (self.arrived < self.granted or len(self._out_of_order) > 0)

    def charge_credit(self, cost: int) -> None:
        self.started += cost
        if self.started > self.credit:
            raise Malformed("more was sent than there was credit for")

    def accept_run(self, first: int, count: int, cost: int) -> bool:
        """Accept `count` whole messages at once, if they are the very next and nothing is ahead."""
        if first != self._floor or self._out_of_order or self.reassemblies:
            return False
        self.charge_credit(cost)
        self.arrived += cost
        self._floor += count
        return True

    def accept(self, number: int, message: Message, inbox: list[Message]) -> bool:
        """Add to `inbox` what can now be delivered. False if this message is superseded."""
        out_of_order = self._out_of_order
        if number == self._floor and not out_of_order:
            self._floor += 1
            inbox.append(message)
            return True
        accepted = not self._sequenced or self._is_newest(number, message.key)
        if accepted and not self._ordered:
            inbox.append(message)
        out_of_order[number] = message if self._ordered else PLACEHOLDER
        while self._floor in out_of_order:
            waiting = out_of_order.pop(self._floor)
            self._floor += 1
            if self._ordered:
                inbox.append(waiting)
        if self._newest and (not out_of_order or len(self._newest) > 2 * len(out_of_order) + 64):
            self._newest = {key: at for key, at in self._newest.items() if at >= self._floor}
        return accepted

    def _is_newest(self, number: int, key: int) -> bool:
        if self._newest.get(key, -1) > number:
            return False
        self._newest[key] = number
        return True


@final
class Sequencer:
    """Accepts an unreliable message only if it is the newest so far with its key."""

    def __init__(self) -> None:
        self._newest: dict[int, int] = {}
        self._floor = -1  # taken as the newest number of any key that is not in `_newest`

    def accepts(self, number: int, key: int) -> bool:
        if number <= self._newest.get(key, self._floor):
            return False
        self._newest[key] = number
        if len(self._newest) > _MAX_KEYS:
            self._floor = sorted(self._newest.values())[_MAX_KEYS // 2]
            self._newest = {each: at for each, at in self._newest.items() if at > self._floor}
        return True
