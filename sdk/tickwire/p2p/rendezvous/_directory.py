"""A node's public listings: who advertises which game, and who is browsing it.

A node holds the listings of its own rooms, and shares each game's newest with the other nodes
through the registry. Nothing is stored for good: after a restart, hosts advertise again. Listings
are sorted, shared and sent in the node's sweep, so how often a host changes one costs nothing more.
"""

import contextlib
import hashlib
import hmac
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from tickwire.p2p.rendezvous._registry import UNAVAILABLE, Node, Registry, Shared, Unavailable
from tickwire.p2p.rendezvous._rooms import Participant, Room
from tickwire.p2p.rendezvous._token_bucket import TokenBucket
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._messages import MAX_LISTINGS, Advertise, Listed, Listings, WireStruct
from tickwire_transports import Malformed, derive

_PER_ADDRESS = 4
_SHARE_LEASE = 15.0
_SHARE_AGAIN_AFTER = 5.0
_SOURCE_SIZE = 8

# In bytes, for all the browsers at one address.
_BROWSE_RATE = 64 << 10
_BROWSE_BURST = 512 << 10
_LOOKUP_COST = 4 << 10  # each look at a game's listings, whether or not they have changed


class _Entry(WireStruct, frozen=True):
    """Nodes share these through the registry, so a later version may only add fields at the end."""

    listed_at: float  # on this node's clock; in the registry, counted from when it was shared
    source: bytes  # stands for the host's address, which stays out of the registry
    listed: Listed


_entries: msgspec.msgpack.Decoder[list[_Entry]] = msgspec.msgpack.Decoder(
    Annotated[list[_Entry], Meta(max_length=MAX_LISTINGS)]
)


class _Advertiser(NamedTuple):
    room: Room
    game: str
    entry: _Entry


class _Browser:
    def __init__(self, game: str) -> None:
        self.game = game
        self.last_sent: Listings | None = None


def _newest(entries: list[_Entry]) -> list[_Entry]:
    """Those that a browser is shown, newest first."""
    chosen: dict[str, _Entry] = {}  # by code: a game that is changing nodes may be on both
    counts: Counter[bytes] = Counter()
    for entry in sorted(entries, key=lambda each: (-each.listed_at, each.listed.code)):
        if counts[entry.source] < _PER_ADDRESS and entry.listed.code not in chosen:
            counts[entry.source] += 1
            chosen[entry.listed.code] = entry
            if len(chosen) == MAX_LISTINGS:
                break
    return list(chosen.values())


def _shifted(entries: list[_Entry], seconds: float) -> list[_Entry]:
    return [replace(entry, listed_at=entry.listed_at + seconds) for entry in entries]


def _digest(game: str) -> str:
    """A game's name is a stranger's text, so the registry is given this."""
    return hashlib.sha256(game.encode()).hexdigest()[:32]


class Directory:
    """`locked` makes a callback for the registry. What is sent counts against `node_quota`."""

    def __init__(
        self,
        node: Node,
        secret: bytes,
        registry: Registry,
        locked: Callable[[Callable[[Any, float], None]], Callable[[Any], None]],
        node_quota: TokenBucket,
    ) -> None:
        self._node = node
        self._source_key = derive(secret, b"listing source")
        self._registry = registry
        self._locked = locked
        self._node_quota = node_quota
        self._nodes: list[Node] = []
        self._advertisers: dict[Participant, _Advertiser] = {}
        self._browsers: dict[Participant, _Browser] = {}  # the longest unserved first
        self._quotas: dict[str, TokenBucket] = {}  # by address prefix, until they are full again
        # The rest are by game.
        self._own: dict[str, list[_Entry]] = {}
        self._shared: dict[str, tuple[list[_Entry], float]] = {}  # what, and when
        self._foreign: dict[str, list[_Entry]] = {}
        self._pages: dict[str, tuple[Listings, int]] = {}  # and their sizes; until the next sweep

    def advertise(self, host: Participant, room: Room, message: Advertise, now: float) -> None:
        """It is shown while its sender is the room's host, and is being heard."""
        if message.advert is None:
            self._advertisers.pop(host, None)
            return
        room.listed_at = min(room.listed_at, now - message.age)
        source = hmac.digest(self._source_key, host.prefix.encode(), "sha256")[:_SOURCE_SIZE]
        entry = _Entry(room.listed_at, source, Listed(room.record.code, room.kind, message.advert))
        self._advertisers[host] = _Advertiser(room, message.game, entry)

    def browse(self, participant: Participant, game: str, now: float) -> None:
        self._browsers[participant] = _Browser(game)
        self._serve(participant, now)

    def forget(self, participant: Participant) -> None:
        self._advertisers.pop(participant, None)
        self._browsers.pop(participant, None)

    def sweep(self, nodes: list[Node], now: float) -> None:
        """`nodes` are the fallback nodes, of which a single node has none."""
        self._nodes = nodes
        by_game = defaultdict(list)
        for host, (room, game, entry) in self._advertisers.items():
            if room.is_host(host) and host.present(now):
                by_game[game].append(entry)
        self._own = {game: _newest(entries) for game, entries in by_game.items()}
        self._share(now)
        browsed = {browser.game for browser in self._browsers.values()} if nodes else set()
        self._foreign = {game: each for game, each in self._foreign.items() if game in browsed}
        self._pages = {}
        self._quotas = {
            prefix: quota
            for prefix, quota in self._quotas.items()
            if not quota.holds(_BROWSE_BURST, now)
        }
        for participant in list(self._browsers):
            self._serve(participant, now)

    # Other nodes.

    def _share(self, now: float) -> None:
        if not self._nodes:
            self._shared = {}
            return
        for game in self._own.keys() | self._shared.keys():
            entries = self._own.get(game, [])
            shared, shared_at = self._shared.get(game, (None, now))
            if entries != shared or now - shared_at >= _SHARE_AGAIN_AFTER:
                data = messages.write(_shifted(entries, -now))
                self._registry.share(_digest(game), self._node, data, _SHARE_LEASE)
                self._shared[game] = entries, now
            if not entries:
                del self._shared[game]

    def _handle_gathered(self, game: str, answer: list[Shared] | Unavailable, now: float) -> None:
        entries = []
        for age, data in [] if answer is UNAVAILABLE else answer:
            with contextlib.suppress(Malformed):
                entries += _shifted(messages.read(data, _entries), now - age)
        self._foreign[game] = entries

    # Browsers.

    def _page(self, game: str) -> tuple[Listings, int]:
        """It asks the registry too, whose answer may come only in time for the next sweep."""
        if game not in self._pages:
            if self._nodes:
                done = self._locked(partial(self._handle_gathered, game))
                self._registry.gather(_digest(game), self._node, done)
            entries = _newest(self._own.get(game, []) + self._foreign.get(game, []))
            page = Listings([entry.listed for entry in entries], self._nodes)
            self._pages[game] = page, len(messages.write(page))
        return self._pages[game]

    def _serve(self, participant: Participant, now: float) -> None:
        quota = self._quotas.setdefault(
            participant.prefix, TokenBucket(_BROWSE_RATE, _BROWSE_BURST)
        )
        if participant.connection.control_backlog() or not quota.take(_LOOKUP_COST, now):
            return
        browser = self._browsers[participant] = self._browsers.pop(participant)
        page, size = self._page(browser.game)
        if page != browser.last_sent and self._node_quota.holds(1, now):
            quota.spend(size)
            self._node_quota.spend(size)
            browser.last_sent = page
            messages.send(participant.connection, page, now)
