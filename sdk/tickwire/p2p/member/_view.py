"""The session as the game has been told of it, which changes only inside a poll.

The protocol runs ahead of this view, and may do so on the service thread. `report` catches up, and
keeps events in the documented order: the old host's `Disconnected`, then `HostChanged`, then the
new host's messages.

The game knows a player by its seat's id. `Neighbour.id` is the roster's, and is lower if older.
"""

from collections import deque
from functools import partial
from typing import NamedTuple

from tickwire._engine.core import Core
from tickwire._engine.event_factory import Handle
from tickwire._engine.remote import Remote
from tickwire._engine.seats import Seats
from tickwire._schema.values import decode_plain
from tickwire.p2p.member._me import Me
from tickwire.p2p.member._neighbour import Neighbour
from tickwire.p2p.rendezvous._punching import has_moved, report_move
from tickwire.p2p.wire._roster import Roster
from tickwire_transports import CloseReason


class _HostChange(NamedTuple):
    host: Neighbour | None  # None if it is this member
    older: list[Neighbour]  # than the new host: their `Disconnected` must come first


class View:
    def __init__(self, core: Core, seats: Seats) -> None:
        self.code = ""
        self.id = -1
        self.host_id = -1
        self.started = False  # `SessionStarted` has been reported
        self.ended = False  # `SessionEnded` or `ConnectFailed` has been reported
        self.close_reason: CloseReason | None = None
        self.host: Remote | None = None  # from `SessionStarted`
        self._core = core
        self._seats = seats
        self._me: Me | None = None
        self._member_id = self._host_member_id = -1
        self._latest: dict[int, Neighbour] = {}  # by seat; it may still be waiting for its `Remote`
        self._changes: deque[_HostChange] = deque()
        self._neighbours: dict[Remote, Neighbour] = {}

    @property
    def is_host(self) -> bool:
        return self.started and self.host_id == self.id

    @property
    def rank(self) -> int:
        """This member's place in the succession, which is higher than any earlier host's."""
        return self._member_id

    @property
    def me(self) -> Remote | None:
        return None if self._me is None else self._me.remote

    # What the protocol has done.

    def start(self, roster: Roster, member_id: int, user: bytes, rejoined: bool) -> None:
        own = roster.find(member_id)
        assert own is not None
        self.code, self.id, self.host_id = roster.code, own.seat_id, roster.host.seat_id
        self._member_id, self._host_member_id = member_id, roster.host.id
        self._me = Me(self._core, self.id, decode_plain(user), rejoined)
        if own is roster.host:
            self._me.become_host()
        self._core.note(f"In the session as peer {self.id}. The host is peer {self.host_id}.")
        self._core.request_report()

    def is_taken(self, seat_id: int) -> bool:
        """True if no new connection may have this id."""
        return seat_id == self.id or (seat_id in self._core.remotes and not self._seats.hold_for)

    def add(self, neighbour: Neighbour) -> None:
        self._latest[neighbour.seat_id] = neighbour
        self._seats.admit(neighbour.seat_id, neighbour.connection, partial(self._admit, neighbour))

    def _admit(self, neighbour: Neighbour) -> Remote:
        side = "server" if neighbour.id == self._host_member_id else "client"
        remote = self._core.admit(neighbour.connection, neighbour.seat_id, side, neighbour.user)
        remote.paused = not self.started or self._is_claimant(neighbour)
        # Its seat may have been held since before this member joined.
        remote.rejoined = neighbour.seat_id < self._member_id < neighbour.id
        neighbour.remote = remote
        self._neighbours[remote] = neighbour
        return remote

    def pause_claimant(self, neighbour: Neighbour) -> None:
        """Deliver none of its messages until it is reported as the host, or has gone."""
        if neighbour.remote is not None and self._is_claimant(neighbour):
            neighbour.remote.paused = True

    def change_host(self, host: Neighbour | None) -> None:
        """`host` is None if it is this member."""
        rank = self._member_id if host is None else host.id
        known = {*self._neighbours.values(), *self._latest.values()}
        self._core.note(f"The host is now peer {self.id if host is None else host.seat_id}.")
        self._changes.append(_HostChange(host, [each for each in known if each.id < rank]))
        self._core.request_report()

    def end(self, reason: CloseReason) -> None:
        if self.close_reason is None:
            self.close_reason = reason
            self._core.note_ending("The session ended" if self.code else "Starting failed", reason)
        self._seats.close(reason)
        if self._me is not None:
            self._me.close()
        self._core.request_report()

    def handle_retired(self, remote: Remote) -> None:
        if self._latest.get(remote.id) is self._neighbours.pop(remote, None):
            self._latest.pop(remote.id, None)
        self._seats.handle_retired(remote)
        self._core.request_report()

    def tick(self) -> None:
        if any(has_moved(each) or self._claim_failed(each) for each in self._neighbours):
            self._core.request_report()

    def _is_claimant(self, neighbour: Neighbour) -> bool:
        """True if it claims to be the host, and the game has not been told that it is."""
        return neighbour.claimed_at is not None and neighbour.id != self._host_member_id

    def _claim_failed(self, remote: Remote) -> bool:
        """True if its messages are paused for a `HostChanged` that will never come."""
        over = remote.connection.close_reason is not None or self.close_reason is not None
        paused = self.started and remote.paused
        neighbour = self._neighbours[remote]
        return paused and over and all(each.host is not neighbour for each in self._changes)

    def _is_out(self, neighbour: Neighbour) -> bool:
        """True if the game will hear no more of it."""
        if neighbour.remote is not None:
            return neighbour.remote.finished
        return not self._seats.is_waiting(neighbour.seat_id, neighbour.connection)

    # Telling the game.

    def report(self, events: list[Handle]) -> None:
        if self.ended:
            return
        if self.code and not self.started:
            self._report_start(events)
        while self._changes and all(map(self._is_out, self._changes[0].older)):
            self._report_host(self._changes.popleft().host, events)
        self._seats.report(events)
        for remote in self._neighbours:
            if self._claim_failed(remote):
                remote.side = "server"  # so that what it sent as the host is not a protocol error
                _resume(remote)
            else:
                report_move(self._core, remote, events)
        if self.close_reason is not None and not self._core.remotes:
            self._report_end(self.close_reason, events)

    def _report_start(self, events: list[Handle]) -> None:
        self.started = True
        self.host = self._core.remotes.get(self.host_id, self.me)
        for remote, neighbour in self._neighbours.items():
            if not remote.announced:
                remote.announce(events)
            if not self._is_claimant(neighbour):
                _resume(remote)
        events.append(self._core.factory.session_started(self.code))

    def _report_host(self, host: Neighbour | None, events: list[Handle]) -> None:
        if host is None and self.close_reason is None and self._me is not None:
            self._me.become_host()
            self.host, self._host_member_id = self._me.remote, self._member_id
        elif host is not None and host.remote is not None:
            if not host.remote.announced:
                host.remote.announce(events)
            host.remote.side = "server"
            _resume(host.remote)
            self.host, self._host_member_id = host.remote, host.id
        else:
            return
        self.host_id = self.host.id
        events.append(self._core.factory.host_changed(self.host_id))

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
