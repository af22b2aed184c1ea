/** A message as the channels see it. */

import type { Key } from "../codec.js";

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
