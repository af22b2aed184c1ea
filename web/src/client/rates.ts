/** A message type's `max_rate`: a token bucket for each kind, with a burst of one second's worth. */

const BURST = 1;
const ROUNDING = 1e-9;

export class Rates {
  private readonly fullAt = new Map<number, number>(); // by kind, when its bucket is full again

  /** How long a message of this kind must wait for its token. Zero or less if it need not. */
  wait(kind: number, rate: number, now: number): number {
    const fullAt = this.fullAt.get(kind) ?? -Infinity;
    return fullAt - Math.max(0, BURST - 1 / rate) - now - ROUNDING;
  }

  spend(kind: number, rate: number, now: number): void {
    this.fullAt.set(kind, Math.max(now, this.fullAt.get(kind) ?? now) + 1 / rate);
  }
}
