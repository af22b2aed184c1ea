/** Which packets have arrived, and when to acknowledge them. The same ranges detect replays. */

import { ProtocolError } from "../errors.js";
import { pack, type Reader, varintSize } from "../wire/bytes.js";

export const MAX_ACK_DELAY = 0.04;
/** An ack block of one range always fits in this. */
export const SMALLEST_ACK_ROOM = 24;

const DELAY_UNIT = 1e-5;
const LONGEST_DELAY = 2 ** 30 - 1; // in those units, so that it takes at most four bytes
const PIGGYBACK_WAIT = 0.03;
const ACK_SPACING = 0.012;
const LATE_TIMER = 0.05;
const DISTRUST_TIMERS_FOR = 30;
const MAX_UNREPORTED = 4;
const LARGE_PACKET = 512;
const MAX_RANGES = 256;
const REPORTS = 4; // acks are not acknowledged, so each packet is in this many blocks
const ACK_ROOM = 256;

export interface Range {
  lowest: number;
  highest: number;
}

export interface AckBlock {
  readonly delay: number;
  /** The highest first. */
  readonly ranges: readonly Range[];
}

export function readAcks(reader: Reader): AckBlock {
  const count = reader.byte();
  const delay = count ? reader.varint() * DELAY_UNIT : 0;
  const ranges: Range[] = [];
  while (ranges.length < count) {
    const previous = ranges.at(-1);
    const highest = previous ? previous.lowest - reader.varint() : reader.varint();
    const lowest = highest - reader.varint();
    if (lowest < 0) throw new ProtocolError("An ack is for packets before the first.");
    ranges.push({ lowest, highest });
  }
  return { delay, ranges };
}

export class AckTracker {
  /** When an ack must be sent. */
  due = Infinity;
  private readonly ranges: Range[] = []; // the highest first, and never adjacent
  private floor = 0; // anything lower is too old to tell from a replay
  private unreported = 0;
  private sentAt = -Infinity;
  private timersLateAt = -Infinity;
  private newest = { number: -1, arrivedAt: 0 }; // of the ack-eliciting packets
  /** The lowest ack-eliciting packet since the last block, and before each of the last few. */
  private readonly lowest = new Array<number>(REPORTS).fill(Infinity);

  get largest(): number {
    return this.ranges[0]?.highest ?? -1;
  }

  /** Whether the next packet should carry a block. */
  get hasNews(): boolean {
    return Math.min(...this.lowest) < Infinity;
  }

  /** Record a packet. False if it is a duplicate, or too old to tell. */
  add(number: number): boolean {
    const ranges = this.ranges;
    let index = ranges.findIndex((range) => range.lowest <= number);
    if (index < 0) index = ranges.length;
    const above = ranges[index - 1];
    const below = ranges[index];
    if (number < this.floor || (below && number <= below.highest)) return false;
    if (below?.highest === number - 1) {
      below.highest = number;
      if (above?.lowest === number + 1) {
        below.highest = above.highest;
        ranges.splice(index - 1, 1);
      }
    } else if (above?.lowest === number + 1) {
      above.lowest = number;
    } else {
      ranges.splice(index, 0, { lowest: number, highest: number });
      for (const forgotten of ranges.splice(MAX_RANGES)) this.floor = forgotten.highest + 1;
    }
    return true;
  }

  /**
   * Schedule a packet's ack. A hidden tab's timers may be a minute late, so the ack waits only
   * if something else should soon send it: the game's next packet, or the rest of a burst. Once
   * an ack has gone late, none waits for a while.
   */
  handleAckEliciting(
    packet: { number: number; size: number; urgent: boolean },
    canPiggyback: boolean,
    now: number,
  ): void {
    const { number } = packet;
    this.lowest[0] = Math.min(this.lowest[0] ?? Infinity, number);
    if (number > this.newest.number) this.newest = { number, arrivedAt: now };
    const mayWait = !packet.urgent && now > this.timersLateAt + DISTRUST_TIMERS_FOR;
    let due = now;
    if (++this.unreported < MAX_UNREPORTED && mayWait) {
      if (canPiggyback) due = now + PIGGYBACK_WAIT;
      else if (packet.size >= LARGE_PACKET) due = Math.max(now, this.sentAt + ACK_SPACING);
    }
    this.due = Math.min(this.due, due);
  }

  /** The next block. One that only repeats earlier ones fits in `SMALLEST_ACK_ROOM`. */
  takeBlock(now: number): Uint8Array {
    const [first, ...others] = this.ranges;
    if (!first) return Uint8Array.of(0);
    const delay = Math.min(Math.round((now - this.newest.arrivedAt) / DELAY_UNIT), LONGEST_DELAY);
    const fields = [delay, first.highest, first.highest - first.lowest];
    const lowest = Math.min(...this.lowest);
    let room = this.unreported ? ACK_ROOM : SMALLEST_ACK_ROOM;
    room -= 1 + pack(...fields).length;
    let previous = first;
    for (const range of others) {
      const gap = previous.lowest - range.highest;
      const length = range.highest - range.lowest;
      room -= varintSize(gap) + varintSize(length);
      if (room < 0 || range.highest < lowest) break;
      fields.push(gap, length);
      previous = range;
    }
    if (now > this.due + LATE_TIMER) this.timersLateAt = now;
    this.lowest.pop();
    this.lowest.unshift(Infinity);
    this.unreported = 0;
    this.sentAt = now;
    this.due = Infinity;
    return pack([(fields.length - 1) / 2], ...fields);
  }
}
