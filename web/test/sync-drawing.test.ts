/** Interpolation, inputs, prediction and rewind, against a real Python world. */

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  ConfigError,
  InvalidMessage,
  MessageTooLarge,
  Replica,
  UnknownMessage,
  UsageError,
} from "tickwire";
import { ok } from "./support/ok.js";
import { Boom, Move, Ship } from "./sync/game.generated.js";
import { FRAME, type Player, Table } from "./sync/table.js";

const LOSSY = "net.link = tw.Link(latency=0.05, jitter=0.01, loss=0.05)";
const GLIDE = "def on_tick(): ship.x += 3"; // 90 a second
const STEER = "def on_tick():\n for _, move in world.inputs(): ship.x += 5 * move.dx";

function steer(ship: Ship, move: Move): void {
  ship.x += 5 * move.dx;
}

function steps(values: number[]): number[] {
  return values.slice(1).map((value, index) => value - values[index]!);
}

/** The first entity, as it is drawn in each frame. */
async function watch(table: Table, { replica }: Player, seconds: number): Promise<Ship[]> {
  const seen: Ship[] = [];
  await table.run(seconds, () => seen.push(...[...replica.smooth(Ship).values()].slice(0, 1)));
  return seen;
}

const xs = (ships: Ship[]) => ships.map((ship) => ship.x);

test("steady motion is drawn steadily, at a delay that follows the link", async (t) => {
  const table = new Table(t);
  const [adaptive, fixed] = [await table.join(), await table.join({ delay: 0.3 })];
  const behind = ({ replica }: Player) =>
    (replica.of(Ship).get(1)!.x - replica.smooth(Ship).get(1)!.x) / 90;
  await table.tell("world.spawn(ship := Ship())", GLIDE);
  await watch(table, adaptive, 2);
  ok(behind(adaptive) < 0.06);
  ok(behind(fixed) > 0.3 - 1 / 30 - FRAME && behind(fixed) <= 0.3);

  await table.tell(LOSSY);
  await watch(table, adaptive, 4);
  const moves = steps(xs(await watch(table, adaptive, 8)));
  ok(Math.min(...moves) >= 0);
  ok(moves.filter((move) => move < 0.6 || move > 1.2).length < 0.02 * moves.length);
  ok(behind(adaptive) < 0.25);
});

test("angles wrap, vectors and ints blend, and motion starts from where it rested", async (t) => {
  const table = new Table(t);
  const player = await table.join({ delay: 0.1 });
  await table.tell("world.spawn(ship := Ship(angle=350.0))");
  await table.run(2);
  await table.tell("ship.angle, ship.at, ship.size = 10.0, (100.0, -100.0), 100");
  const seen = await watch(table, player, 0.5);
  assert.deepEqual(seen.at(-1), Ship({ angle: 10, at: [100, -100], size: 100 }));
  ok(seen.some(({ size }) => size > 0 && size < 50));
  for (const { angle, at, size } of seen) {
    ok(angle >= 0 && angle < 360);
    ok(Math.abs(((angle + 10) % 360) * 5 - at[0]) < 1e-6 && at[0] === -at[1]);
    assert.equal(size, Math.round(at[0]));
  }
});

test("a teleport is never blended, whether or not it is predicted", async (t) => {
  const table = new Table(t);
  const players = [await table.join(), await table.join({ predict: steer })];
  await table.tell("key = world.spawn(ship := Ship(), zone='a', owner=peer)");
  const seen = new Set<number | undefined>();
  const look = () => players.map(({ replica }) => seen.add(replica.smooth(Ship).get(1)?.x));
  await table.run(0.5);
  await table.run(0.1, look);
  await table.tell("ship.x = 1000.0", "world.teleport(key)", "world.place(key, 'b')");
  await table.run(0.5, look);
  assert.deepEqual(seen, new Set([0, 1000]));
});

test("spawns and despawns are drawn at the drawn time", async (t) => {
  const table = new Table(t);
  const { replica } = await table.join({ delay: 0.3 });
  await table.tell("world.spawn(Ship())");
  await table.run(1);
  await table.tell("world.despawn(1)", "world.spawn(Ship())");
  await table.run(0.2);
  assert.deepEqual([...replica.of(Ship).keys(), ...replica.smooth(Ship).keys()], [2, 1]);
  await table.run(0.3);
  assert.deepEqual([...replica.smooth(Ship).keys()], [2]);
});

