/** Connecting, staying connected and ending, in virtual time. */

import assert from "node:assert/strict";
import { test } from "node:test";

import type { Event } from "tickwire";

import { pack } from "../src/wire/bytes.js";
import { COOKIE, INIT, REFUSE, RESET } from "../src/wire/kinds.js";
import type { Game } from "./support/world.js";
import { RESET_TOKEN, World } from "./support/world.js";

const told = (events: Event<Game>[]) =>
  events.map((e) => (e.kind === "disconnected" ? e.reason : e.kind));

/** A hidden tab: the client's timers fire only on multiples of `period`. */
function throttle(world: World, period: () => number): void {
  const { clock } = world;
  world.runtime = {
    now: () => clock.now(),
    callAt: (when, callback) =>
      clock.callAt(period() ? Math.ceil(when / period()) * period() : when, callback),
  };
}

test("connecting takes two round trips, and survives heavy loss", async () => {
  const clean = new World();
  await clean.connect();
  assert.ok(clean.clock.now() < 0.04 + 2 * 0.04 + 0.02);
  for (let seed = 1; seed <= 5; seed++) {
    const world = new World(seed);
    world.link = { loss: 0.3, jitter: 0.05, duplicate: 0.2 };
    assert.equal((await world.connect()).id, 1);
  }
});

test("a cookie is sent back, and a forged refusal is only remembered", async () => {
  const world = new World();
  const cookie = new Uint8Array(16).fill(9);
  world.server.intercept = (packet) => {
    if (packet[0] !== INIT || Buffer.from(packet).includes(Buffer.from([16, ...cookie])))
      return false;
    world.server.reply(pack([REFUSE], packet.subarray(1, 7), [1, 2]));
    world.server.reply(pack([COOKIE], packet.subarray(1, 7), cookie));
    return true;
  };
  await world.connect();
  assert.ok(world.clock.now() < 0.04 + 3 * 0.04 + 0.02);
});

test("each way of running out of time has its own reason, and leaves nothing running", async () => {
  const cases: [object, (world: World) => unknown][] = [
    [
      { reason: "UNREACHABLE", detail: "The server could not be reached. No websocket." },
      (w) => (w.websocket.state = "refused"),
    ],
    [{ reason: "UNREACHABLE", detail: /did not answer/ }, (w) => (w.websocket.state = "hangs")],
    [{ reason: "UNREACHABLE" }, (w) => (w.websocket.state = "swallows")],
    [{ reason: "TIMEOUT", detail: /did not let you in/ }, (w) => (w.server.welcome = null)],
    [
      { reason: "VERSION_MISMATCH" },
      ({ server }) =>
        (server.intercept = (packet) => {
          server.reply(pack([REFUSE], packet.subarray(1, 7), [1, 2]));
          return true;
        }),
    ],
  ];
  for (const [expected, arrange] of cases) {
    const world = new World();
    arrange(world);
    await assert.rejects(world.connect({ connectTimeout: 7 }), expected);
    assert.ok(Math.abs(world.clock.now() - 7) < 0.02);
    await world.clock.advance(0.1);
    assert.deepEqual([world.clock.pending, world.websocket.open.size], [0, 0]);
  }
});

test("a signal gives up connecting", async () => {
  const world = new World();
  world.server.welcome = null;
  const controller = new AbortController();
  world.clock.callAt(1, () => controller.abort());
  await assert.rejects(world.connect({ signal: controller.signal }), { reason: "CLOSED" });
  await assert.rejects(new World().connect({ signal: controller.signal }), { reason: "CLOSED" });
});

test("bad options are refused by name", async () => {
  const bad = [
    { connectTimeout: 0 },
    { silenceTimeout: NaN },
    { maxMessageSize: 1.5 },
    { sendBuffer: 1000 },
    { retry: { minInterval: 2 } },
    { login: new Uint8Array(4097) },
    { login: Symbol() },
    { ticket: 5 as never },
  ];
  for (const options of bad) {
    const message = new RegExp(`^${Object.keys(options)[0]!}`);
    await assert.rejects(new World().connect(options), { name: "ConfigError", message });
  }
});

test("an idle connection lasts, for a few packets a second", async () => {
  const world = new World();
  const client = await world.connect();
  await world.clock.advance(120);
  assert.deepEqual(client.poll(), []);
  assert.ok(client.stats.packetsSent < 120 * 4);
  assert.ok(Math.abs(client.stats.rtt - 0.04) < 0.002);
  assert.ok(Math.abs(client.remoteTime() - world.clock.now()) < 0.002);
});

