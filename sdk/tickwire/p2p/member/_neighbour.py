"""What a member knows of one other member, and its connection to it."""

import os

from tickwire._engine.remote import Remote
from tickwire._engine.seats import ACCIDENTS, LOSSES
from tickwire.p2p.rendezvous._punching import RouteSelector
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._roster import Entry, Roster
from tickwire_transports import Connection, Reason


class Neighbour:
    def __init__(self, connection: Connection, entry: Entry | None) -> None:
        """`entry` is None for a joiner's host, until the host has sent the roster."""
        self.connection = connection
        self.entry = entry
        self.secret = os.urandom(messages.SECRET_SIZE)  # this end's half of the probe keys
        self.greeted = False
        self.user: object = None
        self.is_outdated = False  # it runs 0.1, which knows nothing of a session's rules
        self.route: RouteSelector | None = None  # from when its `MemberInfo` comes
        self.remote: Remote | None = None  # from when the game may be told of it
        self.said_leaving = False
        self.removed_at: float | None = None  # from the roster; its connection may still drain
        self.claimed_at: float | None = None  # when it first claimed to be the host
        self.claimed_roster: Roster | None = None  # its latest, until that claim is accepted

    @property
    def id(self) -> int:
        return -1 if self.entry is None else self.entry.id

    @property
    def seat_id(self) -> int:
        """Its id for the game, which is an earlier one than `id` if it has come back."""
        return -1 if self.entry is None else self.entry.seat_id

    @property
    def established(self) -> bool:
        """True from when its `MemberInfo` has been checked, until the connection closes."""
        return self.route is not None and self.connection.close_reason is None

    @property
    def left(self) -> bool:
        """True if it said that it was leaving the session, in a control message or in its close."""
        closed = self.connection.close_reason
        if self.said_leaving or closed is None:
            return self.said_leaving
        if closed.reason is Reason.REJECTED:  # its code is the game's own
            return False
        return closed.reason is Reason.CLOSED_BY_PEER or closed.code == messages.LEAVING

    @property
    def keeps_seat(self) -> bool:
        """False after a goodbye, a kick or a protocol error."""
        closed = self.connection.close_reason
        return not self.said_leaving and (closed is None or closed.reason in LOSSES)

    @property
    def can_reconnect(self) -> bool:
        """True if the connection closed by accident, and the game has seen its `Disconnected`."""
        closed, remote = self.connection.close_reason, self.remote
        if closed is None or closed.reason not in ACCIDENTS or self.left:
            return False
        return remote is None or (remote.finished and not remote.closed_here)

    def send(self, message: messages.FromMember, now: float) -> None:
        messages.send(self.connection, message, now)
