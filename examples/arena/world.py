"""The true state of the game, which only the server has. It knows nothing of the network."""

import itertools
import math
from collections import deque
from dataclasses import dataclass, field

from msgspec.structs import replace

from .level import CENTRE, SPAWNS
from .protocol import MAX_PLAYERS, Command, Hit, Level, Pose, Score, Ship
from .rules import HEALTH, POWER, RADIUS, TICK, Bullet, steer

RESPAWN = 90  # ticks
PRIZE_EVERY = 600
MAX_REWIND = 15
POINTS_FOR_HIT, POINTS_FOR_KILL = 10, 50


@dataclass
class Player:
    id: int
    name: str
    colour: int
    ship: Ship
    points: int = 0
    dead_for: int = 0
    past: deque[Ship] = field(default_factory=lambda: deque(maxlen=MAX_REWIND + 1))

    def ship_as_it_was(self, ticks_ago: int) -> Ship:
        return self.past[max(0, len(self.past) - 1 - ticks_ago)]


@dataclass
class Shot:
    id: int
    owner: Player
    bullet: Bullet
    rewind: int


class World:
    def __init__(self, level: Level) -> None:
        self.level = level
        self.players: dict[int, Player] = {}
        self.shots: list[Shot] = []
        self.prize_in = 0
        self._shot_ids = itertools.count()

    def join(self, id: int, name: str) -> Player:
        colour = min(set(range(MAX_PLAYERS)) - {each.colour for each in self.players.values()})
        self.players[id] = Player(id, name, colour, self._new_ship())
        return self.players[id]

    def leave(self, player: Player) -> None:
        del self.players[player.id]

    def restart(self) -> None:
        self.shots.clear()
        for player in self.players.values():
            player.points = 0
            self._respawn(player)

    def obey(self, player: Player, command: Command, lag: float = 0.0) -> None:
        """Run one command. `lag` is how far in the past its player sees the other ships.

        Its bullets are tested against ships as they were then, so that what looks like a hit is
        one. The lag is the client's own claim, which is why it has a limit.
        """
        player.ship, angles = steer(player.ship, command, self.level.walls)
        rewind = min(max(round(lag / TICK), 0), MAX_REWIND)
        for angle in angles:
            bullet = Bullet(player.ship.x, player.ship.y, angle)
            self.shots.append(Shot(next(self._shot_ids), player, bullet, rewind))

    def tick(self, playing: bool) -> list[Hit]:
        """Move all that no player steers. Bullets are harmless unless `playing`."""
        self.prize_in = max(0, self.prize_in - 1)
        for player in self.players.values():
            ship = player.ship
            if not ship.health:
                player.dead_for += 1
                if player.dead_for >= RESPAWN:
                    self._respawn(player)
            elif self.prize and math.dist(self.prize, (ship.x, ship.y)) < 2 * RADIUS:
                player.ship = replace(ship, health=HEALTH, power=POWER)
                self.prize_in = PRIZE_EVERY
            player.past.append(player.ship)

        hits, flying = [], []
        for shot in self.shots:
            if not shot.bullet.fly(self.level.walls):
                continue
            if playing and (victim := self._victim(shot)):
                hits.append(self._wound(victim, shot.owner))
            else:
                flying.append(shot)
        self.shots = flying
        return hits

    @property
    def prize(self) -> tuple[int, int] | None:
        return None if self.prize_in else CENTRE

    def ships(self) -> tuple[Pose, ...]:
        return tuple(
            pose(p.id, p.colour, p.ship.x, p.ship.y, p.ship.aim, p.ship.health)
            for p in self.players.values()
        )

    def bullets(self) -> tuple[Pose, ...]:
        return tuple(
            pose(s.id, s.owner.colour, s.bullet.x, s.bullet.y, s.bullet.angle) for s in self.shots
        )

    def scores(self) -> tuple[Score, ...]:
        ranked = sorted(self.players.values(), key=lambda player: -player.points)
        return tuple(Score(each.id, each.name, each.colour, each.points) for each in ranked)

    def _victim(self, shot: Shot) -> Player | None:
        for player in self.players.values():
            target = player is not shot.owner and player.ship.health
            if target and shot.bullet.touches(player.ship_as_it_was(shot.rewind)):
                return player
        return None

    def _wound(self, victim: Player, shooter: Player) -> Hit:
        ship = victim.ship = replace(victim.ship, health=victim.ship.health - 1)
        shooter.points += POINTS_FOR_HIT if ship.health else POINTS_FOR_KILL
        return Hit(shooter.id, victim.id, round(ship.x), round(ship.y), fatal=not ship.health)

    def _respawn(self, player: Player) -> None:
        player.ship, player.dead_for = self._new_ship(), 0
        player.past.clear()

    def _new_ship(self) -> Ship:
        """A ship at the spawn that is farthest from the others."""
        taken = [(p.ship.x, p.ship.y) for p in self.players.values()]
        x, y = max(SPAWNS, key=lambda spawn: min((math.dist(spawn, t) for t in taken), default=0))
        return Ship(float(x), float(y), HEALTH)


def pose(id: int, colour: int, x: float, y: float, angle: float, health: int = 0) -> Pose:
    return Pose(id, colour, round(x), round(y), round(math.degrees(angle)), health)
