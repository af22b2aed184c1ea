/** A schema's terms: all that another version needs to know, to decide whether to play with it. */

import { zlibSync } from "fflate";

import { ProtocolError } from "../../errors.js";
import { concat } from "../../wire/bytes.js";
import { inflate } from "../compress.js";
import { Refusal } from "../msgpack/format.js";
import { dict, list, union } from "../shapes/containers.js";
import { record } from "../shapes/records.js";
import { int, none, str } from "../shapes/scalars.js";
import { decode, encode, type Shape } from "../shapes/shape.js";

const FORMAT = 1;
const MAX_PACKED = 60_000;
const MAX_UNPACKED = 512 << 10;
const ZLIB_HEADER = 2;

const LIMITS = { max_size: 1 << 25, capacity: 32_768, max_rate: Infinity };
export const LIMIT_NAMES = Object.keys(LIMITS) as (keyof typeof LIMITS)[];

/** The properties, such as "field text", of one described thing, such as "type Chat". */
export type Part = ReadonlyMap<string, string>;
export type Parts = ReadonlyMap<string, Part>;

export interface Terms {
  readonly name: string;
  readonly version: number;
  readonly oldest: number | null;
  readonly parts: Parts;
  /** For each type, its fields that have a default. */
  readonly optional: ReadonlyMap<string, readonly string[]>;
  /** The types that refuse a field that they do not know. */
  readonly closed: readonly string[];
}

export const PART: Shape<Part> = dict(str(), str());
export const PARTS: Shape<Parts> = dict(str(), PART);

const TERMS = record({
  name: "Terms",
  bare: true,
  fields: () => [
    { name: "name", shape: str() },
    { name: "version", shape: int({ ge: 0 }) },
    { name: "oldest", shape: union(int({ ge: 0 }), none) },
    { name: "parts", shape: PARTS },
    { name: "optional", shape: dict(str(), list(str())) },
    { name: "closed", shape: list(str()) },
  ],
});

export function packTerms(terms: Terms): Uint8Array {
  return concat(Uint8Array.of(FORMAT), zlibSync(encode(TERMS, terms), { level: 9 }));
}

/** Null if `packed`, which may be anything, cannot be read. */
export function unpackTerms(packed: Uint8Array): Terms | null {
  if (packed.length > MAX_PACKED || packed[0] !== FORMAT) return null;
  try {
    // The packets were authenticated, so zlib's checksum has nothing to add.
    const terms = decode(TERMS, inflate(packed.subarray(1 + ZLIB_HEADER), MAX_UNPACKED));
    return { ...(terms as unknown as Terms), version: Number(terms.version) };
  } catch (error) {
    if (error instanceof Refusal || error instanceof ProtocolError) return null;
    throw error;
  }
}

/** Whether the type may be sent by itself, and is not only nested in others. */
export const isMessage = (part: Part | undefined): boolean => part?.has("sender") ?? false;

/** The part's `max_size`, `max_rate` or `capacity`, if it has a usable one. */
export function limitOf(part: Part | undefined, name: keyof typeof LIMITS): number | undefined {
  const value = Number(part?.get(name));
  const usable = value > 0 && value <= LIMITS[name];
  return usable && (name === "max_rate" || Number.isInteger(value)) ? value : undefined;
}
