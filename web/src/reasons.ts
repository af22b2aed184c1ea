/** Why a connection ended or never began, and how to say so to a player. */

/** In the order of their numbers on the wire. */
export const SENTENCES = {
  CLOSED: "The connection was closed.",
  CLOSED_BY_PEER: "The other side closed the connection.",
  KICKED: "The player was removed from the game.",
  TIMEOUT: "The connection was lost: the other side stopped answering.",
  MAX_RETRIES: "The connection was lost: messages are no longer getting through.",
  TOO_SLOW: "The connection could not keep up with the game.",
  RESET: "The server restarted. Connect again.",
  PROTOCOL_ERROR: "One side sent something that the other could not understand.",
  UNREACHABLE: "The server did not answer. Check the address, and that it is running.",
  UNTRUSTED: "This is not the server that the invite was made for. Ask for a new invite.",
  REJECTED: "The server did not let the player in.",
  FULL: "The game is full. Try again later.",
  SCHEMA_MISMATCH: "The two sides run different versions of the game.",
  VERSION_MISMATCH: "The two sides run incompatible versions. Update the game.",
  NOT_FOUND: "No game has this code. Check it, or ask for a new one.",
  REPLACED: "The player has joined again from somewhere else.",
} as const;

/** The names of Python's `tickwire.Reason`. Later versions may add more. */
export type Reason = keyof typeof SENTENCES;

export const REASONS = Object.keys(SENTENCES) as readonly Reason[];

export interface CloseReason {
  readonly reason: Reason;
  /** For the player. If it is absent or empty, the reason's own sentence is used. */
  readonly detail?: string;
  readonly code?: number | bigint;
  /** For `SCHEMA_MISMATCH`, the version of the other end's schema. */
  readonly version?: number | null;
}

// All control and format characters but the two joiners, which Persian text and emoji need.
const UNPRINTABLE = /(?!\u200c|\u200d)[\p{C}\p{Zl}\p{Zp}]/gu;

/** Escape whatever in the other end's text could steer a terminal or forge a line of a log. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (char) => `\\u{${(char.codePointAt(0) ?? 0).toString(16)}}`);
}
