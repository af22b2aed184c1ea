/** MessagePack's extension types, of which Python knows one: the timestamp. */

import { Refusal } from "../msgpack/format.js";
import type { Reader } from "../msgpack/reader.js";
import type { Writer } from "../msgpack/writer.js";
import { expected, isBytes, shape, type Shape } from "./shape.js";

const TIMESTAMP = -1;
const FIRST_SECOND = -62_135_596_800; // of the year 1
const LAST_SECOND = 253_402_300_799; // of the year 9999

/** Python's `msgspec.msgpack.Ext`. */
export class Ext {
  constructor(
    readonly code: number,
    readonly data: Uint8Array,
  ) {}
}

export const isDate = (value: unknown): value is Date => value instanceof Date;

export const ext: Shape<Ext> = shape(
  "an Ext",
  ["ext"],
  (value) => value instanceof Ext,
  (reader) => {
    const value = readExtension(reader);
    if (isDate(value)) throw expected("an Ext", value);
    return value;
  },
  writeExtension,
);

export function readExtension(reader: Reader): Date | Ext {
  const { code, data } = reader.ext();
  if (code !== TIMESTAMP) return new Ext(code, data);
  const view = new DataView(data.buffer);
  let seconds = NaN;
  let nanoseconds = 0;
  if (data.length === 4) {
    seconds = view.getUint32(0);
  } else if (data.length === 8) {
    nanoseconds = view.getUint32(0) >>> 2;
    seconds = (view.getUint32(0) & 3) * 2 ** 32 + view.getUint32(4);
  } else if (data.length === 12) {
    nanoseconds = view.getUint32(0);
    seconds = Number(view.getBigInt64(4));
  }
  if (nanoseconds >= 1e9) throw new Refusal("A timestamp has too many nanoseconds");
  return new Date(checkSeconds(seconds) * 1000 + Math.floor(nanoseconds / 1e6));
}

export function writeExtension(writer: Writer, value: Date | Ext): void {
  if (isDate(value)) {
    writer.ext(TIMESTAMP, timestamp(value));
    return;
  }
  if (writer.hashed) throw new Refusal("An Ext cannot be a key, or a member of a set");
  const { code, data } = value;
  const isByte = Number.isInteger(code) && code >= -128 && code <= 127;
  if (!isByte || code === TIMESTAMP || !isBytes(data)) {
    throw new Refusal("An Ext needs a code from -128 to 127, other than -1, and a Uint8Array");
  }
  writer.ext(code, data);
}

/** The shortest of the three formats that holds it. */
function timestamp(date: Date): Uint8Array {
  const seconds = checkSeconds(Math.floor(date.getTime() / 1000));
  const nanoseconds = (date.getTime() - seconds * 1000) * 1e6;
  const data = new Uint8Array(12);
  const view = new DataView(data.buffer);
  view.setBigInt64(4, BigInt(seconds));
  if (seconds < 0 || seconds >= 2 ** 34) {
    view.setUint32(0, nanoseconds);
    return data;
  }
  view.setUint32(4, view.getUint32(4) + nanoseconds * 4);
  return data.subarray(view.getUint32(4) ? 4 : 8);
}

function checkSeconds(seconds: number): number {
  if (seconds >= FIRST_SECOND && seconds <= LAST_SECOND) return seconds;
  throw new Refusal("Expected a valid date in the years 1 to 9999");
}
