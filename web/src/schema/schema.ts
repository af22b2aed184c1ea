/** A game's schema, as the generated file makes it. */

import type { Codec, Schema, SchemaTypes } from "../codec.js";
import { ConfigError } from "../errors.js";
import { SchemaCodec } from "./codec.js";
import type { Plain, PlainInput } from "./shapes/plain.js";
import { FORMAT, type SchemaSpec, type SyncSpec } from "./spec.js";
import { negotiate } from "./versions/negotiation.js";
import type { Terms } from "./versions/terms.js";

export interface GameSchema<T extends SchemaTypes = SchemaTypes> extends Schema<T> {
  readonly name: string;
  readonly version: number;
  readonly sync: SyncSpec | undefined;
}

export function schema<T extends SchemaTypes>(spec: SchemaSpec): GameSchema<T> {
  if (spec.format !== FORMAT) {
    throw new ConfigError(
      `The generated schema is in format ${spec.format}, and this tickwire reads format ` +
        `${FORMAT}. Upgrade it.`,
    );
  }
  const { name, version, oldest, fingerprint, sync, closed } = spec;
  const toMap = <V>(object: Readonly<Record<string, V>>) => new Map(Object.entries(object));
  const parts = new Map(Object.entries(spec.parts).map(([label, part]) => [label, toMap(part)]));
  const ours: Terms = { name, version, oldest, parts, optional: toMap(spec.optional), closed };
  const codecWith = (theirs: Terms): Codec<T> => new SchemaCodec(spec, theirs);
  return {
    name,
    version,
    fingerprint,
    sync,
    offer: name ? [version, oldest] : null,
    codec: codecWith(ours),
    negotiate: (outline, terms) => negotiate(ours, outline, terms, codecWith),
  };
}

/** The types of a connection that has no schema. */
export interface PlainTypes {
  incoming: { type: "bytes"; message: Uint8Array } | { type: "plain"; message: Plain };
  outgoing: PlainInput;
  entity: never;
  input: never;
}

export const NO_SCHEMA: GameSchema<PlainTypes> = schema({
  format: FORMAT,
  name: "",
  version: 0,
  oldest: null,
  fingerprint: "cn5zadtf6bbneuraztzpgwj3jauyzwin",
  rawBytes: true,
  channels: [],
  messages: [],
  parts: {},
  optional: {},
  closed: [],
});
