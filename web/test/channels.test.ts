/** Queues, limits, freshness and flow control, in virtual time. */

import assert from "node:assert/strict";
import { test } from "node:test";

import { Command, GAME, Note, Shout } from "./support/game.generated.js";
import { World } from "./support/world.js";

const laneOf = (name: string) => GAME.codec.channels.findIndex((spec) => spec.name === name);
const firstBytes = (world: World) => world.server.received.map(({ data }) => data[0]);

test("a mistake throws at the call, and queues nothing", async () => {
  const client = await new World().connect();
  const note = Note({ number: 1 });
  const mistakes = [
    ["WrongChannel", () => client.send(note, { channel: "none" })],
    ["WrongChannel", () => client.sendUnreliable(note, { channel: "packed" })],
    ["WrongChannel", () => client.queued("none")],
    ["UnknownMessage", () => client.send({ number: 1 } as never)],
    ["UnknownMessage", () => client.sendReliableSequenced(note, { key: 1.5 })],
    ["InvalidMessage", () => client.send({ ...note, number: 1.5 })],
    ["MessageTooLarge", () => client.sendUnreliable(new Uint8Array(65_537))],
    ["ConfigError", () => client.request(Command({ name: "" }), { timeout: -1 })],
  ] as const;
  for (const [name, mistake] of mistakes) assert.throws(mistake, { name });
  assert.deepEqual([client.stats.messagesSent, client.stats.queuedBytes], [0, 0]);
});

test("a full channel follows its overflow rule", async () => {
  const cases = [
    ["narrow", [0, 1, 2, 3], "QueueFull"],
    ["strict", [0, 1, 2, 3], "QueueFull"],
    ["oldest", [0, 1, 2, 3], false],
    ["newest", [1, 2, 3, 4], true],
  ] as const;
  for (const [channel, kept, fifth] of cases) {
    const world = new World();
    const client = await world.connect();
    const send = (receipt: number) => client.send(Uint8Array.of(receipt), { channel, receipt });
    for (const number of [0, 1, 2, 3]) send(number);
    if (fifth === "QueueFull") assert.throws(() => send(4), { name: fifth, channel });
    else assert.equal(send(4), fifth);
    assert.equal(client.queued(channel), 4);
    const events = await world.play(client, 0.5);
    assert.deepEqual(firstBytes(world), kept);
    assert.equal(
      events.filter((e) => e.kind === "unconfirmed").length,
      fifth === "QueueFull" ? 0 : 1,
    );
    assert.equal(events.filter((e) => e.kind === "delivered").length, 4);
    assert.deepEqual([client.queued(channel), client.stats.queuedBytes], [0, 0]);
  }
});

test("a full send buffer refuses large messages, and keeps room for small ones", async () => {
  const client = await new World().connect({ maxMessageSize: 100_000, sendBuffer: 100_000 });
  client.send(new Uint8Array(100_000));
  assert.throws(() => client.send(new Uint8Array(5000)), { name: "QueueFull" });
  assert.ok(client.sendReliableUnordered(new Uint8Array(100)));
});

test("a keyed message replaces an unsent one, and keeps its place", async () => {
  const world = new World();
  const client = await world.connect();
  const keys = [1, -1, 2n ** 61n - 1n, 1n, undefined, undefined];
  keys.forEach((key, number) => client.sendReliableSequenced(Uint8Array.of(number), { key }));
  await world.play(client, 0.2);
  assert.deepEqual(firstBytes(world), [3, 1, 2, 4, 5]);
  assert.equal(world.server.received[2]!.key, 2n ** 61n - 1n);
});

test("a higher priority goes first, within its budget for a packet", async () => {
  const world = new World();
  const client = await world.connect();
  for (const number of [0, 1]) client.send(Uint8Array.of(number));
  for (const number of [2, 3, 4]) client.send(Uint8Array.of(number), { channel: "first" });
  await world.play(client, 0.2);
  assert.deepEqual(firstBytes(world), [2, 3, 0, 1, 4]);
});

test("a server that does not read holds the sender back, and loses nothing", async () => {
  const world = new World();
  const client = await world.connect();
  world.server.reading = false;
  for (let number = 0; number < 30; number++) client.send(new Uint8Array(20_000).fill(number));
  await world.play(client, 30);
  world.server.reading = true;
  await world.play(client, 1);
  assert.deepEqual(firstBytes(world), [...Array(30).keys()]);
});

