"""Opponents for a player who is alone. They run on the server and press the same controls."""

import math
import random

from .level import CENTRE
from .protocol import Command, Ship
from .rules import TICK, solid
from .world import Player, World

NAMES = ["Jitter", "Packet", "Nagle", "Socket", "Cookie", "Nonce", "Ping"]
TURN = 4.5 * TICK  # radians a tick: slow enough to be outflanked


class Bot:
    def __init__(self, player: Player, rng: random.Random) -> None:
        self.player = player
        self._rng = rng
        self._patience = 0
        self._inward = False
        self._orbit = self._error = 0.0

    def decide(self, world: World) -> Command:
        me = self.player.ship
        rivals = [p.ship for p in world.players.values() if p is not self.player and p.ship.health]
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
            self._inward = cornered or (world.prize is not None and math.hypot(dx, dy) < 220)
        if self._inward:
            heading = math.atan2(dy, dx)
        if _blocked(world, me, heading, 50):
            heading += self._orbit * math.pi / 2

        off = math.remainder(bearing + self._error - me.aim, math.tau)
        return Command(
            x=round(math.cos(heading)),
            y=round(math.sin(heading)),
            aim=math.remainder(me.aim + min(max(off, -TURN), TURN), math.tau),
            fire=abs(off) < 0.2 and distance < 520 and not _blocked(world, me, bearing, distance),
            dash=self._rng.random() < 0.004,
        )


def _blocked(world: World, ship: Ship, angle: float, distance: float) -> bool:
    dx, dy = math.cos(angle), math.sin(angle)
    steps = range(20, int(distance), 25)
    return any(solid(ship.x + dx * step, ship.y + dy * step, world.level.walls) for step in steps)
