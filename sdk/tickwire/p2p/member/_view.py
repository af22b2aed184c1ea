"""The session as the game has been told of it, which changes only inside a poll.

The protocol runs ahead of this view, and may do so on the service thread. `report` catches up, and
keeps events in the documented order: the old host's `Disconnected`, then `HostChanged`, then the
new host's messages.
"""

from collections import deque
from typing import NamedTuple

from tickwire._engine.core import Core
from tickwire._engine.event_factory import Handle
from tickwire._engine.remote import Remote
from tickwire.p2p.member._neighbour import Neighbour
from tickwire_transports import CloseReason


class _HostChange(NamedTuple):
    host_id: int
    host: Remote | None  # None if it is this member
    older: list[Remote]  # than the new host: their `Disconnected` must come first


class View:
    def __init__(self, core: Core) -> None:
        self.code = ""
        self.id = -1
        self.host_id = -1
        self.started = False  # `SessionStarted` has been reported
        self.ended = False  # `SessionEnded` or `ConnectFailed` has been reported
        self.close_reason: CloseReason | None = None
        self._core = core
        self._changes: deque[_HostChange] = deque()
        self._neighbours: dict[Remote, Neighbour] = {}

    @property
    def is_host(self) -> bool:
        return self.started and self.host_id == self.id

    # What the protocol has done.

    def start(self, code: str, own_id: int, host_id: int) -> None:
        self.code, self.id, self.host_id = code, own_id, host_id
        self._core.codec.side = "server" if own_id == host_id else "client"
        self._core.request_report()

    def add(self, neighbour: Neighbour) -> None:
        side = "server" if neighbour.id == self.host_id else "client"
        remote = self._core.admit(neighbour.connection, neighbour.id, side, neighbour.user)
        remote.route = "relay" if neighbour.relayed else "direct"
        remote.paused = not self.started or self._is_claimant(neighbour)
        neighbour.remote = remote
        self._neighbours[remote] = neighbour

    def pause_claimant(self, neighbour: Neighbour) -> None:
        """Deliver none of its messages until it is reported as the host, or has gone."""
        if neighbour.remote is not None and self._is_claimant(neighbour):
            neighbour.remote.paused = True

    def change_host(self, host_id: int) -> None:
        remotes = self._core.remotes
        older = [remote for remote in remotes.values() if remote.id < host_id]
        self._changes.append(_HostChange(host_id, remotes.get(host_id), older))
        self._core.request_report()

    def end(self, reason: CloseReason) -> None:
        self.close_reason = self.close_reason or reason
        self._core.request_report()

    def handle_retired(self, remote: Remote) -> None:
        del self._neighbours[remote]
        self._core.request_report()

    def tick(self) -> None:
        if any(self._route_changed(each) or self._claim_failed(each) for each in self._neighbours):
            self._core.request_report()

    def _is_claimant(self, neighbour: Neighbour) -> bool:
        """True if it claims to be the host, and the game has not been told that it is."""
        return neighbour.claimed_at is not None and neighbour.id != self.host_id

    def _route_changed(self, remote: Remote) -> bool:
        return remote.connected and self._neighbours[remote].relayed != (remote.route == "relay")

    def _claim_failed(self, remote: Remote) -> bool:
        """True if its messages are paused for a `HostChanged` that will never come."""
        over = remote.connection.close_reason is not None or self.close_reason is not None
        paused = self.started and remote.paused
        return paused and over and all(each.host is not remote for each in self._changes)

    # Telling the game.

    def report(self, events: list[Handle]) -> None:
        if self.ended:
            return
        if self.code and not self.started:
            self._report_start(events)
        while self._changes and all(remote.finished for remote in self._changes[0].older):
            self._report_host(self._changes.popleft(), events)
        for remote in self._neighbours:
            if self._claim_failed(remote):
                remote.side = "server"  # so that what it sent as the host is not a protocol error
                _resume(remote)
            elif self._route_changed(remote):
                remote.route = "direct" if remote.route == "relay" else "relay"
                events.append(self._core.factory.route_changed(remote.peer, remote.route))
        if self.close_reason is not None and not self._core.remotes:
            self._report_end(self.close_reason, events)

    def _report_start(self, events: list[Handle]) -> None:
        self.started = True
        for remote, neighbour in self._neighbours.items():
            if not remote.announced:
                remote.announce(events)
            if not self._is_claimant(neighbour):
                _resume(remote)
        events.append(self._core.factory.session_started(self.code))

    def _report_host(self, change: _HostChange, events: list[Handle]) -> None:
        if change.host is not None:
            change.host.side = "server"
            _resume(change.host)
        elif self.close_reason is None:
            self._core.codec.side = "server"
        else:
            return
        self.host_id = change.host_id
        events.append(self._core.factory.host_changed(change.host_id))

    def _report_end(self, why: CloseReason, events: list[Handle]) -> None:
        self.ended = True
        if self.started:
            events.append(self._core.factory.session_ended(why))
        else:
            events.append(self._core.factory.connect_failed(why))
        self._core.begin_close("", 0.0)


def _resume(remote: Remote) -> None:
    remote.paused = False
    remote.connection.mark_readable()
