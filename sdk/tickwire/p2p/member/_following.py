"""Who hosts next.

While the rendezvous can be reached, only its charter makes a host. Otherwise the oldest member who
is not gone takes over, but only on evidence that the fault is not its own: the host's goodbye, or
other members who can still be heard.

Members must see `HostChanged` before anything that the successor sends as the host, although its
roster and its messages travel in different lanes. So it first sends each a *crown*, outside the
connection, and holds back its datagrams to any that has not answered. A member that has answered
delivers no more of the successor's messages until it has told its game.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec.structs import replace

from tickwire.p2p.member._hosting import Hosting
from tickwire.p2p.member._mesh import SILENT, Neighbour
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._datagrams import HOST_CLAIM, KIND
from tickwire.p2p.wire._messages import SessionRecord, SignedRoster
from tickwire.p2p.wire._roster import Departure, Roster, verify
from tickwire_transports import NEVER, Address, CloseReason, Malformed, Reason

if TYPE_CHECKING:
    from tickwire.p2p.member._member import Member

_SETTLING = 1.5  # after this end's own blackout, the others may take this long to be heard again
_REPORT_EVERY = 0.3
_LAST_WORD = 0.5  # how long a successor waits for the old host, or the rendezvous, to speak
_LONGEST_INTERREGNUM = 10.0
_LONGEST_FAREWELL = 30.0
_MOST_HELD = 256

_SILENCES = (Reason.TIMEOUT, Reason.MAX_RETRIES)
_DEPOSED = CloseReason(Reason.TIMEOUT, "The connection was lost, and the game has a new host.")
_DROPPED = CloseReason(Reason.TIMEOUT, "The connection was lost, and the game went on.")
_USURPER = CloseReason(Reason.PROTOCOL_ERROR, "A player who is not the host acted as the host.")


class Succession:
    def __init__(self, member: Member) -> None:
        self._member = member
        self._term = 0  # of the charter, when this member became the host
        self._was_listed = False
        self._reported_at = -NEVER
        self._appointed_at = NEVER
        self._dropped_at = NEVER
        self._left_at = NEVER
        self._hostless_since = NEVER
        self._unaware: dict[
            Neighbour, list[bytes]
        ] = {}  # of the crown, with the datagrams held for it

    # What comes in.

    def handle_charter(self, record: SessionRecord, now: float) -> None:
        member = self._member
        listed = member.key in record.keys
        if member.hosting is not None and record.keys[0] == member.key:
            self._term = record.term
        elif member.hosting is not None and record.term > self._term:
            member.end(_DEPOSED, now)
        elif self._was_listed and not listed:
            self._dropped_at = min(self._dropped_at, now)
        self._was_listed |= listed
        if not member.over:
            self.tick(now)

    def handle_roster(self, neighbour: Neighbour, signed: SignedRoster, now: float) -> None:
        member = self._member
        roster = verify(signed, neighbour.connection.fingerprint, member.code)
        if member.roster is None or neighbour.struck_off_at != NEVER or member.over:
            return
        if roster.host.id != neighbour.id:
            raise Malformed("a roster gives its host another id")
        if neighbour.id == member.roster.host.id:
            self._follow(roster, now)
        else:
            self.handle_crown(neighbour, now)
            neighbour.offer = roster
            if member.joining is None:
                self.tick(now)

    def _follow(self, roster: Roster, now: float) -> None:
        if roster.find(self._member.id) is None:
            self._dropped_at = min(self._dropped_at, now)
        else:
            self._member.follow(roster, now)

    def handle_crown(self, neighbour: Neighbour, now: float) -> None:
        if neighbour.crowned_at == NEVER:
            neighbour.crowned_at = now
            self._member.view.withhold(neighbour)

    def handle_crown_seen(self, neighbour: Neighbour) -> None:
        held = self._unaware.pop(neighbour, [])
        outlet = self._member.core.outlet
        if held and outlet is not None:
            outlet(held, [neighbour.connection.address] * len(held))

    def hold_back(self, datagrams: list[bytes], addresses: list[Address]) -> None:
        """Take out of the two lists what is for a member who has not seen the crown."""
        if not self._unaware or not self._member.view.is_host:
            return
        holds = {neighbour.connection.address: held for neighbour, held in self._unaware.items()}
        for place in reversed(range(len(datagrams))):
            if addresses[place] not in holds or datagrams[place][0] == KIND:
                continue
            held = holds[addresses.pop(place)]
            held.append(datagrams.pop(place))
            del held[:-_MOST_HELD]

    # Deciding.

    def tick(self, now: float) -> None:
        member = self._member
        roster = member.roster
        assert roster is not None
        for neighbour in list(member.mesh.neighbours.values()):
            if now - neighbour.crowned_at > _LONGEST_INTERREGNUM and neighbour.id != roster.host.id:
                member.mesh.drop(neighbour, _USURPER, now)
        if member.hosting is not None:
            self.send_crowns()
            if member.record is not None and member.record.keys[0] != member.key:
                self.report_loss(now)  # it took over while the rendezvous was away
            return
        host = member.mesh.neighbours[roster.host.id]
        if not self._accept_offer(roster, host, now) and not self._is_out(host, now):
            self._consider_succeeding(roster, host, now)

    def report_loss(self, now: float) -> None:
        member = self._member
        due = now - self._reported_at >= _REPORT_EVERY
        if member.rendezvous is not None and member.record is not None and due:
            self._reported_at = now
            member.rendezvous.send(messages.HostLost(member.record.term), now)

    def _accept_offer(self, roster: Roster, host: Neighbour, now: float) -> bool:
        member = self._member
        for neighbour in member.mesh.neighbours.values():
            offer = neighbour.offer
            if offer is None or not neighbour.live or neighbour.struck_off_at != NEVER:
                continue
            record = member.record
            appointed = record is not None and record.keys[0] == offer.host.key
            missed = member.mesh.silence(host, now) >= _SETTLING or member.mesh.is_gone(host, now)
            vacant = missed and (host.left or not self._has_arbiter())
            if appointed or (vacant and not self._hears_elder(roster, neighbour, now)):
                neighbour.offer = None
                self._dropped_at = self._hostless_since = self._left_at = NEVER
                if offer.find(member.id) is None:
                    member.end(_DROPPED, now)
                else:
                    member.follow(offer, now)
                return True
        return False

    def _hears_elder(self, roster: Roster, claimant: Neighbour, now: float) -> bool:
        """Somebody with a better claim is still there, although the claimant has lost it."""
        mesh = self._member.mesh
        elders = [
            mesh.neighbours.get(each.id) for each in roster.entries[1:] if each.id < claimant.id
        ]
        return any(
            neighbour is not None and neighbour.live and not mesh.is_gone(neighbour, now)
            for neighbour in elders
        )

    def _is_out(self, host: Neighbour, now: float) -> bool:
        """End the session for this member, if the host has put it out."""
        member = self._member
        close_reason = host.connection.close_reason
        if self._dropped_at != NEVER:
            if close_reason is not None:
                member.end(close_reason, now)
            elif member.mesh.is_gone(host, now) or now - self._dropped_at > _LONGEST_FAREWELL:
                member.end(_DROPPED, now)
            return True
        if close_reason is None:
            return False
        told = member.mesh.silence(host, now) < _SETTLING and self._hostless_since == NEVER
        if not host.left and (told or close_reason.reason not in _SILENCES):
            member.end(close_reason, now)
        elif now - self._hostless_since > _LONGEST_INTERREGNUM:
            member.end(_DROPPED, now)
        elif not host.left and member.contact_since == NEVER and not self._has_majority(now):
            member.lose_network(close_reason, now)
        self._hostless_since = min(self._hostless_since, now)
        return member.over

    def _consider_succeeding(self, roster: Roster, host: Neighbour, now: float) -> None:
        member = self._member
        mesh = member.mesh
        if member.record is not None and member.record.keys[0] == member.key:
            self._appointed_at = min(self._appointed_at, now)
            if mesh.is_gone(host, now) or now - self._appointed_at >= _LAST_WORD:
                self._take_over(roster, host, now)
            return
        if not mesh.is_gone(host, now):
            return
        if host.left:
            self._left_at = min(self._left_at, now)
        if self._has_arbiter() and not self._is_ignored(now):
            if host.left or now - member.contact_since >= _SETTLING:
                self.report_loss(now)
            return
        older = [mesh.neighbours.get(entry.id) for entry in roster.entries if entry.id < member.id]
        if all(neighbour is None or mesh.is_gone(neighbour, now) for neighbour in older) and (
            host.left or self._is_hosts_fault(roster, host, now)
        ):
            self._take_over(roster, host, now)

    def _has_arbiter(self) -> bool:
        rendezvous = self._member.rendezvous
        return (
            rendezvous is not None and rendezvous.connected and self._member.contact_since != NEVER
        )

    def _is_ignored(self, now: float) -> bool:
        """The rendezvous has not been heard since the host's goodbye, although it was told."""
        rendezvous = self._member.rendezvous
        unheard = rendezvous is not None and rendezvous.heard_at <= self._left_at
        return unheard and now - self._left_at >= _LAST_WORD

    def _is_hosts_fault(self, roster: Roster, host: Neighbour, now: float) -> bool:
        member = self._member
        if member.rendezvous is not None:
            return host.connection.close_reason is not None and self._has_majority(now)
        if len(roster.entries) == 2:  # there is nobody else to ask
            return now - member.online_since >= SILENT
        return now - member.contact_since >= _SETTLING

    def _has_majority(self, now: float) -> bool:
        member = self._member
        assert member.roster is not None
        if member.rendezvous is None and len(member.roster.entries) == 2:
            return member.online_since != NEVER
        heard = [
            neighbour
            for neighbour in member.mesh.neighbours.values()
            if not member.mesh.is_gone(neighbour, now)
        ]
        return 2 * (len(heard) + 1) > len(member.roster.entries)

    def is_cut_off(self, ended: list[Neighbour], now: float) -> bool:
        """Whether these links of the host's have ended because it has lost the network."""
        member = self._member
        silent = all(
            neighbour.connection.close_reason is not None
            and neighbour.connection.close_reason.reason in _SILENCES
            and member.mesh.silence(neighbour, now) >= _SETTLING
            for neighbour in ended
        )
        if not silent or any(
            not member.mesh.is_gone(neighbour, now) for neighbour in member.mesh.all()
        ):
            return False
        return (member.online_since if member.rendezvous is None else member.contact_since) == NEVER

    # Taking over.

    def _take_over(self, roster: Roster, host: Neighbour, now: float) -> None:
        member = self._member
        neighbours = member.mesh.neighbours
        entries, departures = [], []
        for entry in roster.entries:
            neighbour = neighbours.get(entry.id)
            if entry.id == member.id or (
                entry.id > member.id and neighbour is not None and neighbour.live
            ):
                entries.append(replace(entry, absent=False))
            else:
                # One who is still heard may be leaving, with its farewell on the way.
                left = neighbour is not None and (
                    neighbour.left or not member.mesh.is_gone(neighbour, now)
                )
                reason = Reason.CLOSED_BY_PEER if left else Reason.TIMEOUT
                departures.append(Departure(entry.id, reason, ""))
        # A host that was lost may have given out ids that this member has not heard of.
        last_id = roster.last_id + (0 if host.said_leaving else roster.size)
        requires_login = roster.requires_login or member.logins.authenticate is not None
        roster = replace(
            roster,
            last_id=last_id,
            requires_login=requires_login,
            entries=entries,
            departures=departures,
        )
        self._term = 0 if member.record is None else member.record.term
        self._unaware = {neighbours[entry.id]: [] for entry in entries[1:]}
        self.send_crowns()
        member.hosting = Hosting(member, roster)
        member.hosting.publish(roster, now)

    def send_crowns(self) -> None:
        for neighbour in list(self._unaware):
            if neighbour.keys is None or not neighbour.live:
                self.handle_crown_seen(neighbour)
            else:
                crown = neighbour.keys[0].write(HOST_CLAIM, 0)
                self._member.core.endpoint.send_datagram(crown, neighbour.connection.address)
