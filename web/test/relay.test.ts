/** Joining by a code, through a real rendezvous, a Python server that takes only UDP. */

import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { suite, test, type TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import { connect, type ConnectOptions } from "tickwire";

import { ProtocolError } from "../src/errors.js";
import { parseCode } from "../src/relay/codes.js";
import { readFromRendezvous } from "../src/relay/messages.js";
import { encodePlain } from "../src/schema/index.js";
import { seeded } from "./schema/support.js";
import { Command, GAME, Note } from "./support/game.generated.js";
import { runPython, startServer } from "./support/python.js";

const STRANGER = "a".repeat(52);
const PATIENT = { connectTimeout: 30, silenceTimeout: 60 };

function startRendezvous(t: TestContext, ...flags: string[]) {
  return runPython(t, [
    "-m",
    "tickwire",
    "rendezvous",
    "--web",
    "--listen",
    "127.0.0.1:0",
    ...flags,
  ]);
}

function host(t: TestContext, rendezvous: string, options: object = {}): Promise<string> {
  const config = { connect_timeout: 30, silence_timeout: 60 };
  const udpOnly = rendezvous.replace("?web", "");
  return startServer(t, { web: false, rendezvous: udpOnly, config, ...options });
}

/** A player who numbers its notes, and checks that each comes back once and in order. */
async function play(t: TestContext, code: string, options: ConnectOptions) {
  const client = await connect(code, GAME, { ...PATIENT, ...options });
  t.after(() => client.close("", { linger: 0 }));
  const kinds: string[] = [];
  let sent = 0;
  let echoed = 0;
  return {
    client,
    kinds,
    send(count: number, size = 10): void {
      for (; count > 0; count--) {
        client.sendReliable(Note({ number: sent++, pad: new Uint8Array(size) }));
      }
    },
    async until(done = () => echoed === sent): Promise<void> {
      for (; !done(); await sleep(10, null, { signal: t.signal })) {
        for (const event of client.poll()) {
          if (event.kind === "disconnected") assert.fail(event.detail);
          if (event.kind !== "received") kinds.push(event.kind);
          else if (event.type === "Note") assert.equal(event.message.number, echoed++);
        }
      }
    },
  };
}

test("a code survives being typed, and a wrong one is explained", async () => {
  assert.equal(parseCode(" «k7qm 4xpd». "), "K7QM-4XPD");
  assert.equal(parseCode("oil|-u\u0410\u0392\uff12"), "0111-VAB2");
  const rendezvous = `tickwire://127.0.0.1:9?web#${STRANGER}`;
  const cases: [string, ConnectOptions, RegExp][] = [
    ["K7QM-4XP", { rendezvous }, /7 letters and digits/],
    ["K7QM-4XPé", { rendezvous }, /holds "É"/],
    ["K7QM-4XPD", {}, /needs the option rendezvous/],
    ["K7QM-4XPD", { rendezvous: rendezvous.replace("?web", "") }, /rendezvous with --web/],
  ];
  for (const [code, options, message] of cases) {
    await assert.rejects(connect(code, GAME, options), { name: "ConfigError", message });
  }
});

test("a damaged message from the rendezvous is a protocol error", () => {
  const sealed = [1, ["K7QM-4XPD", 8, 0, 0, [STRANGER]], new Uint8Array(16)];
  const whole = encodePlain([4, new Uint8Array(6), ["::1", 9], [["::1", 9]], sealed, 1, "later"]);
  assert.equal(readFromRendezvous(whole).$type, "Registered");
  const random = seeded(6);
  let refused = 0;
  for (let round = 0; round < 2000; round++) {
    const data = whole.slice();
    data[random(data.length)] = random(256);
    try {
      readFromRendezvous(data);
    } catch (error) {
      if (!(error instanceof ProtocolError)) throw error;
      refused++;
    }
  }
  assert.ok(refused > 500);
});

suite("by a code", { concurrency: true, timeout: 120_000 }, () => {
  test("players join, play and leave, and each refusal has its reason", async (t) => {
    const { line: rendezvous } = await startRendezvous(t);
    const code = await host(t, rendezvous, { schema: "PATCHED", max_peers: 2 });
    const refusal = (options: ConnectOptions, reason: string, detail: RegExp, target = code) =>
      assert.rejects(connect(target, GAME, { rendezvous, ...PATIENT, ...options }), {
        reason,
        detail,
      });
    await refusal({}, "NOT_FOUND", /No game has this code/, "0000-0000");
    await refusal({ login: "banned" }, "REJECTED", /You are banned/);
    await refusal({ trust: STRANGER }, "UNTRUSTED", /server that answered is not/);
    await refusal(
      { rendezvous: rendezvous.replace(/#.*/, `#${STRANGER}`) },
      "UNTRUSTED",
      /online service that answered is not/,
    );

    const ada = await play(t, code.toLowerCase(), { rendezvous, login: "ada" });
    const bo = await play(t, code, { rendezvous });
    await refusal({}, "FULL", /full/);
    assert.deepEqual([ada.client.route, ada.client.via], ["relay", "websocket"]);
    ada.send(1, 200_000);
    for (const player of [ada, bo]) player.send(100);
    await Promise.all([ada.until(), bo.until()]);
    assert.equal(await bo.client.close("Bye."), true);
    const { message } = await ada.client.request(Command({ name: "report" }));
    assert.ok("log" in message);
    assert.match(message.log.join("\n"), /joined as 'ada'[^]*left: CLOSED_BY_PEER Bye\./);
  });

  test("a game outlasts a rendezvous that crashes and comes back", async (t) => {
    const folder = mkdtempSync(join(tmpdir(), "tickwire-"));
    t.after(() => rmSync(folder, { recursive: true }));
    const identity = ["--identity", join(folder, "rendezvous.key")];
    const { line: rendezvous, child } = await startRendezvous(t, ...identity);
    const code = await host(t, rendezvous);
    const player = await play(t, code, { rendezvous });
    player.send(50);
    child.kill("SIGKILL");
    await once(child, "exit");
    await assert.rejects(connect(code, GAME, { rendezvous, connectTimeout: 1 }), {
      reason: "UNREACHABLE",
      detail: /online service did not answer/,
    });
    player.send(50);
    await player.until(() => player.kinds.includes("interrupted"));
    await startRendezvous(t, ...identity, "--listen", new URL(rendezvous).host);
    player.send(1, 300_000); // more than the relay allows a player whom the server has not listed
    await player.until();
    assert.equal(player.kinds.at(-1), "resumed");
  });

  test("a game outlasts a rendezvous that falls silent for a while", async (t) => {
    const { line: rendezvous, child } = await startRendezvous(t);
    const player = await play(t, await host(t, rendezvous), { rendezvous });
    child.kill("SIGSTOP");
    player.send(50);
    await sleep(5500);
    child.kill("SIGCONT");
    await player.until();
    assert.deepEqual(player.kinds.slice(0, 2), ["interrupted", "resumed"]);
  });

  test("a player is sent to the game's node, and follows the game when that stops", async (t) => {
    const { line, child } = await runPython(t, [
      fileURLToPath(new URL("support/nodes.py", import.meta.url)),
    ]);
    const [rendezvous, other] = line.split(" ");
    const player = await play(t, await host(t, other!), { rendezvous });
    player.send(10);
    await player.until();
    child.stdin.write("\n");
    for (let tenths = 0; tenths < 20; tenths++) {
      player.send(5);
      await sleep(100);
    }
    await player.until();
  });

  test("the relay's limit slows a player down, with one warning", async (t) => {
    const warn = t.mock.method(console, "warn", () => undefined);
    const { line: rendezvous } = await startRendezvous(t, "--relay-rate", "50000");
    const { client } = await play(t, await host(t, rendezvous), { rendezvous });
    while (!warn.mock.callCount()) {
      for (let count = 0; count < 20; count++) client.sendUnreliable(new Uint8Array(900));
      await sleep(20, null, { signal: t.signal });
    }
    await client.request(Command({ name: "report" }), { timeout: 30 });
    assert.equal(warn.mock.callCount(), 1);
    assert.match(String(warn.mock.calls[0]!.arguments[0]), /50000 bytes a second.*--relay-rate/);
  });
});
