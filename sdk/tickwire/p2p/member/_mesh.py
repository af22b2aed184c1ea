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
from tickwire.p2p.rendezvous._punching import RouteSelector, candidate
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._datagrams import (
    HOST_CLAIM,
    HOST_CLAIM_ACK,
    ProbeKey,
    is_relayed,
    read_probe,
    relay_id_of,
)
from tickwire.p2p.wire._messages import MemberInfo, MeshRequest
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


class Neighbour:
    def __init__(self, connection: Connection, entry: Entry | None) -> None:
        """A joiner does not know the host's `entry` until it is admitted."""
        self.connection = connection
        self.entry = entry
        self.secret = os.urandom(messages.SECRET_SIZE)
        self.greeted = False
        self.user: object = None
        self.keys: tuple[ProbeKey, ProbeKey] | None = None  # to send with, and to check with
        self.path: RouteSelector | None = None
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
        return close_reason.reason is Reason.CLOSED_BY_PEER or close_reason.code == messages.LEAVING

    @property
    def replaceable(self) -> bool:
        """It has ended by nobody's choice or misdeed, and the game has heard the last of it."""
        close_reason, remote = self.connection.close_reason, self.remote
        if close_reason is None or close_reason.reason not in _MISHAPS or self.left:
            return False
        return remote is None or (remote.finished and not remote.closed_here)

    def send(self, message: messages.FromMember, now: float) -> None:
        messages.send(self.connection, message, now)


