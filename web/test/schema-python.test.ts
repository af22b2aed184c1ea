/** The codec against Python's, over a schema that has every kind of field. */

import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";

import { Ext, type GameSchema, UnknownMessage } from "tickwire";

import type { Codec } from "../src/codec.js";
import { ProtocolError } from "../src/errors.js";
import { compress } from "../src/schema/compress.js";
import { NO_SCHEMA, setField } from "../src/schema/index.js";
import * as game from "./schema/every_field.generated.js";
import { python } from "./schema/oracle.js";
import { fromHex, seeded, toHex } from "./schema/support.js";

interface Sent {
  kind: number;
  data: string;
}
type Verdict = { error: string } | { repr: string; value: string; data: string };

const CODECS: Record<string, Codec> = { typed: game.GAME.codec, plain: NO_SCHEMA.codec };

function send(codec: Codec, message: unknown): Sent {
  const { kind, data } = codec.encode(message);
  return { kind: kind!, data: toHex(data) };
}

const read = (codec: Codec, { kind, data }: Sent) => codec.decode(kind, fromHex(data)).message;

async function accepted(name: string, messages: Sent[]) {
  return (await python<Verdict[]>("receive", name, messages)).map((verdict, index) => {
    if ("error" in verdict) assert.fail(`${verdict.error} ${JSON.stringify(messages[index])}`);
    return verdict;
  });
}

const cycle: unknown[] = [];
cycle.push(cycle);

// prettier-ignore
const STRANGE: unknown[] = [
  undefined, null, true, 0, -0, 1, 2, -1, 5, 1.5, 50, 101, 0.3, 1e21, 2 ** 53, NaN, Infinity,
  0n, 2n ** 62n, 2n ** 63n, 2n ** 64n, -(2n ** 63n) - 1n, "", "a", "red", "abcd", "😀😀😀", "a b",
  "a\n", "\ud800", "1.5", "1e999999999999999999999", "2023-02-29", "2024-02-29", "0000-01-01",
  "24:00:00", "12:00:00", "12:00:00+01:00", "12:00:60", "2020-01-01T00:00:00", "2020-01-01T00:00:00Z",
  "P", "PT", "P1D", "P1W", "P1000000000D", "-P999999999DT0.1S", "0".repeat(32), "0".repeat(31), "f4",
  new Date(0), new Date(NaN), new Date(8e15), new Ext(5, Uint8Array.of(1)), new Ext(-1, Uint8Array.of(1)),
  new Ext(200, Uint8Array.of()), Uint8Array.of(), Uint8Array.of(1, 2, 3), Uint8Array.of(0xc1),
  Float32Array.of(1), [], [1], [1, 2], [1, 2, 3], [256, 0, 0], [[]], [{}], new Array(2), cycle, {},
  { kills: 1 }, new Map(), new Map([[{}, 1]]), new Map([["1", 1]]), new Set(), new Set([{}]),
  new Set([[new Map()]]), new Set("abcd"), game.Circle({ radius: 1 }), game.Wait(), Symbol(), () => 1,
];

/** Each way to replace one value inside `value`. */
function* places(value: unknown): Generator<(replacement: unknown) => void> {
  if (value instanceof Map) {
    for (const [key, item] of value) {
      yield (replacement) => value.set(key, replacement);
      yield (replacement) => value.set(replacement, item);
      yield* places(item);
    }
  } else if (value instanceof Set) {
    yield (replacement) => value.add(replacement);
  } else if (typeof value === "object" && value && !ArrayBuffer.isView(value)) {
    for (const [key, item] of Object.entries(value)) {
      yield (replacement) => setField(value, key, replacement);
      yield* places(item);
    }
  }
}

