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
