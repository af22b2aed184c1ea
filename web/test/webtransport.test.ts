/** What no browser here shows: the standard's newest names, and a queue that never drains. */

import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import type { Tunnel } from "../src/tunnels/tunnel.js";
import { webTransportDial } from "../src/tunnels/webtransport.js";

/** Opens a tunnel on a stand-in that has `createWritable`, as Safari has, and not `writable`. */
async function open(t: TestContext, host: string, write: () => void) {
  const urls: string[] = [];
  class StandIn {
    ready = Promise.resolve();
    closed = new Promise(() => undefined);
    datagrams = {
      readable: new ReadableStream(),
      createWritable: () => new WritableStream({ write }),
    };
    constructor(url: string) {
      urls.push(url);
    }
  }
  Reflect.set(globalThis, "WebTransport", StandIn);
  t.after(() => Reflect.deleteProperty(globalThis, "WebTransport"));
  const tunnel = await new Promise<Tunnel>((resolve, reject) => {
    const dial = webTransportDial(host, 7777, "fingerprint")!;
    const opened: Tunnel = dial({ onOpen: () => resolve(opened), onPacket() {}, onClose: reject });
  });
  return { tunnel, urls };
}

test("an IPv6 address is put in brackets", async (t) => {
  const { urls } = await open(t, "::1", () => undefined);
  assert.deepEqual(urls, ["https://[::1]:7777/"]);
});

test("packets that the browser does not take are dropped, and not kept", async (t) => {
  let written = 0;
  const { tunnel } = await open(t, "localhost", () => {
    written++;
  });
  for (let sent = 0; sent < 1000; sent++) tunnel.send(new Uint8Array(1));
  await new Promise(setImmediate);
  assert.equal(written, 257); // the stream's one, and the tunnel's 256
});
