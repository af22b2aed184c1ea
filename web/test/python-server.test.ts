/** The client against a real Python server, over real sockets. */

import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { crc32 } from "node:zlib";

import { type Client, connect, type ConnectOptions, type Event } from "tickwire";

import { connectOver } from "../src/client/connect.js";
import { DELIVERIES } from "../src/codec.js";
import { parseInvite } from "../src/invite.js";
import { SYSTEM } from "../src/runtime.js";
import { directRoute } from "../src/tunnels/direct.js";
import type { Dial } from "../src/tunnels/tunnel.js";
import { webSocketDial } from "../src/tunnels/websocket.js";
import { Command, GAME, Note, type Report, Shout } from "./support/game.generated.js";
import { impair, Link, seeded } from "./support/links.js";
import { startServer } from "./support/python.js";
import type { Game } from "./support/world.js";

async function join(t: TestContext, invite: string, options?: ConnectOptions) {
  const client = await connect(invite, GAME, options);
  t.after(() => void client.close("", { linger: 0 }));
  return client;
}

async function joinThrough(t: TestContext, invite: string, dial: Dial) {
  const route = directRoute([dial], parseInvite(invite).fingerprint, SYSTEM);
  const client = await connectOver(route, GAME, { connectTimeout: 30 }, SYSTEM);
  t.after(() => void client.close("", { linger: 0 }));
  return client;
}

const dialOf = (invite: string) => webSocketDial(parseInvite(invite).webUrl!);

async function report(client: Client<Game>): Promise<Report> {
  const reply = await client.request(Command({ name: "report" }), { timeout: 60 });
  assert.equal(reply.type, "Report");
  return reply.message;
}

/** Polls, and adds to `events`, until they are `enough`. */
async function until(
  client: Client<Game>,
  enough: (events: Event<Game>[]) => unknown,
  events: Event<Game>[] = [],
): Promise<Event<Game>[]> {
  for (const deadline = Date.now() + 60_000; !enough(events);) {
    await sleep(5);
    assert.ok(client.connected && Date.now() < deadline, `It ended with ${events.at(-1)?.kind}.`);
    events.push(...client.poll());
  }
  return events;
}

const some = (kind: string) => (events: Event<Game>[]) => events.some((e) => e.kind === kind);

type Seen = [number: number, key: number, crc: number];

function notesOn(channel: string, events: Event<Game>[]): Seen[] {
  return events.flatMap((e): Seen[] =>
    e.kind === "received" && e.type === "Note" && e.channel === channel
      ? [[e.message.number, e.message.key, crc32(e.message.pad)]]
      : [],
  );
}

/** What each delivery promises about `seen`, given what was `sent`. */
function checkPromises(channel: string, sent: Seen[], seen: Seen[]): void {
  for (const note of seen) assert.deepEqual(note, sent[note[0]], `${channel} altered a note`);
  const numbers = seen.map(([number]) => number);
  assert.equal(new Set(numbers).size, seen.length, `${channel} delivered a note twice`);
  assert.ok(seen.length > 0, `${channel} delivered nothing`);
  if (channel === "reliable" || channel === "packed") assert.deepEqual(seen, sent);
  if (channel === "reliable_unordered") assert.equal(seen.length, sent.length);
  if (!channel.endsWith("sequenced")) return;
  for (const key of new Set(sent.map((note) => note[1]))) {
    const ofKey = (notes: Seen[]) => notes.filter((note) => note[1] === key).map((note) => note[0]);
    assert.deepEqual(
      ofKey(seen),
      ofKey(seen).sort((a, b) => a - b),
      `${channel} went backwards`,
    );
    if (channel === "reliable_sequenced") assert.equal(ofKey(seen).at(-1), ofKey(sent).at(-1));
  }
}

