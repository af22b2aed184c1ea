/** What a client needs of a schema. `schema/` provides it, and generated code builds on that. */

import type { CloseReason } from "./reasons.js";

/** In the order of the built-in channels, which have these names. */
export const DELIVERIES = [
  "reliable",
  "reliable_unordered",
  "reliable_sequenced",
  "unreliable",
  "unreliable_sequenced",
] as const;
export type Delivery = (typeof DELIVERIES)[number];

/** A sequencing key, from 0 to 2^62 - 1. A bigint only if a number cannot hold it. */
export type Key = number | bigint;

/** The stages of a channel that change the wire. */
export interface Pipeline {
  outgoing(data: Uint8Array): Uint8Array;
  /** Throws `ProtocolError` if the data is bad, or would grow past `limit` bytes. */
  incoming(data: Uint8Array, limit: number): Uint8Array;
}

/** Python's `Channel`. What is absent takes the same default as there. */
export interface ChannelSpec {
  readonly name: string;
  readonly delivery: Delivery;
  readonly capacity: number;
  readonly overflow?: "fail" | "drop_oldest" | "drop_newest";
  readonly priority?: number;
  readonly maxAge?: number;
  readonly resendInterval?: number;
  readonly packetBudget?: number;
  readonly maxMessagesPerPacket?: number;
  readonly pipeline?: Pipeline;
  /** It belongs to one of tickwire's own layers, so a game can neither name it nor read it. */
  readonly private?: boolean;
}

/** A message on its way out, before its channel's pipeline. */
export interface Encoded {
  /** The name of its type, for errors. */
  readonly type: string;
  /** Its kind on this connection, or null if the server's version lacks the type. */
  readonly kind: number | null;
  readonly data: Uint8Array;
  /** The channel that the schema gives its type. */
  readonly channel?: string;
  /** The value of its type's key field. */
  readonly key?: Key;
  /** The `max_rate` that the server has for its type. */
  readonly maxRate?: number;
}

export interface Decoded {
  readonly type: string;
  readonly message: unknown;
}

/** A game's types, which exist only for the type checker. */
export interface SchemaTypes {
  /** A union of `{ type: "Name"; message: Name }`, over all that a server may send. */
  incoming: Decoded;
  /** A union of all that a client may send. */
  outgoing: unknown;
  /** A union of `{ type: "Name"; entity: Name }`, over the entity types. */
  entity: { readonly type: string; readonly entity: unknown };
  /** The command that `Replica.input` takes. */
  input: unknown;
}

/** A schema as one connection uses it: with mixed versions, only what both ends have. */
export interface Codec<T extends SchemaTypes = SchemaTypes> {
  /** The `version` of the server's schema. */
  readonly version: number;
  /** By lane: the five built-in channels, the declared ones, and then the private ones. */
  readonly channels: readonly ChannelSpec[];
  /** Whether both ends have the message type of this name. */
  accepts(type: string): boolean;
  /** Checks it as the server will. Throws `UnknownMessage`, `InvalidMessage` or `MessageTooLarge`. */
  encode(message: T["outgoing"]): Encoded;
  /** This end's limits on a kind that arrives. Throws `ProtocolError` if a server may not send it. */
  limits(kind: number): { readonly maxSize?: number; readonly maxRate?: number };
  /** Takes data that has passed the pipeline and `limits`. Throws `ProtocolError`. */
  decode(kind: number, data: Uint8Array): T["incoming"];
}

/** What a client does about a Welcome with id 0. */
export type Negotiation<T extends SchemaTypes = SchemaTypes> =
  /** Send `terms` as the second greeting, and use `codec` from now on. */
  | { readonly codec: Codec<T>; readonly terms: Uint8Array }
  /** Give up. If there are `terms`, send them first, so that the server can log why. */
  | { readonly refusal: CloseReason; readonly terms?: Uint8Array };

export interface Schema<T extends SchemaTypes = SchemaTypes> {
  readonly fingerprint: string;
  /** The Hello's offer: `[version, oldest]`, or null with no schema. */
  readonly offer: readonly [number, number | null] | null;
  /** For a server that has the same fingerprint. */
  readonly codec: Codec<T>;
  /** Takes the Welcome's `outline` and `terms`, either of which may be empty or hostile. */
  negotiate(outline: Uint8Array, terms: Uint8Array): Negotiation<T>;
}
