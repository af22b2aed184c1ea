"""Which way one member's datagrams go to another: through the relay, or directly.

Each end chooses for itself, and takes datagrams from any address. An address is used only once
pings sent to it have been answered. A direct path is left only when it has stopped answering while
the relay is known to work, and is then shunned for longer each time, so a route does not flap.
"""

from collections.abc import Callable
from ipaddress import ip_address
from typing import NamedTuple

from tickwire.p2p.rendezvous._token_bucket import TokenBucket
from tickwire.p2p.wire._datagrams import PING, PONG, Probe, ProbeKey, is_relayed
from tickwire.p2p.wire._messages import Punch, WireAddress
from tickwire_transports import NEVER, Address, Connection, net

_PINGS_IN_A_ROUND = 30  # to each candidate, one a tick
_PINGS_FOR_BETTER = 5  # more to the LAN candidates, once a public one has answered
_WAITS = (5.0, 15.0, 45.0)  # before each further round
_ANSWERS_NEEDED = 2
_CHECK_EVERY = 0.5
_BROKEN_AFTER = 1.5
_FIRST_SHUNNING = 1.0
_LONGEST_SHUNNING = 30.0
_STEADY = 60.0
_REMEMBERED = 256


class Surroundings(NamedTuple):
    """What punching needs of the member."""

    describe: Callable[[int], Punch | None]  # this end's addresses, for a step of the exchange
    open_nat: Callable[[Address], None]
    loopback: bool
    send: Callable[[bytes, Address], None]


def candidate(place: WireAddress, loopback: bool) -> Address | None:
    """An address that another member has offered, if it is one that may be pinged."""
    ip = net.literal(place[0]) if "%" not in place[0] else None
    if ip is None:
        return None
    parsed = ip_address(ip)
    special = parsed.is_multicast or parsed.is_unspecified or parsed.is_link_local
    if special or parsed.is_loopback != loopback or (parsed.is_reserved and not loopback):
        return None
    return ip, place[1]


