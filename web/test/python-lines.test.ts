/** The client against a real Python server on slow lines, in virtual time. */

import assert from "node:assert/strict";
import { test } from "node:test";

import { Table } from "./sync/table.js";

test("an upload fills the line and keeps its queue short, with the server's own acks", async (t) => {
  const table = new Table(t);
  await table.tell("net.link = tw.Link(latency=0.02, bandwidth=100_000)");
  const client = await table.connect();
  const rtts: number[] = [];
  const upload = () => {
    while (client.queued("reliable") < 10) client.send(new Uint8Array(5000));
    rtts.push(client.stats.rtt);
  };
  await table.run(2, upload);
  const before = client.stats.messagesSent;
  await table.run(7, upload);
  const use = ((client.stats.messagesSent - before) * 5000) / 7 / 100_000;
  const longest = Math.max(...rtts.slice(200));
  assert.ok(use > 0.85 && longest < 0.12, `use ${use}, round trip ${longest}`);
});

test("a grant for a sequenced message is used, although a newer one has come", async (t) => {
  const table = new Table(t);
  const client = await table.connect();
  client.sendReliableSequenced(new Uint8Array(300_000), { key: 1 }); // more than a window
  client.flush();
  client.sendReliableSequenced(Uint8Array.of(1), { key: 1 });
  await table.run(2);
  assert.equal(await table.ask("peer.stats.bytes_received > 300_000"), true);
  assert.equal(client.queued("reliable_sequenced"), 0);
});
