"""The sending side of an unreliable lane. Nothing is kept once it is sent.

Usually a flush's messages all leave at once, and none of the rest of this applies. Those that the
path holds back are stamped with the time, which also tells one flush's messages from another's.

- A message that has waited for the channel's `max_age` is dropped.
- On a sequenced lane, a keyed message takes the place of the one that it replaces, so keys take
  turns. Under DROP_OLDEST, unkeyed messages give way to a later flush's once the path has shown
  that it has no room. A flush that has begun to leave is finished, so each arrives whole.
"""

from typing import Final, final

from tickwire_transports.channels.lane import Lane
from tickwire_transports.channels.message import NO_KEY, Message
from tickwire_transports.channels.receipts import Receipts
from tickwire_transports.channels.send_buffer import SendBuffer
from tickwire_transports.channels.sent_frames import PacketBuilder
from tickwire_transports.counters import Counters
from tickwire_transports.settings import DROP_OLDEST, UNLIMITED, ChannelSpec
from tickwire_transports.wire import NEVER

_SAME_FLUSH: Final = 0.003  # the service thread may send in the middle of a game's frame


@final
class UnreliableLane(Lane):
    """A *position* is `trimmed` plus an index in `queue`."""

    def __init__(
        self,
        number: int,
        spec: ChannelSpec,
        buffer: SendBuffer,
        receipts: Receipts,
        counters: Counters,
    ) -> None:
        super().__init__(number, spec, buffer, receipts, counters)
        self._stamps: dict[int, float] = {}  # by position, since when it has been held back
        self._oldest = NEVER  # no stamp is older
        self._newest = -NEVER
        self._stamped_from = 0  # the position of the head, when stamps were last given
        self._stamped_to = 0  # every position from here on is of a later flush
        self._replaced: list[int] = []  # positions whose message is newer than their stamp
        self._leaving = -NEVER  # the stamp of the flush that has begun to leave

    def ready(self) -> bool:
        return self.buffered > 0

    def fill(self, builder: PacketBuilder) -> None:
        frame = self.take_packed(builder, UNLIMITED) if self.packed else None
        if frame is None and self.fragmenter is None and not self.start_fragmenting(builder):
            frame = self.take_queued(builder, UNLIMITED, UNLIMITED)
        if frame is not None:
            self.release_frame(frame)
            builder.add(frame)
        fragmenter = self.fragmenter
        if fragmenter is None:
            return
        fragment = self.next_fragment(fragmenter, builder)
        if fragment is None:
            return
        if fragmenter.message.receipt:
            fragment.receipts = [fragmenter.message.receipt]
        if self.fragmenter is None:
            self.release(fragmenter.message)
        fragment.fragmenter = None
        builder.add(fragment)

    def handle_replaced(self, position: int) -> None:
        if position in self._stamps:
            del self._stamps[position]
            self._replaced.append(position)

    def drop_oldest(self) -> bool:
        """Drop the oldest message that has not begun to leave, if there is one."""
        self.unpack()
        if self.head == len(self.queue):
            return False
        self.drop(self.pop())
        return True

    def drop_stale(self, now: float, patience: float) -> None:
        """Call it before sending. A flush gives way if it has waited for more than `patience`."""
        if self.packed and self._oldest == NEVER:
            self._stamped_from = self._stamped_to = self.trimmed  # nothing has been held back
            return
        max_age = self.spec.max_age
        fragmenter = self.fragmenter
        if fragmenter is not None and fragmenter.progressed_at + max_age <= now:
            self.fragmenter = None
            self.drop(fragmenter.message)
        self._forget_sent()
        if not self._stamps:
            self._oldest = NEVER
        elif self._oldest + patience < now and self._is_superseded(now, patience):
            self._drop_stamped(now, True)
        elif self._oldest + max_age <= now:
            if self.spec.sequenced:
                self._drop_stamped(now, False)
            else:
                self._drop_expired_head(now)

    def stamp_held_back(self, now: float) -> float:
        """Call it after sending, if any are left. Returns when `drop_stale` is next needed."""
        self.unpack()
        head = self.trimmed + self.head
        end = self.trimmed + len(self.queue)
        stamp = self._newest if now - self._newest < _SAME_FLUSH else now
        if head > self._stamped_to:
            self._leaving = stamp
        elif head - 1 in self._stamps:
            self._leaving = self._stamps[head - 1]
        self._forget_sent()
        if end > self._stamped_to or self._replaced:
            for position in [*self._replaced, *range(self._stamped_to, end)]:
                if position >= head:
                    self._stamps[position] = stamp
            self._replaced = []
            self._stamped_to = end
            self._newest = stamp
            self._oldest = min(self._oldest, stamp)
        fragmenter = self.fragmenter
        oldest = self._oldest if fragmenter is None else min(self._oldest, fragmenter.progressed_at)
        return oldest + self.spec.max_age

    def _forget_sent(self) -> None:
        head = self.trimmed + self.head
        if self._stamps:
            for position in range(self._stamped_from, min(head, self._stamped_to)):
                self._stamps.pop(position, None)
        self._stamped_from = head
        self._stamped_to = max(self._stamped_to, head)

    def _is_superseded(self, now: float, patience: float) -> bool:
        """Whether a new flush has unkeyed messages, while an earlier one's are still waiting."""
        if not self.spec.sequenced or self.spec.overflow != DROP_OLDEST:
            return False
        if now - self._newest < _SAME_FLUSH:
            return False
        first_new = self._stamped_to - self.trimmed
        if all(message.key != NO_KEY for message in self.queue[first_new:]):
            return False
        for index in range(self.head, first_new):
            stamp = self._stamps.get(self.trimmed + index, now)
            if self.queue[index].key == NO_KEY and stamp != self._leaving:
                return stamp + patience < now
        return False

    def _drop_expired_head(self, now: float) -> None:
        """Where nothing is replaced, the oldest messages are at the head."""
        while self._stamps.get(self.trimmed + self.head, NEVER) + self.spec.max_age <= now:
            self.drop_oldest()
        self._forget_sent()
        self._oldest = self._stamps.get(self.trimmed + self.head, NEVER)

    def _drop_stamped(self, now: float, superseded: bool) -> None:
        """Drop what has expired and, if `superseded`, each unkeyed message that was held back.

        The new flush's unkeyed messages take the place of the first of those. At the back of the
        queue they would starve, as keyed messages keep their places. But they never pass an older
        unkeyed message, which would then be numbered, and delivered, as the newer one.
        """
        first_new = self._stamped_to - self.trimmed
        new = self.queue[first_new:]
        kept: list[Message] = []
        stamps: list[float] = []
        place = -1  # in `kept`, for the new unkeyed messages, once an old one has given way
        for index in range(self.head, first_new):
            message = self.queue[index]
            stamp = self._stamps.get(self.trimmed + index, now)
            if superseded and message.key == NO_KEY and stamp != self._leaving:
                self.drop(message)
                if place < 0:
                    place = len(kept)
            elif stamp + self.spec.max_age <= now:
                self.drop(message)
            else:
                kept.append(message)
                stamps.append(stamp)
                if place >= 0 and message.key == NO_KEY:
                    place = len(kept)
        if place >= 0:
            unkeyed = [each for each in new if each.key == NO_KEY]
            new = [each for each in new if each.key != NO_KEY]
            kept[place:place] = unkeyed
            stamps[place:place] = [now] * len(unkeyed)
            self._newest = now
        self.replace_queue(kept + new)
        self._stamps = dict(enumerate(stamps, self.trimmed))
        self._stamped_to = self.trimmed + len(kept)
        self._replaced = []
        self._oldest = min(stamps, default=NEVER)
