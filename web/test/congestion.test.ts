/** Congestion control and loss recovery, on simulated lines. */

import assert from "node:assert/strict";
import { test } from "node:test";

import type { Link } from "./support/links.js";
import { World } from "./support/world.js";

const percentile = (values: number[], share: number) =>
  [...values].sort((a, b) => a - b)[Math.floor(values.length * share)]!;

/** A client that always has more to upload. `measure` plays for some seconds. */
async function uploader(rate: number, link: Partial<Link>) {
  const world = new World();
  world.link = link;
  world.up.rate = rate;
  const client = await world.connect();
  const { up, server } = world;
  const measure = async (seconds: number) => {
    const before = { messages: server.received.length, packets: up.packets, dropped: up.dropped };
    const queues: number[] = [];
    await world.play(client, seconds, () => {
      while (client.queued("reliable") < 100) client.send(new Uint8Array(3000));
      queues.push(up.queue);
    });
    return {
      use: ((server.received.length - before.messages) * 3000) / seconds / up.rate,
      queue: percentile(queues, 0.95),
      dropped: (up.dropped - before.dropped) / (up.packets - before.packets),
    };
  };
  await measure(3);
  return { world, client, measure };
}

const LINES: [name: string, rate: number, link: Partial<Link>, queue: number][] = [
  ["a home line", 125_000, {}, 0.05],
  ["a nearby server", 125_000, { latency: 0.001 }, 0.05],
  ["a distant server", 200_000, { latency: 0.15 }, 0.07],
  ["a slow line", 16_000, {}, 0.2],
  ["a line with 5% loss", 125_000, { loss: 0.05 }, 0.06],
  ["a line with 40 ms of jitter", 125_000, { jitter: 0.04, ordered: true }, 0.1],
];

for (const [name, rate, link, longestQueue] of LINES) {
  test(`an upload fills ${name}, and keeps its queue short`, async () => {
    const { use, queue } = await (await uploader(rate, link)).measure(12);
    assert.ok(use > 0.8 && queue < longestQueue, `use ${use}, queue ${queue}`);
  });
}

test("the rate follows a line that changes", async () => {
  const { world, measure } = await uploader(125_000, {});
  const changes = [{ rate: 30_000 }, { rate: 250_000 }, { latency: 0.2 }, { latency: 0.02 }];
  for (const change of changes) {
    Object.assign(world.up, change);
    await measure(change.latency === 0.02 ? 16 : 4); // a shorter route shows only in the drains
    const { use, queue } = await measure(4);
    assert.ok(use > 0.8 && queue < 0.12, `${JSON.stringify(change)}: use ${use}, queue ${queue}`);
  }
});

test("a line with almost no queue is not flooded", async () => {
  const { use, dropped } = await (await uploader(125_000, { buffer: 0.012 })).measure(10);
  assert.ok(use > 0.6 && dropped < 0.3, `use ${use}, dropped ${dropped}`);
});

test("small messages go ahead of an upload", async () => {
  const { world, client, measure } = await uploader(125_000, {});
  for (let round = 0; round < 20; round++) {
    const sentAt = world.clock.now();
    client.sendReliableUnordered(Uint8Array.of(round));
    await measure(0.2);
    const arrival = world.server.received.filter(({ channel }) => channel === 1)[round];
    assert.ok(arrival && arrival.at - sentAt < 0.1);
  }
});

test("on a lossy path, copies save the round trip of a resend", async () => {
  const worst = async (redundancy: boolean) => {
    const world = new World();
    world.link = { latency: 0.05 };
    const client = await world.connect({ redundancy });
    world.link = { loss: 0.05 };
    const start = world.clock.now();
    await world.play(client, 20, () => client.send(new Uint8Array(30)));
    return percentile(
      world.server.received.map(({ at }, n) => at - start - n * 0.02).slice(100),
      0.99,
    );
  };
  assert.ok((await worst(true)) < 0.05 + 0.041);
  assert.ok((await worst(false)) > 0.15);
});

test("reordering is soon not taken for loss", async () => {
  const { client, measure } = await uploader(125_000, { jitter: 0.03 });
  const before = client.stats;
  await measure(8);
  const { bytesResent, bytesSent } = client.stats;
  assert.ok(bytesResent - before.bytesResent < 0.02 * (bytesSent - before.bytesSent));
});
