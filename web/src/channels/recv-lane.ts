/** The receiving side of a lane: reassembly, duplicates, ordering and sequencing. */

import type { Delivery, Key } from "../codec.js";
import { ProtocolError } from "../errors.js";
import { isSequenced, MAX_SPAN, type Message } from "./message.js";

const MIN_FRAGMENT_SIZE = 128;
const MAX_KEYS = 8192;

/** A message that has come, and the lane that its cost is charged to. */
export interface Arrived extends Message {
  readonly lane: number;
}

/** A message whose fragments are arriving. Its whole size has been charged already. */
export class Reassembly {
  received = 0;
  private readonly seen: Uint8Array;

  constructor(
    readonly message: Arrived,
    readonly fragmentSize: number,
    readonly startedAt: number,
  ) {
    if (fragmentSize < MIN_FRAGMENT_SIZE) throw new ProtocolError("A fragment is too short.");
    this.seen = new Uint8Array(Math.ceil(message.data.length / fragmentSize));
  }

  /** Returns whether the message is now whole. */
  add(size: number, fragmentSize: number, index: number, chunk: Uint8Array): boolean {
    if (size !== this.message.data.length || fragmentSize !== this.fragmentSize) {
      throw new ProtocolError("The fragments of a message disagree.");
    }
    if (!this.seen[index]) {
      this.seen[index] = 1;
      this.message.data.set(chunk, index * fragmentSize);
      this.received += chunk.length;
    }
    return this.received === size;
  }
}

/** Receives one reliable lane. It accepts each number once, and its credit bounds its memory. */
export class RecvLane {
  readonly reassemblies = new Map<number, Reassembly>();
  // Cumulative costs: consumed <= started <= credit.
  started = 0;
  consumed = 0;
  /** The largest WANT. */
  wanted = 0;
  private floor = 0; // every number below it has been accepted
  /** Accepted numbers above the floor. Only an ordered lane still has their messages. */
  private readonly ahead = new Map<number, { key: Key | null; waiting: Arrived | null }>();
  private readonly newest = new Map<Key | null, number>(); // by key, of those numbers

  constructor(
    readonly number: number,
    private readonly delivery: Delivery,
    public credit: number,
  ) {}

  isNew(number: number): boolean {
    if (number >= this.floor + MAX_SPAN) {
      throw new ProtocolError("A message is too far ahead of one that has not come.");
    }
    return number >= this.floor && !this.ahead.has(number);
  }

  charge(cost: number): void {
    this.started += cost;
    if (this.started > this.credit) throw new ProtocolError("More came than there was credit for.");
  }

  /** Delivers what can now be delivered. False if this message has been superseded. */
  accept(number: number, message: Arrived, deliver: (message: Arrived) => void): boolean {
    const { key } = message;
    const ordered = this.delivery === "reliable";
    const superseded = (this.newest.get(key) ?? -1) > number;
    if (!superseded && isSequenced(this.delivery)) this.newest.set(key, number);
    if (!superseded && !ordered) deliver(message);
    this.ahead.set(number, { key, waiting: ordered ? message : null });
    for (let entry; (entry = this.ahead.get(this.floor)); this.floor++) {
      this.ahead.delete(this.floor);
      if (this.newest.get(entry.key) === this.floor) this.newest.delete(entry.key);
      if (entry.waiting) deliver(entry.waiting);
    }
    return !superseded;
  }
}

/** Accepts an unreliable message only if it is the newest so far with its key. */
export class Sequencer {
  private readonly newest = new Map<Key | null, number>();
  private floor = -1; // taken as the newest number of any key that has been forgotten

  accepts(number: number, key: Key | null): boolean {
    if (number <= (this.newest.get(key) ?? this.floor)) return false;
    if (this.newest.set(key, number).size > MAX_KEYS) {
      this.floor = Float64Array.from(this.newest.values()).sort()[MAX_KEYS / 2] ?? number;
      for (const [each, at] of this.newest) if (at <= this.floor) this.newest.delete(each);
    }
    return true;
  }
}
