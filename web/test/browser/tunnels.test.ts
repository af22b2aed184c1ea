/** Real browsers against a Python server, over WebSocket and WebTransport. */

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { after, test, type TestContext } from "node:test";
import { fileURLToPath } from "node:url";
import { PYTHON, startPython } from "../support/python.js";
import { inEachBrowser, SITE_HOST } from "./browsers.js";
import { startFirewall } from "./firewall.js";
import type * as player from "./player.js";
import { serve } from "./site.js";

const DAY = 86400;
const RENDEZVOUS = ["-m", "tickwire", "rendezvous", "--web", "--listen", "127.0.0.1:0"];
const NUMBERS = Array.from({ length: 50 }, (_, number) => number);

const site = await serve(new URL("player.ts", import.meta.url));
after(() => site.close());

async function startServer(t: TestContext, options: object = {}) {
  const program = fileURLToPath(new URL("echo_server.py", import.meta.url));
  const child = spawn(PYTHON, [program, JSON.stringify(options)], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  t.after(() => child.kill());
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const line = async () => String((await lines.next()).value);
  const invite = await line();
  return {
    invite,
    line,
    async shiftDate(weeks: number) {
      child.stdin.write(`${weeks}\n`);
      assert.equal(await line(), "ok");
    },
  };
}

inEachBrowser((open) => {
  /** Opens a tab, and returns the way to call the functions of player.ts in it. */
  async function visit(t: TestContext, url: string) {
    const page = await open(t, url);
    return <Name extends keyof typeof player>(
      name: Name,
      ...values: Parameters<(typeof player)[Name]>
    ) => page.evaluate(`script.${name}(...${JSON.stringify(values)})`);
  }

  /** A server whose UDP port, but not its WebSocket, is behind a firewall. */
  async function behindFirewall(t: TestContext) {
    const { invite } = await startServer(t);
    const port = Number(new URL(invite).port);
    const firewall = await startFirewall(t, port);
    const web = `:${firewall.port}?web=ws://127.0.0.1:${port}/`;
    return { firewall, invite: invite.replace(`:${port}?web`, web) };
  }

  for (const [page, via, packetSize] of [
    ["secure", "webtransport", 1024],
    ["plain", "websocket", 1200],
  ] as const) {
    test(`a ${page} page plays by ${via} on a server with no certificate authority`, async (t) => {
      const server = await startServer(t, { origins: [site[page]] });
      const call = await visit(t, site[page]);
      assert.equal(await call("join", server.invite.replace("127.0.0.1", SITE_HOST)), via);
      assert.equal(await call("echoBytes", 300_000), true);
      assert.deepEqual(await call("ask"), { via, packetSize });
      assert.equal(await call("leave", "Time for bed."), true);
      assert.equal(await server.line(), "CLOSED_BY_PEER Time for bed.");
    });
  }

  test("a secure page joins by code, through WebTransport to the rendezvous", async (t) => {
    const rendezvous = await startPython(t, RENDEZVOUS);
    const { invite: code } = await startServer(t, { rendezvous });
    const call = await visit(t, site.secure);
    const options = { rendezvous: rendezvous.replace("127.0.0.1", SITE_HOST) };
    assert.equal(await call("join", code, options), "webtransport");
    assert.equal(await call("echoBytes", 100_000), true);
    // The server knows nothing of the tunnel, but leaves room in its packets for the relay's header.
    assert.deepEqual(await call("ask"), { via: "udp", packetSize: 1024 - 16 });
  });

  test("a page from another origin gets in by neither tunnel", async (t) => {
    const { invite } = await startServer(t, { origins: [site.secure] });
    const call = await visit(t, site.local);
    assert.match(
      String(await call("join", invite, { connectTimeout: 1.5 })),
      /could not be reached.* date may be wrong/,
    );
  });

  test("a page falls back to WebSocket where the server has no WebTransport", async (t) => {
    const { invite } = await startServer(t, { webtransport: false });
    const call = await visit(t, site.local);
    assert.equal(await call("join", invite), "websocket");
  });

  test("the week changes on a running server, under a page and for new ones", async (t) => {
    const server = await startServer(t);
    const [early, late] = [await visit(t, site.local), await visit(t, site.local)];
    assert.equal(await early("join", server.invite), "webtransport");
    // A browser's own clock cannot be moved. It takes the certificate of a week that is within
    // three days, which on six days of seven is one of these two, and refuses the other.
    const day = ((Date.now() / 1000) % (7 * DAY)) / DAY;
    for (const [weeks, isValid] of [
      [-1, day < 3],
      [1, day > 4],
      [0, true],
    ] as const) {
      await server.shiftDate(weeks);
      assert.equal(await late("join", server.invite), isValid ? "webtransport" : "websocket");
    }
    assert.deepEqual(await early("ask"), { via: "webtransport", packetSize: 1024 });
  });

  test("a session that falls silent is dialled again, and nothing is lost", async (t) => {
    const { firewall, invite } = await behindFirewall(t);
    const call = await visit(t, site.local);
    assert.equal(await call("join", invite, { via: "webtransport" }), "webtransport");
    firewall.dropOpenFlows();
    assert.deepEqual(await call("echoNumbers", NUMBERS.length), NUMBERS);
  });

  test("when UDP is blocked in mid-game it moves to WebSocket, and nothing is lost", async (t) => {
    const { firewall, invite } = await behindFirewall(t);
    const call = await visit(t, site.local);
    assert.equal(await call("join", invite), "webtransport");
    firewall.dropAll();
    assert.deepEqual(await call("echoNumbers", NUMBERS.length), NUMBERS);
    assert.deepEqual(await call("ask"), { via: "websocket", packetSize: 1024 });
  });
});
