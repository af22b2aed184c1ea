/** A server that breaks the rules can end the connection, and can do nothing else. */

import assert from "node:assert/strict";
import { test } from "node:test";

import { AckTracker, readAcks } from "../src/packet/acks.js";
import { Connection } from "../src/packet/connection.js";
import { FIRST_NUMBER, Sealer } from "../src/packet/protection.js";
import { encodePlain } from "../src/schema/index.js";
import { settingsOf } from "../src/settings.js";
import { concat, pack, Reader, utf8 } from "../src/wire/bytes.js";
import * as kinds from "../src/wire/kinds.js";
import { GAME } from "./support/game.generated.js";
import { seeded } from "./support/links.js";
import { World } from "./support/world.js";

const { CREDIT, DATA, FRAGMENT, GOODBYE, MESSAGES, PATH_CHALLENGE, PIECE, RECEIPTS, WANT } = kinds;
const zeros = (size: number) => new Uint8Array(size);
const message = (lane: number, number: number, data: Uint8Array, tag = 0) =>
  pack([MESSAGES, lane], number, 1, data.length, tag * 4, data);
const fragment = (lane: number, number: number, size: number, index = 0, each = 128) =>
  pack([FRAGMENT, lane], number, size, 0, each, index, zeros(each));
const challenge = pack([PATH_CHALLENGE], zeros(8));
const PACKED = GAME.codec.channels.findIndex((spec) => spec.name === "packed");

const FAULTS: [RegExp, Uint8Array, kind?: number][] = [
  [/unknown kind 6/, pack([6, 0], 1)],
  [/cut short/, pack([MESSAGES, 0], 0, 2 ** 40, 2 ** 40, 0)],
  [/no channel 60/, message(60, 0, zeros(1))],
  [/no channel 128/, message(128, 0, zeros(1))],
  [/too far ahead/, message(0, 65_536, zeros(1))],
  [/credit for/, fragment(0, 0, 300_000)],
  [/credit for/, fragment(255, 1, 2 ** 40)],
  [/over the limit/, fragment(3, 0, 70_000)],
  [/too short/, fragment(0, 0, 1000, 0, 127)],
  [/outside/, fragment(0, 0, 256, 2)],
  [/disagree/, concat(fragment(0, 0, 1000), fragment(0, 0, 2000, 1))],
  [/both whole/, concat(fragment(0, 0, 1000), message(0, 0, zeros(1)))],
  [/asked for none/, pack([CREDIT, 0], 9)],
  [/takes none/, pack([WANT, 3], 9)],
  [/than any message/, pack([WANT, 0], 2 ** 30)],
  [/two path challenges/, concat(challenge, challenge)],
  [/misnumbered/, pack([PIECE], 0, [2, 2, 0])],
  [/not sent/, pack([1], 0, FIRST_NUMBER + 5000, 0), DATA + 1],
  [/before the first/, pack([1], 0, 1, 2), DATA + 1],
  [/outside P2P/, message(255, 1, zeros(1))],
  [/does not declare/, message(0, 0, zeros(1), 400)],
  [/is invalid/, message(0, 0, encodePlain("text"), 8)],
  [/no number/, message(0, 0, zeros(1), 1)],
  [/no number/, message(0, 0, zeros(1), 2)],
  [/./, message(PACKED, 0, Uint8Array.of(1, 255, 255))],
];

test("each broken rule ends the connection, with a detail that names it", async () => {
  for (const [detail, body, kind] of FAULTS) {
    const world = new World();
    const client = await world.connect();
    world.server.reply(world.server.forge(body, kind));
    const [event, ...others] = await world.play(client, 0.1);
    assert.ok(event?.kind === "disconnected" && !others.length, String(detail));
    assert.equal(event.reason, "PROTOCOL_ERROR");
    assert.match(event.detail, detail);
  }
});

test("an unreadable Welcome fails the connection", async () => {
  for (const welcome of [zeros(0), encodePlain("x"), encodePlain([1.5]), encodePlain([1, "x"])]) {
    const world = new World();
    world.server.welcome = welcome;
    await assert.rejects(world.connect(), { reason: "PROTOCOL_ERROR" });
  }
});

test("a goodbye's text is cut and escaped, and a reason that is not the server's is ignored", async () => {
  const world = new World();
  const client = await world.connect();
  const text = utf8(`\u001b[2J\u202e${"é".repeat(600)}`);
  world.server.reply(world.server.forge(pack([GOODBYE, 9], zeros(8), text.length, text)));
  const detail = `\\u{1b}[2J\\u{202e}${"é".repeat(252)}`;
  assert.deepEqual(await world.play(client, 0.1), [
    { kind: "disconnected", reason: "CLOSED_BY_PEER", detail },
  ]);
});

