/** Draws the arena: the map, the ships, the bullets and the sparks. */

import type { ArenaClient } from "./client.js";
import { paintFloor } from "./floor.js";
import type { Bullet, Level, Prize, Ship } from "./game.js";
import * as paint from "./paint.js";
import { HEALTH, RECHARGE } from "./rules.js";
import { View } from "./view.js";

const TRAIL = 0.35; // seconds
const BLAST = 0.5;
const MAX_DENSITY = 2; // a phone's third pixel costs more than it shows
const CALM = matchMedia("(prefers-reduced-motion: reduce)");

interface Particle {
  x: number;
  y: number;
  angle: number;
  speed: number;
  colour: string;
  /** In seconds. */
  life: number;
}

function random(low: number, high: number): number {
  return low + Math.random() * (high - low);
}

function age(particles: Particle[], seconds: number): Particle[] {
  for (const each of particles) {
    each.x += Math.cos(each.angle) * each.speed * seconds;
    each.y += Math.sin(each.angle) * each.speed * seconds;
    each.speed *= 0.04 ** seconds;
    each.life -= seconds;
  }
  return particles.filter((each) => each.life > 0);
}

export class Scene {
  view = new View(1, 1);
  private readonly pen: paint.Pen;
  private level: Level | undefined;
  private density = 1;
  private sparks: Particle[] = [];
  private blasts: Particle[] = [];
  private trails: Particle[] = [];
  private shake = 0;

  /** `floor` lies under `canvas`, and is painted only when the level or the size changes. */
  constructor(
    private readonly canvas: HTMLCanvasElement,
    private readonly floor: HTMLCanvasElement,
  ) {
    this.pen = paint.penOf(canvas);
  }

  draw(client: ArenaClient, level: Level, seconds: number): void {
    const { pen, canvas } = this;
    this.fit(level);
    this.animate(client, seconds);
    pen.resetTransform();
    pen.clearRect(0, 0, canvas.width, canvas.height);
    this.place(pen);
    pen.translate(random(-this.shake, this.shake), random(-this.shake, this.shake));
    pen.lineCap = "round";

    pen.globalAlpha = 0.3;
    for (const { colour, x, y, life } of this.trails) paint.glow(pen, colour, x, y, 6 + 40 * life);
    pen.globalAlpha = 1;
    for (const prize of client.prizes) this.drawPrize(prize);
    for (const bullet of client.bullets) this.drawBullet(bullet);
    for (const ship of client.ships) if (ship.health) this.drawShip(ship, client);
    for (const { colour, x, y, life } of this.blasts) {
      pen.globalAlpha = Math.min(1, 2.5 * life);
      paint.glow(pen, colour, x, y, 320 * life);
      paint.ring(pen, colour, x, y, 90 - 320 * life ** 2);
    }
    for (const spark of this.sparks) {
      pen.globalAlpha = Math.min(1, 4 * spark.life);
      paint.streak(pen, spark.colour, spark, 0.045 * spark.speed, 2);
    }
  }

  private fit(level: Level): void {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const density = Math.min(devicePixelRatio, MAX_DENSITY);
    const sameSize = width === this.view.width && height === this.view.height;
    if (sameSize && density === this.density && level === this.level) return;
    [this.view, this.density, this.level] = [new View(width, height), density, level];
    for (const canvas of [this.canvas, this.floor]) {
      canvas.width = width * density;
      canvas.height = height * density;
    }
    const pen = paint.penOf(this.floor);
    this.place(pen);
    paintFloor(pen, level, density * this.view.scale);
  }

  private place(pen: paint.Pen): void {
    pen.setTransform(new DOMMatrix().scale(this.density).multiply(this.view.matrix));
  }

  private animate(client: ArenaClient, seconds: number): void {
    this.shake *= 0.001 ** seconds;
    this.sparks = age(this.sparks, seconds);
    this.blasts = age(this.blasts, seconds);
    this.trails = age(this.trails, seconds);
    for (const ship of client.ships) {
      const still = { x: ship.x, y: ship.y, angle: 0, speed: 0, colour: paint.team(ship.colour) };
      if (ship.health && !ship.away) this.trails.push({ ...still, life: TRAIL });
      for (const { victim, fatal } of client.hits) {
        if (victim !== ship.player) continue;
        if (ship === client.me && !CALM.matches) this.shake = fatal ? 14 : 6;
        if (fatal) this.blasts.push({ ...still, life: BLAST });
        for (let count = fatal ? 56 : 12; count; count--) {
          const [angle, speed] = [random(0, 2 * Math.PI), random(90, 560)];
          const colour = Math.random() < 0.2 ? paint.WHITE : still.colour;
          this.sparks.push({ ...still, angle, speed, colour, life: random(0.25, 0.7) });
        }
      }
    }
  }

  private drawShip(ship: Ship, client: ArenaClient): void {
    const { pen, view } = this;
    const colour = paint.team(ship.colour);
    pen.save();
    pen.translate(ship.x, ship.y);
    pen.globalAlpha = ship.away ? 0.3 : 1;
    paint.glow(pen, colour, 0, 0, 54);
    paint.hull(pen, colour, ship.aim);
    pen.globalAlpha = 1;

    pen.rotate(-view.turn); // what follows is upright on the screen
    if (ship === client.me) paint.ring(pen, colour, 0, 0, 28, 1 - ship.recharge / RECHARGE);
    const onScreen = view.matrix.transformPoint({ x: ship.x, y: ship.y });
    const atTop = onScreen.y < 44 * view.scale + 14;
    if (atTop) pen.translate(0, 92); // the name and health go below
    for (let pip = 0; pip < HEALTH; pip++) {
      pen.fillStyle = pip < ship.health ? colour : paint.EDGE;
      pen.fillRect(-19 + 13 * pip, -37, 11, 4);
    }
    const name = client.board.scores.find((score) => score.id === ship.player)?.name ?? "";
    pen.font = `600 ${Math.max(14, Math.round(11 / view.scale))}px system-ui, sans-serif`;
    pen.textAlign = "center";
    pen.fillStyle = colour;
    const words = ship.away ? `${name}: seat held` : name;
    const half = pen.measureText(words).width / 2 + 4;
    const roomLeft = onScreen.x / view.scale;
    const roomRight = pen.canvas.width / this.density / view.scale - roomLeft;
    pen.fillText(words, Math.min(Math.max(0, half - roomLeft), roomRight - half), -44);
    pen.restore();
  }

  private drawBullet(bullet: Bullet): void {
    const colour = paint.team(bullet.colour);
    paint.glow(this.pen, colour, bullet.x, bullet.y, 22);
    paint.streak(this.pen, `${colour}80`, bullet, 30, 2);
    paint.streak(this.pen, colour, bullet, 16, 4);
    paint.dot(this.pen, bullet.x, bullet.y);
  }

  private drawPrize({ x, y }: Prize): void {
    paint.glow(this.pen, paint.GOLD, x, y, 50);
    paint.ring(this.pen, paint.GOLD, x, y, 17);
    for (const third of [0, 1, 2]) {
      const angle = performance.now() / 360 + (third * 2 * Math.PI) / 3;
      paint.dot(this.pen, x + 7 * Math.cos(angle), y + 7 * Math.sin(angle));
    }
  }
}