test("the own ship answers at once, is eased when corrected, and does not drift", async (t) => {
  const table = new Table(t);
  const player = await table.join({ predict: steer });
  const drawn = () => player.replica.smooth(Ship).get(1)!.x;
  await table.tell(
    "net.link = tw.Link(latency=0.1)",
    "world.spawn(ship := Ship(0.01), owner=peer)",
    STEER,
  );
  await table.run(1);
  const seen: number[] = [];
  await table.run(2, () => {
    player.replica.input(Move({ dx: 1 }));
    seen.push(drawn());
  });
  ok(seen[0]! > 1);
  for (const step of steps(seen)) ok(Math.abs(step - 1.5) < 1e-6, `a step of ${step}`);

  await watch(table, player, 1);
  await table.tell("ship.x = 400.0");
  const eased = xs(await watch(table, player, 2.5));
  ok(Math.max(...steps(eased)) < 15 && Math.min(...steps(eased)) >= 0);
  assert.equal(eased.at(-1), 400);

  await table.tell("net.link = tw.Link(latency=0.1, jitter=0.01, loss=0.1)");
  const expected = Ship({ x: 400 });
  const move = Move(); // a game may reuse one, so the replica must keep copies
  let frame = 0;
  await table.run(20, () => {
    move.dx = (Math.floor(frame++ / 17) % 3) - 1;
    if (player.replica.input(move)) steer(expected, move);
    ok(Math.abs(drawn() - expected.x) <= 5.001);
  });
  await table.run(2);
  assert.deepEqual([await table.ask("ship.x"), drawn()], [expected.x, expected.x]);
});

test("slow frames catch up, and inputs stop while none is confirmed", async (t) => {
  const table = new Table(t);
  const player = await table.join();
  assert.equal(player.replica.input(Move()), false, "it is not yet synced");
  await table.tell("world.spawn(ship := Ship())", STEER);
  const slowFrames = async (count: number) => {
    let taken = 0;
    for (; count; count--) {
      await table.run(0.1);
      while (player.replica.input(Move({ dx: 1 }), { catchUp: true })) taken++;
    }
    return taken;
  };
  const taken = await slowFrames(31);
  await table.run(0.5);
  ok(taken >= 90 && taken <= 92);
  assert.equal(await table.ask("ship.x"), 5 * taken);
  player.online = false;
  assert.equal(await slowFrames(50), 61);
});

test("the server rewinds to what the shooter drew", async (t) => {
  const table = new Table(t);
  const { replica } = await table.join();
  await table.tell(
    "net.link, shots = tw.Link(latency=0.04), []",
    "world.spawn(ship := Ship())",
    "def on_tick():",
    " for peer, move in world.inputs(): shots.append((move.aim, world.seen_by(peer)[1].x, ship.x))",
    " ship.x += 3",
  );
  await table.run(3);
  await table.run(2, () => replica.input(Move({ aim: replica.smooth(Ship).get(1)!.x })));
  const shots = await table.ask<[number, number, number][]>("shots");
  ok(shots.length > 40);
  for (const [drawn, rewound, now] of shots) {
    ok(Math.abs(rewound - drawn) < 0.1 && now - rewound > 6);
  }
});

test("a game's mistakes throw at the call", async (t) => {
  const table = new Table(t);
  const { client, replica } = await table.join();
  assert.throws(() => new Replica(client), UsageError);
  assert.throws(() => new Replica(client, { delay: NaN }), ConfigError);
  assert.throws(() => new Replica(client, { predict: 1 as never }), ConfigError);
  assert.throws(() => new Replica(Promise.resolve(client) as never), /Await connect/);
  assert.throws(() => replica.of(Boom as never), UnknownMessage);
  assert.throws(() => replica.smooth("Ship" as never), UnknownMessage);
  assert.throws(() => replica.input(Boom({ id: 1 }) as never), InvalidMessage);
  assert.throws(() => replica.input(Move({ dx: 2 })), /Move.*\$\.dx/);
  assert.throws(() => replica.input(Move({ aim: Infinity })), /Move.*\$\.aim/);
  assert.throws(() => replica.input(Move({ note: "x".repeat(1024) })), MessageTooLarge);
});
