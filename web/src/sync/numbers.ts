/** The numbers and blocks of state sync. See "Notation" in docs/sync-protocol.md. */

import { ProtocolError } from "../errors.js";
import type { Int } from "../schema/index.js";
import { narrow } from "../wire/bytes.js";

const MAX_BYTES = 10;
const MAX_COUNTER_BYTES = 8;
const SAFE_BYTES = 7; // 49 bits

/** The sum is a bigint only if it is not a safe integer, so that two of them compare with `===`. */
export function add(one: Int, other: Int): Int {
  if (typeof one === "number" && typeof other === "number" && Number.isSafeInteger(one + other)) {
    return one + other;
  }
  return narrow(BigInt(one) + BigInt(other));
}

/** 0, -1, 1, -2... as 0, 1, 2, 3... */
export function zigzag(value: number): number {
  return value >= 0 ? value * 2 : -value * 2 - 1;
}

export function unzigzag(value: Int): Int {
  if (typeof value === "number") return value % 2 ? -(value + 1) / 2 : value / 2;
  return narrow(value & 1n ? -(value >> 1n) - 1n : value >> 1n);
}

export function writeNumber(out: number[], value: number): void {
  for (; value > 127; value = Math.floor(value / 128)) out.push((value % 128) | 128);
  out.push(value);
}

/** Every method throws `ProtocolError` rather than run off the end. */
export class Reader {
  private at = 0;

  constructor(private readonly data: Uint8Array) {}

  more(): boolean {
    return this.at < this.data.length;
  }

  /** Seven bits for each byte of the next number, lowest first, with the top bit still set. */
  digits(most: number): Uint8Array {
    const start = this.at;
    while (this.at - start < most && this.more()) {
      if (this.byte() < 128) return this.data.subarray(start, this.at);
    }
    throw new ProtocolError("A number in a state sync message is cut short, or too long.");
  }

  integer(most = MAX_BYTES): Int {
    const start = this.at;
    for (let value = 0, scale = 1; this.at - start < SAFE_BYTES && this.more(); scale *= 128) {
      const digit = this.byte();
      value += (digit & 127) * scale;
      if (digit < 128) return value;
    }
    this.at = start;
    const digits = this.digits(most);
    return narrow(digits.reduceRight((sum, digit) => (sum << 7n) | BigInt(digit & 127), 0n));
  }

  /** A tick, a time, an id or a size. No honest host has one that JavaScript cannot hold. */
  count(base = 0): number {
    const value = add(base, this.integer(MAX_COUNTER_BYTES));
    if (typeof value === "number") return value;
    throw new ProtocolError("A number in a state sync message is too large.");
  }

  byte(): number {
    const byte = this.data[this.at++];
    if (byte === undefined) throw new ProtocolError("A state sync message is cut short.");
    return byte;
  }

  /** A view of the message, and not a copy. */
  take(size: number): Uint8Array {
    if (size > this.data.length - this.at)
      throw new ProtocolError("A state sync message is cut short.");
    this.at += size;
    return this.data.subarray(this.at - size, this.at);
  }

  rest(): Uint8Array {
    return this.take(this.data.length - this.at);
  }

  block(): Uint8Array {
    return this.take(this.count());
  }
}
