"""Hole punching, and the choice between a direct path and the relay for one connection.

Each end chooses where its own packets go, and accepts packets from any address. An address is used
only once pings sent to it have been answered. A direct path is left only if it has stopped
answering while the relay is known to work. It is then retried with exponential backoff, so that
the route does not flap.
"""

from collections.abc import Callable
from ipaddress import ip_address

from tickwire._engine.core import Core
from tickwire._engine.event_factory import Handle
from tickwire._engine.remote import Remote
from tickwire.p2p.lan._local_network import LocalNetwork
from tickwire.p2p.rendezvous._client import RendezvousClient
from tickwire.p2p.rendezvous._token_bucket import TokenBucket
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._datagrams import OPENER_DATAGRAM, PING, PONG, Probe, ProbeKey, read_probe
from tickwire.p2p.wire._messages import Punch, WireAddress
from tickwire_transports import (
    NEVER,
    Address,
    Connection,
    RelayAddress,
    TransportEndpoint,
    TunnelAddress,
)
from tickwire_transports.net import is_loopback, literal

# The steps of a `Punch` exchange. The last two say that the sender's NAT is open, so that no ping
# reaches a NAT that has no mapping for it yet.
_OFFER, _ANSWER, _CONFIRM = range(3)

# An opener must pass this end's NATs and stop short of the other's, and neither distance is known.
# The first passes a home router. For a carrier's NAT beyond it, both ends then add a hop each tick,
# so that each passes its own before the other end's openers get that far.
_FIRST_HOPS, _LAST_HOPS = 2, 6

_PINGS_PER_ROUND = 30  # to each candidate, one a tick
_PINGS_FOR_LOCAL = 5  # further ones to the local candidates, once a public one has answered
_ROUND_DELAYS = (5.0, 15.0, 45.0)  # before each further round
_PONGS_NEEDED = 2
_CHECK_EVERY = 0.5
_BROKEN_AFTER = 1.5  # of unanswered checks
_MIN_BACKOFF = 1.0
_MAX_BACKOFF = 30.0
_STABLE_AFTER = 60.0  # a path that lasted this long resets the backoff
_PING_WINDOW = 256  # how many recent pings are remembered


def candidate(offered: WireAddress, loopback: bool) -> Address | None:
    """An address that the other end has offered, if it is one that may be pinged."""
    ip = literal(offered[0]) if "%" not in offered[0] else None
    if ip is None:
        return None
    parsed = ip_address(ip)
    special = parsed.is_multicast or parsed.is_unspecified or parsed.is_link_local
    if special or parsed.is_loopback != loopback or (parsed.is_reserved and not loopback):
        return None
    return ip, offered[1]


def has_moved(remote: Remote) -> bool:
    """Whether the game has yet to be told of the route that this peer is on."""
    relayed = isinstance(remote.connection.address, RelayAddress)
    return remote.connected and relayed != (remote.route == "relay")


def report_move(core: Core, remote: Remote, events: list[Handle]) -> None:
    if has_moved(remote):
        remote.route = "direct" if remote.route == "relay" else "relay"
        events.append(core.factory.route_changed(remote.peer, remote.route))


class HolePuncher:
    """What all of an endpoint's `RouteSelector`s share. On a LAN there is no `rendezvous`."""

    def __init__(
        self, core: Core, rendezvous: RendezvousClient | None, network: LocalNetwork
    ) -> None:
        assert core.socket is not None
        self.rendezvous = rendezvous
        self.loopback = is_loopback(core.socket.address[0])
        self.forwarded = False  # the game chose the socket's port, so a router may be forwarding it
        self._core = core
        self._socket = core.socket
        self._network = network

    def own_candidates(self, step: int) -> Punch | None:
        """This end's addresses, or None until the rendezvous has reported the public one."""
        public = None if self.rendezvous is None else self.rendezvous.public_address
        if public is None:
            return None
        port = self._socket.address[1]
        forwarded = [(public[0], port)] if self.forwarded and port != public[1] else []
        local = self._network.addresses()[: messages.MAX_ADDRESSES - len(forwarded)]
        return Punch(step, public, local + forwarded)

    def is_behind_local_proxy(self) -> bool:
        """True if the rendezvous was dialled on loopback, and yet sees this end on another port.

        Loopback has no NAT, so a program such as `tickwire lag` stands in between. A direct path
        would go round it.
        """
        rendezvous = self.rendezvous
        if rendezvous is None or rendezvous.public_address is None:
            return False
        node = rendezvous.relay.node
        is_own = rendezvous.public_address[1] == self._socket.address[1]
        return is_loopback(node[0]) and not isinstance(node, TunnelAddress) and not is_own

    def may_leave_relay(self) -> bool:
        """Asked once for each relayed connection. If not, the log and the report say why."""
        if is_behind := self.is_behind_local_proxy():
            self._core.note(
                "A connection stays on the relay, as the rendezvous is reached through a proxy on "
                "this machine, such as `tickwire lag`."
            )
        return not is_behind

    def open_nat(self, address: Address, hops: int) -> None:
        """Make a mapping for `address` in each NAT that is fewer than `hops` routers away."""
        if not self.loopback:
            self._core.runtime.send_nearby(self._socket, OPENER_DATAGRAM, address, hops)

    def send(self, data: bytes, address: Address) -> None:
        self._core.endpoint.send_datagram(data, address)


