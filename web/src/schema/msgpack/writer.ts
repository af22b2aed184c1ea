/** Writes MessagePack as msgspec does: each value in its shortest form, and floats in 64 bits. */

import { narrow } from "../../wire/bytes.js";
import { type Int, MAX_DEPTH, Refusal, TOO_DEEP } from "./format.js";
import { Reader } from "./reader.js";

const NOT_ASCII = /[^\0-\x7f]/;
const LONE_SURROGATE = /\p{Cs}/u;
const FIXEXT_SIZES = [1, 2, 4, 8, 16];
const SHORT_TEXT = 64; // up to here, a loop over ASCII is quicker than a call of TextEncoder

const utf8 = new TextEncoder();

export interface Writable {
  write(writer: Writer, value: unknown): void;
}

export class Writer {
  private size = 0;
  /** Whether this is inside a set's member or a map's key, which Python must be able to hash. */
  hashed = false;
  private data = new Uint8Array(64);
  private view = new DataView(this.data.buffer);
  private depth = 0;

  /** With `finite`, NaN and the infinities are refused. Every method may throw `Refusal`. */
  constructor(readonly finite = false) {}

  /** The bytes, if they are within the protocol's limits. */
  finish(): Uint8Array {
    const data = this.data.slice(0, this.size);
    if (data.length > MAX_DEPTH) new Reader(data); // anything shorter is within them
    return data;
  }

  /** Write a container's item. `step` names it, if it is refused. */
  item(step: string | number, shape: Writable, value: unknown, hashed = false): void {
    const outer = this.hashed;
    this.hashed ||= hashed;
    try {
      if (++this.depth > MAX_DEPTH) throw new Refusal(`${TOO_DEEP}, or contains itself`);
      shape.write(this, value);
    } catch (error) {
      throw Refusal.within(step, error);
    } finally {
      this.depth--;
      this.hashed = outer;
    }
  }

  nil(): void {
    this.head(0xc0);
  }

  bool(value: boolean): void {
    this.head(value ? 0xc3 : 0xc2);
  }

  int(given: Int): void {
    const value = typeof given === "bigint" ? narrow(given) : given;
    if (typeof value === "bigint" || value >= 2 ** 32 || value < -(2 ** 31)) {
      if (value >= 2 ** 64 || value < -(2 ** 63)) throw new Refusal("An int has over 64 bits");
      this.head(value < 0 ? 0xd3 : 0xcf);
      const at = this.reserve(8);
      this.view.setBigUint64(at, BigInt(value));
    } else if (value >= -32 && value < 0x80) {
      this.head(value);
    } else if (value > 0) {
      this.sized(value, 0xcc, 0xcd);
    } else {
      const step = value >= -0x80 ? 0 : value >= -0x8000 ? 1 : 2;
      this.head(0xd0 + step, 1 << step, value);
    }
  }

  float(value: number): void {
    if (this.finite && !Number.isFinite(value)) {
      throw new Refusal(`Expected a finite number, got ${value}`);
    }
    this.head(0xcb);
    const at = this.reserve(8);
    this.view.setFloat64(at, value);
  }

  str(value: string): void {
    const simple = value.length <= SHORT_TEXT && !NOT_ASCII.test(value);
    if (!simple && LONE_SURROGATE.test(value)) {
      throw new Refusal("A string has a lone surrogate, which is not valid Unicode");
    }
    const encoded = simple ? null : utf8.encode(value);
    const { length } = encoded ?? value;
    if (length < 32) this.head(0xa0 + length);
    else this.sized(length, 0xd9, 0xda);
    const at = this.reserve(length);
    if (encoded) this.data.set(encoded, at);
    else
      for (let index = 0; index < length; index++) this.data[at + index] = value.charCodeAt(index);
  }

  bin(value: Uint8Array): void {
    this.sized(value.length, 0xc4, 0xc5);
    this.raw(value);
  }

  ext(code: number, data: Uint8Array): void {
    const fixed = FIXEXT_SIZES.indexOf(data.length);
    if (fixed >= 0) this.head(0xd4 + fixed);
    else this.sized(data.length, 0xc7, 0xc8);
    this.head(code);
    this.raw(data);
  }

  array(items: number): void {
    if (items < 16) this.head(0x90 + items);
    else this.sized(items, null, 0xdc);
  }

  map(pairs: number): void {
    if (pairs < 16) this.head(0x80 + pairs);
    else this.sized(pairs, null, 0xde);
  }

  raw(data: Uint8Array): void {
    const at = this.reserve(data.length);
    this.data.set(data, at);
  }

  /** Takes the first bytes of the 8-bit and 16-bit formats. The 32-bit one is always the next. */
  private sized(value: number, first8: number | null, first16: number): void {
    if (value < 0x100 && first8 !== null) this.head(first8, 1, value);
    else if (value < 0x10000) this.head(first16, 2, value);
    else this.head(first16 + 1, 4, value);
  }

  private head(first: number, width = 0, value = 0): void {
    const at = this.reserve(1 + width);
    this.data[at] = first;
    for (let index = 0; index < width; index++)
      this.data[at + width - index] = value >> (8 * index);
  }

  /** Returns where the bytes go. It may replace `data` and `view`. */
  private reserve(size: number): number {
    this.size += size;
    if (this.size > this.data.length) {
      const grown = new Uint8Array(Math.max(this.size, this.data.length * 2));
      grown.set(this.data);
      this.data = grown;
      this.view = new DataView(grown.buffer);
    }
    return this.size - size;
  }
}
