"""`MessageType.max_rate`, for one peer.

A reliable message over the rate is held, undecoded and still counted against the receive buffer,
as is whatever must stay behind it in its channel. The sender knows the rate too, so it can tell how
many of its messages are being held, and refuses more once they would fill the channel's capacity.
"""

from collections import deque

from tickwire._schema.codec import REPLY, Codec
from tickwire_transports.channels.message import BULK, Message
from tickwire_transports.settings import RELIABLE_UNORDERED, UNRELIABLE
from tickwire_transports.wire import NEVER


class Rates:
    def __init__(self, codec: Codec) -> None:
        self.held: dict[tuple[int, int], deque[Message]] = {}
        self._codec = codec
        self._full_at: dict[int, float] = {}  # by kind, when its burst will be whole again
        self._full_there_at: dict[int, float] = {}  # the same at the other end, for what is sent

    def backed_up(self, message: Message, capacity: int, now: float) -> bool:
        """Whether the other end holds `capacity` messages of this one's kind."""
        interval = self._interval(message)
        ahead = self._full_there_at.get(message.tag >> 2, now) - now
        return interval > 0 and ahead >= max(0.0, 1.0 - interval) + capacity * interval + 1e-9

    def note_sent(self, message: Message, now: float) -> None:
        self._book(self._full_there_at, message, now)

    def passes(self, message: Message, now: float) -> bool | None:
        """True to deliver it now, False to drop it, or None if it is now held."""
        if message.tag & 3 >= REPLY:  # this end asked for it
            return True
        channel = message.lane % BULK
        delivery = self._codec.deliveries[channel]
        line = (channel, message.tag >> 2 if delivery == RELIABLE_UNORDERED else -1)
        if line not in self.held and self._spend(message, now):
            return True
        if delivery >= UNRELIABLE:
            return False
        self.held.setdefault(line, deque()).append(message)
        return None

    def release(self, now: float) -> Message | None:
        """A held message whose turn has come."""
        for line, waiting in self.held.items():
            if self._spend(waiting[0], now):
                message = waiting.popleft()
                if not waiting:
                    del self.held[line]
                return message
        return None

    def next_release(self) -> float:
        return min((self._due(waiting[0]) for waiting in self.held.values()), default=NEVER)

    def _interval(self, message: Message) -> float:
        kind = self._codec.kind(message.tag)
        limited = kind is not None and kind.max_rate and message.tag & 3 < REPLY
        return 1 / kind.max_rate if kind is not None and limited else 0.0

    def _due(self, message: Message) -> float:
        interval = self._interval(message)
        if not interval:
            return -NEVER
        return self._full_at.get(message.tag >> 2, -NEVER) - max(0.0, 1.0 - interval) - 1e-9

    def _spend(self, message: Message, now: float) -> bool:
        if now < self._due(message):
            return False
        self._book(self._full_at, message, now)
        return True

    def _book(self, full_at: dict[int, float], message: Message, now: float) -> None:
        interval = self._interval(message)
        if interval:
            kind = message.tag >> 2
            full_at[kind] = max(now, full_at.get(kind, now)) + interval
