"""Who hosts next: a pure function of what one member, who is not the host, can observe.

While the rendezvous can be reached, only its session record appoints a host. Otherwise the oldest
member who is still there takes over, but only with evidence that the failure is the host's and not
its own: the host said that it was leaving, or other members can still be heard.

Ids rise in the order of joining, so a lower id is an older member. Durations are in seconds, and
are None while their condition does not hold.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from tickwire_transports import CloseReason, Reason

GONE_AFTER = 3.0  # of silence from a member other than the host: see `HostTimeout`
RECOVERY_TIME = 1.5  # after this end's own outage, the others may take this long to be heard again
MAX_HOSTLESS = 10.0  # for a new host to be agreed on
MAX_DRAIN = 30.0  # for a member who is leaving to deliver what it has queued

_HANDOVER_WAIT = 0.5  # how long a successor waits to hear from the old host, or the rendezvous

TIMEOUTS = (Reason.TIMEOUT, Reason.MAX_RETRIES)
DROPPED = CloseReason(
    Reason.TIMEOUT, "The connection was lost, and the game went on. Try joining again."
)


class Observed(NamedTuple):
    """Another member, as seen through this member's connection to it."""

    established: bool = True  # and not closed since
    silence: float = 0.0
    gone: bool = False  # it has left, its connection has closed, or it has been silent too long
    left: bool = False  # it said that it was leaving the session
    close_reason: CloseReason | None = None
    claims_host: bool = False  # it has sent a roster that names itself as the host
    appointed: bool = False  # the session record names it as the host


class Snapshot(NamedTuple):
    own_id: int
    roster: Sequence[int]  # ids, oldest first: the first is the host's
    others: Mapping[int, Observed]  # by id; always has the host
    on_lan: bool = False  # the session has no rendezvous
    registered: bool = False  # a rendezvous node has this member registered
    in_contact_for: float | None = None  # with the rendezvous; on a LAN, with any member
    online_for: float | None = None  # on a LAN: this machine has had a network
    appointed_for: float | None = None  # the session record has named this member as the host
    removed_for: float | None = None  # this member has been off the roster or the record
    host_closed_for: float | None = None  # None also at the first look after the connection closed
    unanswered_for: float | None = None  # since the host left, with the rendezvous silent since

    @property
    def host(self) -> Observed:
        return self.others[self.roster[0]]

    @property
    def has_rendezvous(self) -> bool:
        """True if the rendezvous can be asked now."""
        return self.registered and self.in_contact_for is not None


@dataclass(frozen=True)
class Wait:
    pass


@dataclass(frozen=True)
class ReportHostLost:
    """Ask the rendezvous to appoint a new host."""


@dataclass(frozen=True)
class TakeOver:
    pass


@dataclass(frozen=True)
class Follow:
    """Accept this member's claim to be the host."""

    host_id: int


@dataclass(frozen=True)
class Leave:
    reason: CloseReason


Decision: TypeAlias = Wait | ReportHostLost | TakeOver | Follow | Leave


def elect(snapshot: Snapshot) -> Decision:
    """What this member should do now about who is the host."""
    return _accept_claim(snapshot) or _check_membership(snapshot) or _consider_takeover(snapshot)


def cut_off(reason: Reason) -> CloseReason:
    """How the session ends for a member who has lost the network."""
    return CloseReason(reason, "The connection was lost: no other player can be reached.")


def _accept_claim(snapshot: Snapshot) -> Follow | None:
    host = snapshot.host
    missing = host.gone or host.silence >= RECOVERY_TIME
    vacant = missing and (host.left or not snapshot.has_rendezvous)
    for claimant, other in snapshot.others.items():
        if other.claims_host and (
            other.appointed or (vacant and not _hears_older_candidate(snapshot, claimant))
        ):
            return Follow(claimant)
    return None


def _hears_older_candidate(snapshot: Snapshot, claimant: int) -> bool:
    """True if a member who comes before the claimant is still there, unknown to the claimant."""
    older = [snapshot.others.get(each) for each in snapshot.roster[1:] if each < claimant]
    return any(other is not None and other.established and not other.gone for other in older)


def _check_membership(snapshot: Snapshot) -> Leave | Wait | None:
    """None if this member is still in the session."""
    host = snapshot.host
    closed = host.close_reason
    if snapshot.removed_for is not None:
        if closed is not None:
            return Leave(closed)
        # The host's close says why, and its last messages come before that. After an outage
        # at this end, the rendezvous may well be heard again first.
        gone = host.left or (host.gone and snapshot.removed_for >= RECOVERY_TIME)
        return Leave(DROPPED) if gone or snapshot.removed_for > MAX_DRAIN else Wait()
    if closed is None:
        return None
    # A timeout from a host that was heard just now is the host's verdict on this member.
    sent_by_host = host.silence < RECOVERY_TIME and snapshot.host_closed_for is None
    if not host.left and (sent_by_host or closed.reason not in TIMEOUTS):
        return Leave(closed)
    if snapshot.host_closed_for is not None and snapshot.host_closed_for > MAX_HOSTLESS:
        return Leave(DROPPED)
    if not host.left and snapshot.in_contact_for is None and not _hears_majority(snapshot):
        return Leave(cut_off(closed.reason))
    return None


def _consider_takeover(snapshot: Snapshot) -> Decision:
    host = snapshot.host
    if snapshot.appointed_for is not None:
        return TakeOver() if host.gone or snapshot.appointed_for >= _HANDOVER_WAIT else Wait()
    if not host.gone:
        return Wait()
    if snapshot.has_rendezvous and not _at_least(snapshot.unanswered_for, _HANDOVER_WAIT):
        sure = host.left or _at_least(snapshot.in_contact_for, RECOVERY_TIME)
        return ReportHostLost() if sure else Wait()
    older = [snapshot.others.get(each) for each in snapshot.roster if each < snapshot.own_id]
    is_oldest = all(other is None or other.gone for other in older)
    return TakeOver() if is_oldest and (host.left or _host_has_failed(snapshot)) else Wait()


def _host_has_failed(snapshot: Snapshot) -> bool:
    """True if the host's silence is not explained by an outage at this end."""
    if not snapshot.on_lan:
        return snapshot.host.close_reason is not None and _hears_majority(snapshot)
    if len(snapshot.roster) == 2:  # there is nobody else to hear
        return _at_least(snapshot.online_for, GONE_AFTER)
    return _at_least(snapshot.in_contact_for, RECOVERY_TIME)


def _hears_majority(snapshot: Snapshot) -> bool:
    if snapshot.on_lan and len(snapshot.roster) == 2:
        return snapshot.online_for is not None
    present = 1 + sum(not other.gone for other in snapshot.others.values())
    return 2 * present > len(snapshot.roster)


def _at_least(duration: float | None, seconds: float) -> bool:
    return duration is not None and duration >= seconds
