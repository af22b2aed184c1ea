"""Sets of peers to broadcast to."""

from collections.abc import Iterator
from typing import final

from tickwire._api.broadcasting import Broadcasts
from tickwire._api.peer import Peer, remote_of
from tickwire._engine.core import Core
from tickwire._engine.remote import Remote


@final
class Group(Broadcasts):
    """Some of an endpoint's peers, such as a room or a team. Made by `group()`.

    Its send methods broadcast to its members. A peer that disconnects is removed automatically. It
    supports `in`, `len` and iteration. Iteration goes over a copy, in the order of adding, so you
    may add and remove peers meanwhile. No method blocks.
    """

    __slots__ = ("_core", "_departures", "_members")

    def __init__(self, core: Core) -> None:
        self._core = core
        self._members: dict[int, Remote] = {}
        self._departures = core.departures

    def _audience(self) -> dict[int, Remote]:
        # Pruning on use spares the server a list of its groups, which would keep them alive.
        if self._departures != self._core.departures:
            self._departures = self._core.departures
            self._members = {key: each for key, each in self._members.items() if each.connected}
        return self._members

    def add(self, peer: Peer) -> None:
        """Add `peer`, unless it has gone. Raises `UsageError` if it is another endpoint's."""
        remote = remote_of(peer, self._core, "Add it to a group of its own server.")
        with self._core.lock:
            if remote.connected:
                self._audience()[remote.id] = remote

    def discard(self, peer: Peer) -> None:
        """Remove `peer`, if it is a member."""
        with self._core.lock:
            if peer in self:
                del self._members[peer.id]

    def __contains__(self, peer: object) -> bool:
        with self._core.lock:
            return isinstance(peer, Peer) and self._audience().get(peer.id) is peer._remote

    def __len__(self) -> int:
        with self._core.lock:
            return len(self._audience())

    def __iter__(self) -> Iterator[Peer]:
        with self._core.lock:
            return iter([remote.peer for remote in self._audience().values()])

    def __repr__(self) -> str:
        return f"<Group of {len(self)}>"
