"""Prints, as JSON, what the Python rules make of seeded random play. rules.test.ts replays it."""

import copy
import math
import random

import msgspec

from ... import level
from ...protocol import Bullet, Command, Ship
from ...rules import HEALTH, POWER, fired, fly, steer, touches


def flight(rng: random.Random) -> dict[str, object]:
    walls = level.generate(rng).walls
    x, y = rng.choice(level.SPAWNS)
    ship = Ship(1, 0, x, y, health=HEALTH)
    bullets: list[Bullet] = []
    command = Command()
    ticks = []
    for _ in range(900):
        if rng.random() < 0.06:
            x, y, aim = rng.randint(-1, 1), rng.randint(-1, 1), rng.uniform(-math.pi, math.pi)
            command = Command(x, y, aim, fire=rng.random() < 0.5, dash=rng.random() < 0.3)
            ship.health = 0 if rng.random() < 0.1 else HEALTH
            ship.away = rng.random() < 0.1
            ship.power = POWER if rng.random() < 0.05 else ship.power
        before = copy.deepcopy({"ship": ship, "bullets": bullets})
        steer(ship, command, walls)
        bullets = [bullet for bullet in bullets + fired(ship, command) if fly(bullet, walls)]
        touching = [touches(bullet, ship) for bullet in bullets]
        after = copy.deepcopy({"ship": ship, "bullets": bullets, "touching": touching})
        ticks.append({"before": before, "command": msgspec.structs.asdict(command), "after": after})
    return {"walls": [msgspec.structs.asdict(wall) for wall in walls], "ticks": ticks}


if __name__ == "__main__":
    print(msgspec.json.encode([flight(random.Random(seed)) for seed in range(8)]).decode())