test("three clients keep every promise through loss, reordering and broken sockets", async (t) => {
  const invite = await startServer(t);
  const channels = [...DELIVERIES, "packed"];
  const frames = 120;
  const play = async (seed: number) => {
    const random = seeded(seed);
    const bad = { latency: 0.005, jitter: 0.02, loss: 0.1, duplicate: 0.05 };
    const link = () => Object.assign(new Link(SYSTEM, random), bad);
    const { dial, cut } = impair(dialOf(invite), link(), link());
    const client = await joinThrough(t, invite, dial);
    const sent: Seen[] = [];
    const events: Event<Game>[] = [];
    for (let number = 0; number < frames; number++) {
      const size = number % 40 === 7 ? 6000 : number % 10 === 3 ? 1100 + number : number;
      const pad = Uint8Array.from({ length: size }, () => random() * 256);
      const note = Note({ number, key: (number % 3) - 1, pad });
      sent.push([number, note.key, crc32(pad)]);
      for (const channel of channels) {
        const options = { channel, key: note.key, receipt: `${channel} ${number}` };
        if (channel === "reliable_sequenced") client.sendReliableSequenced(note, options);
        else if (channel === "unreliable_sequenced") client.sendUnreliableSequenced(note, options);
        else client.send(note, options);
      }
      if (number % 50 === 30) cut();
      await sleep(15);
      events.push(...client.poll());
    }

    const outcomes = () => events.filter((e) => e.kind === "delivered" || e.kind === "unconfirmed");
    const echoed = (channel: string) => notesOn(channel, events).length === frames;
    const newest = () => notesOn("reliable_sequenced", events).filter(([n]) => n >= frames - 3);
    const whole = ["reliable", "reliable_unordered", "packed"];
    const done = () => whole.every(echoed) && newest().length === 3;
    await until(client, () => outcomes().length >= frames * channels.length && done(), events);
    assert.equal(new Set(outcomes().map((e) => e.receipt)).size, outcomes().length);

    const { notes, log } = await report(client);
    for (const channel of channels) {
      checkPromises(channel, sent, notes.get(channel)!);
      checkPromises(channel, sent, notesOn(channel, events));
    }
    for (const { kind, receipt } of outcomes()) {
      const [channel, number] = String(receipt).split(" ") as [string, string];
      const arrived = notes.get(channel)!.some((note) => note[0] === Number(number));
      if (kind === "delivered") assert.ok(arrived, `${String(receipt)} was not delivered`);
      else assert.ok(!whole.includes(channel), `${String(receipt)} was not confirmed`);
    }
    assert.ok(client.stats.packetsLost > 0 && client.stats.duplicates > 0);
    assert.ok(!log.some((line) => line.includes("left")), log.join("\n"));
    return client.id;
  };
  assert.deepEqual((await Promise.all([1, 2, 3].map(play))).sort(), [1, 2, 3]);
});

