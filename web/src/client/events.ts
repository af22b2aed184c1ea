/** What `poll` returns. `kind` tells them apart, and later versions may add more kinds. */

import type { SchemaTypes } from "../codec.js";
import type { Reason } from "../reasons.js";

/** A request of the server's. Answer it once, now or later. */
export interface IncomingCall<T extends SchemaTypes = SchemaTypes> {
  /** Throws a `SendError` as `sendReliable` does, or `UsageError` if it is answered already. */
  reply(message: T["outgoing"]): void;
  /** Refuse. The server's `Call.result()` raises a `RequestError` with this text. */
  fail(detail?: string): void;
}

export type Event<T extends SchemaTypes = SchemaTypes> =
  /** A message. `type` names its class, and narrows `message`. */
  | ({ readonly kind: "received"; readonly channel: string } & T["incoming"])
  /** The server has asked something. */
  | ({ readonly kind: "requested"; readonly call: IncomingCall<T> } & T["incoming"])
  /** The server's `poll` has returned the message that was sent with `receipt`. */
  | { readonly kind: "delivered"; readonly receipt: unknown }
  /** The message that was sent with `receipt` was lost or dropped, or its fate is unknown. */
  | { readonly kind: "unconfirmed"; readonly receipt: unknown }
  /** Nothing has come for `interruptAfter` seconds. The connection lives. */
  | { readonly kind: "interrupted" }
  | { readonly kind: "resumed" }
  /** The last event. `detail` is a sentence for the player, or the server's text. */
  | { readonly kind: "disconnected"; readonly reason: Reason; readonly detail: string }
  /** These three come only if the client has a `Replica`. */
  | ({ readonly kind: "spawned"; readonly id: number } & T["entity"])
  | ({ readonly kind: "despawned"; readonly id: number } & T["entity"])
  | { readonly kind: "synced"; readonly tick: number };
