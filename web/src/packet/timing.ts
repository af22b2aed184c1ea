/** Estimates of the round trip and of the server's clock, and the schedule of resends. */

import type { Settings } from "../settings.js";
import { MAX_ACK_DELAY } from "./acks.js";

const INITIAL_RTT = 0.1;
const MIN_RTT_SAMPLE = 0.0005; // browsers round their clocks, some to a millisecond
const GRANULARITY = 0.002;
const POLL_INTERVAL = 0.02; // a server may read its socket only once a tick
const SHORTEST_COUNTED_WAIT = 0.1;
const CLOCK_SAMPLES = 8;
const CLOCK_SLACK = 0.02;

/** RFC 9002 section 5, except that the ack delay is always subtracted. */
export class RttEstimator {
  smoothed = INITIAL_RTT;
  rttvar = INITIAL_RTT / 2;
  latest = INITIAL_RTT;
  private measured = false;

  /** The probe timeout. */
  get pto(): number {
    return this.smoothed + Math.max(4 * this.rttvar, GRANULARITY) + MAX_ACK_DELAY + POLL_INTERVAL;
  }

  sample(elapsed: number, ackDelay: number): void {
    // A longer delay than the whole trip is a lie, or this clock has stood still in a sleep.
    const possible = ackDelay <= elapsed + CLOCK_SLACK;
    const rtt = Math.max(possible ? elapsed - ackDelay : elapsed, MIN_RTT_SAMPLE);
    this.rttvar = this.measured ? (3 * this.rttvar + Math.abs(rtt - this.smoothed)) / 4 : rtt / 2;
    this.smoothed = this.measured ? (7 * this.smoothed + rtt) / 8 : rtt;
    this.latest = rtt;
    this.measured = true;
  }
}

/** How long to wait for an ack after `timeouts` timeouts in a row. */
export function resendWait(retry: Settings["retry"], timeouts: number, pto: number): number {
  const first = retry.minInterval || pto;
  const factor = retry.backoff === "linear" ? timeouts + 1 : 2 ** timeouts;
  return Math.max(first, Math.min(first * factor, retry.maxInterval));
}

/** How long reliable data may go without an ack: the sum of all the waits. */
export function stallLimit({ retry, minStall }: Settings, pto: number): number {
  if (retry.maxCount === Infinity) return Infinity;
  let total = 0;
  for (let timeouts = 0; timeouts <= retry.maxCount; timeouts++) {
    const wait = resendWait(retry, timeouts, Math.max(pto, SHORTEST_COUNTED_WAIT));
    if (wait >= retry.maxInterval) {
      total += wait * (retry.maxCount + 1 - timeouts);
      break;
    }
    total += wait;
  }
  return Math.max(total, minStall);
}

/**
 * The other end's clock, which never runs backwards. Delay can only make a timestamp look older,
 * so the largest recent offset is the best estimate.
 */
export class RemoteClock {
  private offsets: number[] = [];
  private latest = -Infinity;

  /** The other clock read `remote` at some time from `notBefore` to `now`. */
  sample(remote: number, now: number, notBefore = -Infinity): void {
    const highest = remote - notBefore + CLOCK_SLACK; // a larger offset is from before it slept
    this.offsets = this.offsets.filter((offset) => offset <= highest).slice(1 - CLOCK_SAMPLES);
    this.offsets.push(remote - now);
  }

  read(now: number, oneWay: number): number {
    this.latest = Math.max(this.latest, now + Math.max(...this.offsets) + oneWay);
    return this.latest;
  }
}
