/** The sending half of a connection's channels: what is queued, and which lane fills a packet. */

import type { ChannelSpec } from "../codec.js";
import { ProtocolError } from "../errors.js";
import type { Counters } from "../stats.js";
import { pack } from "../wire/bytes.js";
import { WANT } from "../wire/kinds.js";
import type { PacketBuilder } from "./frames.js";
import type { Lane, LaneContext } from "./lane.js";
import {
  BULK_LANES,
  CONTROL_LANE,
  costOf,
  isReliable,
  isSequenced,
  type Message,
  SMALL_SIZE,
} from "./message.js";
import { Receipts } from "./receipts.js";
import { ReliableLane, type ResendWait } from "./reliable.js";
import { UnreliableLane } from "./unreliable.js";

export const CONTROL: ChannelSpec = {
  name: "control",
  delivery: "reliable",
  capacity: Infinity,
  priority: 2 ** 31, // above any of a game's
};

const MAX_SKIPS = 8; // a lane that has missed this many packets in a row goes first in the next
const SMALL_RESERVE = 64 << 10; // for each lane's small messages, when the buffer is full
const STATE_BACKLOG = 16 << 10;
const MAX_FEEDBACK_FRAMES = 16_384;

/** A lane with a download to send goes after those of its priority that have none. */
function isBulk(lane: Lane): boolean {
  const { delivery } = lane.spec;
  return (
    isReliable(delivery) && lane.backlog > (isSequenced(delivery) ? STATE_BACKLOG : SMALL_SIZE)
  );
}

function inTurn(one: Lane, other: Lane): number {
  return (
    Number(other.skipped >= MAX_SKIPS) - Number(one.skipped >= MAX_SKIPS) ||
    (other.spec.priority ?? 0) - (one.spec.priority ?? 0) ||
    Number(isBulk(one)) - Number(isBulk(other)) ||
    other.skipped - one.skipped
  );
}

export class Sender {
  readonly context: LaneContext;
  channels: readonly ChannelSpec[] = [];
  /** From the other end's greeting. */
  limits = { window: 0, lookahead: 0 };
  private readonly lanes = new Map<number, Lane>(); // each is made on first use
  private readonly control: ReliableLane; // which also carries credit, wants and receipts
  private flush = 0;

  constructor(
    private readonly sendBuffer: number,
    maxFrameSize: number,
    counters: Counters,
  ) {
    this.context = {
      maxFrameSize,
      counters,
      receipts: new Receipts(),
      queuedBytes: 0,
      outstanding: 0,
      stalledSince: Infinity,
      started: false,
    };
    this.control = new ReliableLane(CONTROL_LANE, CONTROL, this.context);
    this.control.credit = Infinity;
    this.lanes.set(CONTROL_LANE, this.control);
  }

  /** Whether every reliable message and frame has been acknowledged. */
  get allAcked(): boolean {
    const lanes = [...this.lanes.values()];
    return !this.context.outstanding && lanes.every((lane) => !isHolding(lane));
  }

  /** Whether the other end leaves so many frames unacknowledged that they waste memory. */
  get isSwamped(): boolean {
    return this.control.retained > MAX_FEEDBACK_FRAMES;
  }

  queued(channel: number): number {
    const count = (lane: number): number => this.lanes.get(lane)?.count ?? 0;
    return count(channel) + count(channel + BULK_LANES);
  }

  /** Make room for `message`, as far as its channel's overflow rule allows. */
  reserve(message: Message): boolean {
    const lane = this.laneFor(message);
    while (!this.hasRoom(lane, message)) {
      const dropsOldest = lane instanceof UnreliableLane && lane.overflow === "drop_oldest";
      if (!dropsOldest || !lane.dropOldest()) return false;
    }
    return true;
  }

  push(message: Message, now: number): void {
    this.laneFor(message).push({ message, queuedAt: now, flush: this.flush });
  }

