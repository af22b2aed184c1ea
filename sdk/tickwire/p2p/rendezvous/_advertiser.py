"""Keeping a game's listing up to date: on the LAN, and if it is public, at the rendezvous."""

import logging
from collections.abc import Callable

from tickwire import _checks as checks
from tickwire._engine.core import Core
from tickwire._errors import ConfigError
from tickwire.p2p.lan._beacon import Beacon, Game
from tickwire.p2p.rendezvous._client import RendezvousClient
from tickwire.p2p.wire._messages import Advertise, PublicAdvert
from tickwire.p2p.wire._versions import versions_of
from tickwire_transports import NEVER

_UPDATE_EVERY = 0.5  # however often the game calls `advertise`
_TOO_OLD = "The rendezvous is too old for public listings. Whoever runs it must update it."

_log = logging.getLogger("tickwire")


class Advertiser(Beacon):
    def __init__(
        self, core: Core, describe: Callable[[], Game | None], rendezvous: RendezvousClient | None
    ) -> None:
        super().__init__(core, describe)
        self._rendezvous = rendezvous
        self._public = False
        self._updating = False
        self._listed_at = NEVER
        self._sent: tuple[bytes, PublicAdvert | None] | None = None  # under which relay token

    def advertise(self, name: object, info: object, public: object = False) -> None:
        public = checks.flag("public", public) and name is not None
        rendezvous = self._rendezvous
        if public and rendezvous is None:
            raise ConfigError("public=True needs a rendezvous. Start the game with rendezvous=.")
        if public and rendezvous is not None and rendezvous.registered and not rendezvous.revision:
            raise ConfigError(_TOO_OLD)
        super().advertise(name, info)
        self._public = public
        if public and not self._updating:
            self._updating = True
            self._update(self._core.time())

    def _update(self, now: float) -> None:
        core, rendezvous = self._core, self._rendezvous
        if core.closing or rendezvous is None:
            return
        core.endpoint.call_at(now + _UPDATE_EVERY, self._update)
        advert = self._public_advert()
        if not rendezvous.registered or self._sent == (rendezvous.relay.token, advert):
            return
        self._sent = rendezvous.relay.token, advert
        if rendezvous.revision:
            if advert is not None:
                self._listed_at = min(self._listed_at, now)
            age = int(max(0.0, now - self._listed_at))
            rendezvous.send(Advertise(core.codec.layout.name, advert, age), now)
        elif self._public:  # `advertise` was called before the rendezvous had answered
            self._public = False
            _log.warning("The game is not listed. %s", _TOO_OLD)

    def _public_advert(self) -> PublicAdvert | None:
        game = self._describe()
        if game is None or self._advert is None or not self._public:
            return None
        layout, counts = self._core.codec.layout, (game.players, game.max_players)
        return PublicAdvert(*self._advert, layout.fingerprint, *counts, versions_of(layout))
