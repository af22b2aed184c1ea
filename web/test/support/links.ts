/** Virtual time, seeded randomness, and bad links for any clock. */

import type { Runtime, Timer } from "../../src/runtime.js";
import type { Dial } from "../../src/tunnels/tunnel.js";

/** Numbers from 0 up to 1, by a linear congruential generator. */
export function seeded(seed: number): () => number {
  let state = Math.imul(seed, 0x9e3779b1);
  return () => {
    state = Math.imul(state, 1664525) + 1013904223;
    return (state >>> 0) / 2 ** 32;
  };
}

export class VirtualClock implements Runtime {
  private time = 0;
  private timers: { when: number; callback: (() => void) | null }[] = []; // the latest first

  get pending(): number {
    return this.timers.filter(({ callback }) => callback).length;
  }

  now(): number {
    return this.time;
  }

  callAt(when: number, callback: () => void): Timer {
    const timer: (typeof this.timers)[number] = { when, callback };
    let index = this.timers.length;
    while (index && this.timers[index - 1]!.when <= when) index--;
    this.timers.splice(index, 0, timer);
    return { cancel: () => (timer.callback = null) };
  }

  async advance(seconds: number): Promise<void> {
    const end = this.time + seconds;
    for (let instant = 0; ; instant++) {
      await Promise.resolve(); // what was sent leaves in a microtask
      if (!(this.timers.length && this.timers.at(-1)!.when <= end)) break;
      const { when, callback } = this.timers.pop()!;
      if (when > this.time) instant = 0;
      if (instant > 100_000) throw new Error("Timers are spinning.");
      this.time = Math.max(this.time, when);
      callback?.();
    }
    this.time = end;
  }

  /** Advances until the promise has settled. */
  async settle<T>(promise: Promise<T>): Promise<T> {
    const state = { done: false };
    const finish = () => (state.done = true);
    promise.then(finish, finish);
    for (const limit = this.time + 600; !state.done;) {
      await this.advance(0.005);
      if (this.time > limit) throw new Error("The promise never settled.");
    }
    return promise;
  }
}

/** One direction of a path. Its fields may be changed at any time. */
export class Link {
  latency = 0.02;
  /** The most that is added to the latency. It reorders packets, unless `ordered`. */
  jitter = 0;
  ordered = false;
  loss = 0;
  duplicate = 0;
  /** Bytes a second, behind a queue of `buffer` seconds. */
  rate = Infinity;
  buffer = 10;
  packets = 0;
  dropped = 0;
  private busyUntil = 0;
  private lastArrival = 0;

  constructor(
    private readonly runtime: Runtime,
    private readonly random: () => number,
  ) {}

  /** The seconds that a packet would now wait in the queue. */
  get queue(): number {
    return Math.max(0, this.busyUntil - this.runtime.now());
  }

  carry(packet: Uint8Array, deliver: (packet: Uint8Array) => void): void {
    this.packets++;
    if (this.random() < this.loss || this.queue > this.buffer) {
      this.dropped++;
      return;
    }
    this.busyUntil = this.runtime.now() + this.queue + packet.length / this.rate;
    for (let copies = this.random() < this.duplicate ? 2 : 1; copies > 0; copies--) {
      const arrival = this.busyUntil + this.latency + this.random() * this.jitter;
      this.lastArrival = this.ordered ? Math.max(arrival, this.lastArrival) : arrival;
      this.runtime.callAt(this.lastArrival, () => deliver(packet));
    }
  }
}

/** Puts links on either side of a tunnel. `cut` breaks the tunnels that are open, as a proxy may. */
export function impair(dial: Dial, up: Link, down: Link): { dial: Dial; cut: () => void } {
  const cuts = new Set<() => void>();
  return {
    cut: () => [...cuts].forEach((cut) => cut()),
    dial(listener) {
      const close = () => {
        cuts.delete(cut);
        setTimeout(() => tunnel.close(), 1000 * (up.latency + up.jitter));
      };
      const cut = () => {
        cuts.delete(cut);
        tunnel.close();
        listener.onClose("It was cut.");
      };
      const tunnel = dial({
        onOpen: () => cuts.has(cut) && listener.onOpen(),
        onPacket: (sent) =>
          down.carry(sent, (packet) => cuts.has(cut) && listener.onPacket(packet)),
        onClose: (advice) => cuts.delete(cut) && listener.onClose(advice),
      });
      cuts.add(cut);
      const send = (sent: Uint8Array) => up.carry(sent, (packet) => tunnel.send(packet));
      return { via: tunnel.via, packetSize: tunnel.packetSize, send, close };
    },
  };
}