class RouteSelector:
    """`relay` is the address through the relay, if there is one. With `direct` False, it stays."""

    def __init__(
        self,
        connection: Connection,
        key: ProbeKey,
        relay: Address | None,
        direct: bool,
        surroundings: Surroundings,
        send: Callable[[Punch, float], None],
        now: float,
    ) -> None:
        self._connection = connection
        self._key = key
        self._relay = relay
        self._direct = direct
        self._surroundings = surroundings
        self._send_punch = send
        self._local: list[Address] = []
        self._public: list[Address] = []
        self._pings_left = 0
        self._rounds = TokenBucket(1 / 15, 8)
        self._waits = list(_WAITS)
        self._round_at = now if connection.is_initiator else now + _WAITS[0]
        self._number = 0
        self._unanswered: dict[int, Address] = {}
        self._answers: dict[Address, int] = {}
        self._highest_heard = 0
        self._moved_at = self._confirmed_at = self._checked_at = now
        self._shunning = _FIRST_SHUNNING
        self._shunned_until = now

    @property
    def relayed(self) -> bool:
        return is_relayed(self._connection.address)

    def tick(self, now: float, relay_since: float, relay_heard_at: float) -> None:
        """The rendezvous has been heard without a break between the two times."""
        if not self._direct:
            return
        if self._pings_left:
            self._pings_left -= 1
            for address in self._local + (self._public if self.relayed else []):
                if address != self._connection.address:
                    self._ping(address)
        if not self.relayed:
            self._watch(now, relay_since, relay_heard_at)
        elif now >= self._round_at and relay_since != NEVER:
            self._plan_round(now)
            self._offer(0, now)

    def start_over(self, now: float) -> None:
        """This end has a new address."""
        if self._direct:
            self._waits = list(_WAITS)
            self._plan_round(now)
            self._offer(0, now)

    # Punching. Step 0 offers addresses. Steps 1 and 2 say that the sender's NAT is open, so that
    # no ping reaches a NAT before that has a mapping for it.

    def _plan_round(self, now: float) -> None:
        self._round_at = now + self._waits.pop(0) if self._waits else NEVER

    def _offer(self, step: int, now: float) -> None:
        punch = self._surroundings.describe(step)
        if punch is not None:
            self._send_punch(punch, now)

    def handle_punch(self, punch: Punch, now: float) -> None:
        if not self._direct or self._relay is None or not self._rounds.take(0.5, now):
            return
        loopback = self._surroundings.loopback
        own = self._surroundings.describe(0)  # another home may use the same private address
        offered = [place for place in punch.local if own is None or place not in own.local]
        self._local = [each for place in offered if (each := candidate(place, loopback))]
        public = candidate(punch.public, loopback)
        self._public = [] if public is None or public in self._local else [public]
        if punch.step < 2:
            if public is not None:
                self._surroundings.open_nat(public)
            self._offer(punch.step + 1, now)
        if punch.step:
            self._pings_left = _PINGS_IN_A_ROUND
        elif self._round_at < now + _WAITS[0]:
            self._plan_round(now)

    def _ping(self, address: Address) -> None:
        self._number = (self._number + 1) % 2**32
        self._unanswered[self._number] = address
        self._unanswered.pop((self._number - _REMEMBERED) % 2**32, None)
        self._surroundings.send(self._key.write(PING, self._number), address)

    def handle_probe(self, probe: Probe, source: Address, now: float) -> None:
        if not self._direct or is_relayed(source):
            return
        if probe.kind == PONG:
            address = self._unanswered.pop(probe.number, None)
            if address is not None:
                self._handle_answer(address, now)
        elif probe.number > self._highest_heard - _REMEMBERED:
            self._surroundings.send(self._key.write(PONG, probe.number), source)
            if probe.number > self._highest_heard:
                self._highest_heard = probe.number
                if self._would_take(source, now):  # its NAT may have made this address just for us
                    self._ping(source)

    def _would_take(self, address: Address, now: float) -> bool:
        current = self._connection.address
        if self.relayed:
            return now >= self._shunned_until
        better = address in self._local and current not in self._local
        return address != current and (better or now >= self._overdue_at())

    def _handle_answer(self, address: Address, now: float) -> None:
        if address == self._connection.address:
            self._confirmed_at = now
        elif self._would_take(address, now):
            if len(self._answers) >= _REMEMBERED:
                self._answers.clear()
            self._answers[address] = self._answers.get(address, 0) + 1
            if self._answers[address] < _ANSWERS_NEEDED:
                self._ping(address)
            else:
                self._move(address, now)
                self._pings_left = 0 if address in self._local else _PINGS_FOR_BETTER

    # Staying.

    def _overdue_at(self) -> float:
        return self._confirmed_at + _CHECK_EVERY + 1.5 * self._connection.path_stats().rtt + 0.15

    def _watch(self, now: float, relay_since: float, relay_heard_at: float) -> None:
        overdue_at = self._overdue_at()
        suspect_since = max(overdue_at, relay_since)
        relay_works = self._relay is not None and relay_heard_at >= suspect_since
        if relay_works and now >= suspect_since + _BROKEN_AFTER:
            self._fall_back(now)
        elif now >= overdue_at or now >= max(self._confirmed_at, self._checked_at) + _CHECK_EVERY:
            self._checked_at = now
            self._ping(self._connection.address)

    def _fall_back(self, now: float) -> None:
        assert self._relay is not None
        if now - self._moved_at >= _STEADY:
            self._shunning = _FIRST_SHUNNING
        self._round_at = self._shunned_until = now + self._shunning
        self._shunning = min(2 * self._shunning, _LONGEST_SHUNNING)
        self._waits = list(_WAITS)
        self._move(self._relay, now)

    def _move(self, address: Address, now: float) -> None:
        self._answers.clear()
        self._moved_at = self._confirmed_at = now
        self._connection.migrate(address)
