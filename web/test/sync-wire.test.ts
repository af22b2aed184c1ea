/** The bytes of docs/sync-protocol.md, and hosts that break its rules. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test, type TestContext } from "node:test";
import { define } from "tickwire";
import { ProtocolError } from "../src/errors.js";
import { writeNumber } from "../src/sync/numbers.js";
import { Restorer } from "../src/sync/parity.js";
import { seeded } from "./support/links.js";
import { ok } from "./support/ok.js";
import { GAME, Move, Ship } from "./sync/game.generated.js";
import { BAD_LINK, contents } from "./sync/model.js";
import { LIMIT, Scripted } from "./sync/scripted.js";
import { Table, tap } from "./sync/table.js";

const [FRAMES, VIEWS] = ["sync.frames", "sync.views"];

function hex(text: string): Uint8Array {
  return Uint8Array.from(Buffer.from(text.replace(/#.*|\s/g, ""), "hex"));
}

function documented(): string[] {
  const page = readFileSync(new URL("../../docs/sync-protocol.md", import.meta.url), "utf8");
  return [...page.matchAll(/```hex\n(.*?)\n```/gs)].map((match) => match[1]!);
}

/** What a real replica gets in `seconds` of whatever `setup` starts. */
async function record(t: TestContext, seconds: number, ...setup: string[]) {
  const table = new Table(t);
  const client = await table.connect();
  const heard = tap(client);
  table.seat(client);
  await table.tell("world.show(peer)", "shown[peer.id] = []", ...setup);
  await table.run(seconds);
  return heard;
}

test("the documented frames give the documented entities", () => {
  const Dot = define.record({
    name: "Dot",
    fields: () => [
      { name: "x", shape: define.float(), column: { code: 2, smooth: { step: 0.5 } } },
      { name: "tag", shape: define.str(), column: { code: 3 } },
    ],
  });
  const scripted = new Scripted({ ...GAME, sync: { entities: [Dot], input: null, tickRate: 30 } });
  const dots = () => [1, 2].map((id) => scripted.replica.get(id));
  const [whole, change] = documented();
  scripted.give(VIEWS, hex(whole!));
  assert.deepEqual(dots(), [Dot.build([1, "a"]), Dot.build([0, "b"])]);
  scripted.give(FRAMES, hex(change!));
  assert.deepEqual(dots(), [Dot.build([-1, "a"]), Dot.build([0, "bc"])]);
});

test("the documented parity restores either shard", () => {
  const [one, two, parity] = documented()[2]!.split("\n").map(hex);
  const frames = new Map([one!, two!].map((shard, number) => [number, shard.slice(2, -1)]));
  for (const messages of [
    [one!, parity!],
    [two!, parity!],
    [parity!, two!],
  ]) {
    const restorer = new Restorer();
    for (const message of messages) restorer.handleMessage(message);
    assert.deepEqual(restorer.frames, frames);
  }
});

test("Python's parity restores as many lost shards as there is parity", async (t) => {
  const table = new Table(t);
  await table.tell(
    "from tickwire.sync._parity import Protector",
    "protector, sent = Protector(), []",
    "for _ in range(100):",
    " protector.start_chain()",
    " frames = [rng.randbytes(size) + bytes(2) for size in rng.choice([[5, 900, 2500], [70, 7]])]",
    " shards = [each for frame in frames for each in protector.cut(frame, 1.0)]",
    " lost = rng.randint(0, len(shards))",
    " messages = rng.sample(shards, len(shards) - lost) + protector.take_parity()[:lost]",
    " sent.append([[each.hex() for each in group] for group in (frames, messages)])",
  );
  const restorer = new Restorer();
  for (const [frames, messages] of await table.ask<[string[], string[]][]>("sent")) {
    for (const message of messages) restorer.handleMessage(hex(message));
    const restored = [...restorer.frames].sort(([one], [other]) => one - other);
    assert.deepEqual(
      restored.map(([, frame]) => frame),
      frames.map(hex),
    );
    restorer.frames.clear();
  }
});

