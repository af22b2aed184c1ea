"""The true state of the game, which only the server has. Its entities live in a `sync.World`."""

import math
from dataclasses import dataclass

import tickwire as tw
from tickwire import sync

from .level import CENTRE, SPAWNS
from .protocol import MAX_PLAYERS, Command, Hit, Level, Prize, Score, Ship
from .rules import HEALTH, POWER, RADIUS, fired, fly, in_play, steer, touches

RESPAWN = 90  # ticks
PRIZE_EVERY = 600
POINTS_FOR_HIT, POINTS_FOR_KILL = 10, 50


@dataclass
class Player:
    name: str
    peer: tw.Peer | None  # None for the server's own bots
    ship_id: int
    ship: Ship
    points: int = 0
    dead_for: int = 0


class Game:
    def __init__(self, world: sync.World, level: Level) -> None:
        self.world = world
        self.level = level
        self.players: dict[int, Player] = {}
        self._shooters: dict[int, Player] = {}  # by the id of each bullet
        self._prize_in = 0

    def join(self, id: int, name: str, peer: tw.Peer | None = None) -> Player:
        colour = min(set(range(MAX_PLAYERS)) - {p.ship.colour for p in self.players.values()})
        ship = Ship(id, colour)
        player = Player(name, peer, self.world.spawn(ship, owner=peer), ship)
        self._respawn(player)
        self.players[id] = player
        return player

    def leave(self, id: int) -> None:
        self.world.despawn(self.players.pop(id).ship_id)

    def restart(self) -> None:
        for bullet_id in list(self._shooters):
            self._remove_bullet(bullet_id)
        for player in self.players.values():
            player.points = 0
            self._respawn(player)

    def obey(self, player: Player, command: Command) -> None:
        steer(player.ship, command, self.level.walls)
        for bullet in fired(player.ship, command):
            self._shooters[self.world.spawn(bullet)] = player

    def tick(self, playing: bool) -> list[Hit]:
        """Move all that no player steers. Bullets are harmless unless `playing`."""
        self._tick_prize()
        for player in self.players.values():
            if not player.ship.health:
                player.dead_for += 1
                if player.dead_for >= RESPAWN:
                    self._respawn(player)
        return self._tick_bullets(playing)

    def scores(self) -> tuple[Score, ...]:
        ranked = sorted(self.players.values(), key=lambda player: -player.points)
        return tuple(
            Score(p.ship.player, p.name, p.ship.colour, p.points, p.ship.away) for p in ranked
        )

    def _tick_prize(self) -> None:
        self._prize_in -= 1
        prizes = self.world.of(Prize)
        if not prizes and self._prize_in <= 0:
            self.world.spawn(Prize(*CENTRE))
        for id, prize in prizes.items():
            for ship in self.world.of(Ship).values():
                if in_play(ship) and math.hypot(ship.x - prize.x, ship.y - prize.y) < 2 * RADIUS:
                    ship.health, ship.power = HEALTH, POWER
                    self.world.despawn(id)
                    self._prize_in = PRIZE_EVERY
                    break

    def _tick_bullets(self, playing: bool) -> list[Hit]:
        hits = []
        shooters = {player.ship_id: player for player in self._shooters.values() if playing}
        targets = {id: self._targets(player) for id, player in shooters.items()}
        for id, shooter in list(self._shooters.items()):
            bullet = self.world[id]
            if not fly(bullet, self.level.walls):
                self._remove_bullet(id)
                continue
            for victim, seen in targets.get(shooter.ship_id, ()):
                if in_play(victim) and touches(bullet, seen):
                    hits.append(self._wound(victim, shooter))
                    self._remove_bullet(id)
                    break
        return hits

    def _targets(self, shooter: Player) -> list[tuple[Ship, Ship]]:
        """Each other ship, as it is and as `shooter` sees it: what looks like a hit is one."""
        ships = self.world.of(Ship)
        seen = self.world.seen_by(shooter.peer) if shooter.peer else ships
        pairs = ((ship, seen.get(id)) for id, ship in ships.items() if id != shooter.ship_id)
        return [(ship, as_seen) for ship, as_seen in pairs if as_seen]

    def _remove_bullet(self, id: int) -> None:
        del self._shooters[id]
        self.world.despawn(id)

    def _wound(self, ship: Ship, shooter: Player) -> Hit:
        ship.health -= 1
        shooter.points += POINTS_FOR_HIT if ship.health else POINTS_FOR_KILL
        return Hit(shooter.ship.player, ship.player, round(ship.x), round(ship.y), not ship.health)

    def _respawn(self, player: Player) -> None:
        """Start its ship afresh, at the spawn that is farthest from the others."""
        taken = [(p.ship.x, p.ship.y) for p in self.players.values()]
        x, y = max(SPAWNS, key=lambda spawn: min((math.dist(spawn, t) for t in taken), default=0))
        ship = player.ship
        ship.x, ship.y, ship.vx, ship.vy = float(x), float(y), 0.0, 0.0
        ship.health, ship.reload, ship.recharge, ship.power = HEALTH, 0, 0, 0
        player.dead_for = 0
        self.world.teleport(player.ship_id)
