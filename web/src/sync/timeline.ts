/** Which moment of the host's time a replica draws, and the entities as they were then. */

import { between, blends } from "./blending.js";
import type { Declared, Entity, Row } from "./rows.js";
import type { Snapshot } from "./snapshot.js";

const WINDOW = 10; // seconds of arrivals that count
const MAX_ARRIVALS = 256;
const SAME_POLL = 0.001;
const MARGIN = 0.01;
const LONGEST_DELAY = 1;
const SLEW = 0.1; // how much faster or slower than real time the drawing may run
const SNAP = 0.5; // a clock that is further behind than this jumps

interface Arrival {
  at: number;
  /** This end's time less the frame's. */
  lag: number;
  /** The lag at which drawing would just not have had to wait for it. */
  needed: number;
}

/** Runs behind the host's clock by the quickest frame's lag, plus a delay. */
export class DrawingClock {
  private arrivals: Arrival[] = [];
  private target = 0;
  private lag: number | undefined;
  private readAt = 0;

  constructor(
    private readonly delay: number | undefined,
    private readonly period: number,
  ) {}

  handleSnapshot(snapshot: Snapshot, before: Snapshot | undefined, now: number): void {
    const lag = now - snapshot.time / 1000;
    let needed = before ? now - Math.max(before.time, snapshot.quiet) / 1000 : lag;
    const last = this.arrivals.at(-1);
    if (last && now - last.at < SAME_POLL) {
      needed = last.needed; // a backlog counts as one late frame
      this.arrivals.pop();
    }
    const outage = needed - lag > LONGEST_DELAY; // which no delay could have hidden
    this.arrivals.push({ at: now, lag, needed: outage ? lag : needed });
    this.arrivals = this.arrivals.slice(-MAX_ARRIVALS).filter(({ at }) => at >= now - WINDOW);

    const quickest = Math.min(...this.arrivals.map((arrival) => arrival.lag));
    if (this.lag !== undefined) this.read(now);
    this.target = quickest + (this.delay ?? this.enoughDelay(quickest));
  }

  /** The host's time to draw, in milliseconds. It never runs backwards. */
  read(now: number): number {
    const most = SLEW * (now - this.readAt);
    if (this.lag === undefined || this.lag - this.target > SNAP) this.lag = this.target;
    else this.lag += Math.max(-most, Math.min(most, this.target - this.lag));
    this.readAt = now;
    return (now - this.lag) * 1000;
  }

  /** Enough for all but the latest frame, which may be a hitch. */
  private enoughDelay(quickest: number): number {
    const [worst = 0, second = worst] = this.arrivals
      .map((arrival) => arrival.needed)
      .sort((one, other) => other - one);
    return Math.max(1.5 * this.period, Math.min(second - quickest + MARGIN, LONGEST_DELAY));
  }
}

/** The snapshots before and after a moment, and how far it is from the one to the other. */
export interface Moment {
  start: Snapshot;
  end: Snapshot;
  fraction: number;
}

/** `history` is oldest first, and `newest` is its last. Nothing is extrapolated. */
export function surround(history: readonly Snapshot[], newest: Snapshot, time: number): Moment {
  const next = history.findIndex((snapshot) => snapshot.time > time);
  const [start, end = newest] = [history[next - 1], history[next]];
  if (!start) return { start: end, end, fraction: 0 };
  const since = Math.max(start.time, end.quiet);
  return { start, end, fraction: time > since ? (time - since) / (end.time - since) : 0 };
}

/** One type's entities between two snapshots. Only those that move are blended. */
export class Stretch {
  private readonly still = new Map<number, Entity>();
  private readonly moving: [id: number, first: Row, last: Row][] = [];

  constructor(
    type: Declared,
    readonly start: Snapshot,
    readonly end: Snapshot,
  ) {
    for (const id of start.ids()) {
      const row = start.row(id);
      if (row?.kind.declared === type) this.still.set(id, row.shared());
    }
    for (const id of end === start ? [] : end.changed) {
      const [first, last] = [start.row(id), end.row(id)];
      if (this.still.has(id) && first && last && blends(first, last)) {
        this.moving.push([id, first, last]);
      }
    }
  }

  draw(fraction: number): Map<number, Entity> {
    const drawn = new Map(this.still);
    if (fraction > 0) {
      for (const [id, first, last] of this.moving) drawn.set(id, between(first, last, fraction));
    }
    return drawn;
  }
}
