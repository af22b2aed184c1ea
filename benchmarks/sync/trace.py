"""The seeded game that every contestant replays, and what each client must hold at its end."""

import math
import random
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

TICK_RATE = 30
STEPS = 16  # positions are counted in sixteenths of a unit
ANGLES = 256
GRID = 10
CELL = 200 * STEPS
STRIDE = 5 * STEPS
MOVES, HITS, DEATHS = 0.2, 0.01, 0.002  # shares of the entities, each tick
SCENES = ("all", "near")


class Entity(NamedTuple):
    id: int
    x: int
    y: int
    angle: int
    health: int
    kind: int

    @property
    def cell(self) -> int:
        return self.y // CELL * GRID + self.x // CELL


class Tick(NamedTuple):
    """Its parts are applied in this order."""

    deaths: list[tuple[int, int]]  # id, cell
    spawns: list[tuple[Entity, int]]  # with its cell
    moves: list[tuple[int, int, int, int]]  # id, x, y, angle
    hits: list[tuple[int, int]]  # id, health
    crossings: list[tuple[int, int, int]]  # id, old cell, new cell


class Mismatch(Exception):
    """A client did not end with the trace's state."""


@dataclass(frozen=True)
class Trace:
    ticks: list[Tick]  # the first spawns everything
    warm_up: int  # how many of them are not measured
    final: list[Entity]

    def visible(self, cells: list[int] | None) -> list[Entity]:
        return [each for each in self.final if cells is None or each.cell in cells]

    def verify(self, who: str, cells: list[int] | None, held: Iterable[Iterable[float]]) -> None:
        """`held` has the fields of each entity that a client holds. Raises `Mismatch`."""
        if sorted(map(tuple, held)) != self.visible(cells):
            raise Mismatch(f"a client of {who} did not end with the trace's state")


def views(scene: str, clients: int) -> list[list[int] | None]:
    """The cells that each client sees, or None for all. Their centres are the 64 inner cells."""
    if scene == "all":
        return [None] * clients
    centres = [divmod(client % (GRID - 2) ** 2, GRID - 2) for client in range(clients)]
    return [[(y + j) * GRID + x + i for j in range(3) for i in range(3)] for y, x in centres]


def _spawn(rng: random.Random, key: int) -> Entity:
    x, y = rng.randrange(GRID * CELL), rng.randrange(GRID * CELL)
    return Entity(key, x, y, rng.randrange(ANGLES), 100, rng.randrange(8))


def _walk(rng: random.Random, entity: Entity) -> Entity:
    while True:
        angle = rng.randrange(ANGLES)
        x = entity.x + round(STRIDE * math.cos(angle * math.tau / ANGLES))
        y = entity.y + round(STRIDE * math.sin(angle * math.tau / ANGLES))
        if 0 <= x < GRID * CELL and 0 <= y < GRID * CELL:
            return entity._replace(x=x, y=y, angle=angle)


def record(warm_up: int, measured: int, entities: int = 1000, same_movers: bool = False) -> Trace:
    """Those that move are drawn anew each tick, or with `same_movers` walk until they die."""
    rng = random.Random(0)
    moves, hits, deaths = (math.ceil(entities * share) for share in (MOVES, HITS, DEATHS))
    live = [_spawn(rng, key) for key in range(1, entities + 1)]
    rng.shuffle(live)
    ticks = [Tick([], [(each, each.cell) for each in sorted(live)], [], [], [])]
    slots, last_id = range(entities), entities
    while len(ticks) < warm_up + measured:
        tick = Tick([], [], [], [], [])
        for slot in rng.sample(slots, deaths):
            tick.deaths.append((live[slot].id, live[slot].cell))
            last_id += 1
            live[slot] = _spawn(rng, last_id)
            tick.spawns.append((live[slot], live[slot].cell))
        for slot in slots[:moves] if same_movers else rng.sample(slots, moves):
            old = live[slot]
            new = live[slot] = _walk(rng, old)
            tick.moves.append((new.id, new.x, new.y, new.angle))
            if new.cell != old.cell:
                tick.crossings.append((new.id, old.cell, new.cell))
        for slot in rng.sample(slots, hits):
            health = (live[slot].health - rng.randint(1, 20)) % 100
            live[slot] = live[slot]._replace(health=health)
            tick.hits.append((live[slot].id, health))
        tick.moves.sort()  # as a game's loop over its entities would make them
        ticks.append(tick)
    return Trace(ticks, warm_up, sorted(live))
