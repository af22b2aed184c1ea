/** What a generated file says about its schema. Every later release must read format 1. */

import type { ChannelSpec } from "../codec.js";
import type { RecordShape } from "./shapes/records.js";

export const FORMAT = 1;

/** Python's `MessageType`. */
export interface MessageSpec {
  readonly shape: RecordShape;
  readonly channel?: string;
  readonly maxSize?: number;
  readonly maxRate?: number;
  /** Absent if either may send it. */
  readonly sender?: "server" | "client";
  /** The name of a field. */
  readonly key?: string;
}

/** What a `Replica` needs. Each field of an entity type has a `column`. */
export interface SyncSpec {
  readonly entities: readonly RecordShape[];
  readonly input: RecordShape | null;
  readonly tickRate: number;
}

export interface SchemaSpec {
  readonly format: number;
  /** Empty for no schema. */
  readonly name: string;
  readonly version: number;
  readonly oldest: number | null;
  readonly fingerprint: string;
  readonly rawBytes: boolean;
  /** Those after the built-in ones, in the order of their lanes. */
  readonly channels: readonly ChannelSpec[];
  /** In the order of their kinds. */
  readonly messages: readonly MessageSpec[];
  /** Absent if it has neither entities nor an input. */
  readonly sync?: SyncSpec;
  /** These three are as in `Terms`. */
  readonly parts: Readonly<Record<string, Readonly<Record<string, string>>>>;
  readonly optional: Readonly<Record<string, readonly string[]>>;
  readonly closed: readonly string[];
}
