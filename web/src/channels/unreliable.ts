/**
 * The sending side of an unreliable lane. Usually its messages leave at once. If the path holds
 * them back, what does leave is kept fresh:
 *
 * - A message that has waited for the channel's `maxAge` is dropped.
 * - On a sequenced lane that drops its oldest, messages without a key give way to a later flush's.
 *   A flush that has begun to leave is finished, so each arrives whole.
 */

import { Queue } from "../queue.js";
import type { Frame, PacketBuilder } from "./frames.js";
import { Lane, type Unsent } from "./lane.js";
import { costOf, isSequenced } from "./message.js";

export class UnreliableLane extends Lane {
  readonly overflow = this.spec.overflow ?? "drop_oldest";
  /** How long a flush may wait before it gives way. */
  patience = Infinity;
  private readonly maxAge = this.spec.maxAge ?? 1;
  private readonly givesWay = isSequenced(this.spec.delivery) && this.overflow === "drop_oldest";
  // Of the flushes that have messages without a key:
  private newestFlush = -1;
  private leavingFlush = -1;

  /** When something will have waited too long. */
  get expiry(): number {
    const since = this.fragmenter?.progressedAt ?? Infinity;
    return Math.min(since, this.unsent.at(0)?.queuedAt ?? Infinity) + this.maxAge;
  }

  override push(entry: Unsent): void {
    super.push(entry);
    if (entry.message.key === null) this.newestFlush = entry.flush;
  }

  isReady(now: number): boolean {
    if (this.fragmenter && now >= this.fragmenter.progressedAt + this.maxAge) {
      this.drop(this.fragmenter.message);
      this.fragmenter = null;
    }
    return Boolean(this.next(now) ?? this.fragmenter);
  }

  fill(builder: PacketBuilder): void {
    const frame = this.nextFrame(builder);
    if (!frame) return;
    builder.add(frame);
    if (!--frame.batch.framesLeft) this.hold(-frame.batch.count, -frame.batch.cost);
  }

  handleAcked(): void {
    // Nothing is kept. A receipt waits for the server's game.
  }

  handleLost(frame: Frame): void {
    for (const receipt of frame.batch.receipts) this.context.receipts.settle(receipt, false);
  }

  /** Drop the oldest message that has not begun to leave, if there is one. */
  dropOldest(): boolean {
    const entry = this.shift();
    if (entry) this.drop(entry.message);
    return entry !== undefined;
  }

  protected next(now: number): Unsent | undefined {
    for (let head; (head = this.unsent.at(0));) {
      if (this.isSuperseded(head, now)) this.promoteNewestFlush();
      else if (now >= head.queuedAt + this.maxAge) this.dropOldest();
      else return head;
    }
    return undefined;
  }

  protected override start(): void {
    const head = this.unsent.at(0);
    if (head?.message.key === null) this.leavingFlush = head.flush;
    super.start();
  }

  private isSuperseded({ message, flush, queuedAt }: Unsent, now: number): boolean {
    const old = flush !== this.newestFlush && flush !== this.leavingFlush;
    return this.givesWay && message.key === null && old && now > queuedAt + this.patience;
  }

  /** It goes to the front. At the back it would starve, as keyed messages keep their places. */
  private promoteNewestFlush(): void {
    const newest: Unsent[] = [];
    const keyed: Unsent[] = [];
    for (const entry of this.unsent.toArray()) {
      if (entry.message.key !== null) keyed.push(entry);
      else if (entry.flush === this.newestFlush) newest.push(entry);
      else {
        this.unsentBytes -= costOf(entry.message);
        this.drop(entry.message);
      }
    }
    this.unsent = new Queue(newest.concat(keyed));
  }
}
