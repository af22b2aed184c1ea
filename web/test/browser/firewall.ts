/** Forwards UDP to a port on loopback, until it is told not to. */

import { createSocket, type Socket } from "node:dgram";
import { once } from "node:events";
import type { TestContext } from "node:test";

const HOST = "127.0.0.1";

export async function startFirewall(test: TestContext, serverPort: number) {
  const front = createSocket("udp4");
  const flows = new Map<number, Socket>(); // by the client's port
  let passes: (port: number) => boolean = () => true;

  front.on("message", (datagram, { port }) => {
    if (!passes(port)) return;
    let back = flows.get(port);
    if (!back) {
      flows.set(port, (back = createSocket("udp4").bind(0, HOST)));
      back.on("message", (answer) => {
        if (passes(port)) front.send(answer, port, HOST);
      });
    }
    back.send(datagram, serverPort, HOST);
  });
  test.after(() => {
    for (const socket of [front, ...flows.values()]) socket.close();
  });
  await once(front.bind(0, HOST), "listening");
  return {
    port: front.address().port,
    dropAll() {
      passes = () => false;
    },
    dropOpenFlows() {
      const dropped = new Set(flows.keys());
      passes = (port) => !dropped.has(port);
    },
  };
}
