"""Keeps one connection to each other member on the roster.

The older of two members always dials, so they never have two connections. The exception is a
joiner's first, which it dials to the host. A connection is *established* once the other end, whose
key is on the roster, has sent its `MemberInfo`. If one between two members who are not the host
breaks, it is made again, but only after both games have seen `Disconnected` for the old one.
"""

from collections.abc import Callable
from functools import partial

from tickwire._engine import greetings, versions
from tickwire._engine.core import Core
from tickwire._engine.wiring import settings_for
from tickwire._schema.values import decode_plain, encode_plain
from tickwire.p2p.member._connectivity import Connectivity
from tickwire.p2p.member._election import GONE_AFTER, MAX_DRAIN, MAX_HOSTLESS
from tickwire.p2p.member._host_timeout import HostTimeout
from tickwire.p2p.member._neighbour import Neighbour
from tickwire.p2p.member._schemas import Schemas
from tickwire.p2p.member._seating import Seating
from tickwire.p2p.rendezvous._punching import (
    HolePuncher,
    RouteSelector,
    authenticate_probe,
    candidate,
)
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._datagrams import RELAY_HEADER, Probe
from tickwire.p2p.wire._messages import MemberInfo, MeshRequest
from tickwire.p2p.wire._roster import Departure, Entry, Roster, digest_of
from tickwire_transports import (
    LINGERING,
    OPENING,
    Address,
    CloseReason,
    Connection,
    Credentials,
    Malformed,
    Reason,
    Settings,
)
from tickwire_transports.net import is_loopback

_REDIAL_AFTER = 2.0
_KEEP_ALIVE = 2 / 3  # so that several keep-alives must be lost before a member counts as gone

_NOT_ON_ROSTER = CloseReason(
    Reason.REJECTED, "Two players could not be connected. Try joining again."
)
_FALSE_CLAIM = CloseReason.for_fault("A player who is not the host acted as the host.")


def _settings(core: Core, relayed: bool) -> Settings:
    config = core.config
    retry = config.p2p_retry or config.retry
    settings = settings_for(config, core.codec.layout, messages.MAX_MEMBERS, retry)
    settings.keep_alive = min(settings.keep_alive, _KEEP_ALIVE)
    if relayed:
        settings.packet_budget -= RELAY_HEADER
    return settings


