/** The golden packets, read from the specification itself. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { Initiator } from "../src/handshake/initiator.js";
import { Connection } from "../src/packet/connection.js";
import { FIRST_NUMBER, Opener, Sealer } from "../src/packet/protection.js";
import { decodePlain, encodePlain, NO_SCHEMA } from "../src/schema/index.js";
import { settingsOf } from "../src/settings.js";
import { pack, Reader, utf8 } from "../src/wire/bytes.js";
import { writeGoodbye } from "../src/wire/goodbye.js";
import { DATA, FINAL } from "../src/wire/kinds.js";

const page = readFileSync(new URL("../../docs/protocol.md", import.meta.url), "utf8");
const section = page.slice(page.indexOf("## Golden packets")).replace(/ #.*/g, "");
const fingerprint = /The fingerprint is `(\w+)`/.exec(section)![1]!;

function golden(name: string): Uint8Array {
  const text = new RegExp(`^${name}:(.*(\n .*)*)`, "m").exec(section)![1]!;
  const hex = text.replace(/(\w\w)\*(\d+)/g, (_, byte: string, n: string) => byte.repeat(+n));
  return new Uint8Array(Buffer.from(hex.replace(/\s/g, ""), "hex"));
}

function start(pins = [fingerprint]) {
  const sent: Uint8Array[] = [];
  const initiator = new Initiator(pins, (packet) => sent.push(packet), undefined, {
    id: golden("client id"),
    ephemeral: golden("client ephemeral"),
    static: golden("client static"),
  });
  initiator.transmit(0);
  return { initiator, sent };
}

const keys = {
  localId: golden("client id"),
  remoteId: golden("server id"),
  sending: golden("client secret"),
  receiving: golden("server secret"),
};

test("the handshake is the golden one", () => {
  const { initiator, sent } = start();
  assert.ok(initiator.handlePacket(golden("response"), 0));
  initiator.transmit(0);
  assert.deepEqual(sent, [golden("init"), golden("finish")]);
  assert.deepEqual(initiator.secured?.keys, keys);
});

test("a server with another fingerprint is sent nothing more", () => {
  const { initiator } = start(["a".repeat(52)]);
  assert.equal(initiator.handlePacket(golden("response"), 0), false);
  assert.equal(initiator.secured, null);
});

test("no altered or shortened RESPONSE is taken, or spoils the real one", () => {
  const { initiator } = start();
  const response = golden("response");
  for (let at = 0; at < response.length; at += 5) {
    const altered = response.map((byte, index) => (index === at ? byte ^ 0x10 : byte));
    assert.ok(initiator.handlePacket(altered, 0));
    assert.ok(initiator.handlePacket(response.subarray(0, at), 0));
  }
  assert.equal(initiator.secured === null, true);
  initiator.handlePacket(response, 0);
  assert.deepEqual(initiator.secured?.keys, keys);
});

test("the client's packets are sealed as the golden ones, across a key update", () => {
  const sealer = new Sealer(keys);
  assert.deepEqual(sealer.seal(DATA, golden("hello body")), golden("hello"));
  assert.deepEqual(sealer.seal(DATA, golden("move body")), golden("move"));
  sealer.number = 2 ** 24;
  const goodbye = pack([0], writeGoodbye({ reason: "CLOSED", detail: "bye" }));
  assert.deepEqual(sealer.seal(FINAL, goodbye), golden("goodbye"));
});

test("a connection writes the golden frames, and reads the golden welcome", () => {
  const sent: Uint8Array[] = [];
  const { channels } = NO_SCHEMA.codec;
  const connection = new Connection(settingsOf(), channels, 1200, (p) => sent.push(p), 0);
  connection.installKeys(keys, 0);
  connection.sendControl(golden("hello body").subarray(6)); // today's greeting has more fields
  connection.transmit(0);
  const move = { channel: 4, data: encodePlain({ x: 5 }), tag: 4, key: 7, receipt: 0 };
  connection.sender.push(move, 0);
  connection.transmit(0);
  assert.deepEqual(sent, [golden("hello"), golden("move")]);

  connection.handlePacket(golden("welcome"), 0);
  assert.deepEqual(decodePlain(connection.takeGreeting(0)!), [1, new Uint8Array(0)]);
  assert.deepEqual(connection.receiver.inbox.shift()?.data, utf8("hi"));
  assert.ok(connection.sender.allAcked);
});

test("packets open through many epochs, and late ones from the epoch before", () => {
  const sealer = new Sealer({ ...keys, remoteId: keys.localId, sending: keys.receiving });
  const opener = new Opener(keys);
  let late = sealer.seal(DATA, utf8("late"));
  for (let step = 1; step < 12; step++) {
    const number = (sealer.number = FIRST_NUMBER + step * 2 ** 22);
    assert.equal(opener.open(sealer.seal(DATA, utf8("x")))?.number, number);
    assert.deepEqual(opener.open(late)?.body, utf8("late"));
    late = sealer.seal(DATA, utf8("late"));
  }
  assert.equal(opener.open(golden("welcome")), null);
});

test("varints are those of the specification, and keep all 62 bits", () => {
  assert.equal(Buffer.from(pack(37, 300, 65_536)).toString("hex"), "25412c80010000");
  const edges = [0, 63, 64, 16_383, 16_384, 2 ** 30 - 1, 2 ** 30, 2 ** 53 - 1];
  for (const value of [...edges, 2n ** 53n + 1n, 2n ** 62n - 1n]) {
    assert.equal(new Reader(pack([9], value), 1).exactVarint(), value);
  }
});
