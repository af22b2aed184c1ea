/** Invites, and choosing and redialling tunnels. */

import assert from "node:assert/strict";
import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { test } from "node:test";

import { connect } from "tickwire";
import { WebSocketServer } from "ws";

import { parseInvite } from "../src/invite.js";
import { webSocketDial } from "../src/tunnels/websocket.js";
import { seeded } from "./support/links.js";
import { FINGERPRINT as PIN, World } from "./support/world.js";

function withBoth(): World {
  const world = new World();
  world.roads = [world.webtransport, world.websocket];
  return world;
}

test("invites are read as people paste them", () => {
  const url = "wss://play.example.com/game?room=1";
  const cases = [
    [`tickwire://Example.com:7777#${PIN}`, "example.com", null],
    [`tickwire://[::1]:7777?web#${PIN}`, "::1", "ws://[::1]:7777/"],
    [`tickwire://10.0.0.1:7777?web=${url}#${PIN}`, "10.0.0.1", url],
    [
      ` **"tickwire://a.test:7777/?web#\n${PIN.toUpperCase()}\u200b"**. `,
      "a.test",
      "ws://a.test:7777/",
    ],
  ] as const;
  for (const [text, host, webUrl] of cases) {
    assert.deepEqual(parseInvite(text), { host, port: 7777, fingerprint: PIN, webUrl });
  }
});

test("a bad invite is refused, with the cause", async () => {
  const cases = [
    ["tickwire://a.test:7777?web", /not a whole invite/],
    [`tickwire://a.test:7777?web#${PIN.slice(1)}`, /51 characters/],
    [`tickwire://a.test:7777?web#${PIN.slice(1)}0`, /digits 2 to 7/],
    [`tickwire://a.test:77777?web#${PIN}`, /address/],
    [`tickwire://a.test:7777?wob#${PIN}`, /other than 'web'/],
    [`tickwire://a.test:7777?web=https://a.test#${PIN}`, /\?web=/],
    [`tickwire://a.test:7777?web=ws://me@a.test#${PIN}`, /\?web=/],
    [undefined as never, /must be a string/],
  ] as const;
  for (const [text, message] of cases) {
    assert.throws(() => parseInvite(text), { name: "ConfigError", message });
  }
  const invite = `tickwire://127.0.0.1:9?web#${PIN}`;
  await assert.rejects(connect(invite.replace("?web", "")), { message: /web=True/ });
  await assert.rejects(connect(invite, null, { via: "webtransport" }), {
    message: /no WebTransport/,
  });
  await assert.rejects(connect(invite, null, { via: "udp" as never }), { message: /^via/ });
  await assert.rejects(connect(invite, null, { trust: "a".repeat(52) }), { message: /trust/ });
});

test("a mutated invite is read or refused, and nothing else", () => {
  const random = seeded(1);
  const marks = "[]:/?#@%=. \\\u00e9\ud8000aw";
  let refused = 0;
  for (let round = 0; round < 3000; round++) {
    const text = `tickwire://[::1]:7777?web=wss://a.test:1/b?c#${PIN}`.replace(/./g, (char) =>
      random() < 0.02 ? marks.charAt(random() * (marks.length + 3)) : char,
    );
    try {
      assert.match(parseInvite(text).webUrl ?? "ws://none", /^wss?:\/\/[^@/]+(\/|$)/);
    } catch (error) {
      assert.equal((error as Error).name, "ConfigError", text);
      refused++;
    }
  }
  assert.ok(refused > 500 && refused < 2900);
});

test("WebTransport is preferred, and WebSocket is then not dialled", async () => {
  const world = withBoth();
  const client = await world.connect();
  await world.clock.advance(60);
  assert.deepEqual([client.via, client.stats.packetSize], ["webtransport", 1024]);
  assert.deepEqual(world.websocket.dialledAt, []);
});

test("WebSocket takes over however WebTransport fails, until that works again", async () => {
  const limits = [
    ["refused", 0.2],
    ["hangs", 0.7],
    ["swallows", 3.7],
  ] as const;
  for (const [state, seconds] of limits) {
    const world = withBoth();
    world.webtransport.state = state;
    const client = await world.connect();
    assert.equal(client.via, "websocket");
    assert.ok(world.clock.now() < seconds, `${state}: ${world.clock.now()}`);
    await world.clock.advance(100);
    assert.ok(world.webtransport.dialledAt.length <= 5 && client.connected);
    world.webtransport.state = "works";
    await world.clock.advance(300);
    assert.deepEqual([client.via, world.websocket.open.size], ["webtransport", 0]);
  }
});

test("a tunnel that breaks or falls silent is replaced, and nothing reliable is lost", async () => {
  const world = withBoth();
  const client = await world.connect();
  await world.play(client, 10, (number) => {
    client.send(new Uint8Array(2000).fill(number));
    if (number === 50) world.webtransport.cut();
    if (number === 100) world.webtransport.state = "swallows";
  });
  await world.play(client, 1);
  assert.equal(client.via, "websocket");
  assert.ok(world.server.received[55]!.at < 1.4, "the first redial is at once");
  const expected = Array.from({ length: 500 }, (_, number) => number % 256);
  assert.deepEqual(
    world.server.received.map(({ data }) => data[0]),
    expected,
  );
});

test("a server that is down is redialled about once a second", async () => {
  const world = new World();
  const client = await world.connect();
  world.websocket.state = "refused";
  world.websocket.cut();
  await world.clock.advance(15);
  const dials = world.websocket.dialledAt.length;
  assert.ok(dials >= 12 && dials <= 35, `${dials} dials`);
  world.websocket.state = "works";
  await world.clock.advance(2);
  assert.deepEqual(client.poll(), [{ kind: "interrupted" }, { kind: "resumed" }]);
});

test("in Node, text is ignored and an oversized message ends the tunnel", async (t) => {
  const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
  t.after(() => server.close());
  server.on("connection", (socket) => {
    for (const message of ["text", new Uint8Array(9000), new Uint8Array(9001)])
      socket.send(message);
  });
  await once(server, "listening");
  const sizes: number[] = [];
  const advice = await new Promise<string>((onClose) => {
    const dial = webSocketDial(`ws://127.0.0.1:${(server.address() as AddressInfo).port}/`);
    dial({ onOpen: () => undefined, onPacket: (packet) => sizes.push(packet.length), onClose });
  });
  assert.deepEqual(sizes, [9000]);
  assert.equal(advice, "");
});
