/** What all sending lanes share: a queue of unsent messages, and cutting it into frames. */

import type { ChannelSpec, Key } from "../codec.js";
import { Queue } from "../queue.js";
import type { Counters } from "../stats.js";
import { concat, pack } from "../wire/bytes.js";
import { FRAGMENT, MESSAGES } from "../wire/kinds.js";
import { type Batch, Frame, type FrameOwner, type PacketBuilder } from "./frames.js";
import { costOf, isReliable, isSequenced, type Message, writeHeader } from "./message.js";
import type { Receipts } from "./receipts.js";

const MESSAGES_HEADER = 12; // at most: the kind, lane, first number and count
const FRAGMENT_HEADER = 16; // at most: the kind, lane, number, fragment size and index

/** What the lanes of one connection have in common. */
export interface LaneContext {
  readonly maxFrameSize: number;
  readonly counters: Counters;
  readonly receipts: Receipts;
  /** The cost of all that the lanes hold. */
  queuedBytes: number;
  /** Reliable frames that have been sent and not acknowledged. */
  outstanding: number;
  /** Since when none of those has been acknowledged. */
  stalledSince: number;
  /** A message of the game's has begun to leave. */
  started: boolean;
}

export interface Unsent {
  message: Message;
  queuedAt: number;
  /** Messages that the game has sent together have the same number here. */
  flush: number;
}

interface Fragmenter {
  readonly message: Message;
  readonly header: Uint8Array;
  readonly fragmentSize: number;
  readonly batch: Batch;
  index: number;
  progressedAt: number;
}

export abstract class Lane implements FrameOwner {
  /** The messages that count against the channel's capacity, and their cost. */
  count = 0;
  bytes = 0;
  /** For the scheduler: the packets in a row that it has been left out of. */
  skipped = 0;
  protected unsent = new Queue<Unsent>();
  protected unsentBytes = 0;
  protected fragmenter: Fragmenter | null = null;
  protected nextNumber = 0;
  private readonly replaceable = new Map<Key, Unsent>();

  constructor(
    readonly number: number,
    readonly spec: ChannelSpec,
    protected readonly context: LaneContext,
  ) {}

  /** Whether `fill` would add to an empty packet. */
  abstract isReady(now: number): boolean;
  abstract fill(builder: PacketBuilder): void;
  abstract handleAcked(frame: Frame, now: number): void;
  abstract handleLost(frame: Frame): void;

  get backlog(): number {
    return this.unsentBytes + (this.fragmenter?.message.data.length ?? 0);
  }

  /** The unsent message whose place `message` would take. */
  replacedBy(message: Message): Unsent | undefined {
    return message.key === null ? undefined : this.replaceable.get(message.key);
  }

  push(entry: Unsent): void {
    const { message } = entry;
    const old = this.replacedBy(message);
    if (old) {
      this.unsentBytes -= costOf(old.message);
      this.drop(old.message);
      Object.assign(old, entry); // it keeps its place, so keys take turns
    } else {
      this.unsent.push(entry);
      if (message.key !== null && isSequenced(this.spec.delivery)) {
        this.replaceable.set(message.key, entry);
      }
    }
    this.unsentBytes += costOf(message);
    this.hold(1, costOf(message));
  }

  protected forbidReplacing(entry: Unsent): void {
    const { key } = entry.message;
    if (key !== null && this.replaceable.get(key) === entry) this.replaceable.delete(key);
  }

  protected shift(): Unsent | undefined {
    const entry = this.unsent.shift();
    if (entry) {
      this.unsentBytes -= costOf(entry.message);
      this.forbidReplacing(entry);
    }
    return entry;
  }

  /** Count messages in, or with negative numbers out. */
  protected hold(count: number, cost: number): void {
    this.count += count;
    this.bytes += cost;
    this.context.queuedBytes += cost;
  }

  protected drop(message: Message): void {
    this.hold(-1, -costOf(message));
    this.context.counters.droppedOnSend++;
    this.context.receipts.settle(Number(message.receipt), false);
  }

  /** The first unsent message, if it may start now. */
  protected abstract next(now: number): Unsent | undefined;

  /** Take the message that `next` has given, and number it. */
  protected start(): void {
    this.shift();
    this.nextNumber++;
    this.context.started = true;
  }

  /** The next frame of new data, if there is one that fits in the packet. */
  protected nextFrame({ room, now }: PacketBuilder): Frame | null {
    if (this.fragmenter) return this.nextFragment(this.fragmenter, room, now);
    const { maxFrameSize } = this.context;
    const { packetBudget = Infinity, maxMessagesPerPacket = Infinity } = this.spec;
    const firstNumber = this.nextNumber;
    const parts: Uint8Array[] = [];
    const receipts: number[] = [];
    let size = MESSAGES_HEADER;
    let count = 0;
    let cost = 0;
    for (let entry; count < maxMessagesPerPacket && (entry = this.next(now)); count++) {
      const { message } = entry;
      const header = writeHeader(message);
      size += header.length + message.data.length;
      if (!count && size > maxFrameSize) {
        return this.nextFragment(this.startFragmenting(message, header, now), room, now);
      }
      if (size > Math.min(room, maxFrameSize) || (count && size > packetBudget)) break;
      this.start();
      parts.push(header, message.data);
      if (message.receipt) receipts.push(Number(message.receipt));
      cost += costOf(message);
    }
    if (!count) return null;
    const data = concat(pack([MESSAGES, this.number], firstNumber, count), ...parts);
    return this.newFrame(data, { firstNumber, count, cost, receipts, framesLeft: 1 });
  }

  private startFragmenting(message: Message, header: Uint8Array, now: number): Fragmenter {
    const fragmentSize = this.context.maxFrameSize - FRAGMENT_HEADER - header.length;
    const batch = {
      firstNumber: this.nextNumber,
      count: 1,
      cost: costOf(message),
      receipts: message.receipt ? [Number(message.receipt)] : [],
      framesLeft: Math.ceil(message.data.length / fragmentSize),
    };
    this.start();
    this.fragmenter = { message, header, fragmentSize, batch, index: 0, progressedAt: now };
    return this.fragmenter;
  }

  private nextFragment(fragmenter: Fragmenter, room: number, now: number): Frame | null {
    const { message, header, fragmentSize, batch, index } = fragmenter;
    const end = (index + 1) * fragmentSize;
    const chunk = message.data.subarray(end - fragmentSize, end);
    if (FRAGMENT_HEADER + header.length + chunk.length > room) return null;
    fragmenter.index++;
    fragmenter.progressedAt = now;
    if (end >= message.data.length) this.fragmenter = null;
    const start = [FRAGMENT, this.number];
    return this.newFrame(pack(start, batch.firstNumber, header, fragmentSize, index, chunk), batch);
  }

  private newFrame(data: Uint8Array, batch: Batch): Frame {
    return new Frame(this, isReliable(this.spec.delivery), data, batch);
  }
}
