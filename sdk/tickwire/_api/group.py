"""Sets of peers to broadcast to."""

from collections.abc import Iterator, Mapping
from typing import final

from tickwire import _checks as checks
from tickwire._api.peer import Peer
from tickwire._api.sending import Broadcasts, Excluded
from tickwire._engine.broadcast import broadcast
from tickwire._engine.core import Core
from tickwire._engine.remote import Remote
from tickwire._errors import UsageError


def recipients(members: Mapping[int, Remote], exclude: Excluded) -> list[Remote]:
    if exclude is None:
        return list(members.values())
    peers = [exclude] if isinstance(exclude, Peer) else checks.items("exclude", exclude)
    excluded = {checks.instance("Each of exclude", peer, Peer)._remote for peer in peers}
    return [remote for remote in members.values() if remote not in excluded]


@final
class Group(Broadcasts):
    """Some of a server's peers, such as a room or a team. Those that leave are removed for you.

    It supports `in`, `len` and iteration, which goes over a snapshot in the order of adding.
    """

    __slots__ = ("_core", "_departures", "_members")

    def __init__(self, core: Core) -> None:
        self._core = core
        self._members: dict[int, Remote] = {}
        self._departures = core.departures

    def _current(self) -> dict[int, Remote]:
        # Pruning on use spares the server a list of its groups, which would keep them alive.
        if self._departures != self._core.departures:
            self._departures = self._core.departures
            self._members = {key: each for key, each in self._members.items() if each.connected}
        return self._members

    def add(self, peer: Peer) -> None:
        """Add `peer`, unless it has gone. Raises `UsageError` if it is another endpoint's."""
        remote = checks.instance("peer", peer, Peer)._remote
        if remote.core is not self._core:
            raise UsageError(
                "That peer is another endpoint's. Add it to a group of its own server."
            )
        with self._core.lock:
            if remote.connected:
                self._current()[remote.id] = remote

    def discard(self, peer: Peer) -> None:
        """Remove `peer`, if it is a member."""
        with self._core.lock:
            if peer in self:
                del self._members[peer.id]

    def __contains__(self, peer: object) -> bool:
        with self._core.lock:
            return isinstance(peer, Peer) and self._current().get(peer.id) is peer._remote

    def __len__(self) -> int:
        with self._core.lock:
            return len(self._current())

    def __iter__(self) -> Iterator[Peer]:
        with self._core.lock:
            return iter([remote.peer for remote in self._current().values()])

    def __repr__(self) -> str:
        return f"<Group of {len(self)}>"

    def _broadcast(
        self,
        message: object,
        delivery: int,
        channel: object,
        key: object,
        receipt: object,
        exclude: Excluded,
    ) -> int:
        core = self._core
        encoded = core.codec.encode(message, delivery, channel, key)
        with core.lock:
            return broadcast(core, encoded, recipients(self._current(), exclude), receipt)
