"""The `Following` state: in the session, under another member as the host.

It times the conditions that the election depends on, and takes the election's snapshot.
"""

from msgspec.structs import replace

from tickwire.p2p.member._connectivity import elapsed, since
from tickwire.p2p.member._election import DROPPED, GONE_AFTER, Decision, Observed, Snapshot, elect
from tickwire.p2p.member._mesh import Mesh
from tickwire.p2p.member._neighbour import Neighbour
from tickwire.p2p.rendezvous._client import RendezvousClient
from tickwire.p2p.wire._messages import SessionRecord
from tickwire.p2p.wire._roster import Departure, Roster
from tickwire_transports import CloseReason, Reason


class Following:
    def __init__(self, mesh: Mesh, rendezvous: RendezvousClient | None) -> None:
        self._mesh = mesh
        self._rendezvous = rendezvous
        self._was_on_record = False
        self._appointed_at: float | None = None
        self._removed_at: float | None = None
        self._host_left_at: float | None = None
        self._host_closed_at: float | None = None

    @property
    def _roster(self) -> Roster:
        assert self._mesh.roster is not None
        return self._mesh.roster

    def handle_record(self, record: SessionRecord, now: float) -> None:
        if self._mesh.own_key in record.keys:
            self._was_on_record = True
        elif self._was_on_record:
            self.handle_removal(now)

    def handle_removal(self, now: float) -> None:
        self._removed_at = since(self._removed_at, now)

    def misses_host(self, now: float) -> bool:
        return self._mesh.silence(self._mesh.neighbours[self._roster.host.id], now) >= GONE_AFTER

    def accept_claim(self, host_id: int, now: float) -> CloseReason | None:
        """Follow the claimant's roster. Returns a reason to leave if this member is not on it."""
        host = self._mesh.neighbours[host_id]
        roster, host.claimed_roster = host.claimed_roster, None
        assert roster is not None
        if roster.find(self._mesh.own_id) is None:
            return DROPPED
        self._removed_at = self._host_left_at = self._host_closed_at = None
        self._mesh.follow(roster, now)
        return None

    def decide(self, now: float) -> Decision:
        host = self._mesh.neighbours[self._roster.host.id]
        if self._appointed_key() == self._mesh.own_key:
            self._appointed_at = since(self._appointed_at, now)
        if host.left:
            self._host_left_at = since(self._host_left_at, now)
        decision = elect(self._snapshot(now))
        if host.connection.close_reason is not None:  # after the snapshot: see `host_closed_for`
            self._host_closed_at = since(self._host_closed_at, now)
        return decision

    def _appointed_key(self) -> str | None:
        record = None if self._rendezvous is None else self._rendezvous.record
        return None if record is None else record.host_key

    def _snapshot(self, now: float) -> Snapshot:
        mesh, rendezvous, left_at = self._mesh, self._rendezvous, self._host_left_at
        appointed = self._appointed_key()
        unheard = rendezvous is not None and left_at is not None and rendezvous.heard_at <= left_at
        return Snapshot(
            own_id=mesh.own_id,
            roster=[entry.id for entry in self._roster.entries],
            others={n: self._observe(each, appointed, now) for n, each in mesh.neighbours.items()},
            on_lan=rendezvous is None,
            registered=rendezvous is not None and rendezvous.registered,
            in_contact_for=elapsed(mesh.connectivity.contact_since, now),
            online_for=elapsed(mesh.connectivity.online_since, now),
            appointed_for=elapsed(self._appointed_at, now) if appointed == mesh.own_key else None,
            removed_for=elapsed(self._removed_at, now),
            host_closed_for=elapsed(self._host_closed_at, now),
            unanswered_for=elapsed(left_at, now) if unheard else None,
        )

    def _observe(self, neighbour: Neighbour, appointed: str | None, now: float) -> Observed:
        may_host = neighbour.established and neighbour.removed_at is None
        return Observed(
            established=neighbour.established,
            silence=self._mesh.silence(neighbour, now),
            gone=self._mesh.is_gone(neighbour, now),
            left=neighbour.left,
            close_reason=neighbour.connection.close_reason,
            claims_host=may_host and neighbour.claimed_roster is not None,
            appointed=neighbour.connection.fingerprint == appointed,
        )

    def successor_roster(self, now: float) -> Roster:
        """The roster with which this member takes over: itself, and the younger that it has."""
        mesh, roster = self._mesh, self._roster
        entries, departures, lost = [], [], []
        for entry in roster.entries:
            other = mesh.neighbours.get(entry.id)
            stays = entry.id > mesh.own_id and other is not None and other.established
            if stays or entry.id == mesh.own_id:
                entries.append(mesh.seating.marked(entry, False))
            else:
                # One who is still heard may be leaving, with its close on the way.
                left = other is not None and (other.left or not mesh.is_gone(other, now))
                reason = Reason.CLOSED_BY_PEER if left else Reason.TIMEOUT
                departures.append(Departure(entry.id, reason, ""))
                if other is None or other.keeps_seat:
                    lost.append(entry)
        # A host that was lost may have given out ids that this member has not heard of.
        skipped = 0 if mesh.neighbours[roster.host.id].said_leaving else roster.size
        last_id = roster.last_id + skipped
        roster = replace(mesh.seating.holding(roster, lost), rules=mesh.host_timeout.rules)
        return replace(roster, last_id=last_id, entries=entries, departures=departures)