for (const [name, codec] of Object.entries(CODECS)) {
  const samples = (seed: number, count: number) =>
    python<Sent[]>("samples", name, seed, name === "plain" ? count * 10 : count);

  test(`${name} values go from Python and back unchanged`, async () => {
    const originals = await samples(1, 40);
    const returned = originals.map((each) => send(codec, read(codec, each)));
    const before = await accepted(name, originals);
    for (const [index, { value }] of (await accepted(name, returned)).entries()) {
      assert.equal(value, before[index]!.value);
    }
  });

  test(`Python accepts each ${name} message that the check lets through`, async () => {
    const random = seeded(2);
    const passed: Sent[] = [];
    let refused = 0;
    for (const sample of await samples(2, 6)) {
      for (let round = 0; round < 100; round++) {
        const message = read(codec, sample);
        const all = [...places(message)];
        all[random(all.length)]?.(STRANGE[random(STRANGE.length)]);
        try {
          passed.push(send(codec, message));
        } catch (error) {
          if (!(error instanceof UnknownMessage)) throw error;
          refused++;
        }
      }
    }
    assert.ok(passed.length > 500 && refused > 500);
    await accepted(name, passed);
  });

  test(`damaged ${name} messages are refused, unless a server could pass them on`, async () => {
    const random = seeded(3);
    const damaged = (await samples(3, 10)).flatMap(({ kind, data }) =>
      Array.from({ length: 40 }, () => {
        const bytes = fromHex(data);
        const at = random(bytes.length);
        bytes[at] = random(2) ? random(256) : bytes[at]! ^ (1 << random(8));
        return { kind, data: toHex(random(10) ? bytes : bytes.subarray(0, at)) };
      }),
    );
    const verdicts = await python<Verdict[]>("receive", name, damaged);
    for (const [index, verdict] of verdicts.entries()) {
      const message = damaged[index]!;
      if ("data" in verdict) {
        assert.doesNotThrow(() => read(codec, { ...message, data: verdict.data }), verdict.repr);
      } else if (!verdict.error.includes("hashable")) {
        // a Map takes any key
        assert.throws(
          () => read(codec, message),
          ProtocolError,
          `${verdict.error} ${message.data}`,
        );
      }
    }
  });
}

test("each field means to Python what it means here", async () => {
  const cases: [unknown, string][] = [
    [
      game.Numbers({
        whole: -(2 ** 40),
        real: 2,
        truth: true,
        nothing: null,
        percent: 100,
        tens: -40,
        account: 2n ** 63n - 1n,
        fraction: 0.25,
        halves: -1.5,
      }),
      "Numbers(whole=-1099511627776, real=2.0, truth=True, nothing=None, percent=100, tens=-40, account=9223372036854775807, fraction=0.25, halves=-1.5)",
    ],
    [
      game.Choices({
        team: game.Team.AZURE,
        level: game.Level.HUGE,
        rights: game.Rights.KICK | game.Rights.BAN,
        bits: 3,
        mode: null,
      }),
      "Choices(team=<Team.BLUE: 'blue'>, level=<Level.HUGE: 4611686018427387904>, rights=<Rights.KICK|BAN: 5>, bits=<Bits.ONE|2: 3>, mode=None)",
    ],
    [
      game.Unions({
        shape: game.Square(),
        order: game.Walk({ steps: 2 }),
        scalar: 2,
        small: 2,
        mixed: "x",
        money: "1.50",
        when: new Date("1969-07-20T20:17:40.125Z"),
      }),
      "Unions(shape=Square(side_length=1.0), order=Walk(steps=2), scalar=2, small=2.0, mixed='x', money=Decimal('1.50'), when=datetime.datetime(1969, 7, 20, 20, 17, 40, 125000, tzinfo=datetime.timezone.utc))",
    ],
    [game.Map({ tiles: new Map([[-3, 4]]) }), "Map(tiles={-3: 4})"],
    [game.Move({ id: 7, y: 2 }), "Move(id=7, x=0.0, y=2.0)"],
    [game.Sparse(), "Sparse(count=0, bag=[], unset=UNSET, invalid='')"],
  ];
  const sent = cases.map(([message]) => send(game.GAME.codec, message));
  for (const [index, verdict] of (await accepted("typed", sent)).entries()) {
    assert.equal(verdict.repr, cases[index]![1]);
    assert.equal(verdict.data, sent[index]!.data);
    assert.deepEqual(read(game.GAME.codec, sent[index]!), cases[index]![0]);
  }
});

