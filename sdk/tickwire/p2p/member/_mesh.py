"""A member's connections to the others.

Of two members the older always dials, so there is exactly one link between them; only a joiner's
first link, to the host, goes the other way. A link is *established* once the other end, whose key
is on the roster, has shown its card. If one between two members who are not the host breaks, it is
made again, but only after both games have been told that the old one ended.
"""

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING

from tickwire._engine import greetings
from tickwire._engine.remote import Remote
from tickwire._schema.values import decode_plain
from tickwire.p2p.rendezvous._punching import Path, candidate
from tickwire.p2p.wire import _messages as notes
from tickwire.p2p.wire._datagrams import (
    CROWN,
    CROWN_SEEN,
    ProbeKey,
    is_relayed,
    read_probe,
    seat_of,
)
from tickwire.p2p.wire._messages import Card, Meet
from tickwire.p2p.wire._roster import Departure, Entry, Roster, digest_of
from tickwire_transports import (
    LINGERING,
    NEVER,
    OPENING,
    Address,
    CloseReason,
    Connection,
    Malformed,
    Reason,
)
from tickwire_transports.net import is_loopback

if TYPE_CHECKING:
    from tickwire.p2p.member._member import Member

SILENT = 3.0  # a member who has not been heard for this long is taken to be gone

_LONGEST_FAREWELL = 30.0
_MENDING_PAUSE = 2.0
_MISHAPS = (Reason.TIMEOUT, Reason.MAX_RETRIES, Reason.TOO_SLOW, Reason.RESET)
_STRANGER = CloseReason(Reason.REJECTED, "That player is not in this session.")


class Link:
    def __init__(self, connection: Connection, entry: Entry | None) -> None:
        """A joiner does not know the host's `entry` until it is admitted."""
        self.connection = connection
        self.entry = entry
        self.secret = os.urandom(notes.SECRET_SIZE)
        self.greeted = False
        self.user: object = None
        self.keys: tuple[ProbeKey, ProbeKey] | None = None  # to send with, and to check with
        self.path: Path | None = None
        self.remote: Remote | None = None
        self.said_leaving = False
        self.struck_off_at = NEVER
        self.crowned_at = NEVER  # when it began to act as the host
        self.offer: Roster | None = None  # its latest roster, while it is not accepted as the host

    @property
    def id(self) -> int:
        return -1 if self.entry is None else self.entry.id

    @property
    def live(self) -> bool:
        return self.path is not None and self.connection.close_reason is None

    @property
    def left(self) -> bool:
        """It has said that it is leaving the session, so there is no doubt about it."""
        close_reason = self.connection.close_reason
        if self.said_leaving or close_reason is None:
            return self.said_leaving
        return close_reason.reason is Reason.CLOSED_BY_PEER or close_reason.code == notes.LEAVING

    @property
    def replaceable(self) -> bool:
        """It has ended by nobody's choice or misdeed, and the game has heard the last of it."""
        close_reason, remote = self.connection.close_reason, self.remote
        if close_reason is None or close_reason.reason not in _MISHAPS or self.left:
            return False
        return remote is None or (remote.finished and not remote.closed_here)

    def tell(self, note: notes.FromMember, now: float) -> None:
        notes.tell(self.connection, note, now)


