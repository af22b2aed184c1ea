/** A tickwire client for browsers and Node. */

export type { Event, IncomingCall } from "./client/events.js";
export type { Delivery, Key, Schema, SchemaTypes } from "./codec.js";
export {
  ConfigError,
  ConnectError,
  InvalidMessage,
  MessageTooLarge,
  NotConnected,
  QueueFull,
  RequestError,
  SendError,
  TickwireError,
  UnknownMessage,
  UsageError,
  WrongChannel,
} from "./errors.js";
export type { Reason } from "./reasons.js";
export type { Via } from "./tunnels/tunnel.js";
export * as define from "./schema/define.js";
export type { GameSchema } from "./schema/schema.js";
export { Ext } from "./schema/shapes/extensions.js";
export type { NdArray } from "./schema/shapes/ndarray.js";
export type { Plain } from "./schema/shapes/plain.js";
export type { Client } from "./client/client.js";
export { connect, type ConnectOptions } from "./client/connect.js";
export type { SendOptions, SequencedOptions } from "./client/outbox.js";
export type { Config, RetryPolicy } from "./settings.js";
export type { Stats } from "./stats.js";
export { type EntityType, Replica, type ReplicaOptions } from "./sync/replica.js";