test("forged, replayed and foreign packets are dropped", async () => {
  const world = new World();
  const client = await world.connect();
  const packet = world.server.forge(message(3, 0, zeros(1)));
  const altered = [...packet.keys()].map((at) => packet.map((byte, i) => byte ^ Number(i === at)));
  const short = [...packet.keys()].map((length) => packet.subarray(0, length));
  for (const each of [...altered, ...short, packet, packet]) world.server.reply(each);
  assert.equal((await world.play(client, 0.1)).length, 1);
  assert.equal(client.stats.duplicates, 1);
});

test("unreliable messages, whole or not, never pass the receive buffer", async () => {
  const world = new World();
  const client = await world.connect({ maxMessageSize: 60_000, receiveBuffer: 200_000 });
  for (let number = 0; number < 600; number += 2) {
    const body = concat(fragment(3, number, 60_000), message(3, number + 1, zeros(1000)));
    world.server.reply(world.server.forge(body));
  }
  await world.clock.advance(0.1);
  const kept = client.poll().length;
  assert.ok(kept > 50 && kept * 1064 <= 200_000, `${kept} were kept`);
});

test("a server that asks for receipts, and acknowledges none, is too slow", async () => {
  const world = new World();
  const client = await world.connect({ silenceTimeout: Infinity });
  for (let number = 0; client.connected; number++) {
    assert.ok(number < 1000, "The receipts are kept without limit.");
    const asks = Array.from({ length: 2400 }, () => pack(0, 2, 1));
    world.server.reply(world.server.forge(concat(pack([MESSAGES, 3], 0, 2400), ...asks)));
    await world.clock.advance(0.03);
    const last = client.poll().at(-1);
    if (last?.kind === "disconnected") assert.equal(last.reason, "TOO_SLOW");
  }
});

test("mutated packets are read or refused, and nothing else", () => {
  const key = zeros(32);
  const keys = { localId: zeros(6), remoteId: zeros(6), sending: key, receiving: key };
  const frames = [
    ...[0, 1, 2, 3, 4, 129].map((lane) => pack([MESSAGES, lane], 0, 2, 1, 3, 7, 9, [1], 0, 0)),
    ...[0, 2, 4].flatMap((lane) => [fragment(lane, 2, 256), fragment(lane, 2, 256, 1)]),
    message(255, 0, pack(1000, 2000, 4000, 18, 5, zeros(16), 1, encodePlain([1]))),
    pack([CREDIT, 0], 90_000),
    pack([WANT, 1], 400_000),
    pack([RECEIPTS, 2], 3, 4),
    pack([kinds.CLOCK], 2 ** 40),
    challenge,
    pack([GOODBYE, 2], zeros(8), 2, utf8("no")),
    pack([PIECE], 7, [0, 2], zeros(30)),
  ];
  const endings = new Set<string>();
  for (let seed = 0; seed < 800; seed++) {
    const random = seeded(seed);
    const below = (limit: number) => Math.floor(random() * limit);
    const connection = new Connection(settingsOf(), GAME.codec.channels, 1200, () => undefined, 0);
    const sealer = new Sealer(keys);
    connection.installKeys(keys, 0);
    connection.open();
    connection.sender.limits = { window: 2000, lookahead: 0 };
    connection.sender.push({ channel: 0, data: zeros(1500), tag: 0, key: null, receipt: 0 }, 0);
    for (let now = 0; now < 8 && connection.state === "open"; now++) {
      assert.ok(connection.transmit(now) > now, `seed ${seed} spins`);
      const chosen = Array.from({ length: 1 + below(3) }, () => frames[below(frames.length)]!);
      const body = concat(pack([2], 5, FIRST_NUMBER + 1, 0, 1, 0), ...chosen);
      for (let edits = below(3); edits > 0; edits--) {
        body[below(Math.min(body.length, 40))] = [0, 1, 0x7f, 0xff, below(256)][below(5)]!;
      }
      const cut = random() < 0.1 ? below(body.length) : body.length;
      connection.handlePacket(sealer.seal(DATA + 1, body.subarray(0, cut)), now);
      try {
        connection.takeGreeting(now);
      } catch (error) {
        connection.blame(error, now);
      }
    }
    endings.add(connection.closeReason?.detail?.replace(/\d+/g, "") ?? "");
  }
  assert.ok(endings.size > 12, "The mutations reach too few of the checks.");
});

test("acks name exactly the packets that came, in any order", () => {
  const random = seeded(1);
  const tracker = new AckTracker();
  const seen = new Set<number>();
  for (let step = 0; step < 400; step++) {
    const number = 1000 + Math.floor(step + random() * 30);
    assert.equal(tracker.add(number), !seen.has(number));
    seen.add(number);
    tracker.handleAckEliciting({ number, size: 50, urgent: false }, false, 0);
    const { ranges } = readAcks(new Reader(tracker.takeBlock(0)));
    const named = ranges.flatMap(({ lowest, highest }) =>
      Array.from({ length: highest - lowest + 1 }, (_, index) => highest - index),
    );
    assert.ok(named.includes(number));
    assert.deepEqual(named, [...seen].sort((a, b) => b - a).slice(0, named.length));
  }
});
