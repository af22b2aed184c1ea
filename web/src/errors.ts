/** Every error that the library throws. */

import { type CloseReason, type Reason, SENTENCES } from "./reasons.js";

/** The base of all of tickwire's errors. */
export class TickwireError extends Error {
  override name = "TickwireError";
}

/** An option, schema or invite cannot work. The text says which, and why. */
export class ConfigError extends TickwireError {
  override name = "ConfigError";
}

/** A connection could not be made. */
export class ConnectError extends TickwireError {
  override name = "ConnectError";
  /** Why, for the program. */
  readonly reason: Reason;
  /** Why, for the player. */
  readonly detail: string;
  /** What the server's `Reject` carried, otherwise 0. A bigint only if a number cannot hold it. */
  readonly code: number | bigint;
  /** For `SCHEMA_MISMATCH`, the version of the server's schema, if it is known. */
  readonly version: number | null;

  constructor(why: CloseReason) {
    const detail = why.detail || SENTENCES[why.reason];
    super(`${detail} (${why.reason})`);
    this.reason = why.reason;
    this.detail = detail;
    this.code = why.code ?? 0;
    this.version = why.version ?? null;
  }
}

/** A request has no reply: it was refused, it timed out, or the connection ended. */
export class RequestError extends TickwireError {
  override name = "RequestError";
}

/** A call was made where it cannot work, such as a second answer to one request. */
export class UsageError extends TickwireError {
  override name = "UsageError";
}

/** A send was refused. Nothing was queued, and the connection is as it was. */
export class SendError extends TickwireError {
  override name = "SendError";
}

/** The encoded message is `size` bytes, and at most `limit` may go. */
export class MessageTooLarge extends SendError {
  override name = "MessageTooLarge";

  constructor(
    readonly size: number,
    readonly limit: number,
    advice = "Split it up.",
  ) {
    super(`The message is ${size} bytes and the limit is ${limit}. ${advice}`);
  }
}

/** The channel, or the buffer behind it, has no room just now. */
export class QueueFull extends SendError {
  override name = "QueueFull";

  constructor(readonly channel: string) {
    super(
      `Channel '${channel}' has no room: the server or the path is not keeping up. ` +
        "Send it again later, or raise the channel's capacity or sendBuffer.",
    );
  }
}

/** The message's type is undeclared, or a client may not send it. */
export class UnknownMessage extends SendError {
  override name = "UnknownMessage";
}

/** The message holds a value that the server would refuse. The text names the type and field. */
export class InvalidMessage extends UnknownMessage {
  override name = "InvalidMessage";
}

/** No channel has the name, or its delivery is not the send method's. */
export class WrongChannel extends SendError {
  override name = "WrongChannel";
}

/** The game has closed this client. */
export class NotConnected extends SendError {
  override name = "NotConnected";
}

/** The other end broke the protocol. It never reaches the game: it ends the connection. */
export class ProtocolError extends Error {
  override name = "ProtocolError";
}
