"""`MessageType.max_rate`, for one peer.

A reliable message over the rate is held, undecoded and still counted against the receive buffer,
which is what slows its sender. Whatever must stay behind it in its channel is held too.
"""

from collections import deque

from tickwire._codec import REPLY, Codec
from tickwire_transports.channels.message import BULK, Message
from tickwire_transports.settings import RELIABLE_UNORDERED, UNRELIABLE
from tickwire_transports.wire import NEVER


class Rates:
    def __init__(self, codec: Codec) -> None:
        self.held: dict[tuple[int, int], deque[Message]] = {}
        self._codec = codec
        self._full_at: dict[int, float] = {}  # by kind, when its burst will be whole again

    def passes(self, message: Message, now: float) -> bool | None:
        """True to deliver it now, False to drop it, or None if it is now held."""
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
        interval = self._interval(message)
        if interval:
            kind = message.tag >> 2
            self._full_at[kind] = max(now, self._full_at.get(kind, now)) + interval
        return True