class RouteSelector:
    """Moves one connection between the relay and a direct path. Tick it ten times a second.

    The ends exchange their random secrets over the connection, and authenticate probes with them.
    """

    def __init__(
        self,
        puncher: HolePuncher,
        connection: Connection,
        own_secret: bytes,
        other_secret: bytes,
        relay_only: bool,
        now: float,
    ) -> None:
        self.send_key = ProbeKey(own_secret, other_secret)
        self.receive_key = ProbeKey(other_secret, own_secret)
        self._puncher = puncher
        self._connection = connection
        self._relay = connection.address if self.relayed else None
        self._may_go_direct = self._relay is None or (not relay_only and puncher.may_leave_relay())
        self._local: list[Address] = []  # the other end's candidates
        self._public: list[Address] = []
        self._pings_left = 0
        self._opener_hops: list[int] = []  # to send before the public candidate is pinged
        self._punch_quota = TokenBucket(1 / 15, 8)
        self._round_delays = list(_ROUND_DELAYS)
        self._round_at = now if connection.is_initiator else now + _ROUND_DELAYS[0]
        self._ping_number = 0
        self._unanswered: dict[int, Address] = {}
        self._pongs: dict[Address, int] = {}
        self._largest_received = 0
        self._moved_at = self._confirmed_at = self._checked_at = now
        self._backoff = _MIN_BACKOFF
        self._backoff_ends = now

    @property
    def relayed(self) -> bool:
        return isinstance(self._connection.address, RelayAddress)

    def tick(self, now: float) -> None:
        if not self._may_go_direct:
            return
        if self._pings_left:
            self._pings_left -= 1
            public = self._public if self.relayed else []
            if public and self._opener_hops:
                self._puncher.open_nat(public[0], self._opener_hops.pop(0))
                public = []
            for address in self._local + public:
                if address != self._connection.address:
                    self._ping(address)
        rendezvous = self._puncher.rendezvous
        if not self.relayed:
            self._check_path(now)
        elif now >= self._round_at and rendezvous and rendezvous.contact_since is not None:
            self._start_round(now)

    def restart(self, now: float) -> None:
        """This end's public address has changed."""
        if self._may_go_direct:
            self._round_delays = list(_ROUND_DELAYS)
            self._start_round(now)

    def send_probe(self, kind: int, number: int, address: Address) -> None:
        self._puncher.send(self.send_key.write(kind, number), address)

    # Exchanging candidates.

    def _start_round(self, now: float) -> None:
        self._schedule_round(now)
        self._send_candidates(_OFFER, now)

    def _schedule_round(self, now: float) -> None:
        self._round_at = now + self._round_delays.pop(0) if self._round_delays else NEVER

    def _send_candidates(self, step: int, now: float) -> None:
        punch = self._puncher.own_candidates(step)
        if punch is not None:
            messages.send(self._connection, punch, now)

    def handle_punch(self, punch: Punch, now: float) -> None:
        if not self._may_go_direct or self._relay is None or not self._punch_quota.take(0.5, now):
            return
        loopback = self._puncher.loopback
        own = self._puncher.own_candidates(_OFFER)  # another home may use the same private address
        offered = [each for each in punch.local if own is None or each not in own.local]
        self._local = [address for each in offered if (address := candidate(each, loopback))]
        public = candidate(punch.public, loopback)
        self._public = [] if public is None or public in self._local else [public]
        if punch.step != _CONFIRM:
            if public is not None:
                self._puncher.open_nat(public, _FIRST_HOPS)
            self._send_candidates(punch.step + 1, now)
        if punch.step != _OFFER:
            self._opener_hops = [] if loopback else list(range(_FIRST_HOPS + 1, _LAST_HOPS + 1))
            self._pings_left = _PINGS_PER_ROUND
        elif self._round_at < now + _ROUND_DELAYS[0]:
            self._schedule_round(now)

    # Pinging them.

    def _ping(self, address: Address) -> None:
        number = self._ping_number = (self._ping_number + 1) % 2**32
        self._unanswered[number] = address
        self._unanswered.pop((number - _PING_WINDOW) % 2**32, None)
        self.send_probe(PING, number, address)

    def handle_probe(self, probe: Probe, source: Address, now: float) -> None:
        """Takes a ping or a pong that `receive_key` has verified."""
        if not self._may_go_direct or isinstance(source, RelayAddress | TunnelAddress):
            return
        source = source[0], source[1]  # a server's socket adds the address that it came to
        if probe.kind == PONG:
            address = self._unanswered.pop(probe.number, None)
            if address is not None:
                self._handle_pong(address, now)
        elif probe.kind == PING and probe.number > self._largest_received - _PING_WINDOW:
            self.send_probe(PONG, probe.number, source)
            if probe.number > self._largest_received:
                self._largest_received = probe.number
                if self._would_move_to(source, now):  # a symmetric NAT made it just for this end
                    self._ping(source)

    def _would_move_to(self, address: Address, now: float) -> bool:
        current = self._connection.address
        if self.relayed:
            return now >= self._backoff_ends
        better = address in self._local and current not in self._local
        return address != current and (better or now >= self._pong_overdue_at())

    def _handle_pong(self, address: Address, now: float) -> None:
        if address == self._connection.address:
            self._confirmed_at = now
        elif self._would_move_to(address, now):
            if len(self._pongs) >= _PING_WINDOW:
                self._pongs.clear()
            self._pongs[address] = self._pongs.get(address, 0) + 1
            if self._pongs[address] < _PONGS_NEEDED:
                self._ping(address)
            else:
                self._move(address, now)
                self._pings_left = 0 if address in self._local else _PINGS_FOR_LOCAL

    # Checking a direct path.

    def _pong_overdue_at(self) -> float:
        return self._confirmed_at + _CHECK_EVERY + 1.5 * self._connection.path_stats().rtt + 0.15

    def _check_path(self, now: float) -> None:
        overdue_at = self._pong_overdue_at()
        if self._relay is not None and self._only_relay_works(overdue_at, now):
            self._fall_back(self._relay, now)
        elif now >= overdue_at or now >= max(self._confirmed_at, self._checked_at) + _CHECK_EVERY:
            self._checked_at = now
            self._ping(self._connection.address)

    def _only_relay_works(self, overdue_at: float, now: float) -> bool:
        """True if pongs have been overdue for a while, during which the rendezvous was heard."""
        rendezvous = self._puncher.rendezvous
        if rendezvous is None or rendezvous.contact_since is None:
            return False
        suspect_since = max(overdue_at, rendezvous.contact_since)
        return rendezvous.heard_at >= suspect_since and now >= suspect_since + _BROKEN_AFTER

    def _fall_back(self, relay: Address, now: float) -> None:
        if now - self._moved_at >= _STABLE_AFTER:
            self._backoff = _MIN_BACKOFF
        self._round_at = self._backoff_ends = now + self._backoff
        self._backoff = min(2 * self._backoff, _MAX_BACKOFF)
        self._round_delays = list(_ROUND_DELAYS)
        self._move(relay, now)

    def _move(self, address: Address, now: float) -> None:
        self._pongs.clear()
        self._moved_at = self._confirmed_at = now
        self._connection.migrate(address, now)


def authenticate_probe(
    endpoint: TransportEndpoint, data: bytes, find: Callable[[bytes], RouteSelector | None]
) -> tuple[RouteSelector, Probe] | None:
    """The probe, with the route that `find` gives for its tag. Counts one that is refused."""
    probe = read_probe(data)
    route = None if probe is None else find(probe.tag)
    if probe is None:
        endpoint.refused.malformed += 1
    elif route is None:
        endpoint.refused.unknown += 1
    elif not route.receive_key.verify(probe, data):
        endpoint.refused.forged += 1
    else:
        return route, probe
    return None
