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
from .protocol import (
    ARENA,
    HOLD_SEAT,
    MAX_NAME,
    MAX_PLAYERS,
    SILENCE,
    Chat,
    Say,
    Scoreboard,
    printable,
)

ROUND, PAUSE = 120.0, 6.0  # seconds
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
            hold_seats=HOLD_SEAT,
            rendezvous=options.rendezvous,
            wait=False,  # the code comes later, as an event
            config=tw.Config(
                simulate=link,
                silence_timeout=SILENCE,
                max_message_size=MIB,
                send_buffer=4 * MIB,
                receive_buffer=4 * MIB,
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
        self._options = options
        self.awaiting_code = options.rendezvous is not None
        self.problem = ""  # why it has no code, or is not listed
        self._advertise()

    def update(self, wait: bool = False) -> None:
        """Read the network and run the ticks that are due. With `wait`, sleep until one is."""
        for event in self.endpoint.poll(self.world.until_tick() if wait else 0.0):
            self._handle(event)
        for _ in self.world.ticks():  # each pass ends in a commit
            self._tick()
        self.endpoint.flush()  # or the commit would wait for the next poll

    def _handle(self, event: tw.Event) -> None:
        match event:
            case tw.SessionStarted(code):
                log.info("The rendezvous knows this game as %s", code)
                self.awaiting_code = False
                self._advertise()
                self._send_scores()
            case tw.ConnectFailed(_, detail):  # the invite and the LAN still work
                self.awaiting_code = False
                self.problem = f"This game has no join code. {detail}"
            case tw.Connected(peer):
                peer.send(self.game.level, receipt="map")
            case tw.Delivered(peer, "map"):  # nobody is shot at while still downloading
                self._seat(peer)
            case tw.Received(peer, Say(text)):
                if (player := self.game.players.get(peer.id)) and (text := printable(text).strip()):
                    self.endpoint.send(Chat(peer.user, player.ship.colour, text))
            case tw.Received(peer) | tw.Requested(peer):  # raw bytes pass any schema
                self.endpoint.kick(peer, "That message is not part of this game.")
            case tw.Interrupted(peer) | tw.Resumed(peer):
                self._set_away(peer, isinstance(event, tw.Interrupted))
            case tw.Disconnected(peer, reason, seat_held=True) if peer.id in self.game.players:
                self._set_away(peer, True)
                if reason is not tw.Reason.REPLACED:  # which means that it is back already
                    self._announce(f"{peer.user} dropped out. The seat is held for {HOLD_SEAT:g} s")
            case tw.Disconnected(peer, seat_held=False) | tw.SeatFreed(peer):
                if peer.id in self.game.players:
                    self.game.leave(peer.id)
                    self._announce(f"{peer.user} left")

    def _advertise(self) -> None:
        options = self._options
        code = self.endpoint.code if options.public else None
        if options.lan:
            try:
                name = f"{options.name[:MAX_NAME]}'s arena"
                self.endpoint.advertise(name, info=code, public=code is not None)
            except (tw.ConfigError, tw.ListenError) as error:
                self.problem = f"This game is not listed. {error}"

    def _seat(self, peer: tw.Peer) -> None:
        """A player who is back has a new `Peer` with its old id, and still owns its ship."""
        if player := self.game.players.get(peer.id):
            player.peer, player.ship.away = peer, False
            self._announce(f"{peer.user} is back")
        else:
            self.game.join(peer.id, peer.user, peer)
            self.world.show(peer)
            self._announce(f"{peer.user} joined")

    def _set_away(self, peer: tw.Peer, away: bool) -> None:
        if player := self.game.players.get(peer.id):
            player.ship.away = away
            self._send_scores()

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
        scores = self.game.scores()
        self.endpoint.send(Scoreboard(scores, self._playing, self._until, self.endpoint.code))
