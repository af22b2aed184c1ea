/** What one of tickwire's own layers, such as `Replica`, may do with a client. */

import type { Message } from "../channels/message.js";
import type { Codec, Schema, SchemaTypes } from "../codec.js";
import type { Runtime } from "../runtime.js";
import type { Event } from "./events.js";

/** The key of `Client`'s `LayerAccess`. The package does not export it. */
export const LAYER = Symbol("layer");

/**
 * Runs inside `poll`, and adds to its events. It must pass each message to `consumed`, now or
 * later. If it throws `ProtocolError`, the connection ends.
 */
export type Reader<T extends SchemaTypes> = (message: Message, events: Event<T>[]) => void;

export interface LayerAccess<T extends SchemaTypes = SchemaTypes> {
  readonly schema: Schema<T>;
  /** What the two ends have agreed on. */
  readonly codec: Codec<T>;
  readonly runtime: Runtime;
  /** False once either end has begun to close. */
  readonly open: boolean;
  /** The lower of the two ends' limits. */
  readonly maxMessageSize: number;
  readonly receiveBuffer: number;
  /**
   * Give `reader` a private channel's messages, and the reliable ones that came early. Returns false
   * if the channel has a reader already.
   */
  claim(channel: string, reader: Reader<T>): boolean;
  /** Until this is called, the message counts against the receive buffer. */
  consumed(message: Message): void;
  /** Decode an ordinary message within its type's limits. Throws `ProtocolError`. */
  decode(message: Message): T["incoming"];
  /** Queue bytes. False if there is no room, no connection or no such channel at the server. */
  send(channel: string, data: Uint8Array): boolean;
  queued(channel: string): number;
}