test("an array is row-major, and a default that varies is the server's", async () => {
  const array = {
    dtype: "i2" as const,
    shape: [2, 2],
    data: Int16Array.of(9, 1, -2, 3, 4).subarray(1),
  };
  const libraries = game.Libraries({
    hex: null,
    place: [1, 2],
    point: [1, 2, 3],
    rect: [0, 0, 4, 4],
    color: [1, 2, 3],
    array,
  });
  const messages = [libraries, game.Defaults({ needed: 1 })].map((each) =>
    send(game.GAME.codec, each),
  );
  const [first, second] = await accepted("typed", messages);
  assert.match(first!.repr, /array\(\[\[ 1, -2\],\s+\[ 3, {2}4\]\], dtype=int16\)/);
  assert.match(second!.repr, /count=3, .*place=Vector2\(1, 2\), .*fresh=UUID\('/);
});

test("a pattern matches just what it does in Python", async () => {
  // prettier-ignore
  const patterns = [
    "", "^a$", "\\Aa\\Z", "^.$", "(?s)^.$", "(?m)^b$", "^\\w+$", "(?a)^\\w+$", "^\\d+$", "^\\D$", "^\\s$",
    "(?a)^\\s$", "^\\S+$", "^[^\\W\\d]+$", "^[\\w-]{2,3}$", "^[^a]", "\\bb", "\\B", "a\\B", "(?i)^[a-z]+$",
    "(?ai)^k$", "^(?i:É)a", "(?i)^[^s]$", "^(?P<c>.)(?P=c)$", "^a*+a", "^(?>a|ab)$", "^a{,2}?$", "(?<!a)b",
    "^(?=.*\\d)(?!1)", "(?x) a \\  b # note", "^(a|b|)$", "^[\\]\\\\^/]$", "^\\N{GRINNING FACE}$", "^a{$",
    "(?!)", "(?<![^a])(?![^a])",
  ];
  // prettier-ignore
  const texts = [
    "", "a", "aa", "ab", "aaa", "a\n", "a\nb\n", "a\rb", "\n", "\r", "\u2028", "\x1c", "\x85", "\xa0", "\ufeff",
    "a b", "éb", "éa", "ÉA", "名前", "a-b", "_", "12", "٣", "²", "K", "\u212a", "ſ", "İ", "😀", "😀😀", "]", "\\", "a{",
  ];
  const results = await python<{ source: string; found: boolean[] }[]>("search", patterns, texts);
  for (const [index, { source, found }] of results.entries()) {
    const ours = texts.filter((text) => new RegExp(source, "u").test(text));
    assert.deepEqual(
      ours,
      texts.filter((_, at) => found[at]),
      patterns[index],
    );
  }
});

test("each end inflates what the other has compressed", async () => {
  const random = seeded(4);
  for (const size of [0, 31, 32, 5000, 70_000, 600_000]) {
    for (const variety of [1, 20, 256]) {
      const data = Uint8Array.from({ length: size }, (_, at) => random(at < 200_000 ? variety : 2));
      const ours = compress().outgoing(data);
      assert.ok(ours.length <= (size >= 5000 && variety < 256 ? size * 0.8 : size + 1));
      assert.equal(await python("compress", "incoming", toHex(ours)), toHex(data));
      const theirs = fromHex(await python("compress", "outgoing", toHex(data)));
      assert.deepEqual(compress().incoming(theirs, size), data);
    }
  }
});

test("every pair of releases mixes, or is refused, as in Python", async (t) => {
  const folder = mkdtempSync(fileURLToPath(new URL("schema/releases-", import.meta.url)));
  t.after(() => rmSync(folder, { recursive: true }));
  type Welcomes = Record<string, { fingerprint: string; outline: string; terms: string }>;
  const welcomes = await python<Welcomes>("write_releases", folder);
  let mixed = 0;
  for (const [client, { fingerprint }] of Object.entries(welcomes)) {
    const file = pathToFileURL(join(folder, `${client}.ts`)).href;
    const schema =
      client === "none" ? NO_SCHEMA : ((await import(file)) as { GAME: GameSchema }).GAME;
    assert.equal(schema.fingerprint, fingerprint);
    for (const [server, welcome] of Object.entries(welcomes)) {
      if (welcome.fingerprint === fingerprint) continue;
      const result = schema.negotiate(fromHex(welcome.outline), fromHex(welcome.terms));
      const theirs = await python<{ detail: string; types: string[] }>(
        "negotiate",
        client,
        server,
        toHex(result.terms ?? fromHex("")),
      );
      const pair = `${client} with ${server}`;
      if ("refusal" in result) {
        // Python abridges its own large outline too, and so says less than this end can.
        if (client.startsWith("large") && !server.startsWith("large")) continue;
        assert.deepEqual(result.refusal, theirs, pair);
        continue;
      }
      mixed++;
      const { codec } = result;
      const types = ["Aim", "Chat", "Ping", "Say"].filter((type) => codec.accepts(type));
      const channels = codec.channels.map((each) => [each.name, each.capacity]);
      assert.deepEqual({ version: codec.version, channels, types }, theirs, pair);
      if (types.includes("Ping"))
        assert.equal(codec.encode({ $type: "Ping" }).kind, 2 + types.indexOf("Ping"));
      if (client === "grown") assert.equal(codec.encode({ $type: "Aim", at: 1 }).kind, null);
      if (client === "untyped") {
        assert.deepEqual([codec.accepts("plain"), codec.encode("hi").kind], [false, null], pair);
      }
      if (server === "limits" && client === "first") {
        assert.equal(codec.encode({ $type: "Chat", text: "" }).maxRate, 2.5);
        assert.throws(() => codec.encode({ $type: "Chat", text: "x".repeat(20) }), { limit: 20 });
      }
    }
  }
  assert.ok(mixed > 40);
});
