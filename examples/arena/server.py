"""The authoritative server: it takes commands, runs fixed ticks and reports the result.

It trusts nothing that a client sends:
- Types, ranges, sizes and rates are in the schema, and tickwire enforces them.
- A command is worth one tick, and the world takes one a tick, so sending more gains no speed.
"""

import logging
import random

import tickwire as tw
from tickwire import sync

from . import bots, level
from .game import Game
from .options import Options
from .protocol import ARENA, MAX_NAME, MAX_PLAYERS, Chat, Say, Scoreboard, printable

ROUND, PAUSE = 120.0, 6.0  # seconds
HOLD_SEAT = 30.0  # the page redials by itself, as after a phone has locked its screen
MIB = 1 << 20

log = logging.getLogger("arena")


def authenticate(attempt: tw.Attempt) -> str:
    """The login is just a name. What this returns becomes `peer.user`."""
    name = attempt.login
    if isinstance(name, str) and name.strip() and len(name) <= MAX_NAME and name.isprintable():
        return name.strip()
    raise tw.Reject(f"Choose a name of 1 to {MAX_NAME} characters.")


class ArenaServer:
    """Call `update` often: from the host's frame, or in a loop of its own."""

    def __init__(self, options: Options, link: tw.Link | None = None) -> None:
        self.endpoint = tw.listen(
            options.listen,
            ARENA,
            authenticate=authenticate,
            max_peers=MAX_PLAYERS - options.bots,
            web=options.web,
            hold_seats=HOLD_SEAT if options.web else 0.0,
            config=tw.Config(
                simulate=link, max_message_size=MIB, send_buffer=4 * MIB, receive_buffer=4 * MIB
            ),
            network=options.network,
        )
        rng = random.Random(options.seed)
        self.world = sync.World(self.endpoint)
        self.game = Game(self.world, level.generate(rng))
        self._bots = [
            (self.game.join(-number, name), bots.Bot(self.game.level, rng))
            for number, name in enumerate(bots.NAMES[: options.bots], 1)
        ]
        self._playing = True
        self._until = self.endpoint.time() + ROUND
        if options.lan:
            try:
                self.endpoint.advertise(f"{options.name[:MAX_NAME]}'s arena")
            except (tw.ConfigError, tw.ListenError) as error:  # an invite still works
                log.warning("The game is not listed on the LAN: %s", error)

    def update(self, wait: bool = False) -> None:
        """Read the network and run the ticks that are due. With `wait`, sleep until one is."""
        for event in self.endpoint.poll(self.world.until_tick() if wait else 0.0):
            self._handle(event)
        for _ in self.world.ticks():  # each pass ends in a commit
            self._tick()
        self.endpoint.flush()  # or the commit would wait for the next poll

    def _handle(self, event: tw.Event) -> None:
        match event:
            case tw.Connected(peer):
                peer.send(self.game.level, receipt="map")
                if player := self.game.players.get(peer.id):  # back in its seat
                    player.peer = peer
                    self._send_scores()
            # Nobody is shot at while still downloading.
            case tw.Delivered(peer, "map") if peer.id not in self.game.players:
                self.game.join(peer.id, peer.user, peer)
                self.world.show(peer)
                self._announce(f"{peer.user} joined")
            case tw.Received(peer, Say(text)):
                if (player := self.game.players.get(peer.id)) and (text := printable(text).strip()):
                    self.endpoint.send(Chat(peer.user, player.ship.colour, text))
            case tw.Received(peer) | tw.Requested(peer):  # raw bytes pass any schema
                self.endpoint.kick(peer, "That message is not part of this game.")
            case tw.Disconnected(peer, seat_held=False) | tw.SeatFreed(peer):
                if peer.id in self.game.players:
                    self.game.leave(peer.id)
                    self._announce(f"{peer.user} left")

    def _tick(self) -> None:
        game, now = self.game, self.endpoint.time()
        if now >= self._until:
            self._playing = not self._playing
            self._until = now + (ROUND if self._playing else PAUSE)
            if self._playing:
                game.restart()
            self._send_scores()
        if len(game.players) == len(self._bots):  # nobody is watching
            return

        for peer, command in self.world.inputs():
            game.obey(game.players[peer.id], command)
        for player, bot in self._bots:
            game.obey(player, bot.decide(player.ship, self.world))
        if hits := game.tick(self._playing):
            for hit in hits:
                self.endpoint.send(hit)
            self._send_scores()

    def _announce(self, text: str) -> None:
        log.info("%s", text)
        self.endpoint.send(Chat("", 0, text))
        self._send_scores()

    def _send_scores(self) -> None:
        self.endpoint.send(Scoreboard(self.game.scores(), self._playing, self._until))
