"""A member's connection to the rendezvous, and its end of the relay.

It never gives up by itself. When its node falls silent or says goodbye, it dials every node that it
knows of, a moment apart, and asks the first that answers. Relayed datagrams meanwhile go to the
last node that seated it.
"""

import logging
from collections.abc import Callable
from functools import partial

from tickwire._engine.core import Core
from tickwire._identity.invites import Target, format_invite
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._datagrams import (
    RELAY_HEADER,
    RELAY_PREFIX,
    is_relayed,
    read_relayed,
    through,
)
from tickwire.p2p.wire._messages import Registered, WireAddress
from tickwire_transports import (
    NEVER,
    Address,
    CloseReason,
    Connection,
    Credentials,
    Reason,
    RelayAddress,
    Settings,
    printable,
)

KEEP_ALIVE = 1.0

_GIVE_UP_AFTER = 4.0
_STAGGER = 0.25
_HEAD_START = 1.0  # for the node that another has named
_PAUSE = 0.5
_PAUSE_AFTER_REFUSAL = 2.0
_MOST_ATTEMPTS = 12

_UNTRUSTED = "This is not the rendezvous that the invite was made for. Ask for a new invite."
_UNREACHABLE = "The rendezvous did not answer. Check its invite, and that it is running."
_OVER_OWN_QUOTA = (
    "The rendezvous is dropping relayed packets: this session is over its limit of %s bytes a "
    "second. Send less, or raise the rendezvous's --relay-rate."
)
_OVER_SHARED_QUOTA = (
    "The rendezvous is dropping relayed packets: its sessions together are over its limit of %s "
    "bytes a second. Raise its --total-relay-rate, or add a node."
)

_log = logging.getLogger("tickwire")


