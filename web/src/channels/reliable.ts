/**
 * The sending side of a reliable lane. A message starts only if its whole cost fits in the credit.
 * Each frame is kept until it is acknowledged, and resends go before new data.
 */

import { Queue } from "../queue.js";
import { Frame, type PacketBuilder } from "./frames.js";
import { Lane, type Unsent } from "./lane.js";
import { costOf, isSequenced, MAX_SPAN } from "./message.js";

const FEW_FRAMES = 8;
const SHORT_RESEND_INTERVAL = 0.1; // a delayed ack could come after it

/** How long to wait for an ack after this many timeouts in a row. */
export type ResendWait = (timeouts: number) => number;

export class ReliableLane extends Lane {
  credit = 0;
  private creditUsed = 0;
  private creditWanted = 0;
  private readonly sent = new Queue<Frame>(); // the oldest unacknowledged frame, and all after it
  private readonly resends = new Queue<Frame>();
  private timeouts = 0;
  private progressedAt = -Infinity;

  /** How many frames it keeps. */
  get retained(): number {
    return this.sent.length;
  }

  isReady(): boolean {
    return Boolean(this.nextResend() ?? this.fragmenter ?? this.next());
  }

  fill(builder: PacketBuilder): void {
    const { capacity, resendInterval = Infinity, packetBudget = Infinity } = this.spec;
    const { maxMessagesPerPacket = Infinity } = this.spec;
    builder.urgent ||= this.count * 4 > capacity || resendInterval < SHORT_RESEND_INTERVAL;
    let bytes = 0;
    let messages = 0;
    for (let frame; (frame = this.nextResend());) {
      const first = !bytes;
      bytes += frame.data.length;
      messages += frame.batch.count;
      const overBudget = bytes > packetBudget || messages > maxMessagesPerPacket;
      if (frame.data.length > builder.room || (overBudget && !first)) return;
      this.resends.shift();
      frame.queued = false;
      if (frame.lastPacket >= 0) this.context.counters.bytesResent += frame.data.length;
      builder.add(frame);
    }
    const frame = bytes ? null : this.nextFrame(builder);
    if (frame) {
      this.retain(frame, builder.now);
      builder.add(frame);
    }
  }

  /** Queue a frame that holds no message. */
  pushFrame(data: Uint8Array, now: number): void {
    const batch = { firstNumber: 0, count: 0, cost: 0, receipts: [], framesLeft: 1 };
    const frame = new Frame(this, true, data, batch);
    this.retain(frame, now);
    this.handleLost(frame);
  }

  handleAcked(frame: Frame, now: number): void {
    if (frame.acknowledged) return;
    frame.acknowledged = true;
    this.timeouts = 0;
    this.progressedAt = now;
    this.context.stalledSince = --this.context.outstanding ? now : Infinity;
    if (!--frame.batch.framesLeft) this.hold(-frame.batch.count, -frame.batch.cost);
    while (this.sent.at(0)?.acknowledged) this.sent.shift();
  }

  handleLost(frame: Frame): void {
    if (frame.queued || frame.acknowledged) return;
    frame.queued = true;
    this.resends.push(frame);
  }

  /** When `handleTimeout` is due. */
  resendTime(wait: ResendWait): number {
    const oldest = this.sent.at(0);
    if (!oldest || oldest.queued) return Infinity;
    // While acks keep coming for a backlog, its oldest frame is more likely queued than lost.
    const progress = this.sent.length > FEW_FRAMES ? this.progressedAt : -Infinity;
    return Math.max(oldest.sentAt, progress) + (this.spec.resendInterval ?? wait(this.timeouts));
  }

  /** Resend a packet's worth of the oldest frames. Its ack shows what else was lost. */
  handleTimeout(): void {
    this.timeouts++;
    let room = this.context.maxFrameSize;
    for (let index = 0, frame; (frame = this.sent.at(index)); index++) {
      room -= frame.data.length;
      if (room < 0) break;
      this.handleLost(frame);
    }
  }

  /**
   * The credit to ask for in a WANT now, or 0. It ends exactly where a queued message does, because
   * a server disconnects a client that leaves a grant unused.
   */
  creditToRequest(lookahead: number): number {
    const left = this.credit - this.creditUsed;
    const head = this.unsent.at(0);
    if (!head || this.unsentBytes <= left || this.creditWanted > this.credit) return 0;
    let wanted = costOf(head.message);
    if (isSequenced(this.spec.delivery)) {
      if (wanted > left) this.forbidReplacing(head); // the later ones may still be replaced
    } else if (left < lookahead / 2) {
      for (let index = 1, entry; (entry = this.unsent.at(index)); index++) {
        if (wanted + costOf(entry.message) > lookahead) break;
        wanted += costOf(entry.message);
      }
    }
    return wanted > left ? (this.creditWanted = this.creditUsed + wanted) : 0;
  }

  protected next(): Unsent | undefined {
    const head = this.unsent.at(0);
    if (!head || this.creditUsed + costOf(head.message) > this.credit) return undefined;
    const oldest = this.sent.at(0)?.batch.firstNumber ?? this.nextNumber;
    return this.nextNumber - oldest < MAX_SPAN && this.sent.length < MAX_SPAN ? head : undefined;
  }

  protected override start(): void {
    const before = this.unsentBytes;
    super.start();
    this.creditUsed += before - this.unsentBytes;
  }

  private retain(frame: Frame, now: number): void {
    this.sent.push(frame);
    if (!this.context.outstanding++) this.context.stalledSince = now;
  }

  private nextResend(): Frame | undefined {
    while (this.resends.at(0)?.acknowledged) this.resends.shift();
    return this.resends.at(0);
  }
}