test("a game that does not poll holds the server back at its receive buffer", async () => {
  const world = new World();
  const client = await world.connect({ maxMessageSize: 20_000, receiveBuffer: 100_000 });
  for (let number = 0; number < 30; number++) world.server.send(0, new Uint8Array(20_000));
  await world.clock.advance(0.03);
  assert.equal(client.progress("reliable"), null);
  await world.clock.advance(0.04);
  assert.deepEqual(client.progress("reliable")?.[1], 20_000);
  await world.clock.advance(30);
  assert.ok(client.stats.bytesReceived < 110_000);
  assert.equal((await world.play(client, 5)).length, 30);
});

test("a type's rate defers reliable messages, drops unreliable ones, and limits sends", async () => {
  const world = new World();
  const client = await world.connect();
  const shout = (lane: number, number: number) => {
    const { data, kind } = GAME.codec.encode(Shout({ number }));
    world.server.send(lane, data, { tag: kind! * 4 });
  };
  for (let number = 0; number < 30; number++) shout(0, number);
  shout(laneOf("unreliable"), 99);
  world.server.send(0, Uint8Array.of(1));
  assert.equal((await world.play(client, 0.1)).length, 10);
  assert.equal((await world.play(client, 1)).length, 10);
  const rest = await world.play(client, 1.2);
  assert.equal(rest.length, 11);
  assert.equal(
    rest.findIndex((e) => e.kind === "received" && e.type === "bytes"),
    10,
  );
  assert.equal(client.stats.droppedOnReceive, 1);

  let taken = 0;
  await world.play(client, 2, () => {
    try {
      taken += Number(client.send(Shout({ number: 0 })));
    } catch (error) {
      assert.equal((error as Error).name, "QueueFull");
    }
  });
  assert.ok(taken >= 30 && taken <= 35, `${taken}: a burst, two seconds' worth and the capacity`);
});

test("on a path with room, no state is dropped", async () => {
  const world = new World();
  world.link = { latency: 0.05 };
  const client = await world.connect();
  await world.play(client, 4, () => {
    for (let part = 0; part < 4; part++) client.sendUnreliableSequenced(new Uint8Array(1000));
  });
  await world.play(client, 1);
  assert.deepEqual([world.server.received.length, client.stats.droppedOnSend], [800, 0]);
});

test("on a narrow path state stays fresh, flushes arrive whole, and no key starves", async () => {
  const world = new World();
  world.up.rate = 50_000;
  const client = await world.connect();
  const start = world.clock.now();
  const state = (frame: number) =>
    new Uint8Array(Uint16Array.from({ length: 150 }, () => frame).buffer);
  await world.play(client, 10, (frame) => {
    for (let key = 0; key < 10; key++) client.sendUnreliableSequenced(state(frame), { key });
    for (let part = 0; part < 3; part++) client.sendUnreliableSequenced(state(frame));
  });
  await world.play(client, 1);
  const frameOf = ({ data }: { data: Uint8Array }) => data[0]! + 256 * data[1]!;
  const settled = world.server.received.filter((message) => frameOf(message) > 150);
  const ages = settled.map((message) => message.at - start - frameOf(message) * 0.02);
  assert.ok(Math.max(...ages) < 0.2, `${Math.max(...ages)} s old`);
  for (const key of [null, ...Array(10).keys()]) {
    assert.ok(settled.filter((message) => message.key === key).length > 50, `key ${key} starved`);
  }
  const unkeyed = settled.filter(({ key }) => key === null).map(frameOf);
  for (const frame of unkeyed) assert.equal(unkeyed.filter((each) => each === frame).length, 3);
});

test("an unreliable message that is held back is dropped at its channel's age", async () => {
  const world = new World();
  const client = await world.connect();
  world.link = { loss: 1 };
  for (let receipt = 0; receipt < 20; receipt++)
    client.sendUnreliable(new Uint8Array(3000), { receipt });
  await world.play(client, 0.9);
  assert.ok(client.queued("unreliable") > 10);
  assert.ok((await world.play(client, 0.4)).length > 10);
  assert.deepEqual([client.queued("unreliable"), client.stats.queuedBytes], [0, 0]);
});
