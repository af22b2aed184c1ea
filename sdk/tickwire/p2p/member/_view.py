"""A session as its game has been told of it, which changes only inside a poll.

The protocol runs ahead of this, on the service thread too. `report` catches up, in the order that
the contract promises.
"""

from collections import deque
from typing import NamedTuple

from tickwire._engine.core import Core
from tickwire._engine.event_factory import Handle
from tickwire._engine.remote import Remote
from tickwire.p2p.member._mesh import Neighbour
from tickwire_transports import NEVER, CloseReason


class _Change(NamedTuple):
    host_id: int
    host: Remote | None  # None if it is this member
    elders: list[Remote]  # whose `Disconnected` must come first


class View:
    def __init__(self, core: Core) -> None:
        self.code = ""
        self.id = -1
        self.host_id = -1
        self.started = False
        self.ended = False
        self.close_reason: CloseReason | None = None
        self._core = core
        self._changes: deque[_Change] = deque()
        self._links: dict[Remote, Neighbour] = {}

    @property
    def is_host(self) -> bool:
        return self.started and self.host_id == self.id

    def start(self, code: str, own_id: int, host_id: int) -> None:
        self.code, self.id, self.host_id = code, own_id, host_id
        self._core.codec.side = "server" if own_id == host_id else "client"
        self._core.request_report()

    def add(self, neighbour: Neighbour) -> None:
        side = "server" if neighbour.id == self.host_id else "client"
        neighbour.remote = remote = self._core.admit(
            neighbour.connection, neighbour.id, side, neighbour.user
        )
        remote.route = (
            "relay" if neighbour.path is not None and neighbour.path.relayed else "direct"
        )
        remote.paused = not self.started or self._is_pretender(neighbour)
        self._links[remote] = neighbour

    def withhold(self, neighbour: Neighbour) -> None:
        """Deliver none of its messages until it is shown as the host, or has gone."""
        if neighbour.remote is not None and self._is_pretender(neighbour):
            neighbour.remote.paused = True

    def _is_pretender(self, neighbour: Neighbour) -> bool:
        return neighbour.crowned_at != NEVER and neighbour.id != self.host_id

    def change_host(self, host_id: int) -> None:
        remotes = self._core.remotes
        elders = [remote for remote in remotes.values() if remote.id < host_id]
        self._changes.append(_Change(host_id, remotes.get(host_id), elders))
        self._core.request_report()

    def end(self, close_reason: CloseReason) -> None:
        self.close_reason = self.close_reason or close_reason
        self._core.request_report()

    def handle_retired(self, remote: Remote) -> None:
        del self._links[remote]
        self._core.request_report()

    def tick(self) -> None:
        if any(self._rerouted(*each) or self._stranded(each[0]) for each in self._links.items()):
            self._core.request_report()

    def _rerouted(self, remote: Remote, neighbour: Neighbour) -> bool:
        relayed = neighbour.path is not None and neighbour.path.relayed
        return remote.connected and relayed != (remote.route == "relay")

    def _stranded(self, remote: Remote) -> bool:
        """It is withheld for a `HostChanged` that will not come."""
        over = remote.connection.close_reason is not None or self.close_reason is not None
        waiting = self.started and remote.paused
        return waiting and over and all(each.host is not remote for each in self._changes)

    def report(self, events: list[Handle]) -> None:
        if self.ended:
            return
        core = self._core
        if self.code and not self.started:
            self.started = True
            for remote, neighbour in self._links.items():
                if not remote.announced:
                    remote.announce(events)
                if not self._is_pretender(neighbour):
                    _resume(remote)
            events.append(core.factory.session_started(self.code))
        while self._changes and all(remote.finished for remote in self._changes[0].elders):
            self._show_change(self._changes.popleft(), events)
        for remote, neighbour in self._links.items():
            if self._stranded(remote):
                remote.side = "server"  # so that what it sent in good faith is not a fault
                _resume(remote)
            elif self._rerouted(remote, neighbour):
                remote.route = "direct" if remote.route == "relay" else "relay"
                events.append(core.factory.route_changed(remote.peer, remote.route))
        close_reason = self.close_reason
        if close_reason is not None and not core.remotes:
            self.ended = True
            if self.started:
                events.append(core.factory.session_ended(close_reason))
            else:
                events.append(core.factory.connect_failed(close_reason))
            core.begin_close("", 0.0)

    def _show_change(self, change: _Change, events: list[Handle]) -> None:
        if change.host is not None:
            change.host.side = "server"
            _resume(change.host)
        elif self.close_reason is None:
            self._core.codec.side = "server"
        else:
            return
        self.host_id = change.host_id
        events.append(self._core.factory.host_changed(change.host_id))


def _resume(remote: Remote) -> None:
    remote.paused = False
    remote.connection.mark_readable()
