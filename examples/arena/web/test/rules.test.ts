/** Prediction works only while rules.ts does what rules.py does. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import type { Bullet, Command, Ship, Wall } from "../game.js";
import { fired, fly, steer, touches } from "../rules.js";

interface State {
  ship: Ship;
  bullets: Bullet[];
}

interface Flight {
  walls: Wall[];
  ticks: { before: State; command: Command; after: State & { touching: boolean[] } }[];
}

/** The two languages' `hypot`, `sin` and `cos` may differ in the last bit. */
function assertClose(actual: unknown, expected: unknown, path: string): void {
  if (typeof actual === "number" && typeof expected === "number") {
    assert.ok(Math.abs(actual - expected) < 1e-9, `${path} is ${actual}, and not ${expected}`);
  } else if (expected instanceof Object && actual instanceof Object) {
    if (Array.isArray(expected)) assert.equal(Object.keys(actual).length, expected.length, path);
    for (const [key, value] of Object.entries(expected)) {
      assertClose(Reflect.get(actual, key), value, `${path}.${key}`);
    }
  } else {
    assert.equal(actual, expected, path);
  }
}

test("each tick of random play ends as it does in Python", () => {
  const output = execFileSync(
    process.env.TICKWIRE_PYTHON ?? "python3",
    ["-m", "examples.arena.web.test.flights"],
    { cwd: new URL("../../../..", import.meta.url), encoding: "utf8", maxBuffer: 1 << 26 },
  );
  const flights = JSON.parse(output) as Flight[];
  assert.ok(flights.length);
  for (const [seed, { walls, ticks }] of flights.entries()) {
    for (const [tick, { before, command, after }] of ticks.entries()) {
      const { ship } = before;
      steer(ship, command, walls);
      const bullets = [...before.bullets, ...fired(ship, command)].filter((b) => fly(b, walls));
      const touching = bullets.map((bullet) => touches(bullet, ship));
      assertClose({ ship, bullets, touching }, after, `seed ${seed}, tick ${tick}`);
    }
  }
});