test("a bad frame is refused with its cause, and changes nothing", async (t) => {
  const [first] = await record(t, 0.2, "world.spawn(Ship())");
  const synced = () => {
    const scripted = new Scripted();
    scripted.give(...first!);
    return scripted;
  };
  const { tick } = synced().replica;
  const next = (records: string) => [0, tick + 1, 1, 0, ...hex(`09 04 03 ${records}`)];
  const flood = next("");
  for (let id = 2; id < 9000; id++) {
    writeNumber(flood, 8 * id + 2);
    flood.push(1, 0);
  }
  const whole = (table: string) => [
    0,
    tick + 1,
    0,
    ...hex("ff 7f"),
    hex(table).length,
    ...hex(table),
  ];
  const cases: [RegExp, ArrayLike<number>, string?][] = [
    [/base lacks/, next("11 01")],
    [/unknown type/, next("12 09 00")],
    [/record of an unknown kind/, next("0d")],
    [/entity lacks/, next("09 80 04 01")],
    [/Ship.*\$\.hp/, next("09 04 ff 7f 09 04 fe 7f")],
    [/Ship.*\$\.hp/, next("09 04 ff ff ff ff ff ff ff ff ff 7f")],
    [/Ship.*\$\.hp/, next("09 04 00 0000000000000000")],
    [/Ship.*\$\.fuel/, next("09 40 00 4000000000000000")],
    [/Chest.*\$\.name/, next("12 00 00")],
    [/keeps more/, next("12 00 01 01 00 00")],
    [/cut short/, next("09 01 00 61")],
    [/too long/, next("ff".repeat(40))],
    [/too large/, [0, ...hex("ff ff ff ff ff ff ff 7f"), 0]],
    [/time is before/, [0, tick + 1, 0, 0]],
    [/receiveBuffer/, flood],
    [/receiveBuffer/, new Uint8Array(LIMIT + 2).fill(1), VIEWS],
    [/part of a frame/, [], VIEWS],
    [/table/, whole("c1")],
    [/lays out Ship\.x/, whole("91 92 a4 53686970 91 94 a1 78 00 00 c2")],
    [/unknown kind/, [65, 0, 1]],
    [/too large/, [128, 0, 65]],
    [/too large/, [64, 0, ...new Uint8Array(1025).fill(1)]],
    [/outside its frame/, [64, 0, 0x11]],
  ];
  for (const [message, bytes, channel = FRAMES] of cases) {
    const scripted = synced();
    assert.throws(
      () => scripted.give(channel, bytes),
      { name: "ProtocolError", message },
      message.source,
    );
    assert.deepEqual(
      [scripted.replica.tick, contents(scripted.replica)],
      [tick, new Map([[1, Ship()]])],
    );
  }
  assert.throws(() => synced().give("sync.messages", [], 1), /request or an answer/);
});

test("a bad frame ends a real connection", async (t) => {
  const table = new Table(t);
  const { client } = await table.join();
  await table.run(0.2);
  await table.tell(
    "from tickwire_transports import NO_KEY, Message",
    "channel = server._core.codec.names.index('sync.frames')",
    "peer._remote.connection.try_send(Message(channel, b'\\0\\xff', 0, NO_KEY, 0), False)",
    "server.flush()",
  );
  table.players.clear();
  await table.run(0.2);
  const events = [...client.poll(), ...client.poll()];
  assert.match(JSON.stringify(events), /"disconnected".*"PROTOCOL_ERROR".*cut short/);
});

test("mutated frames are applied whole or refused, and can always be drawn", async (t) => {
  const heard = await record(t, 4, BAD_LINK, "def on_tick(): play(), play(), play()");
  const outcomes = { refused: 0, survived: 0 };
  for (let seed = 0; seed < 250; seed++) {
    const random = seeded(seed);
    const roll = (limit: number) => Math.floor(random() * limit);
    const scripted = new Scripted();
    const { replica } = scripted;
    const spared = roll(heard.length);
    for (const [index, [channel, data]] of heard.slice(0, spared + 10).entries()) {
      const bytes = [...data];
      const mutated = index >= spared;
      for (let edits = mutated ? roll(3) : 0; edits; edits--) {
        const values = Array.from(
          { length: roll(3) },
          () => [0, 255, roll(16), roll(256)][roll(4)]!,
        );
        bytes.splice(roll(Math.min(bytes.length, 8 << roll(8))), roll(3), ...values);
      }
      const before = mutated && structuredClone(contents(replica));
      const { tick } = replica;
      try {
        scripted.give(channel, bytes);
      } catch (error) {
        ok(mutated && error instanceof ProtocolError, `seed ${seed}: ${String(error)}`);
        if (replica.tick === tick) assert.deepEqual(contents(replica), before, `seed ${seed}`);
        outcomes.refused++;
        break;
      }
      await scripted.runtime.advance(1 / 30);
      if (!mutated) continue;
      replica.input(Move());
      replica.smooth(Ship);
      outcomes.survived++;
    }
  }
  ok(outcomes.refused > 100 && outcomes.survived > 100, JSON.stringify(outcomes));
});