class Mesh:
    def __init__(self, member: Member) -> None:
        self.links: dict[int, Link] = {}  # by id: all on the roster, and any still saying farewell
        self._member = member
        self._by_connection: dict[Connection, Link] = {}
        self._by_tag: dict[bytes, Link] = {}
        self._knocks: dict[Connection, Meet] = {}  # from members who had the roster first
        self._broken: dict[int, float] = {}  # ids whose links are being mended, and when to dial

    def all(self) -> list[Link]:
        return list(self._by_connection.values())

    def silence(self, link: Link, now: float) -> float:
        return now - max(link.connection.last_heard(), self._member.awake_since)

    def is_gone(self, link: Link, now: float) -> bool:
        if link.left or link.connection.close_reason is not None:
            return True
        if link.id in self._broken:
            return True
        debugging = self._member.core.config.silence_timeout is None
        return self.silence(link, now) >= SILENT and not debugging

    # Making links.

    def dial(self, address: Address, key: str, entry: Entry | None, now: float) -> Link:
        member = self._member
        endpoint, pins = member.core.endpoint, frozenset([key])
        connection = endpoint.dial("rudp", member.settings, address, pins, now, member.credentials)
        return self.adopt(connection, entry)

    def adopt(self, connection: Connection, entry: Entry | None) -> Link:
        link = self._by_connection[connection] = Link(connection, entry)
        if entry is not None:
            self.links[entry.id] = link
        connection.pin_address()
        connection.accept_control(partial(self._handle_note, link))
        return link

    def answer(self, connection: Connection, entry: Entry, now: float) -> Link:
        link = self.adopt(connection, entry)
        connection.greet(greetings.write(greetings.Welcome(entry.id)), now)
        connection.open()
        return link

    def show_card(self, link: Link, now: float) -> None:
        link.tell(Card(self._member.user, link.secret, self._member.relay_only), now)

    def handle_meet(self, connection: Connection, meet: Meet, now: float) -> None:
        self._knocks[connection] = meet
        self._answer_knocks(now)

    def _answer_knocks(self, now: float) -> None:
        member = self._member
        for connection, meet in list(self._knocks.items()):
            if connection.state == OPENING and (member.roster is None or meet.called != member.id):
                continue
            del self._knocks[connection]
            entry = None if member.roster is None else member.roster.find(meet.caller)
            known = self.links.get(meet.caller)
            if (
                connection.state != OPENING
                or entry is None
                or entry.key != connection.fingerprint
                or entry.id >= member.id
                or (known is not None and not self._give_way(known, now))
            ):
                connection.abort(_STRANGER, now)
                continue
            if known is not None:
                self.drop(known, CloseReason(Reason.CLOSED), now)
            self.show_card(self.answer(connection, entry, now), now)

    def _give_way(self, link: Link, now: float) -> bool:
        """Its other end has dialled again. Returns whether it can be answered yet."""
        if link.path is None:
            return True
        if not self._bypasses_host(link):
            return False
        link.connection.abort(CloseReason(Reason.TIMEOUT), now, False)
        if link.replaceable:
            self._broken[link.id] = now
        return link.replaceable

    def _bypasses_host(self, link: Link) -> bool:
        member = self._member
        return member.roster is not None and member.roster.host.id not in (member.id, link.id)

    def _address_of(self, entry: Entry, roster: Roster) -> Address | None:
        uplink = self._member.uplink
        if uplink is not None:
            return uplink.address_of(seat_of(entry.key))
        host = self.links.get(roster.host.id)
        if entry.place is None or host is None:
            return None
        ip, port = entry.place
        if is_loopback(ip):  # it is on the host's machine
            ip = host.connection.address[0]
        return candidate((ip, port), is_loopback(ip))

    def follow(self, roster: Roster, now: float) -> None:
        """Let go of those who are off the roster, and link with those who are new."""
        self._broken = {each: at for each, at in self._broken.items() if roster.find(each)}
        departures = {departure.id: departure for departure in roster.departures}
        for link in list(self.links.values()):
            if link.struck_off_at == NEVER and roster.find(link.id) != link.entry:
                entry = roster.find(link.id)
                if entry is not None and entry.key == link.connection.fingerprint:
                    link.entry = entry
                elif entry is None or link.path is not None:
                    self._strike_off(link, departures.get(link.id), now)
        self._answer_knocks(now)
        self._dial_younger(roster, now)

    def _dial_younger(self, roster: Roster, now: float) -> None:
        member = self._member
        for entry in roster.entries:
            if entry.id > member.id != roster.host.id and entry.id not in self.links:
                address = self._address_of(entry, roster)
                if address is not None and now >= self._broken.get(entry.id, now):
                    self.dial(address, entry.key, entry, now)

    def handle_readable(self, connection: Connection, now: float) -> bool:
        """Returns whether the connection is a link's."""
        link = self._by_connection.get(connection)
        if link is None:
            return False
        joining = self._member.joining
        if link.entry is None and joining is not None:
            joining.handle_readable(link, now)
        elif connection.close_reason is None and connection.is_initiator and connection.secured:
            if not link.greeted:
                link.greeted = True
                connection.greet(notes.write_greeting(Meet(self._member.id, link.id)), now)
            elif connection.take_greeting() is not None:
                connection.open()
                self.show_card(link, now)
        return True

    def _handle_note(self, link: Link, data: bytes, now: float) -> None:
        if link.connection.has_greeting():  # it came in the same packet
            self.handle_readable(link.connection, now)
        note = notes.read_from_member(data)
        member = self._member
        if link.connection.close_reason is not None:
            return
        if isinstance(note, notes.Admitted) and link.entry is None and member.joining is not None:
            member.joining.handle_admitted(link, note, now)
        elif isinstance(note, Card) and link.entry is not None and link.path is None:
            self._establish(link, link.entry, note, now)
        elif isinstance(note, notes.Leaving):
            link.said_leaving = True
        elif isinstance(note, notes.Punch) and link.path is not None:
            link.path.handle_punch(note, now)
        elif isinstance(note, notes.SignedRoster) and link.path is not None:
            member.succession.handle_roster(link, note, now)
        else:
            raise Malformed("a note came out of turn")

    def _establish(self, link: Link, entry: Entry, card: Card, now: float) -> None:
        member = self._member
        try:
            if digest_of(card.user) != entry.user:
                raise ValueError("not on the roster")
            link.user = decode_plain(card.user)
        except ValueError:
            raise Malformed("a member's user is not the one that the host admitted") from None
        self._broken.pop(link.id, None)
        link.keys = ProbeKey(link.secret, card.secret), ProbeKey(card.secret, link.secret)
        self._by_tag[link.keys[1].tag] = link
        connection = link.connection
        relay = connection.address if is_relayed(connection.address) else None
        direct = relay is None or not (card.relay_only or member.relay_only)
        surroundings = member.surroundings
        link.path = Path(connection, link.keys[0], relay, direct, surroundings, link.tell, now)
        member.handle_established(link, now)

    def handle_probe(self, data: bytes, address: Address, now: float) -> None:
        endpoint = self._member.core.endpoint
        probe = read_probe(data)
        link = None if probe is None else self._by_tag.get(probe.tag)
        if probe is None:
            endpoint.refused.malformed += 1
        elif link is None or link.keys is None or link.path is None or not link.live:
            endpoint.refused.unknown += 1
        elif not link.keys[1].wrote(probe, data):
            endpoint.refused.forged += 1
        elif probe.kind == CROWN:
            self._member.succession.handle_crown(link, now)
            endpoint.send_datagram(link.keys[0].write(CROWN_SEEN, 0), address)
        elif probe.kind == CROWN_SEEN:
            self._member.succession.handle_crown_seen(link)
        else:
            link.path.handle_probe(probe, address, now)

    # Keeping and ending them.

    def tick(self, now: float) -> None:
        member = self._member
        relay_heard_at = -NEVER if member.uplink is None else member.uplink.heard_at
        for link in list(self.links.values()):
            ended = link.connection.close_reason is not None
            if link.struck_off_at != NEVER and (ended or self._overstays(link, now)):
                self.drop(
                    link, CloseReason(Reason.CLOSED_BY_PEER if link.left else Reason.TIMEOUT), now
                )
            elif link.path is None:
                if ended and member.hosting is None:
                    self.drop(link, CloseReason(Reason.CLOSED), now)  # to be dialled again
                    if link.id in self._broken:
                        self._broken[link.id] = now + _MENDING_PAUSE
            elif not ended:
                link.path.tick(now, member.contact_since, relay_heard_at)
            elif link.id > member.id and link.replaceable and self._bypasses_host(link):
                self.drop(link, CloseReason(Reason.CLOSED), now)
                self._broken[link.id] = now + _MENDING_PAUSE
        self._answer_knocks(now)
        if member.roster is not None:
            self._dial_younger(member.roster, now)

    def _overstays(self, link: Link, now: float) -> bool:
        draining = link.said_leaving or link.connection.state == LINGERING
        allowed = _LONGEST_FAREWELL if draining else SILENT
        return self.silence(link, now) >= SILENT or now - link.struck_off_at >= allowed

    def _strike_off(self, link: Link, departure: Departure | None, now: float) -> None:
        close_reason = CloseReason(Reason.TIMEOUT) if departure is None else departure.close_reason
        graceful = link.said_leaving or close_reason.reason in (
            Reason.CLOSED,
            Reason.CLOSED_BY_PEER,
        )
        if graceful and link.live and close_reason.reason is not Reason.KICKED:
            link.struck_off_at = now  # its last messages may still be on their way
        else:
            self.drop(link, close_reason, now)

    def drop(self, link: Link, close_reason: CloseReason, now: float) -> None:
        connection = link.connection
        if close_reason.reason is Reason.KICKED and link.remote is not None:
            link.remote.reject(close_reason)
        connection.abort(close_reason, now, self.silence(link, now) < SILENT)
        if self.links.get(link.id) is link:
            del self.links[link.id]
        self._by_connection.pop(connection, None)
        if link.keys is not None:
            self._by_tag.pop(link.keys[1].tag, None)

    def clear(self, close_reason: CloseReason, now: float) -> None:
        self._broken.clear()
        for link in self.all():
            self.drop(link, close_reason, now)
