/** A server's outline, which serves only to explain a mismatch. */

import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex } from "@noble/hashes/utils.js";

import { Refusal } from "../msgpack/format.js";
import { dict, union } from "../shapes/containers.js";
import { record } from "../shapes/records.js";
import { bytes, int, none, oneOf, str } from "../shapes/scalars.js";
import { decode, encode } from "../shapes/shape.js";
import { clip, compareParts, keysOfBoth, onlyAt, summarise, THEM, US } from "./findings.js";
import { PART, type Part, PARTS, type Parts, type Terms } from "./terms.js";

const MAX_OUTLINE = 60_000;
const DIGEST_SIZE = 6;

export interface Outline {
  /** Empty if the server has no schema. */
  readonly name: string;
  readonly version: number;
  /** Null if they are too long to send. Then `digests` stands in, unless that is too long too. */
  readonly parts: Parts | null;
  readonly digests: ReadonlyMap<string, Uint8Array>;
}

const OUTLINE = record({
  name: "Outline",
  bare: true,
  arrayLike: true,
  fields: () => [
    { name: "format", shape: oneOf([1]) },
    { name: "name", shape: str() },
    { name: "version", shape: int() },
    { name: "parts", shape: union(PARTS, none) },
    { name: "digests", shape: dict(str(), bytes()) },
  ],
});

/** Null if `data`, which may be anything, cannot be read. */
export function readOutline(data: Uint8Array): Outline | null {
  if (data.length > MAX_OUTLINE) return null;
  try {
    const outline = decode(OUTLINE, data);
    return { ...(outline as unknown as Outline), version: Number(outline.version) };
  } catch (error) {
    if (error instanceof Refusal) return null;
    throw error;
  }
}

export function differences(ours: Terms, theirs: Outline | null): string {
  const text = `The schemas differ: ${describe(ours)} ${US}, ${describe(theirs)} ${THEM}.`;
  return ours.name && theirs?.name ? summarise(text, [...compare(ours.parts, theirs)]) : text;
}

function describe(schema: Terms | Outline | null): string {
  if (!schema) return "a schema that cannot be read";
  return schema.name ? `'${clip(schema.name)}' version ${schema.version}` : "no schema";
}

function* compare(ours: Parts, { parts, digests }: Outline): Generator<string> {
  if (!parts && digests.size === 0) {
    yield "they are too large to compare in detail";
    return;
  }
  for (const label of keysOfBoth(ours, parts ?? digests)) {
    const here = ours.get(label);
    const there = (parts ?? digests).get(label);
    if (!here || !there) yield onlyAt(clip(label), here !== undefined);
    else if (!(there instanceof Uint8Array)) yield* compareParts(label, here, there);
    else if (bytesToHex(digestOf(here)) !== bytesToHex(there)) yield `${clip(label)} differs`;
  }
}

/** The generator has sorted the part's keys, as the digest needs. */
const digestOf = (part: Part): Uint8Array => sha256(encode(PART, part)).subarray(0, DIGEST_SIZE);
