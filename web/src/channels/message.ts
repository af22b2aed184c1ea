/** A message as the channels see it. */

import type { Delivery, Key } from "../codec.js";
import { EMPTY, pack, type Reader } from "../wire/bytes.js";

export interface Message {
  readonly channel: number;
  readonly data: Uint8Array;
  /** `kind * 4 + role`. */
  readonly tag: number;
  readonly key: Key | null;
  /** The number by which its sender asks for a receipt, or 0. */
  readonly receipt: Key;
}

export const ORDINARY = 0;
export const REQUEST = 1;
export const REPLY = 2;
export const REFUSAL = 3;

export const tagOf = (kind: number, role: number): number => kind * 4 + role;
export const kindOf = (tag: number): number => Math.floor(tag / 4);
export const roleOf = (tag: number): number => tag % 4;

/** What a message costs in flow control and in a buffer, beyond its size. */
export const OVERHEAD = 64;
export const costOf = (message: Message): number => message.data.length + OVERHEAD;

export const MAX_UNRELIABLE = 65_536;
/** How far a pipeline may grow a message past a limit on its size. */
export const PIPELINE_SLACK = 1024;
/** How far a reliable lane's numbers may run ahead of the lowest that has not arrived. */
export const MAX_SPAN = 65_536;
/** A larger unordered message goes on its channel's second lane, whose number is this much more. */
export const SMALL_SIZE = 4096;
export const BULK_LANES = 128;
export const CONTROL_LANE = 255;

export const isReliable = (delivery: Delivery): boolean => delivery.startsWith("reliable");
export const isSequenced = (delivery: Delivery): boolean => delivery.endsWith("sequenced");

const HAS_KEY = 1;
const HAS_RECEIPT = 2;

export function writeHeader({ data, tag, key, receipt }: Message): Uint8Array {
  const flags = tag * 4 + (key === null ? 0 : HAS_KEY) + (receipt ? HAS_RECEIPT : 0);
  return pack(data.length, flags, key ?? EMPTY, receipt || EMPTY);
}

export type Header = Pick<Message, "tag" | "key" | "receipt"> & { readonly size: number };

export function readHeader(reader: Reader): Header {
  const size = reader.varint();
  const flags = reader.varint();
  const key = (flags % 4) & HAS_KEY ? reader.exactVarint() : null;
  const receipt = (flags % 4) & HAS_RECEIPT ? reader.exactVarint() : 0;
  return { size, tag: Math.floor(flags / 4), key, receipt };
}
