"""`MessageType.max_rate` for one peer: a token bucket for each type, with a second's burst.

A reliable message over the rate is deferred. It stays undecoded and still counts against the
receive buffer, and so does whatever must stay behind it in its channel. The sender runs the same
buckets, so it can tell how many of its messages are deferred, and refuses more once they would
fill the channel's capacity.
"""

from collections import deque

from tickwire._schema.codec import Codec, is_answer, type_of
from tickwire_transports import NEVER, RELIABLE_UNORDERED, UNRELIABLE, Message

_BURST = 1.0  # seconds of the rate
_ROUNDING = 1e-9
_ANY_TYPE = -1


class _Buckets:
    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self._full_at: dict[int, float] = {}  # by type, when its bucket will be full again

    def interval(self, message: Message) -> float:
        """The seconds that the message costs, or 0 if it has no limit."""
        declared = self._codec.declared_type(message.tag)
        if declared is None or not declared.max_rate or is_answer(message.tag):
            return 0.0
        return 1 / declared.max_rate

    def due(self, message: Message) -> float:
        """When the message's bucket has a token for it."""
        interval = self.interval(message)
        if not interval:
            return -NEVER
        return self._full_at.get(type_of(message.tag), -NEVER) - max(0.0, _BURST - interval)

    def spend(self, message: Message, now: float) -> None:
        interval = self.interval(message)
        if interval:
            number = type_of(message.tag)
            self._full_at[number] = max(now, self._full_at.get(number, now)) + interval


class SendRates(_Buckets):
    """This end's copy of the other end's buckets."""

    def is_backed_up(self, message: Message, capacity: int, now: float) -> bool:
        """Whether the other end has deferred `capacity` messages of this one's type."""
        return self.due(message) - now >= capacity * self.interval(message) + _ROUNDING


class ReceiveRates(_Buckets):
    def __init__(self, codec: Codec) -> None:
        super().__init__(codec)
        # By channel. On an unordered channel, each type has a queue of its own.
        self.deferred: dict[tuple[int, int], deque[Message]] = {}

    def admit(self, message: Message, now: float) -> bool | None:
        """True to deliver it now, False to drop it, or None if it has been deferred."""
        if is_answer(message.tag):  # this end asked for it
            return True
        delivery = self._codec.deliveries[message.channel]
        unordered = delivery == RELIABLE_UNORDERED
        queue = (message.channel, type_of(message.tag) if unordered else _ANY_TYPE)
        if queue not in self.deferred and self._take_token(message, now):
            return True
        if delivery >= UNRELIABLE:
            return False
        self.deferred.setdefault(queue, deque()).append(message)
        return None

    def release(self, now: float) -> Message | None:
        """A deferred message whose turn has come."""
        for queue, waiting in self.deferred.items():
            if self._take_token(waiting[0], now):
                message = waiting.popleft()
                if not waiting:
                    del self.deferred[queue]
                return message
        return None

    def next_release(self) -> float:
        due = (self.due(waiting[0]) for waiting in self.deferred.values())
        return min(due, default=NEVER) - _ROUNDING

    def _take_token(self, message: Message, now: float) -> bool:
        if now < self.due(message) - _ROUNDING:
            return False
        self.spend(message, now)
        return True
