/** A generated schema, as a game meets it. `tsc` checks the lines that must not compile. */

import assert from "node:assert/strict";
import { test } from "node:test";

import { deflateSync } from "fflate";
import { ConfigError, define, type Event, InvalidMessage, type Schema } from "tickwire";

import { ProtocolError } from "../src/errors.js";
import { compress } from "../src/schema/compress.js";
import { decodePlain, encode, encodePlain, NO_SCHEMA } from "../src/schema/index.js";
import type { SchemaSpec } from "../src/schema/spec.js";
import { packTerms } from "../src/schema/versions/terms.js";
import { concat } from "../src/wire/bytes.js";
import * as game from "./schema/every_field.generated.js";
import { fromHex, seeded, toHex } from "./schema/support.js";

const { codec } = game.GAME;
const kindOf = (type: string) => {
  const names = [
    "Buy",
    "Choices",
    "Circle",
    "Containers",
    "Defaults",
    "Generics",
    "Libraries",
    "Map",
    "Moments",
    "Move",
    "Notice",
  ];
  return 2 + names.indexOf(type);
};

function again<T>(message: T): T {
  const { kind, data } = codec.encode(message as never);
  return codec.decode(kind!, data).message as T;
}

const BARE: SchemaSpec = {
  format: 1,
  name: "caves",
  version: 1,
  oldest: 1,
  fingerprint: "",
  rawBytes: false,
  channels: [],
  messages: [],
  parts: {},
  optional: {},
  closed: [],
};

test("a constructor fills in defaults, and shares none", () => {
  assert.deepEqual(game.Buy({ item: "rope" }), { $type: "Buy", item: "rope", amount: 1 });
  game.Defaults({ needed: 1 }).bag.push(1);
  assert.deepEqual(game.Defaults({ needed: 1 }).bag, []);
  assert.throws(
    // @ts-expect-error: a misspelt field
    () => game.Buy({ item: "rope", amout: 2 }),
    /Buy has no field "amout".*item, amount/,
  );
});

test("a refused send names the type and the field", () => {
  const cases: [() => unknown, RegExp][] = [
    [
      () => codec.encode(game.Buy({ item: "a", amount: 1.5 })),
      /Buy.*an int, got 1.5 - at `\$.amount`/,
    ],
    // @ts-expect-error: the wrong type
    [() => codec.encode(game.Buy({ item: 1 })), /Buy.*a string, got 1 - at `\$.item`/],
    // @ts-expect-error: a missing field
    [() => codec.encode(game.Buy()), /Buy.*missing - at `\$.item`/],
    [
      // @ts-expect-error: an object for a dict
      () => codec.encode(game.Map({ tiles: { 1: 2 } })),
      /Map.*a Map, got an Object - at `\$.tiles`/,
    ],
    // @ts-expect-error: not a member of the enum
    [() => codec.encode(game.Defaults({ needed: 1, team: "green" })), /one of "red", "blue"/],
    [
      // @ts-expect-error: another class
      () => codec.encode(game.Tree({ children: [game.Tree({ children: [game.Wait()] })] })),
      /Tree.*got the type "Wait" - at `\$.children\[0\].children\[0\]`/,
    ],
    [() => NO_SCHEMA.codec.encode({ a: [new Set()] }), /got a Set - at `\$.a\[0\]`/],
    [() => NO_SCHEMA.codec.encode({ "\x1b[2J": undefined }), /at `\$.\\u\{1b\}\[2J`/],
  ];
  for (const [send, text] of cases) assert.throws(send, { name: "InvalidMessage", message: text });
});

test("a message must be declared, a client's to send, and within its size", () => {
  // @ts-expect-error: only the server sends it
  assert.throws(() => codec.encode(game.Notice({ text: "" })), /only the server send Notice/);
  // @ts-expect-error: it has no type
  assert.throws(() => codec.encode({ item: "rope", amount: 1 }), { name: "UnknownMessage" });
  // @ts-expect-error: it is only nested in others
  assert.throws(() => codec.encode(game.Wait()), /does not declare the type "Wait"/);
  assert.throws(() => codec.encode(game.Buy({ item: "x".repeat(40) })), { size: 56, limit: 40 });
  assert.throws(() => define.schema(BARE).codec.encode(fromHex("00")), /raw_bytes=False/);
});

