/** The clients' side of benchmarks/workloads.py, which runs in a page. */

import { connect, type Via } from "../src/index.js";

/** Moments on the server's monotonic clock, in seconds. */
export interface Timing {
  start: number;
  warm: number;
  end: number;
}

type Client = Awaited<ReturnType<typeof join>>;

// Kinds of message are told apart by their length.
const MARKER = 8;
const INPUT = 32;
const EVENT = 32;
const STATE = 48;
const ARENA_HZ = 30;
const JOIN_INTERVAL = 0.07; // one address may make 16 WebTransport handshakes a second

const clients: Client[] = [];

const join = (invite: string, via: Via | "auto") => connect(invite, null, { via });
const sleep = (seconds: number) => new Promise((resolve) => setTimeout(resolve, seconds * 1e3));

/** `epoch` is the Unix time at which the server's clock read 0. */
const clockFrom = (epoch: number) => () =>
  (performance.timeOrigin + performance.now()) / 1e3 - epoch;

export async function connectAll(invite: string, via: Via | "auto", count: number) {
  const began = performance.now();
  while (clients.push(await join(invite, via)) < count) await sleep(JOIN_INTERVAL);
  return { connect_seconds: (performance.now() - began) / 1e3 };
}

function poll(client: Client): Uint8Array[] {
  return client.poll().flatMap((event) => {
    if (event.kind === "disconnected") throw new Error(`${event.reason}: ${event.detail}`);
    return event.kind === "received" ? [event.message as Uint8Array] : [];
  });
}

/** A browser lets a timer repeat every 4 ms, which is so part of each delay. */
export async function lossy(timing: Timing, epoch: number) {
  const clock = clockFrom(epoch);
  const delays: number[] = [];
  for (let received = 0; ; await sleep(0)) {
    for (const message of clients.flatMap(poll)) {
      const view = new DataView(message.buffer, message.byteOffset);
      const number = Number(view.getBigUint64(0, true));
      if (number !== received++) throw new Error(`message ${number} arrived out of turn`);
      if (message.length === MARKER) return { delays };
      const sentAt = view.getFloat64(8, true);
      if (timing.warm <= sentAt && sentAt < timing.end) delays.push(clock() - sentAt);
    }
  }
}

export async function arena(timing: Timing, epoch: number) {
  const clock = clockFrom(epoch);
  const sizes = new Map<number, number>();
  const count = (size: number) => sizes.get(size) ?? 0;
  const read = (client: Client) => {
    for (const { length } of poll(client)) sizes.set(length, count(length) + 1);
  };
  const marks: number[] = [];
  let ticks = 0;
  for (let now = 0; now < timing.end; ticks++) {
    await sleep(timing.start + (ticks + 0.5) / ARENA_HZ - clock());
    now = clock();
    if (now >= timing.warm) marks.push(now);
    for (const client of clients) {
      read(client);
      client.sendUnreliable(new Uint8Array(INPUT));
    }
  }
  for (const client of clients) client.sendReliable(new Uint8Array(MARKER));
  for (; count(MARKER) < clients.length; await sleep(0.1)) clients.forEach(read);
  clients.forEach(read); // the unreliable stragglers
  return {
    cpu: 0, // a page cannot tell
    hz: (marks.length - 1) / (Math.max(...marks) - Math.min(...marks)),
    reliable_received: count(EVENT),
    unreliable_sent: ticks * clients.length,
    unreliable_received: count(STATE),
  };
}
