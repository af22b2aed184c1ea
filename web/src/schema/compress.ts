/** Python's `Compress` stage, and inflating within a limit. */

import { deflateSync, Inflate } from "fflate";

import type { Pipeline } from "../codec.js";
import { ProtocolError } from "../errors.js";
import { concat } from "../wire/bytes.js";

const STORED = 0;
const DEFLATED = 1;
const MIN_SIZE = 32;
const FAST_LEVEL_ABOVE = 64 << 10; // so that a large send does not stall a frame
const STAGE_ALLOWANCE = 1024; // what an earlier stage may have added to a message

// DEFLATE expands up to 1,032 times, so one step passes the limit by at most about 4 MiB.
const STEP = 4096;
// Twice the longest stored block. The inflater keeps, and copies, the input that it cannot use.
const MAX_BARREN = 128 << 10;

/** A pipeline of that many `Compress` stages. */
export function compress(stages = 1): Pipeline {
  return {
    outgoing(data) {
      for (let stage = 0; stage < stages; stage++) data = pack(data);
      return data;
    },
    incoming(data, limit) {
      for (let left = stages - 1; left >= 0; left--) {
        data = unpack(data, limit + left * STAGE_ALLOWANCE);
      }
      return data;
    },
  };
}

function pack(data: Uint8Array): Uint8Array {
  if (data.length >= MIN_SIZE) {
    const deflated = deflateSync(data, { level: data.length > FAST_LEVEL_ABOVE ? 1 : 6 });
    if (deflated.length < data.length) return concat(Uint8Array.of(DEFLATED), deflated);
  }
  return concat(Uint8Array.of(STORED), data);
}

function unpack(data: Uint8Array, limit: number): Uint8Array {
  if (data[0] === STORED) return data.subarray(1);
  if (data[0] !== DEFLATED) throw new ProtocolError("A message was not made by Compress.");
  return inflate(data.subarray(1), limit);
}

/** Takes raw DEFLATE. Throws `ProtocolError` if it is damaged, or holds over `limit` bytes. */
export function inflate(data: Uint8Array, limit: number): Uint8Array {
  const damaged = () => new ProtocolError("A compressed message is damaged.");
  if (data.length === 0) throw damaged();
  const parts: Uint8Array[] = [];
  let size = 0;
  let barren = 0; // input since the last output
  const inflater = new Inflate((part) => {
    parts.push(part);
    size += part.length;
    barren = part.length > 0 ? 0 : barren + STEP;
  });
  for (let at = 0; at < data.length; at += STEP) {
    try {
      inflater.push(data.subarray(at, at + STEP), at + STEP >= data.length);
    } catch {
      throw damaged();
    }
    if (barren > MAX_BARREN) throw damaged();
    if (size > limit) {
      throw new ProtocolError(`A compressed message inflates past its limit of ${limit} bytes.`);
    }
  }
  return concat(...parts);
}
