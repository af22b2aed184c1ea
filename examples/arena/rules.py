"""The physics that both ends run. Prediction works because the same input gives the same result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from .protocol import HEIGHT, WIDTH, Command, Pose, Ship, Wall

TICK = 1 / 60
RADIUS = 17
HIT_RADIUS = RADIUS + 5
HEALTH = 3
SPEED = 270.0  # pixels a second
DASH_SPEED = 900.0  # under RADIUS a tick, so that no dash goes through a wall
BULLET_SPEED = 640.0
GRIP = 0.13
RELOAD = 13  # ticks
RECHARGE = 70
POWER = 420


class Ticker:
    """Turns a clock into fixed ticks. After a long stall it skips ahead instead of racing."""

    def __init__(self, now: float) -> None:
        self.next = now

    def due(self, now: float) -> list[float]:
        """The time of each tick that has come since the last call."""
        self.next = max(self.next, now - 0.2)
        times = []
        while self.next <= now:
            times.append(self.next)
            self.next += TICK
        return times


def steer(ship: Ship, command: Command, walls: Sequence[Wall]) -> tuple[Ship, list[float]]:
    """The ship one tick later, and the angle of each bullet that it has fired."""
    if not ship.health:
        return ship, []

    push = math.hypot(command.x, command.y)
    dx, dy = (command.x / push, command.y / push) if push else (0.0, 0.0)
    vx = ship.vx + (dx * SPEED - ship.vx) * GRIP
    vy = ship.vy + (dy * SPEED - ship.vy) * GRIP
    reload, recharge, power = (max(0, n - 1) for n in (ship.reload, ship.recharge, ship.power))
    if command.dash and push and not recharge:
        vx, vy, recharge = dx * DASH_SPEED, dy * DASH_SPEED, RECHARGE
    x, y = slide(ship.x + vx * TICK, ship.y + vy * TICK, walls)

    shots = []
    if command.fire and not reload:
        shots = [command.aim + spread for spread in ((-0.17, 0.0, 0.17) if power else (0.0,))]
        reload = RELOAD
    return Ship(x, y, ship.health, vx, vy, command.aim, reload, recharge, power), shots


def slide(x: float, y: float, walls: Sequence[Wall]) -> tuple[float, float]:
    """The nearest place to `(x, y)` at which a ship fits."""
    for wall in walls:
        dx = x - min(max(x, wall.left), wall.right)
        dy = y - min(max(y, wall.top), wall.bottom)
        if 0 < (distance := math.hypot(dx, dy)) < RADIUS:
            x += dx * (RADIUS / distance - 1)
            y += dy * (RADIUS / distance - 1)
    return min(max(x, RADIUS), WIDTH - RADIUS), min(max(y, RADIUS), HEIGHT - RADIUS)


def solid(x: float, y: float, walls: Sequence[Wall]) -> bool:
    inside = 0 < x < WIDTH and 0 < y < HEIGHT
    return not inside or any(w.left <= x <= w.right and w.top <= y <= w.bottom for w in walls)


@dataclass
class Bullet:
    x: float
    y: float
    angle: float
    bounces: int = 1

    def fly(self, walls: Sequence[Wall]) -> bool:
        """Move for one tick, and return whether it is still in the air."""
        x = self.x + math.cos(self.angle) * BULLET_SPEED * TICK
        y = self.y + math.sin(self.angle) * BULLET_SPEED * TICK
        if solid(x, y, walls):
            self.angle = math.pi - self.angle if solid(x, self.y, walls) else -self.angle
            self.bounces -= 1
        else:
            self.x, self.y = x, y
        return self.bounces >= 0

    def touches(self, ship: Ship | Pose) -> bool:
        return ship.health > 0 and math.hypot(ship.x - self.x, ship.y - self.y) < HIT_RADIUS
