/** Replicas of a real Python world, over bad links. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { ok } from "./support/ok.js";
import { PYTHON } from "./support/python.js";
import { Chest, Ship } from "./sync/game.generated.js";
import { BAD_LINK, Model } from "./sync/model.js";
import { Table, tap } from "./sync/table.js";

test("game.generated.ts is what game.py generates", (t) => {
  const folder = mkdtempSync(join(tmpdir(), "tickwire-"));
  t.after(() => rmSync(folder, { recursive: true }));
  const [cwd, fresh] = [new URL("sync/", import.meta.url), join(folder, "game.ts")];
  execFileSync(PYTHON, ["-m", "tickwire", "schema", "game.py:GAME", "--typescript", fresh], {
    cwd,
  });
  assert.equal(
    readFileSync(new URL("game.generated.ts", cwd), "utf8"),
    readFileSync(fresh, "utf8"),
  );
});

for (const [seed, schema] of ["GAME", "NEXT_GAME"].entries()) {
  test(`random play of ${schema}, with late joins, outages and rejoins`, async (t) => {
    const table = new Table(t, schema, seed);
    const model = new Model(table);
    const steady = table.seat(await table.connect());
    await table.tell("on_tick = play");
    await table.run(3);
    let fickle = table.seat(await table.connect());
    for (let round = 0; round < 3; round++) {
      await table.tell(round === 1 ? "net.link = tw.Link(latency=0.02)" : BAD_LINK);
      await table.run(4);
      steady.online = round === 1;
      await table.run(3);
      steady.online = true;

      fickle.online = false;
      table.players.delete(fickle);
      const client = await table.connect({ ticket: fickle.client.ticket });
      ok(client.rejoined);
      await table.run(0.3); // so that its first view is there before its replica
      fickle = table.seat(client);
    }
    await model.settle();
    ok(model.checked.commits > 400 && model.checked.messages > 20, JSON.stringify(model.checked));
  });
}

test("shards and parity keep a replica moving through a tenth of loss", async (t) => {
  const table = new Table(t);
  const model = new Model(table);
  const client = await table.connect();
  const heard = tap(client);
  const { replica } = table.seat(client);
  await table.tell(
    "world.show(peer)",
    "shown[peer.id], net.link = [], tw.Link(latency=0.05, loss=0.1)",
    "for key in [world.spawn(Ship()) for _ in range(40)]: zone[key] = owner[key] = None",
    "def on_tick():",
    " for key in rng.sample(list(zone), 5): world[key].angle = rng.random()",
  );
  await table.run(4);
  const skipped = heard.length;
  const ticks: number[] = [];
  await table.run(6, () => ticks.push(replica.tick));
  const shards = heard.slice(skipped).filter(([, data]) => data[0] === 64).length;
  const stalled = ticks.filter((tick, frame) => tick === ticks[frame - 15]).length;
  ok(shards > 140 && shards < 175, `${shards} of 180 shards came`);
  // A replica that ignores parity stands still in about 170.
  ok(stalled < 80, `in ${stalled} of 600 frames it had stood still for 0.15 s`);
  await model.settle();
});

test("a large first view is applied whole, before the message that followed it", async (t) => {
  const table = new Table(t);
  const { client, replica } = table.seat(await table.connect());
  await table.tell(BAD_LINK, "for n in range(3000): world.spawn(Chest('x' * 40, [[n]]))");
  const polls: string[][] = [];
  table.poll = () => polls.push(client.poll().map((event) => event.kind));
  await table.run(1);
  assert.deepEqual([polls.flat(), replica.tick], [[], 0], "nothing flows before show");
  await table.tell("world.show(peer)", "world.send(Boom(1))");
  await table.run(8);
  const [first] = polls.filter((kinds) => kinds.length);
  assert.deepEqual(first?.slice(0, 3001), [...Array<string>(3000).fill("spawned"), "synced"]);
  assert.deepEqual(polls.flat().slice(3001), ["received"]);
  assert.deepEqual(replica.of(Chest).get(3000), Chest({ name: "x".repeat(40), rows: [[2999]] }));
});

test("once changes stop, the last commit is confirmed and no more state is sent", async (t) => {
  const table = new Table(t);
  const { client, replica } = await table.join();
  await table.tell(BAD_LINK, "world.spawn(ship := Ship())", "def on_tick(): ship.x += 1");
  await table.run(2);
  await table.tell("on_tick = None");
  await table.run(3);
  assert.equal(replica.of(Ship).get(1)?.x, await table.ask("ship.x"));
  const before = client.stats.messagesReceived;
  await table.run(5);
  assert.equal(client.stats.messagesReceived, before);
});
