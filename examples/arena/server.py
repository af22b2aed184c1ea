"""The authoritative server: it takes commands, runs fixed ticks and reports the result.

It trusts nothing that a client sends:
- Types, ranges, sizes and rates are in the schema, and tickwire enforces them.
- A command is worth one tick, and a player earns one a tick, so sending more gains no speed.
- All that is kept for a client has a bound.
"""

import logging
import random
from collections import deque
from dataclasses import dataclass, field

import tickwire as tw

from . import bots, level
from .options import Options
from .protocol import (
    ARENA,
    MAX_COMMANDS,
    MAX_NAME,
    MAX_PLAYERS,
    Chat,
    Command,
    Inputs,
    Say,
    Scoreboard,
    Snapshot,
    printable,
)
from .rules import Ticker
from .world import Player, World

ROUND, PAUSE = 120.0, 6.0  # seconds
TICKS_PER_SNAPSHOT = 2
CREDIT_PER_TICK = 1.01  # a little over one, for a client whose clock runs fast
MIB = 1 << 20

log = logging.getLogger("arena")


@dataclass
class Seat:
    """A connected player, and the commands that wait for their tick."""

    player: Player
    waiting: deque[tuple[int, Command]] = field(default_factory=lambda: deque(maxlen=MAX_COMMANDS))
    received: int = 0  # the number of the newest command
    confirmed: int = 0  # and of the last that was obeyed
    credit: float = MAX_COMMANDS  # saved up, so that commands which come in a clump can catch up
    lag: float = 0.0

    def accept(self, inputs: Inputs, now: float) -> None:
        self.lag = now - inputs.seeing
        for number, command in enumerate(inputs.commands, inputs.first):
            if number > self.received:
                self.received = number
                self.waiting.append((number, command))

    def play(self, world: World) -> None:
        self.credit = min(self.credit + CREDIT_PER_TICK, MAX_COMMANDS)
        while self.waiting and self.credit >= 1:
            self.credit -= 1
            self.confirmed, command = self.waiting.popleft()
            world.obey(self.player, command, self.lag)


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
            config=tw.Config(
                simulate=link, max_message_size=MIB, send_buffer=4 * MIB, receive_buffer=4 * MIB
            ),
            network=options.network,
        )
        rng = random.Random(options.seed)
        self.world = World(level.generate(rng))
        self.seats: dict[tw.Peer, Seat] = {}
        self._bots = [
            bots.Bot(self.world.join(-number, name), rng)
            for number, name in enumerate(bots.NAMES[: options.bots], 1)
        ]
        self._ticker = Ticker(self.endpoint.time())
        self._ticks = 0
        self._playing = True
        self._until = self.endpoint.time() + ROUND
        if options.lan:
            try:
                self.endpoint.advertise(f"{options.name[:MAX_NAME]}'s arena")
            except (tw.ConfigError, tw.ListenError) as error:  # an invite still works
                log.warning("The game is not listed on the LAN: %s", error)

    def update(self, wait: bool = False) -> None:
        """Read the network and run the ticks that are due. With `wait`, sleep until one is."""
        timeout = max(0.0, self._ticker.next - self.endpoint.time()) if wait else 0.0
        for event in self.endpoint.poll(timeout):
            self._handle(event)
        for now in self._ticker.due(self.endpoint.time()):
            self._tick(now)
        self.endpoint.flush()  # or the snapshots would wait for the next poll

    def _handle(self, event: tw.Event) -> None:
        match event:
            case tw.Connected(peer):
                peer.send(self.world.level, receipt="map")
            case tw.Delivered(peer, "map"):  # nobody is shot at while still downloading
                self.seats[peer] = Seat(self.world.join(peer.id, peer.user))
                self._announce(f"{peer.user} joined")
            case tw.Received(peer, Inputs() as inputs):
                if seat := self.seats.get(peer):
                    seat.accept(inputs, self.endpoint.time())
            case tw.Received(peer, Say(text)):
                if (seat := self.seats.get(peer)) and (text := printable(text).strip()):
                    self.endpoint.send(Chat(peer.user, seat.player.colour, text))
            case tw.Received(peer) | tw.Requested(peer):  # raw bytes pass any schema
                self.endpoint.kick(peer, "That message is not part of this game.")
            case tw.Disconnected(peer):
                if seat := self.seats.pop(peer, None):
                    self.world.leave(seat.player)
                    self._announce(f"{peer.user} left")

    def _tick(self, now: float) -> None:
        if now >= self._until:
            self._playing = not self._playing
            self._until = now + (ROUND if self._playing else PAUSE)
            if self._playing:
                self.world.restart()
            self._send_scores()
        if not self.seats:
            return

        for seat in self.seats.values():
            seat.play(self.world)
        for bot in self._bots:
            self.world.obey(bot.player, bot.decide(self.world))
        if hits := self.world.tick(self._playing):
            for hit in hits:
                self.endpoint.send(hit)
            self._send_scores()

        self._ticks += 1
        if self._ticks % TICKS_PER_SNAPSHOT == 0:
            shared = self.world.ships(), self.world.bullets(), self.world.prize
            for peer, seat in self.seats.items():
                peer.send(Snapshot(now, seat.confirmed, seat.player.ship, *shared))

    def _announce(self, text: str) -> None:
        log.info("%s", text)
        self.endpoint.send(Chat("", 0, text))
        self._send_scores()

    def _send_scores(self) -> None:
        self.endpoint.send(Scoreboard(self.world.scores(), self._playing, self._until))
