/** Why a connection ended or never began, and how to say so to a player. */

/** In the order of their numbers on the wire. Python has the same sentences. */
export const SENTENCES = {
  CLOSED: "The connection was closed.",
  CLOSED_BY_PEER: "The other side closed the connection.",
  KICKED: "The player was removed from the game.",
  TIMEOUT:
    "The connection was lost: the other side stopped answering. Check your network, and try " +
    "again.",
  MAX_RETRIES:
    "The connection was lost: messages are no longer getting through. Check your network, and " +
    "try again.",
  TOO_SLOW:
    "The connection could not keep up with the game. Stop any downloads or busy programs, and " +
    "try again.",
  RESET: "The server restarted, or gave up on this connection. Connect again.",
  PROTOCOL_ERROR:
    "An error in the game ended the connection. Try again, and report it if it keeps happening.",
  UNREACHABLE:
    "The server did not answer. It may be offline, or a firewall may be blocking the game. " +
    "Check the address and your connection, or try another network.",
  UNTRUSTED:
    "The server that answered is not the one that the game expected. If you were given an " +
    "invite, ask for a new one.",
  REJECTED: "You were not let into the game. Try again, or ask whoever runs it.",
  FULL: "The game is full. Try again later.",
  SCHEMA_MISMATCH:
    "The two sides run different games, or different versions of the game, so one must update " +
    "or switch.",
  VERSION_MISMATCH:
    "The two sides run versions that do not work together. Update the game, or wait for the " +
    "other side to be updated.",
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

/** A `detail` that tells the player what happened, and then the developer why. */
export function withCause(sentence: string, cause: string): string {
  return `${sentence} Details: ${cause}`;
}

/** A `PROTOCOL_ERROR`. `cause` is a sentence for the developer. */
export function forFault(cause: string): CloseReason {
  return { reason: "PROTOCOL_ERROR", detail: withCause(SENTENCES.PROTOCOL_ERROR, cause) };
}

export const NOT_LET_IN: CloseReason = {
  reason: "TIMEOUT",
  detail: "The game was found, but did not let you in before time ran out. Try again.",
};

// All control and format characters but the two joiners, which Persian text and emoji need.
const UNPRINTABLE = /(?!\u200c|\u200d)[\p{C}\p{Zl}\p{Zp}]/gu;

/** Escape whatever in the other end's text could steer a terminal or forge a line of a log. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (char) => `\\u{${(char.codePointAt(0) ?? 0).toString(16)}}`);
}
