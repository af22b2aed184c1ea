/** Reading and writing the protocol's integers and byte strings. */

import { ProtocolError } from "../errors.js";

export { equalBytes } from "@noble/ciphers/utils.js"; // in constant time
export { concatBytes as concat, utf8ToBytes as utf8 } from "@noble/hashes/utils.js";

export const EMPTY: Uint8Array = new Uint8Array(0);

/** A bigint as a number, if a number can hold it. So equal values are always `===`. */
export function narrow(value: bigint): number | bigint {
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

export function varintSize(value: number | bigint): number {
  return value < 2 ** 6 ? 1 : value < 2 ** 14 ? 2 : value < 2 ** 30 ? 4 : 8;
}

/** Joins fields. An integer becomes a varint (RFC 9000 section 16), and an array its bytes. */
export function pack(...fields: (number | bigint | ArrayLike<number>)[]): Uint8Array {
  let size = 0;
  for (const field of fields) size += typeof field === "object" ? field.length : varintSize(field);
  const bytes = new Uint8Array(size);
  let at = 0;
  for (const field of fields) {
    if (typeof field === "object") {
      bytes.set(field, at);
      at += field.length;
      continue;
    }
    const length = varintSize(field);
    if (length === 8) {
      new DataView(bytes.buffer).setBigUint64(at, BigInt(field) | (3n << 62n));
    } else {
      const marked = Number(field) | ((length >> 1) << (8 * length - 2));
      for (let i = 0; i < length; i++) bytes[at + i] = marked >> (8 * (length - 1 - i));
    }
    at += length;
  }
  return bytes;
}

/** Each method throws `ProtocolError` if the data is cut short. */
export class Reader {
  constructor(
    private readonly data: Uint8Array,
    private at = 0,
  ) {}

  get remaining(): number {
    return this.data.length - this.at;
  }

  byte(): number {
    const byte = this.data[this.at++];
    if (byte === undefined) throw cutShort();
    return byte;
  }

  /** A view, which keeps the whole packet in memory. Copy whatever is to be kept. */
  take(size: number): Uint8Array {
    if (size > this.remaining) throw cutShort();
    return this.data.subarray(this.at, (this.at += size));
  }

  rest(): Uint8Array {
    return this.take(this.remaining);
  }

  /** Rounded if it is above 2^53, which no size or count may reach. */
  varint(): number {
    const first = this.byte();
    let value = first & 0x3f;
    for (let more = (1 << (first >> 6)) - 1; more > 0; more--) value = value * 256 + this.byte();
    return value;
  }

  /** A varint that may use all of its 62 bits: a key or a receipt. */
  exactVarint(): number | bigint {
    const value = this.varint();
    if (Number.isSafeInteger(value)) return value;
    return BigInt.asUintN(62, view(this.data).getBigUint64(this.at - 8));
  }
}

export function view(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

function cutShort(): ProtocolError {
  return new ProtocolError("A frame is cut short.");
}
