/**
 * How the receive buffer is shared among the lanes.
 *
 * Each reliable lane has a window of its own, so its small messages never wait for another lane,
 * and the unreliable lanes have one between them. The rest of the buffer is for window extensions,
 * which are granted whole and in the order of asking, so half-received messages cannot deadlock.
 */

import type { ChannelSpec } from "../codec.js";
import { ProtocolError } from "../errors.js";
import type { Settings } from "../settings.js";
import { pack } from "../wire/bytes.js";
import { CREDIT } from "../wire/kinds.js";
import { isReliable, OVERHEAD, PIPELINE_SLACK } from "./message.js";
import type { RecvLane } from "./recv-lane.js";

const MIN_WINDOW = 2 << 10;
const MAX_WINDOW = 256 << 10;
const MAX_LOOKAHEAD = 4 << 20;
const TOP_UP_AT = 0.75; // of a window

export class FlowController {
  readonly window: number;
  readonly lookahead: number;
  readonly lanes: RecvLane[] = [];
  private readonly shared: number;
  private readonly largestCost: number;
  private readonly waiting = new Set<RecvLane>(); // for their want to be granted
  private unreliable = 0;

  constructor({ receiveBuffer, maxMessageSize }: Settings, channels: readonly ChannelSpec[]) {
    const count = (test: (spec: ChannelSpec) => boolean): number => channels.filter(test).length;
    const windows =
      1 +
      count((spec) => isReliable(spec.delivery)) +
      count((spec) => spec.delivery === "reliable_unordered");
    const half = Math.floor(receiveBuffer / 2);
    this.window = Math.max(MIN_WINDOW, Math.min(Math.floor(half / windows), MAX_WINDOW));
    this.shared = Math.max(receiveBuffer - this.window * windows, half);
    this.lookahead = Math.min(half, MAX_LOOKAHEAD);
    this.largestCost = maxMessageSize + PIPELINE_SLACK + OVERHEAD;
  }

  reserveUnreliable(cost: number): boolean {
    const fitsWindow = !this.unreliable || this.unreliable + cost <= this.window;
    if (!fitsWindow && this.extended() + this.unreliable + cost > this.shared) return false;
    this.unreliable += cost;
    return true;
  }

  releaseUnreliable(cost: number): void {
    this.unreliable -= cost;
  }

  handleWant(lane: RecvLane, wanted: number): void {
    if (wanted - lane.credit > Math.max(this.largestCost, this.lookahead)) {
      throw new ProtocolError("More credit was asked for than any message needs.");
    }
    lane.wanted = Math.max(lane.wanted, wanted);
    this.waiting.add(lane);
  }

  /** Grant the wants that fit, and top up the windows. */
  update(send: (frame: Uint8Array) => void): void {
    const raise = (lane: RecvLane, credit: number): void => {
      lane.credit = Math.max(credit, lane.consumed + this.window);
      send(pack([CREDIT, lane.number], lane.credit));
    };
    for (const lane of this.waiting) {
      if (lane.wanted > lane.credit) {
        if (!this.canGrant(lane)) break;
        raise(lane, lane.wanted);
      }
      this.waiting.delete(lane);
    }
    for (const lane of this.lanes) {
      if (lane.credit - lane.consumed <= TOP_UP_AT * this.window) raise(lane, 0);
    }
  }

  private canGrant(lane: RecvLane): boolean {
    const outstanding = lane.wanted - lane.consumed;
    const others = this.extended(lane);
    const extension = outstanding - this.window;
    if (extension <= 0 || others + this.unreliable + extension <= this.shared) return true;
    // Alone, one message may exceed the shared room. Otherwise the largest could never arrive.
    return !others && outstanding <= this.largestCost;
  }

  /** The sum of the lanes' window extensions. */
  private extended(except?: RecvLane): number {
    let sum = 0;
    for (const lane of this.lanes) {
      if (lane !== except) sum += Math.max(0, lane.credit - lane.consumed - this.window);
    }
    return sum;
  }
}
