"""A player's connection to the rendezvous, which keeps it registered in one game, or browsing.

It never gives up by itself. When its node falls silent or closes, it dials every node that it
knows of, a moment apart, and registers with the first that answers. Until one does, it keeps
looking their names up, as a name may move. Relayed datagrams meanwhile go to the node that last
registered it. If the invite offers a tunnel, each node's is dialled a moment after its UDP port.
"""

from collections.abc import Callable
from functools import partial

from tickwire._config import RetryPolicy
from tickwire._engine.core import Core
from tickwire._engine.tunnelling import TUNNEL_DELAY, open_tunnels, url_to_dial
from tickwire._engine.wiring import settings_for
from tickwire._errors import ConfigError
from tickwire._identity.identity import Identity, signing_key
from tickwire._identity.invites import Target, format_invite, parse_web_url, plain_web_url
from tickwire.p2p.rendezvous._relay_socket import RelaySocket
from tickwire.p2p.rendezvous._ticks import Uptime
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._messages import Registered, SessionRecord, WireAddress
from tickwire_transports import (
    NEVER,
    Address,
    CloseReason,
    Connection,
    Credentials,
    PathChooser,
    Reason,
    Settings,
    TunnelAddress,
    with_cause,
)
from tickwire_transports.net import TunnelFailure, name_not_found

KEEP_ALIVE = 1.0
CONTACT_TIMEOUT = 2.0  # after this much silence, the other end no longer counts as being heard

_REDIAL_AFTER = 4.0  # of silence
_DIAL_STAGGER = 0.25
_HEAD_START = 1.0  # for the node that a `Redirect` has named
_PAUSE = 0.5
_PAUSE_AFTER_REFUSAL = 2.0
_LOOK_UP_EVERY = 2.0
_MAX_ATTEMPTS = 12
_REPORT_EVERY = 0.3
_TRANSIENT = (Reason.CLOSED_BY_PEER, Reason.RESET, Reason.TIMEOUT, Reason.MAX_RETRIES)

# To a player, the rendezvous is "the game's online service".
_UNTRUSTED = CloseReason(
    Reason.UNTRUSTED,
    with_cause(
        "The online service that answered is not the one that the game expected. Update the game, "
        "or try another network.",
        "Its key is not the one in the rendezvous invite. Without --identity, a rendezvous has a "
        "new key at each start.",
    ),
)
_SILENT = CloseReason(
    Reason.UNREACHABLE,
    "The game's online service did not answer. It may be offline, or a firewall may be blocking "
    "the game. Check your connection, or try another network.",
)
_TOO_OLD = CloseReason(
    Reason.VERSION_MISMATCH,
    "The game's online service is too old for this version of the game. Tell whoever runs it.",
)
_OVER_OWN_QUOTA = (
    "The rendezvous is dropping relayed packets: this game is over its limit of %s bytes a "
    "second. Send less, or raise the rendezvous's --relay-rate."
)
_OVER_SHARED_QUOTA = (
    "The rendezvous is dropping relayed packets: its games together are over its limit of %s "
    "bytes a second. Raise its --total-relay-rate, or add a node."
)


def new_credentials() -> Credentials:
    """An identity for one game."""
    return Credentials(signing_key(Identity.generate()))


def client_settings(core: Core) -> Settings:
    """For a connection that carries only control messages, and whose owner times it out."""
    settings = settings_for(core.config, core.codec.layout, 1, RetryPolicy())
    settings.channels = []
    settings.keep_alive = KEEP_ALIVE
    settings.silence_timeout = settings.interrupt_after = NEVER
    return settings


