"""The send methods of a `Server`, a `Session` and a `Group`."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import SupportsIndex, TypeAlias

from tickwire import _checks as checks
from tickwire._api.peer import Peer
from tickwire._engine.broadcast import broadcast
from tickwire._engine.core import Core
from tickwire._engine.remote import Remote
from tickwire._schema.codec import ANY_DELIVERY
from tickwire_transports import (
    RELIABLE,
    RELIABLE_SEQUENCED,
    RELIABLE_UNORDERED,
    UNRELIABLE,
    UNRELIABLE_SEQUENCED,
)

Excluded: TypeAlias = Peer | Iterable[Peer] | None


class Broadcasts:
    """Sending to many peers, with the promises and errors of a `Peer`'s methods.

    Each method encodes the message once, and returns the number of peers that it was queued for.
    `exclude` is a peer, or several. A reliable broadcast skips nobody: a peer that has no room left
    in its `send_buffer` is disconnected with `Reason.TOO_SLOW`. If a method raises, no peer has the
    message.
    """

    __slots__ = ()
    _core: Core

    def _audience(self) -> Mapping[int, Remote] | None:
        """Who is sent to, by id, or None to drop the message. Called with the lock held."""
        return self._core.connected

    def _recipients(self, exclude: Excluded) -> list[Remote] | None:
        audience = self._audience()
        if audience is None:
            return None
        if exclude is None:
            return list(audience.values())
        peers = [exclude] if isinstance(exclude, Peer) else checks.items("exclude", exclude)
        excluded = {checks.instance("Each of exclude", peer, Peer)._remote for peer in peers}
        return [remote for remote in audience.values() if remote not in excluded]

    def _broadcast(
        self,
        message: object,
        delivery: int,
        channel: object,
        key: object,
        receipt: object,
        exclude: Excluded,
    ) -> int:
        recipients = partial(self._recipients, exclude)
        return broadcast(self._core, recipients, message, delivery, channel, key, receipt)

    def send(
        self,
        message: object,
        *,
        channel: str | None = None,
        receipt: object = None,
        exclude: Excluded = None,
    ) -> int:
        """Broadcast on `channel`, or on the message type's channel; with neither, reliably."""
        return self._broadcast(message, ANY_DELIVERY, channel, None, receipt, exclude)

    def send_reliable(
        self,
        message: object,
        *,
        channel: str | None = None,
        receipt: object = None,
        exclude: Excluded = None,
    ) -> int:
        """Broadcast a message that arrives exactly once, in its channel's order. Up to 32 MiB."""
        return self._broadcast(message, RELIABLE, channel, None, receipt, exclude)

    def send_reliable_unordered(
        self,
        message: object,
        *,
        channel: str | None = None,
        receipt: object = None,
        exclude: Excluded = None,
    ) -> int:
        """Broadcast a message that arrives exactly once, in any order. Up to 32 MiB."""
        return self._broadcast(message, RELIABLE_UNORDERED, channel, None, receipt, exclude)

    def send_reliable_sequenced(
        self,
        message: object,
        key: SupportsIndex | None = None,
        *,
        channel: str | None = None,
        receipt: object = None,
        exclude: Excluded = None,
    ) -> int:
        """Broadcast state of which the newest value always arrives. Up to 32 MiB.

        Older values may be skipped, and never arrive after a newer one. Each `key`, such as an
        entity's id, has a sequence of its own.
        """
        return self._broadcast(message, RELIABLE_SEQUENCED, channel, key, receipt, exclude)

    def send_unreliable(
        self,
        message: object,
        *,
        channel: str | None = None,
        receipt: object = None,
        exclude: Excluded = None,
    ) -> int:
        """Broadcast a message that arrives at most once, in any order. Up to 64 KiB."""
        return self._broadcast(message, UNRELIABLE, channel, None, receipt, exclude)

    def send_unreliable_sequenced(
        self,
        message: object,
        key: SupportsIndex | None = None,
        *,
        channel: str | None = None,
        receipt: object = None,
        exclude: Excluded = None,
    ) -> int:
        """Broadcast state that may be lost, and never arrives after a newer value. Up to 64 KiB.

        Each `key`, such as an entity's id, has a sequence of its own.
        """
        return self._broadcast(message, UNRELIABLE_SEQUENCED, channel, key, receipt, exclude)