  sendFeedback(frame: Uint8Array, now: number): void {
    this.control.pushFrame(frame, now);
  }

  handleCredit(number: number, credit: number): void {
    const lane = this.lanes.get(number);
    if (!(lane instanceof ReliableLane) || lane === this.control) {
      throw new ProtocolError("Credit came for a channel that has asked for none.");
    }
    lane.credit = Math.max(lane.credit, credit);
  }

  /** Call it before each run of packets. It ends the game's flush, and asks for credit. */
  prepare(now: number, patience: number): void {
    this.flush++;
    for (const lane of this.lanes.values()) {
      if (lane instanceof UnreliableLane) lane.patience = patience;
    }
    this.requestCredit(now);
  }

  isReady(now: number): boolean {
    return this.readyLanes(now).length > 0;
  }

  /** Offers the packet to each lane: by priority, with equals taking turns, and none starving. */
  fill(builder: PacketBuilder): void {
    for (const lane of this.readyLanes(builder.now).sort(inTurn)) {
      const { room } = builder;
      lane.fill(builder);
      lane.skipped = builder.room === room ? lane.skipped + 1 : 0;
    }
    this.requestCredit(builder.now);
  }

  /** Whether a message has begun to leave since the last call. */
  takeStarted(): boolean {
    const { started } = this.context;
    this.context.started = false;
    return started;
  }

  /** Returns whether any lane's resend timer has run out. */
  handleTimeouts(now: number, wait: ResendWait): boolean {
    let timedOut = false;
    for (const lane of this.lanes.values()) {
      if (lane instanceof ReliableLane && now >= lane.resendTime(wait)) {
        lane.handleTimeout();
        timedOut = true;
      }
    }
    return timedOut;
  }

  deadline(wait: ResendWait): number {
    let deadline = Infinity;
    for (const lane of this.lanes.values()) {
      if (lane instanceof ReliableLane) deadline = Math.min(deadline, lane.resendTime(wait));
      if (lane instanceof UnreliableLane) deadline = Math.min(deadline, lane.expiry);
    }
    return deadline;
  }

  /** The connection has ended. */
  discard(): void {
    this.lanes.clear();
    this.context.queuedBytes = 0;
    this.context.receipts.giveUp();
  }

  private readyLanes(now: number): Lane[] {
    return [...this.lanes.values()].filter((lane) => lane.isReady(now));
  }

  private requestCredit(now: number): void {
    for (const lane of this.lanes.values()) {
      const wanted = lane instanceof ReliableLane && lane.creditToRequest(this.limits.lookahead);
      if (wanted) this.sendFeedback(pack([WANT, lane.number], wanted), now);
    }
  }

  private hasRoom(lane: Lane, message: Message): boolean {
    const replaced = lane.replacedBy(message);
    if (!replaced && this.queued(message.channel) >= lane.spec.capacity) return false;
    const others = this.context.queuedBytes - (replaced ? costOf(replaced.message) : 0);
    const reserve = Math.min(SMALL_RESERVE, this.sendBuffer / 16);
    const reserved = message.data.length <= SMALL_SIZE && lane.bytes < reserve;
    return !others || reserved || others + costOf(message) <= this.sendBuffer;
  }

  private laneFor({ channel, data }: Message): Lane {
    const spec = this.channels[channel] ?? CONTROL;
    const large = spec.delivery === "reliable_unordered" && data.length > SMALL_SIZE;
    const number = large ? channel + BULK_LANES : channel;
    let lane = this.lanes.get(number);
    if (!lane) {
      const kind = isReliable(spec.delivery) ? ReliableLane : UnreliableLane;
      this.lanes.set(number, (lane = new kind(number, spec, this.context)));
      if (lane instanceof ReliableLane) lane.credit = this.limits.window;
    }
    return lane;
  }
}

function isHolding(lane: Lane): boolean {
  return lane instanceof ReliableLane && lane.count > 0;
}