test("a type gives its message a channel, a key and a rate", () => {
  const { channel, key } = codec.encode(game.Move({ id: -7 }));
  assert.deepEqual([channel, key], [game.Channels.__proto__, -7]);
  assert.equal(codec.encode(game.Buy({ item: "" })).maxRate, 5);
  const { maxSize, maxRate } = codec.limits(kindOf("Notice"));
  assert.deepEqual([maxSize, maxRate], [100, 2]);
});

test("raw bytes are copied when they are sent", () => {
  const buffer = Buffer.from("ab");
  const { data } = codec.encode(buffer);
  buffer.fill(0);
  assert.deepEqual(codec.decode(0, data), { type: "bytes", message: fromHex("6162") });
});

test("an event's type narrows its message", () => {
  type Types = typeof game.GAME extends Schema<infer T> ? T : never;
  const radius = (event: Event<Types>): number | undefined => {
    if (event.kind === "spawned") return event.entity.x;
    // @ts-expect-error: a server never sends it
    if (event.kind !== "received" || event.type === "Buy") return undefined;
    return event.type === "Circle" ? event.message.radius : undefined;
  };
  const { kind, data } = codec.encode(game.Circle({ radius: 2 }));
  assert.equal(radius({ kind: "received", channel: "", ...codec.decode(kind!, data) }), 2);
});

test("an int that a number cannot hold arrives exactly, as a bigint", () => {
  const { message } = codec.decode(kindOf("Move"), fromHex("91cfffffffffffffffff"));
  assert.deepEqual(message, { $type: "Move", id: 2n ** 64n - 1n, x: 0, y: 0 });
  assert.throws(() => codec.encode(game.Move({ id: 2 ** 53 })), InvalidMessage);
});

test("no name reaches a prototype", () => {
  const plain = decodePlain(fromHex("81a95f5f70726f746f5f5f81a16101")) as object;
  assert.deepEqual(Object.entries(plain), [["__proto__", { a: 1 }]]);
  assert.equal(Object.getPrototypeOf(plain), Object.prototype);
  const given = {
    ["__proto__"]: { ["__proto__"]: 1, $type: "Buy", 1: 2 },
    default: game.Odd["a b"],
    名前: game.Odd["a b"],
    twins: game.Circle_2({ radius: 1 }),
    quoted: game.a_b___({ x: 1 }),
  };
  const message = again(game.delete_(given as never));
  assert.deepEqual(message, { $type: "delete", ...given, constructor: game.Odd["a b"] });
});

test("what a server may not send is a protocol error", () => {
  const cases: [number, string, RegExp][] = [
    [kindOf("Buy"), "81a46974656da0", /Buy message came from the server/],
    [1, "c0", /does not declare/],
    [999, "c0", /does not declare/],
    [kindOf("Move"), "91cb3ff0000000000000", /Move.*Expected `int`, got `float` - at `\$.id`/],
    [kindOf("Move"), "910100", /bytes after its end/],
    [kindOf("Move"), "ddffffffff", /cut short/],
    [kindOf("Notice"), "81a474657874a1ff", /not UTF-8/],
    [kindOf("Move"), `94010000${"91".repeat(100)}00`, /nested more than 100/],
  ];
  for (const [kind, hex, message] of cases) {
    assert.throws(() => codec.decode(kind, fromHex(hex)), { name: "ProtocolError", message });
  }
  assert.throws(() => define.schema(BARE).codec.limits(0), /raw bytes/);
  assert.throws(() => NO_SCHEMA.codec.decode(1, fromHex("d6ff00000000")), /extension type/);
});