class RendezvousClient:
    """Make it before `core.start`, as it wraps the core's socket in `relay`.

    The core's role calls `tick` every `TICK` seconds, and passes to `handle_readable` each
    connection whose `owner` is this client.

    Args:
        request: What to ask for at first. Once registered, it asks for the same game again.
        on_registered: Called whenever the registration changes, with the session record, whether
            this end's public address has changed, and the time. `Browse` never calls it.
        on_refused: Called when a node refuses, or none can be trusted. The client keeps trying.
        via: As for `connect`.
    """

    def __init__(
        self,
        core: Core,
        target: Target,
        credentials: Credentials,
        request: messages.Request,
        on_registered: Callable[[SessionRecord, bool, float], None],
        on_refused: Callable[[CloseReason, float], None],
        via: str = "auto",
    ) -> None:
        self._url = url_to_dial(target, via)
        self._tunnels = self._url and open_tunnels(core, self._handle_tunnel_failure)
        self._may_use_udp = via != "websocket"
        self._name_is_missing = False
        self.tunnel_failure: TunnelFailure | None = None  # the latest, in this search
        self._udp_beside: dict[TunnelAddress, list[Address]] = {}  # for each node of this search
        self.relay = core.wrap_socket(partial(RelaySocket, endpoint=core.endpoint))
        self.sealed: messages.SealedRecord | None = None  # the latest
        self.public_address: WireAddress | None = None
        self.revision = 0  # the node's, once registered
        self.listings: list[messages.Listed] = []  # the latest answer to `Browse`
        self.uptime = Uptime(core.time())
        self.heard_at = -NEVER
        self.contact_since: float | None = None  # None while the rendezvous is not being heard
        self.failure = _SILENT  # why it is not registered
        self._core = core
        self._target = target
        self._settings = client_settings(core)
        self._credentials = credentials
        self._request = request
        self._on_registered, self._on_refused = on_registered, on_refused
        self._connection: Connection | None = None
        self._is_registered = False  # on that connection
        self._requested_at = 0.0
        self._warned_at = self._reported_at = -NEVER
        self._fallback_nodes: list[WireAddress] = []
        self._attempts: list[Connection] = []
        self._untried: list[Address] = []
        self._search = 0  # counts ended searches, so that a late look-up is ignored
        self._search_at = 0.0
        self._dial_at = 0.0

    @property
    def registered(self) -> bool:
        connection = self._connection
        return self._is_registered and connection is not None and connection.close_reason is None

    @property
    def record(self) -> SessionRecord | None:
        return None if self.sealed is None else self.sealed.record

    @property
    def invite(self) -> str | None:
        """Without `?web`, as a LAN listing needs it."""
        target = self._target
        return format_invite(target.host, target.port, min(target.pins)) if target.pins else None

    @property
    def whole_invite(self) -> str | None:
        target = self._target
        web = target.web and target.web.text
        return (
            format_invite(target.host, target.port, min(target.pins), web) if target.pins else None
        )

    def send(self, message: messages.ToRendezvous, now: float) -> None:
        """The message is lost if this end is not registered just now."""
        if self._connection is not None and self._is_registered:
            messages.send(self._connection, message, now)

    def report_host_lost(self, now: float) -> None:
        """Ask for a new host to be appointed. Call it for as long as that is wanted."""
        if self.record is not None and now - self._reported_at >= _REPORT_EVERY:
            self._reported_at = now
            self.send(messages.HostLost(self.record.term), now)

    def tick(self, now: float) -> None:
        self.uptime.tick(now)
        connection = self._connection
        if connection is not None:
            heard_at = connection.last_heard()
            if self._is_registered:
                self.heard_at = heard_at
            if now - max(heard_at, self._requested_at, self.uptime.since) > _REDIAL_AFTER:
                self._disconnect(now, 0.0)
        if self._connection is None:
            if now >= self._search_at and not self._untried:
                self._begin_search(now)
            self._dial_next(now)
        self._update_contact(now)

    def _update_contact(self, now: float) -> None:
        if now - self.heard_at >= CONTACT_TIMEOUT:
            self.contact_since = None
        elif self.contact_since is None:
            self.contact_since = now

    def close(self, now: float) -> None:
        self._end_search(now)
        if self._connection is not None:
            await_reply = now - self.heard_at < CONTACT_TIMEOUT
            self._connection.abort(CloseReason(Reason.CLOSED), now, await_reply)
            self._connection = None

    # Finding a node.

    def _begin_search(self, now: float, first: WireAddress | None = None) -> None:
        self._search_at = now + _LOOK_UP_EVERY
        self._dial_at = now
        search, target = self._search, self._target

        def look_up(node: WireAddress, delay: float, is_invite: bool = False) -> None:
            udp = self._plan_tunnel(node, is_invite, now + delay)
            if self._may_use_udp:
                self._core.runtime.resolve(*node, partial(resolved, udp, is_invite))

        def resolved(udp: list[Address], is_invite: bool, addresses: list[Address]) -> None:
            with self._core.lock:
                udp[:] = addresses[:_MAX_ATTEMPTS] or udp
                if is_invite:
                    self._name_is_missing = not addresses
                if search == self._search:
                    known = [attempt.address for attempt in self._attempts] + self._untried
                    self._untried += [each for each in addresses if each not in known]
                    self._dial_next(self._core.time())
                    if is_invite and not addresses:
                        self._note_unreachable(self._core.time())

        delay = 0.0
        if first is not None:
            look_up(first, delay)
            delay = _HEAD_START
            self._dial_at = now + delay
        for node in self._fallback_nodes:
            look_up(node, delay)
            delay += _DIAL_STAGGER
        look_up((target.host, target.port), delay, is_invite=True)

    def _plan_tunnel(self, node: WireAddress, is_invite: bool, when: float) -> list[Address]:
        """Returns the list for the node's UDP addresses. Only the invite's can have another URL."""
        if self._tunnels is None or self._url is None:
            return []
        if not is_invite and ("/" in node[0] or "?" in node[0]):  # it would choose a path
            return []
        try:  # another node's address is the rendezvous's text
            url = self._url if is_invite else parse_web_url("A node", plain_web_url(*node).text)
        except ConfigError:
            return []
        tunnel = self._tunnels.address_of(url)
        search = self._search

        def dial(now: float) -> None:
            if search == self._search and all(each.address != tunnel for each in self._attempts):
                self._dial(tunnel, now)

        self._core.endpoint.call_at(when + (TUNNEL_DELAY if self._may_use_udp else 0.0), dial)
        return self._udp_beside.setdefault(tunnel, [])

    def _handle_tunnel_failure(self, failure: TunnelFailure) -> None:
        if self._connection is None:
            self.tunnel_failure = failure
            # Not at once: the socket is in the middle of a read.
            self._core.endpoint.call_at(self._core.time(), self._note_unreachable)

    def _note_unreachable(self, now: float) -> None:
        """The look-up or the tunnel has failed. They may do so in either order."""
        if self._connection is not None:
            return
        tunnel, missing = self.tunnel_failure, self._name_is_missing
        advice = "" if tunnel is None else tunnel.advice
        if missing and not advice:
            advice = name_not_found(self._target.host).advice
        text = f"The game's online service could not be reached. {advice}"
        self.failure = CloseReason(Reason.UNREACHABLE, text) if advice else _SILENT
        if tunnel is None:
            has_no_path = not (self._attempts or self._tunnels)
        else:
            has_no_path = (missing or not self._may_use_udp) and tunnel.ends_attempt(missing)
        if has_no_path:
            self._on_refused(self.failure, now)

    def _dial_next(self, now: float) -> None:
        if self._untried and now >= self._dial_at:
            self._dial_at = now + _DIAL_STAGGER
            self._dial(self._untried.pop(0), now)

    def _dial(self, address: Address, now: float) -> None:
        if len(self._attempts) >= _MAX_ATTEMPTS:
            self._attempts.pop(0).abort(CloseReason(Reason.CLOSED), now, False)
        endpoint, pins = self._core.endpoint, self._target.pins
        attempt = endpoint.dial("rudp", self._settings, address, pins, now, self._credentials)
        attempt.owner = self
        self._attempts.append(attempt)

    def _end_search(self, now: float) -> None:
        self._search += 1
        self.tunnel_failure = None
        self._untried = []
        attempts, self._attempts = self._attempts, []
        for attempt in attempts:
            attempt.abort(CloseReason(Reason.CLOSED), now, False)

    def _handle_attempt(self, attempt: Connection, now: float) -> None:
        if attempt.close_reason is not None:
            self._attempts.remove(attempt)
            if attempt.close_reason.reason is Reason.UNTRUSTED:
                self.failure = _UNTRUSTED
                if not self._attempts and not self._untried:
                    self._on_refused(self.failure, now)
        elif attempt.secured:
            self._attempts.remove(attempt)
            self._end_search(now)
            self._connection, self._requested_at = attempt, now
            attempt.accept_control(partial(self._handle_control, attempt))
            attempt.greet(messages.write_greeting(self._request), now)
            self._choose_paths(attempt, now)

    def _choose_paths(self, connection: Connection, now: float) -> None:
        """Move between the node's UDP port and its tunnel as needed, and take the relay along."""

        def follow() -> None:
            if self._is_registered:
                self.relay.use_node(connection.address, self.relay.token)

        nodes, self._udp_beside = self._udp_beside, {}
        for tunnel, udp in nodes.items():
            if self._may_use_udp and connection.address in (tunnel, *udp):
                PathChooser(self._core.endpoint, connection, udp, tunnel, now, follow)
                return

    # Talking to it.

    def handle_readable(self, connection: Connection, now: float) -> None:
        if connection in self._attempts:
            self._handle_attempt(connection, now)
        elif connection is self._connection:
            if connection.close_reason is not None:
                self._handle_close(connection.close_reason, now)
            elif connection.take_greeting() is not None:
                connection.open()
                connection.introduce("The rendezvous", now)

    def _handle_control(self, connection: Connection, data: bytes, now: float) -> None:
        message = messages.read_from_rendezvous(data)
        if isinstance(message, Registered):
            self._handle_registered(connection, message, now)
        elif isinstance(message, messages.Listings):
            self.listings = message.games
            self._handle_answered(message.nodes, now)
        elif isinstance(message, messages.Redirect):
            self._disconnect(now, 0.0)
            self._begin_search(now, message.node)
        elif now - self._warned_at >= messages.THROTTLED_EVERY / 2:  # however often the node says
            self._warned_at = now
            self.relay.expect_drops(now + 1.5 * messages.THROTTLED_EVERY)
            text = _OVER_SHARED_QUOTA if message.shared else _OVER_OWN_QUOTA
            self._core.warn(text % f"{message.rate:,}")

    def _handle_answered(self, nodes: list[WireAddress], now: float) -> None:
        self._fallback_nodes = nodes
        self._is_registered, self.heard_at = True, now
        self._update_contact(now)

    def _handle_registered(self, connection: Connection, message: Registered, now: float) -> None:
        self.relay.use_node(connection.address, message.relay_token)
        self._handle_answered(message.nodes, now)
        record, request = message.sealed.record, self._request
        if isinstance(request, messages.Browse):
            return
        if isinstance(request, messages.Enter) and record.code != request.code:
            return
        moved = self.public_address not in (None, message.public_address)
        self.sealed, self.public_address = message.sealed, message.public_address
        self.revision = message.revision
        enter = messages.EnterSession if self._is_for_session() else messages.EnterServer
        self._request = enter(record.code, message.sealed)
        self._on_registered(record, moved, now)

    def _is_for_session(self) -> bool:
        return isinstance(self._request, messages.CreateSession | messages.EnterSession)

    def _handle_close(self, why: CloseReason, now: float) -> None:
        unread = why.reason is Reason.PROTOCOL_ERROR and not self._is_registered
        if unread and not self._is_for_session():  # revision 0 knows no other request
            why = _TOO_OLD
        refused = why.reason not in _TRANSIENT
        self._disconnect(now, _PAUSE_AFTER_REFUSAL if refused else _PAUSE)
        if refused:
            self._on_refused(why, now)
        elif why.code == messages.TRY_AGAIN:
            self.failure = CloseReason(why.reason, why.text)

    def _disconnect(self, now: float, pause: float) -> None:
        """Search again after `pause`. The node would take `CLOSED` to mean leaving the game."""
        if self._connection is not None:
            self._connection.abort(CloseReason(Reason.TIMEOUT), now, False)
        self._connection = None
        self._is_registered = False
        self._search_at = now + pause
