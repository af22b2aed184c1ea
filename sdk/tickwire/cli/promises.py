"""Records one of the demo's streams of numbered messages, and checks its delivery guarantee."""

import hashlib

from tickwire import Delivery

_LOSSLESS = (Delivery.RELIABLE, Delivery.RELIABLE_UNORDERED)
_IN_ORDER = (Delivery.RELIABLE, Delivery.RELIABLE_SEQUENCED, Delivery.UNRELIABLE_SEQUENCED)


class Stream:
    """The messages of one mode, in one direction. `total` of them are to be sent."""

    def __init__(self, mode: Delivery, total: int) -> None:
        self.mode = mode
        self.total = total
        self.sent: dict[bytes, tuple[int, float]] = {}
        self.delays: dict[int, float] = {}  # by the number of each that has arrived
        self.overtaken: set[int] = set()
        self.repeats = 0
        self.damaged = 0
        self._newest = -1

    def next_message(self, now: float) -> bytes:
        number = len(self.sent)
        message = hashlib.sha256(f"{self.mode.name} {number}".encode()).digest()
        self.sent[message] = (number, now)
        return message

    def receive(self, message: object, now: float) -> None:
        if not isinstance(message, bytes) or message not in self.sent:
            self.damaged += 1
            return
        number, sent_at = self.sent[message]
        if number in self.delays:
            self.repeats += 1
            return
        self.delays[number] = now - sent_at
        if number < self._newest:
            self.overtaken.add(number)
        self._newest = max(self._newest, number)

    def outstanding(self) -> int:
        """How many messages that must arrive have not."""
        if self.mode in _LOSSLESS:
            return self.total - len(self.delays)
        return int(self.mode is Delivery.RELIABLE_SEQUENCED and self._newest < self.total - 1)

    def faults(self) -> list[str]:
        """Each way in which the finished stream broke its promise."""
        found = []
        if not self.delays:
            found.append("nothing arrived")
        elif self.outstanding():
            lost = (
                f"{self.outstanding()} of {self.total}" if self.mode in _LOSSLESS else "the newest"
            )
            found.append(f"{lost} never arrived")
        if self.overtaken and self.mode in _IN_ORDER:
            found.append(f"{len(self.overtaken)} arrived after a newer one")
        if self.repeats:
            found.append(f"{self.repeats} arrived again")
        if self.damaged:
            found.append(f"{self.damaged} arrived that had not been sent")
        return found
