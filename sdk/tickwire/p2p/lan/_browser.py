"""The role behind a `Discovery`: it asks the LAN twice a second, and remembers who answered."""

import os
from typing import NamedTuple

from tickwire._engine.core import Core
from tickwire._engine.role import Role
from tickwire._errors import ConfigError
from tickwire._identity.invites import format_invite, parse_target
from tickwire._schema.schema import Layout
from tickwire._schema.values import decode_plain
from tickwire.p2p.lan._listing import Listing
from tickwire.p2p.lan._local_network import LocalNetwork
from tickwire.p2p.wire._datagrams import KIND
from tickwire.p2p.wire._lan import NONCE_SIZE, PORT, Advert, Query, read_answer, write_query
from tickwire.p2p.wire._messages import Kind, PublicAdvert
from tickwire.p2p.wire._versions import should_suit
from tickwire_transports import Address, printable

_ASK_EVERY = 0.5
REMEMBER_FOR = 3.0
_MAX_LISTINGS = 1024


def to_listing(
    advert: Advert | PublicAdvert, invite: str | None, code: str | None, kind: Kind, schema: Layout
) -> Listing | None:
    """What the game is shown of an advert, or None if its info is not valid."""
    try:
        info = decode_plain(advert.info)
    except ValueError:
        return None
    counts = (advert.players, advert.max_players)
    name = printable(advert.name)
    compatible = should_suit(schema, advert.schema, advert.versions)
    return Listing(name, info, invite, code, *counts, compatible, kind)


def listing_of(advert: Advert, source: Address, schema: Layout) -> Listing | None:
    """The listing for an answer from the LAN, or None if the answer is not valid."""
    try:
        invite = None if advert.code else format_invite(source[0], source[1], advert.key)
        if advert.code and advert.rendezvous is not None:
            target = parse_target(advert.rendezvous, None)
            invite = format_invite(target.host, target.port, min(target.pins or ()))
    except (ValueError, ConfigError):
        return None
    return to_listing(advert, invite, advert.code, "session" if advert.code else "server", schema)


class _Heard(NamedTuple):
    listing: Listing
    source: Address
    at: float


class Browser(Role):
    failure = None  # a LAN cannot refuse, as a rendezvous can

    def __init__(self, core: Core) -> None:
        self._core = core
        self._network = LocalNetwork(core)
        self._nonce = os.urandom(NONCE_SIZE)
        self._heard: dict[str | bytes, _Heard] = {}
        core.endpoint.set_handler(KIND, self._handle_answer)
        core.endpoint.call_at(core.time(), self._ask)

    def listings(self) -> list[Listing]:
        self._forget_stale()
        return [each.listing for each in self._heard.values()]

    def _forget_stale(self) -> None:
        stale = self._core.time() - REMEMBER_FOR
        self._heard = {name: each for name, each in self._heard.items() if each.at > stale}

    def _ask(self, now: float) -> None:
        if not self._core.closing:
            self._forget_stale()
            self._network.broadcast(write_query(Query(self._nonce, b"")), PORT)
            self._core.endpoint.call_at(now + _ASK_EVERY, self._ask)

    def _handle_answer(self, data: bytes, address: Address, now: float) -> None:
        advert = read_answer(data, self._nonce)
        if not isinstance(advert, Advert):
            self._core.endpoint.refused.malformed += 1
            return
        # One game may answer on several subnets, and is listed once.
        name = advert.code or advert.instance or advert.key
        known = self._heard.get(name)
        if known is None and len(self._heard) >= _MAX_LISTINGS:
            return
        if known is not None and known.source != address and now - known.at < 2 * _ASK_EVERY:
            return
        listing = listing_of(advert, address, self._core.codec.layout)
        if listing is not None:
            self._heard[name] = _Heard(listing, address, now)
