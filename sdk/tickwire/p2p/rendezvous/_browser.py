"""The role behind a `Discovery` that has a rendezvous: it holds that game's public listings."""

import logging

from tickwire._engine.core import Core
from tickwire._engine.role import Role
from tickwire._identity.invites import Target
from tickwire.p2p.lan._browser import REMEMBER_FOR, to_listing
from tickwire.p2p.lan._listing import Listing
from tickwire.p2p.rendezvous._client import RendezvousClient, new_credentials
from tickwire.p2p.rendezvous._ticks import TICK
from tickwire.p2p.wire._messages import Browse, Listed
from tickwire_transports import CloseReason, Connection, Reason

_PERMANENT = (Reason.VERSION_MISMATCH, Reason.UNTRUSTED)

_log = logging.getLogger("tickwire")


class PublicBrowser(Role):
    def __init__(self, core: Core, target: Target) -> None:
        self.failure: CloseReason | None = None  # one that trying again cannot cure
        self._core = core
        self._rendezvous = RendezvousClient(
            core,
            target,
            new_credentials(),
            Browse(core.codec.layout.name),
            lambda record, moved, now: None,
            self._handle_refusal,
        )
        self._source: list[Listed] = []  # of `_listings`
        self._listings: list[Listing] = []
        self._warned = False
        core.endpoint.call_at(core.time(), self._tick)

    def listings(self) -> list[Listing]:
        rendezvous = self._rendezvous
        if self._core.time() - rendezvous.heard_at > REMEMBER_FOR:
            return []
        if self._source is not rendezvous.listings:
            self._source = rendezvous.listings
            invite, schema = rendezvous.whole_invite, self._core.codec.layout
            found = (to_listing(e.advert, invite, e.code, e.kind, schema) for e in self._source)
            self._listings = [listing for listing in found if listing is not None]
        return list(self._listings)

    def _tick(self, now: float) -> None:
        if self._core.closing or self.failure is not None:
            return
        self._core.endpoint.call_at(now + TICK, self._tick)
        rendezvous = self._rendezvous
        rendezvous.tick(now)
        silence = now - max(rendezvous.heard_at, rendezvous.uptime.since)
        if silence >= self._core.config.connect_timeout:
            self._warn(rendezvous.failure)

    def _handle_refusal(self, why: CloseReason, now: float) -> None:
        if why.reason in _PERMANENT:
            self.failure = why
        else:
            self._warn(why)

    def _warn(self, why: CloseReason) -> None:
        if not self._warned:
            self._warned = True
            _log.warning("No public games can be listed just now. %s", why.detail)

    def handle_opening(self, connection: Connection, now: float) -> None:
        self._rendezvous.handle_readable(connection, now)

    def handle_close(self, detail: str, now: float) -> None:
        self._rendezvous.close(now)
