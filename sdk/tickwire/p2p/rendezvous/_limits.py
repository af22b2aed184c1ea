"""What a rendezvous allows, and what it counts."""

from collections import Counter, OrderedDict
from dataclasses import dataclass, field
from ipaddress import ip_network

from tickwire import _checks as checks
from tickwire.p2p.rendezvous._token_bucket import TokenBucket
from tickwire.p2p.wire._messages import MAX_MEMBERS

_MAX_GUESSERS = 1 << 16

REFUSALS = ("sessions", "members", "address", "guesses", "not_found", "unavailable", "protocol")
RELAY_DROPS = ("quota", "stranger", "no_recipient")


@dataclass(frozen=True)
class Limits:
    """Each is a flag of `tickwire rendezvous`, whose help says what it means."""

    max_sessions: int = 10_000
    max_members: int = MAX_MEMBERS
    max_connections: int = 50_000
    max_per_address: int = 128
    relay_rate: int = 1 << 20
    total_relay_rate: int = 32 << 20
    guesses: int = 10
    expiry: float = 20.0

    def __post_init__(self) -> None:
        for name in ("max_sessions", "max_connections", "max_per_address", "guesses"):
            checks.integer(_flag(name), getattr(self, name), 1)
        for name in ("relay_rate", "total_relay_rate"):
            checks.integer(_flag(name), getattr(self, name), 16 << 10)
        checks.integer(_flag("max_members"), self.max_members, 2, MAX_MEMBERS)
        checks.at_least(_flag("expiry"), self.expiry, 5)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass
class NodeStats:
    """One node's figures, for a metrics exporter. Any thread may read them without a lock.

    `sessions`, `connections` and `registry_available` are gauges, and the rest only rise. The two
    dicts keep the keys that they start with.
    """

    sessions: int = 0
    connections: int = 0
    registry_available: bool = True
    sessions_created: int = 0
    sessions_restored: int = 0
    joins: int = 0
    redirects: int = 0
    migrations: int = 0
    relayed_datagrams: int = 0
    relayed_bytes: int = 0
    refusals: dict[str, int] = field(default_factory=lambda: dict.fromkeys(REFUSALS, 0))
    relay_drops: dict[str, int] = field(default_factory=lambda: dict.fromkeys(RELAY_DROPS, 0))


def prefix_of(ip: str) -> str:
    """What per-address limits apply to: an IPv4 address, or the IPv6 /64 that one home has."""
    return str(ip_network((ip.partition("%")[0], 64), strict=False)) if ":" in ip else ip


class PrefixLimits:
    """How many connections each address prefix has, and how many wrong codes it may still try."""

    def __init__(self, limits: Limits) -> None:
        self.connections: Counter[str] = Counter()
        self._limits = limits
        self._guesses: OrderedDict[str, TokenBucket] = OrderedDict()

    def leave(self, prefix: str) -> None:
        self.connections[prefix] -= 1
        if not self.connections[prefix]:
            del self.connections[prefix]

    def may_guess(self, prefix: str, now: float) -> bool:
        bucket = self._guesses.get(prefix)
        return bucket is None or bucket.holds(1, now)

    def guessed_wrong(self, prefix: str, now: float) -> None:
        allowed = self._limits.guesses
        bucket = self._guesses.setdefault(prefix, TokenBucket(allowed / 60, allowed))
        self._guesses.move_to_end(prefix)
        bucket.holds(1, now)
        bucket.spend(1)
        if len(self._guesses) > _MAX_GUESSERS:
            self._guesses.popitem(last=False)