test("an outage is reported, and loses nothing reliable", async () => {
  for (const directions of [["up"], ["down"], ["up", "down"]] as const) {
    const world = new World();
    const client = await world.connect();
    for (const direction of directions) world[direction].loss = 1;
    const events = await world.play(client, 18, (n) => client.send(Uint8Array.of(n)));
    world.link = { loss: 0 };
    events.push(...(await world.play(client, 3)));
    assert.deepEqual(told(events), directions.at(-1) === "down" ? ["interrupted", "resumed"] : []);
    const expected = Array.from({ length: 900 }, (_, n) => n % 256);
    assert.deepEqual(
      world.server.received.map(({ data }) => data[0]),
      expected,
    );
  }
});

test("outages between two polls are told as one", async () => {
  const world = new World();
  const client = await world.connect();
  for (const loss of [1, 0, 1, 0]) {
    world.link = { loss };
    await world.clock.advance(3);
  }
  assert.deepEqual(told(client.poll()), ["interrupted", "resumed"]);
});

test("silence ends the connection at the timeout, and settles every receipt", async () => {
  const world = new World();
  const client = await world.connect();
  world.link = { loss: 1 };
  client.send(Uint8Array.of(1), { receipt: null });
  assert.deepEqual(told(await world.play(client, 19.9)), ["interrupted"]);
  assert.deepEqual(told(await world.play(client, 0.2)), ["unconfirmed", "TIMEOUT"]);
  assert.equal(client.send(Uint8Array.of(2), { receipt: "after the last event" }), false);
  assert.deepEqual(client.poll(), []);
});

test("a retry policy gives up by its own schedule", async () => {
  const schedules = [
    ["exponential", 4.9],
    ["linear", 4.8],
  ] as const;
  for (const [backoff, seconds] of schedules) {
    const world = new World();
    const retry = { minInterval: 0.3, maxInterval: 1, maxCount: 5, backoff };
    const client = await world.connect({ retry, interruptAfter: Infinity });
    world.link = { loss: 1 };
    client.send(Uint8Array.of(1));
    assert.deepEqual(told(await world.play(client, seconds - 0.04)), []);
    assert.deepEqual(told(await world.play(client, 0.08)), ["MAX_RETRIES"]);
  }
});

test("only the server's own token resets the connection", async () => {
  const world = new World();
  const client = await world.connect();
  world.server.reply(pack([RESET], new Uint8Array(16)));
  assert.deepEqual(told(await world.play(client, 0.1)), []);
  world.server.reply(pack([RESET], RESET_TOKEN));
  assert.deepEqual(told(await world.play(client, 0.1)), ["RESET"]);
});

test("closing delivers what is queued, or says that it could not", async () => {
  const world = new World();
  const client = await world.connect();
  world.link = { loss: 0.2 };
  client.send(new Uint8Array(50_000));
  assert.equal(await world.clock.settle(client.close("Done.")), true);
  assert.equal(world.server.received.length, 1);
  assert.equal(world.server.connection?.closeReason?.detail, "Done.");

  const dead = new World();
  const stranded = await dead.connect();
  dead.link = { loss: 1 };
  stranded.send(Uint8Array.of(1));
  assert.equal(await dead.clock.settle(stranded.close("", { linger: 1 })), false);
  assert.ok(dead.clock.now() < 4);
  assert.equal(dead.websocket.open.size, 0);
});

test("a hidden tab, whose timers fire once a minute, acknowledges promptly", async () => {
  const world = new World();
  let period = 0;
  throttle(world, () => period);
  const client = await world.connect();
  period = 60;
  let late = 0;
  for (let tick = 0; tick < 700; tick++) {
    world.server.send(0, new Uint8Array(tick % 10 ? 50 : 3000));
    await world.clock.advance(0.1);
    if (!world.server.connection!.sender.allAcked) late++;
    if (tick === 350) world.websocket.cut();
  }
  assert.ok(late <= 5, `${late} acks were late`);
  assert.deepEqual(new Set(told(client.poll())), new Set(["received"]));
});

test("a pause of this end is not the server's silence, but a dead server is still found", async () => {
  const world = new World();
  let period = 0;
  throttle(world, () => period);
  const client = await world.connect();
  period = 30;
  world.link = { loss: 1 };
  await world.clock.advance(30.1);
  assert.deepEqual(told(client.poll()), []);
  await world.clock.advance(31);
  assert.deepEqual(told(client.poll()), ["interrupted", "TIMEOUT"]);
});
