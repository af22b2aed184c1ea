/**
 * Joins frames from their shards, and restores lost shards from parity. See docs/sync-protocol.md.
 *
 * Each message is an equation in GF(256): a shard gives one unknown, and parity a weighted sum of
 * several. The equations are kept in reduced row echelon form, so a shard is known exactly when its
 * equation has one term left.
 */

import { concatBytes } from "@noble/ciphers/utils.js";

import { ProtocolError } from "../errors.js";
import { Reader } from "./numbers.js";

/** As a message's first byte. A plain frame's is lower, and parity's is its row. */
export const SHARD = 64;
const FIRST_ROW = 128;
const KEPT = 64; // how many of the latest shard numbers are remembered
const LARGEST = 1024; // bytes of a shard or a sum
const POLYNOMIAL = 0x11d;

function times(one: number, other: number): number {
  let product = 0;
  for (; other; other >>= 1, one = (one << 1) ^ (one & 128 ? POLYNOMIAL : 0)) {
    if (other & 1) product ^= one;
  }
  return product;
}

const tables: Uint8Array[] = [];

/** The product of `factor` and each byte. */
function timesTable(factor: number): Uint8Array {
  return (tables[factor] ??= new Uint8Array(256).map((_, byte) => times(factor, byte)));
}

function inverse(value: number): number {
  return timesTable(value).indexOf(1);
}

class Equation {
  /** By the shard's number, and never 0. */
  readonly weights = new Map<number, number>();
  private readonly total = new Uint8Array(LARGEST);

  constructor(total: ArrayLike<number> = []) {
    this.total.set(total);
  }

  /** Adds `factor` times `other`, which in this field is the same as taking it away. */
  add(other: Equation, factor: number): this {
    const table = timesTable(factor);
    for (let at = 0; at < LARGEST; at++) {
      this.total[at] = (this.total[at] ?? 0) ^ (table[other.total[at] ?? 0] ?? 0);
    }
    for (const [number, weight] of other.weights) {
      const left = (this.weights.get(number) ?? 0) ^ times(factor, weight);
      if (left) this.weights.set(number, left);
      else this.weights.delete(number);
    }
    return this;
  }

  /** Undefined until it has one term. A shard never ends in zero, so the zeros are padding. */
  shard(): Uint8Array | undefined {
    if (this.weights.size > 1) return undefined;
    let size = LARGEST;
    while (size && !this.total[size - 1]) size--;
    return this.total.subarray(0, size);
  }
}

export class Restorer {
  /**
   * Those whose shards are all here, by their first's number. The caller removes each that it has
   * used. Any other is dropped with its shards.
   */
  readonly frames = new Map<number, Uint8Array>();
  /** By the lowest number in each, which has the weight 1 and is in no other. */
  private readonly equations = new Map<number, Equation>();
  private oldest = 0;

  /** Takes a shard or parity, and returns whether that has completed a frame. */
  handleMessage(data: Uint8Array): boolean {
    const reader = new Reader(data);
    const [kind, first] = [reader.byte(), reader.count()];
    const end = kind === SHARD ? first + 1 : reader.count(first);
    const body = reader.rest();
    const known = kind === SHARD || kind >= FIRST_ROW;
    if (!known || end === first || end - first > KEPT || body.length > LARGEST) {
      throw new ProtocolError("A shard or its parity is of an unknown kind, or too large.");
    }
    this.keepFrom(end - KEPT);
    if (first < this.oldest) return false;

    const equation = new Equation(body);
    for (let number = first; number < end; number++) {
      equation.weights.set(number, kind === SHARD ? 1 : inverse(kind ^ (number % FIRST_ROW)));
    }
    const before = this.frames.size;
    for (const number of this.solve(equation)) this.join(number);
    return this.frames.size > before;
  }

  private keepFrom(oldest: number): void {
    this.oldest = Math.max(this.oldest, oldest);
    for (const kept of [this.equations, this.frames]) {
      for (const number of kept.keys()) if (number < oldest) kept.delete(number);
    }
  }

  /** One step of Gauss-Jordan elimination. Returns the numbers whose equations have changed. */
  private solve(equation: Equation): number[] {
    for (const [number, weight] of [...equation.weights]) {
      const other = this.equations.get(number);
      if (other) equation.add(other, weight);
    }
    const lowest = Math.min(...equation.weights.keys());
    const leading = equation.weights.get(lowest);
    if (!leading) return []; // it says nothing new
    const scaled = new Equation().add(equation, inverse(leading));
    const changed = [lowest];
    for (const [number, other] of this.equations) {
      const weight = other.weights.get(lowest);
      if (!weight) continue;
      other.add(scaled, weight);
      changed.push(number);
    }
    this.equations.set(lowest, scaled);
    return changed;
  }

  /** Completes the frame that has this shard, if all of its shards are known. */
  private join(number: number): void {
    const shard = this.equations.get(number)?.shard();
    if (!shard) return;
    const place = shard.at(-1) ?? 0;
    const [index, count] = [place >> 4, place & 15];
    if (index >= count) throw new ProtocolError("A shard lies outside its frame.");
    const pieces = [];
    for (let at = 0; at < count; at++) {
      const part = this.equations.get(number - index + at)?.shard();
      if (!part) return;
      pieces.push(part.subarray(0, -1));
    }
    this.frames.set(number - index, concatBytes(...pieces));
  }
}
