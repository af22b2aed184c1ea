/** What the host sends a replica: frames, their parts, and messages that wait for their commit. */

import { type Message, ORDINARY, roleOf } from "../channels/message.js";
import type { Event } from "../client/events.js";
import type { LayerAccess } from "../client/layer.js";
import { ProtocolError } from "../errors.js";
import type { Mirror } from "./mirror.js";
import { Restorer, SHARD } from "./parity.js";
import { tooLarge } from "./records.js";
import { ACK_NOW } from "./snapshot.js";
import type { DrawingClock } from "./timeline.js";
import type { Uplink } from "./uplink.js";

// The first byte of each part of a frame that goes reliably.
const LAST_PART = 0;
const MORE_PARTS = 1;

/** Only a poll calls its handlers. Each throws `ProtocolError`. */
export class Downlink {
  private parts = new Uint8Array(0);
  private filled = 0;
  private readonly restorer = new Restorer();
  /** They still count against the receive buffer. */
  private readonly waiting: Message[] = [];

  constructor(
    private readonly layer: LayerAccess,
    private readonly mirror: Mirror,
    private readonly clock: DrawingClock,
    private readonly uplink: Uplink,
  ) {}

  /** One with no bytes is a probe. */
  readonly handleFrame = (message: Message, events: Event[]): void => {
    this.layer.consumed(message);
    const { data } = message;
    const [first] = data;
    if (first === undefined) {
      this.uplink.acknowledge(true, this.layer.runtime.now());
    } else if (first < SHARD) {
      this.apply([data], events);
    } else if (this.restorer.handleMessage(data)) {
      const { frames } = this.restorer; // each waits there until its base has come
      const numbered = [...frames].sort(([one], [other]) => one - other);
      const done = this.apply(
        numbered.map(([, frame]) => frame),
        events,
      );
      for (const [number, frame] of numbered) if (done.has(frame)) frames.delete(number);
    }
  };

  readonly handlePart = (message: Message, events: Event[]): void => {
    this.layer.consumed(message);
    const [kind] = message.data;
    if (kind !== LAST_PART && kind !== MORE_PARTS) {
      throw new ProtocolError("A part of a frame is of an unknown kind.");
    }
    this.append(message.data.subarray(1));
    if (kind === MORE_PARTS) return;
    const frame = this.parts.subarray(0, this.filled);
    [this.parts, this.filled] = [new Uint8Array(0), 0];
    this.apply([frame], events);
  };

  /** Its key is the tick that it waits for. */
  readonly handleMessage = (message: Message, events: Event[]): void => {
    if (roleOf(message.tag) !== ORDINARY) {
      throw new ProtocolError("A world's message is a request or an answer.");
    }
    this.waiting.push(message);
    this.release(events);
  };

  private append(part: Uint8Array): void {
    const size = this.filled + part.length;
    if (size > this.mirror.limit) throw tooLarge();
    if (size > this.parts.length) {
      const larger = new Uint8Array(Math.min(2 * size, this.mirror.limit));
      larger.set(this.parts);
      this.parts = larger;
    }
    this.parts.set(part, this.filled);
    this.filled = size;
  }

  /** Returns all but those that are new and lack their base. One ack answers them all. */
  private apply(frames: Uint8Array[], events: Event[]): Set<Uint8Array> {
    const { mirror } = this;
    const now = this.layer.runtime.now();
    const done = new Set<Uint8Array>();
    let atOnce = false;
    for (const frame of frames) {
      const before = mirror.history.at(-1);
      if (mirror.handleFrame(frame, events)) done.add(frame);
      const applied = mirror.history.at(-1) !== before;
      if (applied) {
        this.clock.handleSnapshot(mirror.newest, before, now);
        this.release(events);
      }
      atOnce ||= !applied || Boolean((frame[0] ?? 0) & ACK_NOW);
    }
    this.uplink.acknowledge(atOnce, now);
    return done;
  }

  private release(events: Event[]): void {
    const newest = this.mirror.history.at(-1);
    if (!newest) return;
    const early = this.waiting.findIndex((message) => (message.key ?? 0) > newest.tick);
    for (const message of this.waiting.splice(0, early < 0 ? Infinity : early)) {
      events.push({ kind: "received", channel: "reliable", ...this.layer.decode(message) });
      this.layer.consumed(message);
    }
  }
}
