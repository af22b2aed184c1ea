"""The send methods, for one peer and for many."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeAlias

from tickwire._schema.codec import ANY_DELIVERY
from tickwire_transports.settings import (
    RELIABLE,
    RELIABLE_SEQUENCED,
    RELIABLE_UNORDERED,
    UNRELIABLE,
    UNRELIABLE_SEQUENCED,
)

if TYPE_CHECKING:
    from tickwire._api.peer import Peer

Excluded: TypeAlias = "Peer | Iterable[Peer] | None"

_METHODS = (
    "send",
    "send_reliable",
    "send_reliable_unordered",
    "send_reliable_sequenced",
    "send_unreliable",
    "send_unreliable_sequenced",
)


class Sends:
    """Sending to one peer.

    Each method encodes the message, queues it and returns 1; or 0 if the peer has gone, or the
    message was dropped. None blocks, and all work from any thread. `channel` names a declared
    channel. `receipt` is any object, which comes back in one `Delivered` or `Unconfirmed` event.

    A refused send queues nothing, and raises a `SendError`: `MessageTooLarge`, `QueueFull`,
    `UnknownMessage`, `WrongChannel` or `NotConnected`.
    """

    __slots__ = ("__dict__",)  # for `_shorten` alone
    _send: Callable[[object, int, object, object, object], int]

    if not TYPE_CHECKING:  # a type checker would take it to allow any attribute

        def __setattr__(self, name, value):
            if not hasattr(type(self), name) or name in _METHODS:
                raise AttributeError(
                    f"{type(self).__name__} takes no attribute {name!r}. Use Peer.user."
                )
            super().__setattr__(name, value)

    def _shorten(self, delivery: int, plain: Callable[..., int], keyed: Callable[..., int]) -> None:
        """Put a faster equivalent in front of the method for `delivery`."""
        name = _METHODS[delivery - ANY_DELIVERY]
        object.__setattr__(self, name, keyed if name.endswith("_sequenced") else plain)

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


class Broadcasts:
    """Sending to many peers, with the promises and errors of a `Peer`'s methods.

    Each method encodes the message once, and returns the number of peers that it was queued for.
    `exclude` is a peer, or several. A reliable broadcast skips nobody: a peer that has no room left
    in its `send_buffer` is disconnected with `Reason.TOO_SLOW`.
    """

    __slots__ = ()

    def _broadcast(
        self,
        message: object,
        delivery: int,
        channel: object,
        key: object,
        receipt: object,
        exclude: Excluded,
    ) -> int:
        raise NotImplementedError

    def send(
        self,
        message: object,
        *,
        channel: str | None = None,
        receipt: object = None,
        exclude: Excluded = None,
    ) -> int:
        """Send on the channel that the schema gives the message's type; otherwise reliably."""
        return self._broadcast(message, ANY_DELIVERY, channel, None, receipt, exclude)

    def send_reliable(
        self,
        message: object,
        *,
        channel: str | None = None,
        receipt: object = None,
        exclude: Excluded = None,
    ) -> int:
        """Exactly once, in order within its channel."""
        return self._broadcast(message, RELIABLE, channel, None, receipt, exclude)

    def send_reliable_unordered(
        self,
        message: object,
        *,
        channel: str | None = None,
        receipt: object = None,
        exclude: Excluded = None,
    ) -> int:
        """Exactly once, never waiting for an earlier message."""
        return self._broadcast(message, RELIABLE_UNORDERED, channel, None, receipt, exclude)

    def send_reliable_sequenced(
        self,
        message: object,
        key: int | None = None,
        *,
        channel: str | None = None,
        receipt: object = None,
        exclude: Excluded = None,
    ) -> int:
        """The newest of each `key` always arrives, and none after a newer one."""
        return self._broadcast(message, RELIABLE_SEQUENCED, channel, key, receipt, exclude)

    def send_unreliable(
        self,
        message: object,
        *,
        channel: str | None = None,
        receipt: object = None,
        exclude: Excluded = None,
    ) -> int:
        """At most once, in any order."""
        return self._broadcast(message, UNRELIABLE, channel, None, receipt, exclude)

    def send_unreliable_sequenced(
        self,
        message: object,
        key: int | None = None,
        *,
        channel: str | None = None,
        receipt: object = None,
        exclude: Excluded = None,
    ) -> int:
        """At most once, and none after a newer one of its `key`."""
        return self._broadcast(message, UNRELIABLE_SEQUENCED, channel, key, receipt, exclude)
