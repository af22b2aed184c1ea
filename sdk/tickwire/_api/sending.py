"""The send methods of a `Peer` and of a `Client`.

This module is compiled, as an interpreted frame would be a quarter of a send's cost. Compiled code
checks its annotations at run time, so those of `channel` and `key` are loose enough to let the
codec raise tickwire's own error for a wrong type.
"""

from typing import Any, SupportsIndex, final

from mypy_extensions import mypyc_attr

from tickwire._engine.core import Core
from tickwire._engine.outbox import SendTarget
from tickwire._schema.codec import ANY_DELIVERY
from tickwire_transports import (
    RELIABLE,
    RELIABLE_SEQUENCED,
    RELIABLE_UNORDERED,
    UNRELIABLE,
    UNRELIABLE_SEQUENCED,
)


@final
class ToServer(SendTarget):
    """A client's server, which it may not have yet."""

    def __init__(self, core: Core) -> None:
        self._core = core

    def send(
        self, message: object, delivery: int, channel: object, key: object, receipt: object
    ) -> int:
        return self._core.require_server().outbox.send(message, delivery, channel, key, receipt)


@mypyc_attr(allow_interpreted_subclasses=True)
class Sends:
    """Sending to one peer.

    Each method encodes the message, queues it and returns 1; or 0 if the peer has gone, or the
    message was dropped. None blocks, and all work from any thread. `channel` names a declared
    channel. `receipt` is any object, which comes back in one `Delivered` or `Unconfirmed` event.

    A refused send queues nothing, and raises a `SendError`: `MessageTooLarge`, `QueueFull`,
    `UnknownMessage`, `WrongChannel` or `NotConnected`.
    """

    __slots__ = ("_target",)

    def __init__(self, target: SendTarget) -> None:
        self._target = target

    def send(self, message: object, *, channel: str | Any = None, receipt: object = None) -> int:
        """Send on `channel`, or on the channel of the message's type; with neither, reliably."""
        return self._target.send(message, ANY_DELIVERY, channel, None, receipt)

    def send_reliable(
        self, message: object, *, channel: str | Any = None, receipt: object = None
    ) -> int:
        """Send a message that arrives exactly once, in order within its channel. Up to 32 MiB."""
        return self._target.send(message, RELIABLE, channel, None, receipt)

    def send_reliable_unordered(
        self, message: object, *, channel: str | Any = None, receipt: object = None
    ) -> int:
        """Send a message that arrives exactly once, in any order. Up to 32 MiB."""
        return self._target.send(message, RELIABLE_UNORDERED, channel, None, receipt)

    def send_reliable_sequenced(
        self,
        message: object,
        key: SupportsIndex | None = None,
        *,
        channel: str | Any = None,
        receipt: object = None,
    ) -> int:
        """Send state of which the newest value always arrives. Up to 32 MiB.

        Older values may be skipped, and never arrive after a newer one. Each `key`, such as an
        entity's id, has a sequence of its own.
        """
        return self._target.send(message, RELIABLE_SEQUENCED, channel, key, receipt)

    def send_unreliable(
        self, message: object, *, channel: str | Any = None, receipt: object = None
    ) -> int:
        """Send a message that arrives at most once, in any order. Up to 64 KiB."""
        return self._target.send(message, UNRELIABLE, channel, None, receipt)

    def send_unreliable_sequenced(
        self,
        message: object,
        key: SupportsIndex | None = None,
        *,
        channel: str | Any = None,
        receipt: object = None,
    ) -> int:
        """Send state that may be lost, and never arrives after a newer value. Up to 64 KiB.

        Each `key`, such as an entity's id, has a sequence of its own.
        """
        return self._target.send(message, UNRELIABLE_SEQUENCED, channel, key, receipt)
