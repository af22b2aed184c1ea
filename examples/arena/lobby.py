"""The list of games to join: those on the LAN, and the public ones at the rendezvous."""

import tickwire as tw

from .options import Options
from .protocol import ARENA


class Lobby:
    """Call `update` every frame. It never blocks."""

    def __init__(self, options: Options) -> None:
        self.games: list[tw.Listing] = []
        self.problem = ""  # why a part of the list is missing
        self._searches: list[tw.Discovery] = []
        if options.lan:
            self._search(None, options)
        if options.rendezvous:
            self._search(options.rendezvous, options)

    def _search(self, rendezvous: str | None, options: Options) -> None:
        try:
            self._searches.append(
                tw.discover(ARENA, rendezvous=rendezvous, network=options.network)
            )
        except (tw.ConfigError, tw.ListenError) as error:
            self.problem = str(error)

    def update(self) -> None:
        servers = []
        for search in self._searches:
            try:
                servers += [game for game in search.poll() if game.kind == "server"]
            except tw.ConnectError as error:
                self.problem = error.detail
        # A public arena's `info` is its code, so one on this LAN is listed only once.
        nearby = [game.info for game in servers if game.code is None]
        games = [game for game in servers if game.code is None or game.code not in nearby]
        self.games = sorted(games, key=lambda game: not game.compatible)

    def close(self) -> None:
        for search in self._searches:
            search.close()