class Mesh:
    def __init__(self, member: Member) -> None:
        self.neighbours: dict[
            int, Neighbour
        ] = {}  # by id: all on the roster, and any still saying farewell
        self._member = member
        self._by_connection: dict[Connection, Neighbour] = {}
        self._by_tag: dict[bytes, Neighbour] = {}
        self._member_greetings: dict[
            Connection, MeshRequest
        ] = {}  # from members who had the roster first
        self._broken: dict[int, float] = {}  # ids whose links are being mended, and when to dial

    def all(self) -> list[Neighbour]:
        return list(self._by_connection.values())

    def silence(self, neighbour: Neighbour, now: float) -> float:
        return now - max(neighbour.connection.last_heard(), self._member.awake_since)

    def is_gone(self, neighbour: Neighbour, now: float) -> bool:
        if neighbour.left or neighbour.connection.close_reason is not None:
            return True
        if neighbour.id in self._broken:
            return True
        debugging = self._member.core.config.silence_timeout is None
        return self.silence(neighbour, now) >= SILENT and not debugging

    # Making links.

    def dial(self, address: Address, key: str, entry: Entry | None, now: float) -> Neighbour:
        member = self._member
        endpoint, pins = member.core.endpoint, frozenset([key])
        connection = endpoint.dial("rudp", member.settings, address, pins, now, member.credentials)
        return self.adopt(connection, entry)

    def adopt(self, connection: Connection, entry: Entry | None) -> Neighbour:
        neighbour = self._by_connection[connection] = Neighbour(connection, entry)
        if entry is not None:
            self.neighbours[entry.id] = neighbour
        connection.pin_address()
        connection.accept_control(partial(self._handle_control, neighbour))
        return neighbour

    def answer(self, connection: Connection, entry: Entry, now: float) -> Neighbour:
        neighbour = self.adopt(connection, entry)
        connection.greet(greetings.write(greetings.Welcome(entry.id)), now)
        connection.open()
        return neighbour

    def show_card(self, neighbour: Neighbour, now: float) -> None:
        neighbour.send(
            MemberInfo(self._member.user, neighbour.secret, self._member.relay_only), now
        )

    def handle_meet(self, connection: Connection, meet: MeshRequest, now: float) -> None:
        self._member_greetings[connection] = meet
        self._answer_knocks(now)

    def _answer_knocks(self, now: float) -> None:
        member = self._member
        for connection, meet in list(self._member_greetings.items()):
            if connection.state == OPENING and (
                member.roster is None or meet.responder_id != member.id
            ):
                continue
            del self._member_greetings[connection]
            entry = None if member.roster is None else member.roster.find(meet.initiator_id)
            known = self.neighbours.get(meet.initiator_id)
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

    def _give_way(self, neighbour: Neighbour, now: float) -> bool:
        """Its other end has dialled again. Returns whether it can be answered yet."""
        if neighbour.path is None:
            return True
        if not self._bypasses_host(neighbour):
            return False
        neighbour.connection.abort(CloseReason(Reason.TIMEOUT), now, False)
        if neighbour.replaceable:
            self._broken[neighbour.id] = now
        return neighbour.replaceable

    def _bypasses_host(self, neighbour: Neighbour) -> bool:
        member = self._member
        return member.roster is not None and member.roster.host.id not in (member.id, neighbour.id)

    def _address_of(self, entry: Entry, roster: Roster) -> Address | None:
        rendezvous = self._member.rendezvous
        if rendezvous is not None:
            return rendezvous.address_of(relay_id_of(entry.key))
        host = self.neighbours.get(roster.host.id)
        if entry.address is None or host is None:
            return None
        ip, port = entry.address
        if is_loopback(ip):  # it is on the host's machine
            ip = host.connection.address[0]
        return candidate((ip, port), is_loopback(ip))

    def follow(self, roster: Roster, now: float) -> None:
        """Let go of those who are off the roster, and link with those who are new."""
        self._broken = {each: at for each, at in self._broken.items() if roster.find(each)}
        departures = {departure.id: departure for departure in roster.departures}
        for neighbour in list(self.neighbours.values()):
            if neighbour.struck_off_at == NEVER and roster.find(neighbour.id) != neighbour.entry:
                entry = roster.find(neighbour.id)
                if entry is not None and entry.key == neighbour.connection.fingerprint:
                    neighbour.entry = entry
                elif entry is None or neighbour.path is not None:
                    self._strike_off(neighbour, departures.get(neighbour.id), now)
        self._answer_knocks(now)
        self._dial_younger(roster, now)

    def _dial_younger(self, roster: Roster, now: float) -> None:
        member = self._member
        for entry in roster.entries:
            if entry.id > member.id != roster.host.id and entry.id not in self.neighbours:
                address = self._address_of(entry, roster)
                if address is not None and now >= self._broken.get(entry.id, now):
                    self.dial(address, entry.key, entry, now)

    def handle_readable(self, connection: Connection, now: float) -> bool:
        """Returns whether the connection is a link's."""
        neighbour = self._by_connection.get(connection)
        if neighbour is None:
            return False
        joining = self._member.joining
        if neighbour.entry is None and joining is not None:
            joining.handle_readable(neighbour, now)
        elif connection.close_reason is None and connection.is_initiator and connection.secured:
            if not neighbour.greeted:
                neighbour.greeted = True
                connection.greet(
                    messages.write_greeting(MeshRequest(self._member.id, neighbour.id)), now
                )
            elif connection.take_greeting() is not None:
                connection.open()
                self.show_card(neighbour, now)
        return True

    def _handle_control(self, neighbour: Neighbour, data: bytes, now: float) -> None:
        if neighbour.connection.has_greeting():  # it came in the same packet
            self.handle_readable(neighbour.connection, now)
        message = messages.read_from_member(data)
        member = self._member
        if neighbour.connection.close_reason is not None:
            return
        if (
            isinstance(message, messages.Admitted)
            and neighbour.entry is None
            and member.joining is not None
        ):
            member.joining.handle_admitted(neighbour, message, now)
        elif (
            isinstance(message, MemberInfo)
            and neighbour.entry is not None
            and neighbour.path is None
        ):
            self._establish(neighbour, neighbour.entry, message, now)
        elif isinstance(message, messages.Leaving):
            neighbour.said_leaving = True
        elif isinstance(message, messages.Punch) and neighbour.path is not None:
            neighbour.path.handle_punch(message, now)
        elif isinstance(message, messages.SignedRoster) and neighbour.path is not None:
            member.succession.handle_roster(neighbour, message, now)
        else:
            raise Malformed("a note came out of turn")

    def _establish(self, neighbour: Neighbour, entry: Entry, info: MemberInfo, now: float) -> None:
        member = self._member
        try:
            if digest_of(info.user) != entry.user:
                raise ValueError("not on the roster")
            neighbour.user = decode_plain(info.user)
        except ValueError:
            raise Malformed("a member's user is not the one that the host admitted") from None
        self._broken.pop(neighbour.id, None)
        neighbour.keys = (
            ProbeKey(neighbour.secret, info.secret),
            ProbeKey(info.secret, neighbour.secret),
        )
        self._by_tag[neighbour.keys[1].tag] = neighbour
        connection = neighbour.connection
        relay = connection.address if is_relayed(connection.address) else None
        direct = relay is None or not (info.relay_only or member.relay_only)
        surroundings = member.surroundings
        neighbour.path = RouteSelector(
            connection, neighbour.keys[0], relay, direct, surroundings, neighbour.send, now
        )
        member.handle_established(neighbour, now)

    def handle_probe(self, data: bytes, address: Address, now: float) -> None:
        endpoint = self._member.core.endpoint
        probe = read_probe(data)
        neighbour = None if probe is None else self._by_tag.get(probe.tag)
        if probe is None:
            endpoint.refused.malformed += 1
        elif (
            neighbour is None
            or neighbour.keys is None
            or neighbour.path is None
            or not neighbour.live
        ):
            endpoint.refused.unknown += 1
        elif not neighbour.keys[1].verify(probe, data):
            endpoint.refused.forged += 1
        elif probe.kind == HOST_CLAIM:
            self._member.succession.handle_crown(neighbour, now)
            endpoint.send_datagram(neighbour.keys[0].write(HOST_CLAIM_ACK, 0), address)
        elif probe.kind == HOST_CLAIM_ACK:
            self._member.succession.handle_crown_seen(neighbour)
        else:
            neighbour.path.handle_probe(probe, address, now)

    # Keeping and ending them.

    def tick(self, now: float) -> None:
        member = self._member
        relay_heard_at = -NEVER if member.rendezvous is None else member.rendezvous.heard_at
        for neighbour in list(self.neighbours.values()):
            ended = neighbour.connection.close_reason is not None
            if neighbour.struck_off_at != NEVER and (ended or self._overstays(neighbour, now)):
                self.drop(
                    neighbour,
                    CloseReason(Reason.CLOSED_BY_PEER if neighbour.left else Reason.TIMEOUT),
                    now,
                )
            elif neighbour.path is None:
                if ended and member.hosting is None:
                    self.drop(neighbour, CloseReason(Reason.CLOSED), now)  # to be dialled again
                    if neighbour.id in self._broken:
                        self._broken[neighbour.id] = now + _MENDING_PAUSE
            elif not ended:
                neighbour.path.tick(now, member.contact_since, relay_heard_at)
            elif (
                neighbour.id > member.id
                and neighbour.replaceable
                and self._bypasses_host(neighbour)
            ):
                self.drop(neighbour, CloseReason(Reason.CLOSED), now)
                self._broken[neighbour.id] = now + _MENDING_PAUSE
        self._answer_knocks(now)
        if member.roster is not None:
            self._dial_younger(member.roster, now)

    def _overstays(self, neighbour: Neighbour, now: float) -> bool:
        draining = neighbour.said_leaving or neighbour.connection.state == LINGERING
        allowed = _LONGEST_FAREWELL if draining else SILENT
        return self.silence(neighbour, now) >= SILENT or now - neighbour.struck_off_at >= allowed

    def _strike_off(self, neighbour: Neighbour, departure: Departure | None, now: float) -> None:
        close_reason = CloseReason(Reason.TIMEOUT) if departure is None else departure.close_reason
        graceful = neighbour.said_leaving or close_reason.reason in (
            Reason.CLOSED,
            Reason.CLOSED_BY_PEER,
        )
        if graceful and neighbour.live and close_reason.reason is not Reason.KICKED:
            neighbour.struck_off_at = now  # its last messages may still be on their way
        else:
            self.drop(neighbour, close_reason, now)

    def drop(self, neighbour: Neighbour, close_reason: CloseReason, now: float) -> None:
        connection = neighbour.connection
        if close_reason.reason is Reason.KICKED and neighbour.remote is not None:
            neighbour.remote.reject(close_reason)
        connection.abort(close_reason, now, self.silence(neighbour, now) < SILENT)
        if self.neighbours.get(neighbour.id) is neighbour:
            del self.neighbours[neighbour.id]
        self._by_connection.pop(connection, None)
        if neighbour.keys is not None:
            self._by_tag.pop(neighbour.keys[1].tag, None)

    def clear(self, close_reason: CloseReason, now: float) -> None:
        self._broken.clear()
        for neighbour in self.all():
            self.drop(neighbour, close_reason, now)