class Mesh:
    """`on_control` is given each control message from a neighbour. It may raise `Malformed`."""

    def __init__(
        self,
        core: Core,
        credentials: Credentials,
        relay_only: bool,
        puncher: HolePuncher,
        connectivity: Connectivity,
        seating: Seating,
        on_control: Callable[[Neighbour, bytes, float], None],
    ) -> None:
        self.settings = _settings(core, relayed=puncher.rendezvous is not None)
        self.credentials = credentials
        self.own_key = credentials.fingerprint
        self.own_id = -1
        self.own_user = encode_plain(None)
        self.roster: Roster | None = None  # None until this member is on one
        self.neighbours: dict[int, Neighbour] = {}  # by id; includes removed ones that still drain
        self.connectivity = connectivity
        self.seating = seating
        self.schemas = Schemas(core)
        self.journal = core.endpoint.journal
        self.host_timeout = HostTimeout(puncher.rendezvous, core.warn)
        self._core = core
        self._relay_only = relay_only
        self._puncher = puncher
        self._on_control = on_control
        self._by_connection: dict[Connection, Neighbour] = {}
        self._by_probe_tag: dict[bytes, Neighbour] = {}
        self._requests: dict[Connection, MeshRequest] = {}  # that came before the roster did
        self._redial_at: dict[int, float] = {}  # by id, while a broken connection is being remade

    def all(self) -> list[Neighbour]:
        """Includes a joiner's host, which has no id yet."""
        return list(self._by_connection.values())

    def find(self, connection: Connection) -> Neighbour | None:
        return self._by_connection.get(connection)

    def silence(self, neighbour: Neighbour, now: float) -> float:
        """Seconds since it was heard, not counting any before a pause of this process."""
        return now - max(neighbour.connection.last_heard(), self.connectivity.uptime.since)

    def is_gone(self, neighbour: Neighbour, now: float) -> bool:
        if neighbour.left or neighbour.connection.close_reason is not None:
            return True
        if neighbour.id in self._redial_at:
            return True
        is_host = self.roster is not None and neighbour.id == self.roster.host.id
        limit = self.host_timeout.seconds if is_host else GONE_AFTER
        debugging = self._core.config.silence_timeout is None
        return self.silence(neighbour, now) >= limit and not debugging

    # Following the roster.

    def enter(self, own_id: int, own_user: bytes, host: Neighbour | None = None) -> None:
        """Take the id that the session has given this member. A joiner passes its `host`."""
        self.own_id, self.own_user = own_id, own_user
        if host is not None:
            self.neighbours[host.id] = host

    def follow(self, roster: Roster, now: float) -> None:
        """Disconnect from those who are off this roster, and connect to those who are new on it."""
        self.roster = roster
        self.schemas.follow(roster)
        self.seating.follow(roster, self.own_id, now)
        self.host_timeout.rules = roster.rules or self.host_timeout.rules
        self._redial_at = {each: at for each, at in self._redial_at.items() if roster.find(each)}
        departures = {departure.id: departure for departure in roster.departures}
        for neighbour in list(self.neighbours.values()):
            entry = roster.find(neighbour.id)
            if neighbour.removed_at is not None or entry == neighbour.entry:
                continue
            if entry is not None and entry.key == neighbour.connection.fingerprint:
                neighbour.entry = entry
            elif entry is None or neighbour.route is not None:
                self._remove(neighbour, departures.get(neighbour.id), now)
        self._connect_missing(now)

    def reset(self, reason: CloseReason, now: float) -> None:
        """Close every connection and forget the roster, to join again."""
        self.close_all(reason, now)
        self.roster, self.own_id = None, -1

    def restart_punching(self, now: float) -> None:
        """This member's public address has changed."""
        for neighbour in self.all():
            if neighbour.route is not None and neighbour.established:
                neighbour.route.restart(now)

    def tick(self, now: float) -> None:
        self.host_timeout.update(self.neighbours.values())
        is_host = self.roster is not None and self.roster.host.id == self.own_id
        for neighbour in list(self.neighbours.values()):
            closed = neighbour.connection.close_reason is not None
            if self._has_drained(neighbour, now):
                reason = Reason.CLOSED_BY_PEER if neighbour.left else Reason.TIMEOUT
                self._drop(neighbour, CloseReason(reason), now)
            elif neighbour.route is None:
                if closed and not is_host:  # a failed attempt, to be made again
                    self._drop(neighbour, CloseReason(Reason.CLOSED), now)
                    if neighbour.id in self._redial_at:
                        self._redial_at[neighbour.id] = now + _REDIAL_AFTER
            elif not closed:
                neighbour.route.tick(now)
            elif (
                neighbour.id > self.own_id
                and neighbour.can_reconnect
                and self._neither_is_host(neighbour)
            ):
                self._drop(neighbour, CloseReason(Reason.CLOSED), now)
                self._redial_at[neighbour.id] = now + _REDIAL_AFTER
        self._connect_missing(now)

    def _neither_is_host(self, neighbour: Neighbour) -> bool:
        return self.roster is not None and self.roster.host.id not in (self.own_id, neighbour.id)

    # Dialling younger members.

    def _connect_missing(self, now: float) -> None:
        self._answer_requests(now)
        roster = self.roster
        if roster is None or roster.host.id == self.own_id:  # joiners dial the host
            return
        for entry in roster.entries:
            if entry.id > self.own_id and entry.id not in self.neighbours:
                address = self._address_of(entry, roster)
                if address is not None and now >= self._redial_at.get(entry.id, now):
                    self.dial(address, entry.key, entry, now)

    def _address_of(self, entry: Entry, roster: Roster) -> Address | None:
        rendezvous = self._puncher.rendezvous
        if rendezvous is not None:
            return rendezvous.relay.address_of(entry.key)
        host = self.neighbours.get(roster.host.id)
        if entry.address is None or host is None:
            return None
        ip, port = entry.address
        if is_loopback(ip):  # it is on the host's machine
            ip = host.connection.address[0]
        return candidate((ip, port), is_loopback(ip))

    def dial(self, address: Address, key: str, entry: Entry | None, now: float) -> Neighbour:
        endpoint, pins = self._core.endpoint, frozenset([key])
        connection = endpoint.dial("rudp", self.settings, address, pins, now, self.credentials)
        return self._add(connection, entry)

    def _add(self, connection: Connection, entry: Entry | None) -> Neighbour:
        neighbour = self._by_connection[connection] = Neighbour(connection, entry)
        if entry is not None:
            self.neighbours[entry.id] = neighbour
        connection.pin_address()
        connection.accept_control(partial(self._on_control, neighbour))
        return neighbour

    def take_greeting(
        self, connection: Connection, sides: versions.Sides, now: float
    ) -> bytes | None:
        return versions.take_greeting(self._core, connection, sides, now)

    def continue_handshake(self, neighbour: Neighbour, now: float) -> None:
        """Greet a member that this end has dialled, and open the connection when it answers."""
        connection = neighbour.connection
        if connection.close_reason is None and connection.is_initiator and connection.secured:
            if not neighbour.greeted:
                neighbour.greeted = True
                layout = self._core.codec.layout
                offer = versions.offer_of(layout)
                request = MeshRequest(self.own_id, neighbour.id, layout.fingerprint, offer)
                connection.greet(messages.write_greeting(request), now)
            elif self.take_greeting(connection, versions.TWO_MEMBERS, now) is not None:
                connection.open()
                self.send_info(neighbour, now)

    # Answering older ones.

    def handle_request(self, connection: Connection, request: MeshRequest, now: float) -> None:
        schema = request.schema or self._core.codec.layout.fingerprint
        again = partial(self.handle_request, connection, request)
        if self.schemas.screen.passes(connection, schema, request.offer, again, now):
            self._requests[connection] = request
            self._answer_requests(now)

    def _answer_requests(self, now: float) -> None:
        roster = self.roster
        for connection, request in list(self._requests.items()):
            early = roster is None or request.responder_id != self.own_id
            if early and connection.state == OPENING:
                continue
            del self._requests[connection]
            entry = None if roster is None else roster.find(request.initiator_id)
            old = self.neighbours.get(request.initiator_id)
            if (
                connection.state != OPENING
                or entry is None
                or entry.key != connection.fingerprint
                or entry.id >= self.own_id
                or (old is not None and not self._close_for_redial(old, now))
            ):
                connection.abort(_NOT_ON_ROSTER, now)
                continue
            if old is not None:
                self._drop(old, CloseReason(Reason.CLOSED), now)
            self.send_info(self.accept(connection, entry, greetings.Welcome(entry.id), now), now)

    def _close_for_redial(self, old: Neighbour, now: float) -> bool:
        """The neighbour has dialled again. Returns whether the new connection may be accepted."""
        if old.route is None:
            return True
        if not self._neither_is_host(old):
            return False
        old.connection.abort(CloseReason(Reason.TIMEOUT), now, False)
        if old.can_reconnect:
            self._redial_at[old.id] = now
        return old.can_reconnect

    def accept(
        self, connection: Connection, entry: Entry, welcome: greetings.Welcome, now: float
    ) -> Neighbour:
        neighbour = self._add(connection, entry)
        self.schemas.remember(entry.seat_id, connection)
        connection.greet(greetings.write(welcome), now)
        connection.open()
        return neighbour

    # Establishing a connection.

    def send_info(self, neighbour: Neighbour, now: float) -> None:
        info = MemberInfo(
            self.own_user,
            neighbour.secret,
            self._relay_only,
            knows_rules=True,
            oldest=self._core.codec.layout.terms.oldest,
        )
        neighbour.send(info, now)

    def establish(self, neighbour: Neighbour, entry: Entry, info: MemberInfo, now: float) -> None:
        """Raises `Malformed` if `info` does not match the neighbour's `entry` on the roster."""
        try:
            if digest_of(info.user) != entry.user:
                raise ValueError("not on the roster")
            neighbour.user = decode_plain(info.user)
        except ValueError:
            raise Malformed("a member's user is not the one that the host admitted") from None
        self.seating.remember_user(entry.seat_id, info.user)
        versions.note_oldest(self._core.codec.layout, neighbour.connection, info.oldest)
        self.schemas.remember(entry.seat_id, neighbour.connection)
        neighbour.is_outdated = not info.knows_rules
        self._redial_at.pop(neighbour.id, None)
        relay_only = info.relay_only or self._relay_only
        neighbour.route = RouteSelector(
            self._puncher, neighbour.connection, neighbour.secret, info.secret, relay_only, now
        )
        self._by_probe_tag[neighbour.route.receive_key.tag] = neighbour

    def authenticate_probe(self, data: bytes) -> tuple[Neighbour, RouteSelector, Probe] | None:
        """The probe, with its sender and the route to that sender. Counts one that is refused."""

        def find(tag: bytes) -> RouteSelector | None:
            sender = self._by_probe_tag.get(tag)
            return sender.route if sender is not None and sender.established else None

        authentic = authenticate_probe(self._core.endpoint, data, find)
        if authentic is None:
            return None
        route, probe = authentic
        return self._by_probe_tag[probe.tag], route, probe

    # Disconnecting.

    def close_all(self, reason: CloseReason, now: float) -> None:
        self._redial_at.clear()
        for neighbour in self.all():
            self._drop(neighbour, reason, now)

    def drop_false_claimants(self, now: float) -> None:
        """Disconnect from any member whose claim to be the host was not accepted in time.

        One who is off the roster may be a former host with messages to deliver, so it may drain.
        """
        assert self.roster is not None
        for neighbour in list(self.neighbours.values()):
            overdue = neighbour.claimed_at is not None and now - neighbour.claimed_at > MAX_HOSTLESS
            if overdue and neighbour.id != self.roster.host.id and neighbour.removed_at is None:
                self._drop(neighbour, _FALSE_CLAIM, now)

    def _remove(self, neighbour: Neighbour, departure: Departure | None, now: float) -> None:
        why = CloseReason(Reason.TIMEOUT) if departure is None else departure.close_reason
        graceful = neighbour.said_leaving or why.reason in (Reason.CLOSED, Reason.CLOSED_BY_PEER)
        if graceful and neighbour.established and why.reason is not Reason.KICKED:
            neighbour.removed_at = now  # its last messages may still be on their way
        else:
            self._drop(neighbour, why, now)

    def _has_drained(self, neighbour: Neighbour, now: float) -> bool:
        """True if it is off the roster, and has finished sending or run out of time to."""
        if neighbour.removed_at is None:
            return False
        connection = neighbour.connection
        if connection.close_reason is not None or self.silence(neighbour, now) >= GONE_AFTER:
            return True
        draining = neighbour.said_leaving or connection.state == LINGERING
        return now - neighbour.removed_at >= (MAX_DRAIN if draining else GONE_AFTER)

    def _drop(self, neighbour: Neighbour, reason: CloseReason, now: float) -> None:
        connection = neighbour.connection
        if reason.reason is Reason.KICKED and neighbour.remote is not None:
            neighbour.remote.reject(reason)
        connection.abort(reason, now, self.silence(neighbour, now) < GONE_AFTER)
        if self.neighbours.get(neighbour.id) is neighbour:
            del self.neighbours[neighbour.id]
        self._by_connection.pop(connection, None)
        if neighbour.route is not None:
            self._by_probe_tag.pop(neighbour.route.receive_key.tag, None)