test("a value is held to the protocol's limits in both directions", () => {
  const nest = (depth: number): unknown[] => (depth > 1 ? [nest(depth - 1)] : []);
  assert.deepEqual(decodePlain(encodePlain(nest(100))), nest(100));
  assert.throws(() => encodePlain(nest(101)), /nested more than 100/);
  const empties = concat(fromHex("dd000f4240"), new Uint8Array(1_000_000).fill(0x90));
  assert.throws(() => decodePlain(empties), /1,000,000 arrays/);
  const zeros = concat(fromHex("dd004c4b41"), new Uint8Array(5_000_001));
  assert.throws(() => decodePlain(zeros), /5,000,000 values/);
});

test("a text that overflows the pattern matcher is refused like any other", () => {
  const word = define.str({ pattern: ["^\\w*$", "^\\p{L}*$"] });
  assert.throws(() => encode(word, "名".repeat(10_000_000)), /too long to match/);
});

test("long strings, bytes, arrays and maps take their 32-bit forms", () => {
  const numbers = Array.from({ length: 65_536 }, (_, index) => index);
  const values = ["x".repeat(65_536), new Uint8Array(65_536), numbers, new Map(numbers.entries())];
  const heads = values.map((value) => toHex(encodePlain(value).subarray(0, 5)));
  assert.deepEqual(heads, ["db00010000", "c600010000", "dd00010000", "df00010000"]);
  assert.deepEqual(decodePlain(encodePlain(values)), values);
});

test("a replica is told the entities' columns, and an input must be finite", () => {
  const { entities, input, tickRate } = game.GAME.sync!;
  assert.deepEqual([entities, tickRate], [[game.Ship.shape], 20]);
  assert.deepEqual(
    game.Ship.shape.fields.map((field) => field.column),
    [
      { code: 2, smooth: { step: 0.5 }, low: 0 },
      { code: 2, smooth: { wrap: 360 } },
      { code: 3 },
      { code: 1 },
      { code: 0, ownerOnly: true },
    ],
  );
  assert.throws(() => encode(input!, game.Steer({ turn: NaN }), true), /finite/);
});

test("inflating stops at the limit, and damage is a protocol error", () => {
  const bomb = compress().outgoing(new Uint8Array(8 << 20));
  assert.throws(() => compress().incoming(bomb, 1000), /past its limit of 1000/);
  assert.throws(() => compress().incoming(bomb, (8 << 20) - 1), /past its limit/);
  const padded = concat(fromHex("01"), deflateSync(fromHex("00")), new Uint8Array(1 << 20));
  for (const bad of [
    fromHex(""),
    fromHex("02"),
    fromHex("01"),
    fromHex("01ff"),
    bomb.subarray(0, 99),
    padded,
  ]) {
    assert.throws(() => compress().incoming(bad, 1 << 25), ProtocolError);
  }
  const data = new Uint8Array(500).fill(7);
  assert.deepEqual(compress(2).incoming(compress(2).outgoing(data), 500), data);
});

test("whatever a server says of its schema, the refusal is short and printable", () => {
  const schema = define.schema(BARE);
  const label = `\x1b[2J${"x".repeat(99)}`;
  const parts = new Map(
    Array.from({ length: 999 }, (_, index) => [label + String(index), new Map()]),
  );
  const terms = packTerms({
    name: "caves",
    version: 2,
    oldest: 1,
    parts,
    optional: new Map(),
    closed: [],
  });
  const random = seeded(5);
  const outline = encodePlain([1, label, 2, { [label]: {} }, {}]);
  for (let round = 0; round < 200; round++) {
    const [damagedOutline, damagedTerms] = [
      outline.slice(),
      terms.slice(0, round % 2 ? 0 : undefined),
    ];
    if (round > 1)
      for (const bytes of [damagedOutline, damagedTerms]) bytes[random(bytes.length)] = random(256);
    const result = schema.negotiate(damagedOutline, damagedTerms);
    assert.ok("refusal" in result);
    assert.match(result.refusal.detail!, /^\P{C}{20,600}$/u);
  }
});

test("a file from a later generator is refused", () => {
  assert.throws(() => define.schema({ ...BARE, format: 2 }), ConfigError);
});