test("with a server", async (t) => {
  const invite = await startServer(t, { hold_seats: 60, config: { max_message_size: 1 << 20 } });
  const watcher = await join(t, invite);
  const logged = async (line: string) => {
    for (let tries = 0; !(await report(watcher)).log.includes(line); tries++) {
      assert.ok(tries < 500, `The server never logged "${line}".`);
      await sleep(20);
    }
  };

  await t.test(
    "the login reaches authenticate, and a goodbye follows the last message",
    async (t) => {
      const client = await join(t, invite, { login: { name: "ada" } });
      await logged(`${client.id} joined as {'name': 'ada'} by websocket`);
      client.send(Command({ name: "receipt", amount: 5 }));
      await until(client, some("received"));
      assert.equal(await client.close("Bye now."), true);
      assert.throws(() => client.send(Note({ number: 1 })), { name: "NotConnected" });
      assert.deepEqual(client.poll(), [
        { kind: "disconnected", reason: "CLOSED", detail: "Bye now." },
      ]);
      await logged(`${client.id} has 5`);
      await logged(`${client.id} left: CLOSED_BY_PEER Bye now.`);
    },
  );

  await t.test("a rejection has its text, escaped, and its code", async () => {
    await assert.rejects(connect(invite, GAME, { login: "banned" }), {
      name: "ConnectError",
      reason: "REJECTED",
      detail: /^You are banned\.\S+Go away\.$/,
      code: -(2n ** 62n),
    });
  });

  await t.test("another identity is untrusted", async () => {
    const other = invite.replace(/#.*/, `#${"a".repeat(52)}`);
    await assert.rejects(connect(other, GAME), { reason: "UNTRUSTED" });
  });

  await t.test("messages far larger than the windows go both ways", async (t) => {
    const client = await join(t, invite, { maxMessageSize: 500_000, receiveBuffer: 500_000 });
    const pad = Uint8Array.from({ length: 400_000 }, (_, index) => index % 251);
    const channels = ["reliable", "reliable_unordered", "reliable_sequenced"];
    for (const channel of channels) client.send(Note({ number: 0, pad }), { channel });
    const events = await until(client, (events) => events.length === channels.length);
    for (const channel of channels)
      assert.deepEqual(notesOn(channel, events), [[0, 0, crc32(pad)]]);
    const tooLarge = { name: "MessageTooLarge", limit: 1 << 20 };
    assert.throws(() => watcher.send(new Uint8Array(2 << 20)), tooLarge);
  });

  await t.test("requests are answered, refused and timed out", async (t) => {
    const client = await join(t, invite);
    const refused = client.request(Command({ name: "refuse" }));
    await assert.rejects(refused, { name: "RequestError", message: "Not today." });
    const ignored = client.request(Command({ name: "ignore" }), { timeout: 0.05 });
    await assert.rejects(ignored, { message: /^The request timed out/ });
    for (const amount of [20, 21]) client.send(Command({ name: "ask", amount }));
    const [first, second] = await until(client, (events) => events.length === 2);
    assert.ok(first?.kind === "requested" && first.type === "Note" && second?.kind === "requested");
    first.call.reply(Note({ number: first.message.number * 2 }));
    second.call.fail("No.");
    assert.throws(() => second.call.fail(), { name: "UsageError" });
    await logged(`${client.id} answered 40`);
    await logged(`${client.id} refused: No.`);
  });

  await t.test("a kick ends the connection, and the open requests", async (t) => {
    const client = await join(t, invite);
    await assert.rejects(client.request(Command({ name: "kick" })), { name: "RequestError" });
    assert.equal(client.send(Note({ number: 1 }), { receipt: 1 }), false);
    assert.deepEqual(client.poll(), [
      { kind: "unconfirmed", receipt: 1 },
      { kind: "disconnected", reason: "KICKED", detail: "Cheating." },
    ]);
    assert.equal(client.connected, false);
  });

  await t.test("a ticket takes its seat back, and a bad one makes an ordinary join", async (t) => {
    const first = await join(t, invite);
    assert.match(first.ticket!, /^twticket1\.[\w-]{54}$/);
    const second = await join(t, invite, { ticket: first.ticket });
    assert.deepEqual([second.id, second.rejoined, second.ticket], [first.id, true, first.ticket]);
    const last = (await until(first, some("disconnected"))).at(-1);
    assert.equal(last?.kind === "disconnected" && last.reason, "REPLACED");
    const third = await join(t, invite, { ticket: "twticket1.nonsense" });
    assert.ok(!third.rejoined && third.id !== first.id);
  });

  await t.test("the server's clock is known", async () => {
    const before = watcher.remoteTime();
    const { time } = await report(watcher);
    assert.ok(before - 0.5 < time && time < watcher.remoteTime() + 0.5);
  });

  await t.test("a server that cuts its packets into pieces is understood", async (t) => {
    const narrow = { limit: Infinity };
    const dial: Dial = (listener) =>
      dialOf(invite)({
        ...listener,
        onPacket: (packet) => packet.length <= narrow.limit && listener.onPacket(packet),
      });
    const client = await joinThrough(t, invite, dial);
    narrow.limit = 800;
    const pad = new Uint8Array(5000).fill(3);
    client.send(Note({ number: 0, pad }));
    assert.deepEqual(notesOn("reliable", await until(client, some("received"))), [
      [0, 0, crc32(pad)],
    ]);
  });
});

test("a patched server plays with the client, on what both have", async (t) => {
  const client = await join(t, await startServer(t, { schema: "PATCHED" }));
  assert.equal(client.version, 3);
  assert.equal(client.send(Note({ number: 1 }), { channel: "first", receipt: "skipped" }), false);
  client.send(Note({ number: 2 }), { channel: "packed" });
  client.send(Shout({ number: 3 }));
  const events = await until(client, some("received"));
  const others = events.filter((event) => event.kind !== "received");
  assert.deepEqual(others, [{ kind: "unconfirmed", receipt: "skipped" }]);
  assert.deepEqual(notesOn("packed", events), [[2, 0, 0]]);
  assert.deepEqual([...(await report(client)).notes.keys()], ["packed"]);
});

test("a schema that cannot mix is refused, in words for the player", async (t) => {
  const refused = async (schema: string, expected: object) => {
    const invite = await startServer(t, { schema });
    await assert.rejects(connect(invite, GAME), { reason: "SCHEMA_MISMATCH", ...expected });
  };
  await Promise.all([
    refused("NEWER", { version: 4, detail: /^You must update the game/ }),
    refused("OTHER", { detail: /different versions of the game/ }),
  ]);
});
