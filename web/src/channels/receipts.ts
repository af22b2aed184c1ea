/** The receipts that this end has asked for. Each gets exactly one outcome. */

const MAX_AWAITED = 262_144;

export interface Outcome {
  readonly receipt: unknown;
  readonly delivered: boolean;
}

export class Receipts {
  private readonly awaited = new Map<number, unknown>(); // the game's, by their number on the wire
  private settled: Outcome[] = [];
  private lastNumber = 0;

  /** The number for a message's header. It is 0 if the game gave no receipt. */
  add(receipt: unknown): number {
    if (receipt === undefined) return 0;
    this.awaited.set(++this.lastNumber, receipt);
    this.settle(this.lastNumber - MAX_AWAITED, false);
    return this.lastNumber;
  }

  settle(number: number, delivered: boolean): void {
    const receipt = this.awaited.get(number);
    if (this.awaited.delete(number)) this.settled.push({ receipt, delivered });
  }

  giveUp(): void {
    for (const number of this.awaited.keys()) this.settle(number, false);
  }

  takeOutcomes(): Outcome[] {
    const settled = this.settled;
    this.settled = [];
    return settled;
  }
}
