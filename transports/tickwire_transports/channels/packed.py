"""A queue of messages in their wire form, so that they need no object each.

`PackedQueue` is the class of `_packed.c` where that is built, and otherwise its twin here.
"""

from collections import deque
from typing import Any

from tickwire_transports.channels.message import TAG_SHIFT
from tickwire_transports.wire import varint


class PythonPackedQueue:
    def __init__(self) -> None:
        self._messages: deque[tuple[bytes, bytes]] = deque()  # header and data

    def append(self, data: bytes, tag: int, /) -> None:
        """Add a message that has no key and no receipt."""
        self._messages.append((varint(len(data)) + varint(tag << TAG_SHIFT), data))

    def take(self, prefix: bytes, first: int, room: int, most: int, /) -> tuple[bytes, int, int]:
        """Remove up to `most` messages that fit in `room` bytes, with their headers.

        Returns their MESSAGES frame, which starts with `prefix` and numbers them from `first`;
        how many they are; and the size of their data.
        """
        messages = self._messages
        parts: list[bytes] = []
        count = payload = 0
        while messages and count < most:
            header, data = messages[0]
            room -= len(header) + len(data)
            if room < 0:
                break
            parts += messages.popleft()
            count += 1
            payload += len(data)
        return b"".join([prefix, varint(first), varint(count), *parts]), count, payload


PackedQueue: Any
try:
    from tickwire_transports.channels import _packed
except ImportError:
    PackedQueue = PythonPackedQueue
else:
    PackedQueue = _packed.PackedQueue
