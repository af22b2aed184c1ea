/**
 * Reads MessagePack that anybody may have written.
 *
 * Invariant: a `Reader` exists only for bytes that are one whole value within the protocol's limits.
 * So no later read can run off the end, recurse too deeply, or trust a length that is a lie.
 */

import { narrow } from "../../wire/bytes.js";
import { type Family, type Int, MAX_DEPTH, Refusal, TOO_DEEP } from "./format.js";

const MAX_VALUES = 5_000_000;
const MAX_CONTAINERS = 1_000_000;
const CUT_SHORT = "It is cut short";
const SHORT_TEXT = 24; // up to here, a loop over ASCII is quicker than a call of TextDecoder

// For the first bytes from 0xc0 to 0xdf: the family, and the size of the number that follows.
// prettier-ignore
const FAMILIES: readonly (Family | undefined)[] = [
  "nil", undefined, "bool", "bool", "bin", "bin", "bin", "ext", "ext", "ext", "float", "float",
  "int", "int", "int", "int", "int", "int", "int", "int", "ext", "ext", "ext", "ext", "ext",
  "str", "str", "str", "array", "array", "map", "map",
];
// prettier-ignore
const WIDTHS: readonly number[] = [
  0, 0, 0, 0, 1, 2, 4, 1, 2, 4, 4, 8,
  1, 2, 4, 8, 1, 2, 4, 8, 0, 0, 0, 0, 0,
  1, 2, 4, 2, 4, 2, 4,
];

const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

export interface Readable<T> {
  read(reader: Reader): T;
}

export class Reader {
  offset = 0;
  private readonly view: DataView;
  private values = 0;
  private containers = 0;

  /** Throws `Refusal`, as every method does. */
  constructor(
    private readonly data: Uint8Array,
    private readonly extensions = true,
  ) {
    this.view = new DataView(data.buffer, data.byteOffset, data.length);
    this.skip();
    if (this.offset < data.length) throw new Refusal("It has bytes after its end");
    this.offset = 0;
  }

  /** The family of the next value, which stays unread. */
  peek(): Family {
    const first = this.data[this.offset];
    if (first === undefined) throw new Refusal(CUT_SHORT);
    if (first < 0x80 || first >= 0xe0) return "int";
    if (first < 0xc0) return first < 0x90 ? "map" : first < 0xa0 ? "array" : "str";
    const family = FAMILIES[first - 0xc0];
    if (!family) throw new Refusal("It holds the reserved byte 0xc1");
    return family;
  }

  /** Read a container's item. `step` names it, if it is refused. */
  item<T>(step: string | number, shape: Readable<T>): T {
    try {
      return shape.read(this);
    } catch (error) {
      throw Refusal.within(step, error);
    }
  }

  nil(): null {
    this.first("nil");
    return null;
  }

  bool(): boolean {
    return this.first("bool") === 0xc3;
  }

  int(): Int {
    const first = this.first("int");
    if (first < 0x80 || first >= 0xe0) return (first << 24) >> 24;
    const width = 1 << (first & 3);
    const signed = first >= 0xd0;
    if (width === 8) {
      const at = this.advance(8);
      return narrow(signed ? this.view.getBigInt64(at) : this.view.getBigUint64(at));
    }
    const spare = signed ? 32 - 8 * width : 0;
    return signed ? (this.unsigned(width) << spare) >> spare : this.unsigned(width);
  }

  /** An int counts as a float. */
  float(): number {
    if (this.peek() === "int") return Number(this.int());
    if (this.first("float") === 0xca) return this.view.getFloat32(this.advance(4));
    return this.view.getFloat64(this.advance(8));
  }

  str(): string {
    const start = this.advance(this.length("str"));
    if (this.offset - start <= SHORT_TEXT) {
      let text = "";
      let at = start;
      for (let byte; at < this.offset && (byte = this.view.getUint8(at)) < 0x80; at++) {
        text += String.fromCharCode(byte);
      }
      if (at === this.offset) return text;
    }
    try {
      return utf8.decode(this.data.subarray(start, this.offset));
    } catch {
      throw new Refusal("It holds a str that is not UTF-8");
    }
  }

  bin(): Uint8Array {
    return this.copyFrom(this.advance(this.length("bin")));
  }

  ext(): { code: number; data: Uint8Array } {
    const length = this.length("ext");
    const code = this.view.getInt8(this.advance(1));
    return { code, data: this.copyFrom(this.advance(length)) };
  }

  /** The next value, undecoded. */
  raw(): Uint8Array {
    const start = this.offset;
    this.skip();
    return this.copyFrom(start);
  }

  /** Read a header: the number of items, pairs or bytes that follow it. */
  length(family: "array" | "map" | "str" | "bin" | "ext"): number {
    const first = this.first(family);
    if (first < 0xc0) return first & (family === "str" ? 31 : 15);
    const width = WIDTHS[first - 0xc0];
    return width ? this.unsigned(width) : 1 << (first - 0xd4);
  }

  /** Pass over the next value, and check it against the limits. */
  skip(depth = 0): void {
    if (depth === 0) this.values = this.containers = 0;
    const family = this.peek();
    if (family === "array" || family === "map") {
      let count = this.length(family) * (family === "map" ? 2 : 1);
      if (depth === MAX_DEPTH) throw new Refusal(TOO_DEEP);
      if (count > this.data.length - this.offset) throw new Refusal(CUT_SHORT);
      if ((this.values += count) > MAX_VALUES || ++this.containers > MAX_CONTAINERS) {
        throw new Refusal("It holds over 5,000,000 values, or 1,000,000 arrays and maps");
      }
      while (count-- > 0) this.skip(depth + 1);
    } else if (family === "str" || family === "bin") {
      this.advance(this.length(family));
    } else if (family === "ext") {
      if (!this.extensions) throw new Refusal("It holds an extension type");
      this.advance(this.length(family) + 1);
    } else {
      const first = this.first(family);
      if (first >= 0xc0 && first < 0xe0) this.advance(WIDTHS[first - 0xc0] ?? 0);
    }
  }

  private first(expected: Family): number {
    const family = this.peek();
    if (family !== expected) throw new Refusal(`Expected \`${expected}\`, got \`${family}\``);
    return this.view.getUint8(this.offset++);
  }

  /** Returns the offset from before. */
  private advance(size: number): number {
    if (size > this.data.length - this.offset) throw new Refusal(CUT_SHORT);
    return (this.offset += size) - size;
  }

  private unsigned(width: number): number {
    const at = this.advance(width);
    if (width === 1) return this.view.getUint8(at);
    return width === 2 ? this.view.getUint16(at) : this.view.getUint32(at);
  }

  /** A copy, so that a small field does not keep a large message alive. */
  private copyFrom(start: number): Uint8Array {
    return new Uint8Array(this.data.subarray(start, this.offset));
  }
}