class RendezvousClient:
    """`request` says what to ask of a node. `registered` and `refused` are told how it went."""

    def __init__(
        self,
        core: Core,
        target: Target,
        settings: Settings,
        credentials: Credentials,
        request: Callable[[], messages.Request],
        registered: Callable[[Registered, float], None],
        refused: Callable[[CloseReason, float], None],
    ) -> None:
        self.target = target
        self.registration: Registered | None = None
        self.heard_at = -NEVER
        self.excuse = CloseReason(Reason.UNREACHABLE, _UNREACHABLE)  # for not being seated
        self._core = core
        self._settings = settings
        self._credentials = credentials
        self._request, self._seated, self._refused = request, registered, refused
        self._relay: Address = ("", 0)
        self._connection: Connection | None = None
        self._is_seated = False
        self._asked_at = 0.0
        self._warned_at = -NEVER
        self._attempts: list[Connection] = []
        self._untried: list[Address] = []
        self._search = 0  # counts them, so that a late answer from the resolver is ignored
        self._search_at = 0.0
        self._dial_at = 0.0
        assert core.outlet is not None
        self._outlet = core.outlet
        core.outlet = self._wrap

    @property
    def connected(self) -> bool:
        connection = self._connection
        return self._is_seated and connection is not None and connection.close_reason is None

    @property
    def invite(self) -> str | None:
        target = self.target
        return format_invite(target.host, target.port, min(target.pins)) if target.pins else None

    def send(self, message: messages.ToRendezvous, now: float) -> None:
        """It is lost if no node has this member seated."""
        if self._connection is not None and self._is_seated:
            messages.send(self._connection, message, now)

    def tick(self, now: float, awake_since: float) -> None:
        connection = self._connection
        if connection is not None:
            heard_at = connection.last_heard()
            if self._is_seated:
                self.heard_at = heard_at
            if now - max(heard_at, self._asked_at, awake_since) > _GIVE_UP_AFTER:
                self._drop(now, 0.0)
        if self._connection is None:
            if now >= self._search_at and not self._attempts and not self._untried:
                self._begin_search(now)
            self._dial_next(now)

    def close(self, now: float) -> None:
        self._search += 1
        self._untried = []
        self._abandon_attempts(now)
        if self._connection is not None:
            self._connection.abort(
                CloseReason(Reason.CLOSED), now, now - self.heard_at < 2 * KEEP_ALIVE
            )
            self._connection = None

    # Finding a node.

    def _begin_search(self, now: float, first: WireAddress | None = None) -> None:
        self._search += 1
        self._search_at = now + _PAUSE_AFTER_REFUSAL
        self._dial_at = now
        search = self._search

        def resolved(addresses: list[Address]) -> None:
            with self._core.lock:
                if search == self._search:
                    tried = [attempt.address for attempt in self._attempts] + self._untried
                    self._untried += [each for each in addresses if each not in tried]
                    self._dial_next(self._core.time())

        def resolved_invite(addresses: list[Address]) -> None:
            resolved(addresses)
            if not addresses and not self._attempts and search == self._search:
                text = f"The name {printable(self.target.host)} was not found. Check the invite."
                with self._core.lock:
                    self._refused(CloseReason(Reason.UNREACHABLE, text), self._core.time())

        resolve = self._core.runtime.resolve
        if first is not None:
            resolve(*first, resolved)
            self._dial_at = now + _HEAD_START
        for node in self.registration.nodes if self.registration is not None else []:
            resolve(*node, resolved)
        resolve(self.target.host, self.target.port, resolved_invite)

    def _dial_next(self, now: float) -> None:
        if self._untried and now >= self._dial_at and len(self._attempts) < _MOST_ATTEMPTS:
            self._dial_at = now + _STAGGER
            address, pins = self._untried.pop(0), self.target.pins
            endpoint = self._core.endpoint
            attempt = endpoint.dial("rudp", self._settings, address, pins, now, self._credentials)
            attempt.owner = self
            self._attempts.append(attempt)

    def _abandon_attempts(self, now: float) -> None:
        attempts, self._attempts = self._attempts, []
        for attempt in attempts:
            attempt.abort(CloseReason(Reason.CLOSED), now, False)

    def _drop(self, now: float, pause: float) -> None:
        """Not with a goodbye that says CLOSED, which the node would take for leaving."""
        if self._connection is not None:
            self._connection.abort(CloseReason(Reason.TIMEOUT), now, False)
        self._connection = None
        self._is_seated = False
        self._search_at = now + pause

    def handle_readable(self, connection: Connection, now: float) -> None:
        close_reason = connection.close_reason
        if connection is self._connection:
            if close_reason is not None:
                self._handle_ending(close_reason, now)
            elif connection.take_greeting() is not None:
                connection.open()
        elif connection in self._attempts and close_reason is not None:
            self._attempts.remove(connection)
            if close_reason.reason is Reason.UNTRUSTED:
                self.excuse = CloseReason(Reason.UNTRUSTED, _UNTRUSTED)
                if not self._attempts and not self._untried:
                    self._refused(self.excuse, now)
        elif connection in self._attempts and connection.secured:
            self._attempts.remove(connection)
            self.close(now)
            self._connection, self._asked_at = connection, now
            connection.accept_control(partial(self._handle_control, connection))
            connection.greet(messages.write_greeting(self._request()), now)

    def _handle_ending(self, close_reason: CloseReason, now: float) -> None:
        passing = (Reason.CLOSED_BY_PEER, Reason.RESET, Reason.TIMEOUT, Reason.MAX_RETRIES)
        self._drop(now, _PAUSE if close_reason.reason in passing else _PAUSE_AFTER_REFUSAL)
        if close_reason.reason not in passing:
            self._refused(close_reason, now)
        elif close_reason.code == messages.TRY_AGAIN:
            self.excuse = CloseReason(close_reason.reason, close_reason.text)

    def _handle_control(self, connection: Connection, data: bytes, now: float) -> None:
        message = messages.read_from_rendezvous(data)
        if isinstance(message, messages.Redirect):
            self._drop(now, 0.0)
            self._begin_search(now, message.node)
        elif isinstance(message, messages.Throttled):
            if now - self._warned_at >= messages.THROTTLED_EVERY / 2:  # whatever the node sends
                self._warned_at = now
                text = _OVER_SHARED_QUOTA if message.shared else _OVER_OWN_QUOTA
                _log.warning(text, f"{message.rate:,}")
        else:
            self.registration, self._relay = message, connection.address
            self._is_seated, self.heard_at = True, now
            self._seated(message, now)

    # The relay.

    def address_of(self, relay_id: bytes) -> Address:
        return through(self._relay, relay_id)

    def _wrap(self, datagrams: list[bytes], addresses: list[Address]) -> None:
        if self.registration is not None:
            header = RELAY_PREFIX + self.registration.relay_token
            for place, address in enumerate(addresses):
                if isinstance(address, RelayAddress):
                    datagrams[place] = header + address.peer_id + datagrams[place]
                    addresses[place] = self._relay
                    self._core.endpoint.totals.bytes_sent += RELAY_HEADER
        self._outlet(datagrams, addresses)

    def unwrap(self, data: bytes, address: Address, now: float) -> None:
        endpoint = self._core.endpoint
        relayed = read_relayed(data)
        if relayed is None or is_relayed(address):
            endpoint.refused.malformed += 1
        elif self.registration is None or relayed[0] != self.registration.relay_token:
            endpoint.refused.unknown += 1
        else:
            _, relay_id, payload = relayed
            endpoint.totals.packets_received -= 1  # it is about to be counted again
            endpoint.totals.bytes_received -= len(payload)
            endpoint.handle_datagram(payload, through(self._relay, relay_id), now, now)
