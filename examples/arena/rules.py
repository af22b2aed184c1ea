"""The physics that both ends run. Prediction works because the same input gives the same result."""

import math
from collections.abc import Sequence

from .protocol import HEIGHT, TICK_RATE, WIDTH, Bullet, Command, Ship, Wall

TICK = 1 / TICK_RATE
RADIUS = 17.0
HIT_RADIUS = RADIUS + 5
HEALTH = 3
SPEED = 270.0  # pixels a second
DASH_SPEED = 900.0  # under RADIUS a tick, so that no dash goes through a wall
BULLET_SPEED = 640.0
GRIP = 0.13
RELOAD = 13  # ticks
RECHARGE = 70
POWER = 420


def steer(ship: Ship, command: Command, walls: Sequence[Wall]) -> None:
    """Run one tick of `ship`. It changes nothing else, so a client may replay it freely."""
    if not ship.health:
        return

    push = math.hypot(command.x, command.y)
    dx, dy = (command.x / push, command.y / push) if push else (0.0, 0.0)
    ship.vx += (dx * SPEED - ship.vx) * GRIP
    ship.vy += (dy * SPEED - ship.vy) * GRIP
    ship.reload = max(0, ship.reload - 1)
    ship.recharge = max(0, ship.recharge - 1)
    ship.power = max(0, ship.power - 1)
    if command.dash and push and not ship.recharge:
        ship.vx, ship.vy, ship.recharge = dx * DASH_SPEED, dy * DASH_SPEED, RECHARGE
    ship.x, ship.y = slide(ship.x + ship.vx * TICK, ship.y + ship.vy * TICK, walls)
    ship.aim = command.aim
    if command.fire and not ship.reload:
        ship.reload = RELOAD


def fired(ship: Ship, command: Command) -> list[Bullet]:
    """The bullets of the tick in which `ship` has just obeyed `command`."""
    if not ship.health or ship.reload != RELOAD:
        return []
    spreads = (-0.17, 0.0, 0.17) if ship.power else (0.0,)
    return [Bullet(ship.colour, ship.x, ship.y, command.aim + spread) for spread in spreads]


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


def fly(bullet: Bullet, walls: Sequence[Wall]) -> bool:
    """Move it for one tick, and return whether it is still in the air."""
    x = bullet.x + math.cos(bullet.angle) * BULLET_SPEED * TICK
    y = bullet.y + math.sin(bullet.angle) * BULLET_SPEED * TICK
    if solid(x, y, walls):
        bullet.angle = math.pi - bullet.angle if solid(x, bullet.y, walls) else -bullet.angle
        bullet.bounces -= 1
    else:
        bullet.x, bullet.y = x, y
    return bullet.bounces >= 0


def in_play(ship: Ship) -> bool:
    return ship.health > 0 and not ship.away


def touches(bullet: Bullet, ship: Ship) -> bool:
    return in_play(ship) and math.hypot(ship.x - bullet.x, ship.y - bullet.y) < HIT_RADIUS
