"""The send methods of a `Peer` and of a `Client`."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from tickwire._schema.codec import ANY_DELIVERY
from tickwire_transports import (
    RELIABLE,
    RELIABLE_SEQUENCED,
    RELIABLE_UNORDERED,
    UNRELIABLE,
    UNRELIABLE_SEQUENCED,
)


class Sends:
    """Sending to one peer.

    Each method encodes the message, queues it and returns 1; or 0 if the peer has gone, or the
    message was dropped. None blocks, and all work from any thread. `channel` names a declared
    channel. `receipt` is any object, which comes back in one `Delivered` or `Unconfirmed` event.

    A refused send queues nothing, and raises a `SendError`: `MessageTooLarge`, `QueueFull`,
    `UnknownMessage`, `WrongChannel` or `NotConnected`.
    """

    __slots__ = ("__dict__",)  # so that a test can patch a method of one instance
    _send: Callable[[object, int, object, object, object], int]

    if not TYPE_CHECKING:  # a type checker would take it to allow any attribute

        def __setattr__(self, name, value):
            if not hasattr(type(self), name):
                raise AttributeError(
                    f"{type(self).__name__} takes no attribute {name!r}. Use Peer.user."
                )
            super().__setattr__(name, value)

    def send(self, message: object, *, channel: str | None = None, receipt: object = None) -> int:
        """Send on the channel that the schema gives the message's type; otherwise reliably."""
        return self._send(message, ANY_DELIVERY, channel, None, receipt)

    def send_reliable(
        self, message: object, *, channel: str | None = None, receipt: object = None
    ) -> int:
        """Exactly once, in order within its channel. At most 32 MiB."""
        return self._send(message, RELIABLE, channel, None, receipt)

    def send_reliable_unordered(
        self, message: object, *, channel: str | None = None, receipt: object = None
    ) -> int:
        """Exactly once, never waiting for an earlier message. At most 32 MiB."""
        return self._send(message, RELIABLE_UNORDERED, channel, None, receipt)

    def send_reliable_sequenced(
        self,
        message: object,
        key: int | None = None,
        *,
        channel: str | None = None,
        receipt: object = None,
    ) -> int:
        """The newest of each `key` always arrives, and none after a newer one. At most 32 MiB."""
        return self._send(message, RELIABLE_SEQUENCED, channel, key, receipt)

    def send_unreliable(
        self, message: object, *, channel: str | None = None, receipt: object = None
    ) -> int:
        """At most once, in any order. At most 64 KiB."""
        return self._send(message, UNRELIABLE, channel, None, receipt)

    def send_unreliable_sequenced(
        self,
        message: object,
        key: int | None = None,
        *,
        channel: str | None = None,
        receipt: object = None,
    ) -> int:
        """At most once, and none after a newer one of its `key`. At most 64 KiB."""
        return self._send(message, UNRELIABLE_SEQUENCED, channel, key, receipt)
