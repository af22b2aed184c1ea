"""Opponents that press the same controls as a player: on the server, or under `tickwire bots`."""

import math
import random

import tickwire as tw
from tickwire import sync

from .level import CENTRE
from .protocol import Command, Level, Prize, Ship
from .rules import TICK, in_play, solid

NAMES = ["Jitter", "Packet", "Nagle", "Socket", "Cookie", "Nonce", "Ping"]
TURN = 4.5 * TICK  # radians a tick: slow enough to be outflanked


class Bot:
    def __init__(self, level: Level, rng: random.Random) -> None:
        self._level = level
        self._rng = rng
        self._patience = 0
        self._inward = False
        self._orbit = self._error = 0.0

    def decide(self, me: Ship, world: sync.World | sync.Replica) -> Command:
        rivals = [s for s in world.of(Ship).values() if s.player != me.player and in_play(s)]
        if not rivals:
            return Command(aim=me.aim)
        rival = min(rivals, key=lambda ship: math.hypot(ship.x - me.x, ship.y - me.y))
        bearing = math.atan2(rival.y - me.y, rival.x - me.x)
        distance = math.hypot(rival.x - me.x, rival.y - me.y)

        self._patience -= 1
        if self._patience <= 0:
            self._patience = self._rng.randint(25, 70)
            self._orbit = self._rng.choice((-1, 1))
            self._error = self._rng.gauss(0, 0.16)

        heading = bearing + self._orbit * (0.7 if distance > 340 else 1.9)
        dx, dy = CENTRE[0] - me.x, CENTRE[1] - me.y
        cornered = abs(dx) > 0.8 * CENTRE[0] or abs(dy) > 0.7 * CENTRE[1]
        if self._patience % 12 == 0:
            self._inward = cornered or (bool(world.of(Prize)) and math.hypot(dx, dy) < 220)
        if self._inward:
            heading = math.atan2(dy, dx)
        if self._blocked(me, heading, 50):
            heading += self._orbit * math.pi / 2

        off = math.remainder(bearing + self._error - me.aim, math.tau)
        return Command(
            x=round(math.cos(heading)),
            y=round(math.sin(heading)),
            aim=math.remainder(me.aim + min(max(off, -TURN), TURN), math.tau),
            fire=abs(off) < 0.2 and distance < 520 and not self._blocked(me, bearing, distance),
            dash=self._rng.random() < 0.004,
        )

    def _blocked(self, ship: Ship, angle: float, distance: float) -> bool:
        dx, dy, walls = math.cos(angle), math.sin(angle), self._level.walls
        steps = range(20, int(distance), 25)
        return any(solid(ship.x + dx * step, ship.y + dy * step, walls) for step in steps)


def login(number: int) -> str:
    return f"{NAMES[number % len(NAMES)]} {number}"


def play(client: tw.Client, events: list[tw.Event]) -> None:
    """One tick of a bot that has a connection of its own."""
    for event in events:
        if isinstance(event, tw.Received) and isinstance(event.message, Level):
            client.server.user = Bot(event.message, random.Random(client.id)), sync.Replica(client)
    if client.server.user:
        bot, replica = client.server.user
        if me := replica.get(replica.mine):
            while replica.input(bot.decide(me, replica), catch_up=True):
                pass
