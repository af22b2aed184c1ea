/** The physics of rules.py, which a client needs for prediction. A test holds the two together. */

import { Bullet, type Command, type Ship, type Wall } from "./game.js";

export const WIDTH = 1280;
export const HEIGHT = 664;
export const HEALTH = 3;
export const RECHARGE = 70; // ticks

const TICK = 1 / 60;
const RADIUS = 17;
const HIT_RADIUS = RADIUS + 5;
const SPEED = 270; // pixels a second
const DASH_SPEED = 900;
const BULLET_SPEED = 640;
const GRIP = 0.13;
const RELOAD = 13; // ticks

function clamp(value: number, low: number, high: number): number {
  return Math.min(Math.max(value, low), high);
}

/** Runs one tick of `ship`. It changes nothing else, so a client may replay it freely. */
export function steer(ship: Ship, command: Command, walls: readonly Wall[]): void {
  if (!ship.health) return;

  const push = Math.hypot(command.x, command.y);
  const [dx, dy] = push ? [command.x / push, command.y / push] : [0, 0];
  ship.vx += (dx * SPEED - ship.vx) * GRIP;
  ship.vy += (dy * SPEED - ship.vy) * GRIP;
  ship.reload = Math.max(0, ship.reload - 1);
  ship.recharge = Math.max(0, ship.recharge - 1);
  ship.power = Math.max(0, ship.power - 1);
  if (command.dash && push && !ship.recharge) {
    [ship.vx, ship.vy, ship.recharge] = [dx * DASH_SPEED, dy * DASH_SPEED, RECHARGE];
  }
  [ship.x, ship.y] = slide(ship.x + ship.vx * TICK, ship.y + ship.vy * TICK, walls);
  ship.aim = command.aim;
  if (command.fire && !ship.reload) ship.reload = RELOAD;
}

/** The bullets of the tick in which `ship` has just obeyed `command`. */
export function fired(ship: Ship, command: Command): Bullet[] {
  if (!ship.health || ship.reload !== RELOAD) return [];
  const { colour, x, y } = ship;
  const spreads = ship.power ? [-0.17, 0, 0.17] : [0];
  return spreads.map((spread) => Bullet({ colour, x, y, angle: command.aim + spread }));
}

/** The nearest place to `(x, y)` at which a ship fits. */
function slide(x: number, y: number, walls: readonly Wall[]): [number, number] {
  for (const wall of walls) {
    const dx = x - clamp(x, wall.left, wall.right);
    const dy = y - clamp(y, wall.top, wall.bottom);
    const distance = Math.hypot(dx, dy);
    if (distance > 0 && distance < RADIUS) {
      x += dx * (RADIUS / distance - 1);
      y += dy * (RADIUS / distance - 1);
    }
  }
  return [clamp(x, RADIUS, WIDTH - RADIUS), clamp(y, RADIUS, HEIGHT - RADIUS)];
}

function solid(x: number, y: number, walls: readonly Wall[]): boolean {
  const inside = x > 0 && x < WIDTH && y > 0 && y < HEIGHT;
  return !inside || walls.some((w) => w.left <= x && x <= w.right && w.top <= y && y <= w.bottom);
}

/** Moves it for one tick, and returns whether it is still in the air. */
export function fly(bullet: Bullet, walls: readonly Wall[]): boolean {
  const x = bullet.x + Math.cos(bullet.angle) * BULLET_SPEED * TICK;
  const y = bullet.y + Math.sin(bullet.angle) * BULLET_SPEED * TICK;
  if (solid(x, y, walls)) {
    bullet.angle = solid(x, bullet.y, walls) ? Math.PI - bullet.angle : -bullet.angle;
    bullet.bounces -= 1;
  } else {
    [bullet.x, bullet.y] = [x, y];
  }
  return bullet.bounces >= 0;
}

export function touches(bullet: Bullet, ship: Ship): boolean {
  return (
    ship.health > 0 && !ship.away && Math.hypot(ship.x - bullet.x, ship.y - bullet.y) < HIT_RADIUS
  );
}
