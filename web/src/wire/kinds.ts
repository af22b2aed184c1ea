/** The numbers of docs/protocol.md. */

// Packets, by their first byte.
export const INIT = 4;
export const RESPONSE = 5;
export const FINISH = 6;
export const COOKIE = 7;
export const REFUSE = 8;
export const RESET = 9;
export const FINAL = 11;
export const DATA = 12;
// Added to DATA.
export const HAS_ACKS = 1;
export const URGENT = 2;

export const isProtected = (kind: number): boolean =>
  kind >= FINAL && kind <= DATA + HAS_ACKS + URGENT;

// Frames. Those up to PING are ack-eliciting.
export const MESSAGES = 1;
export const FRAGMENT = 2;
export const CREDIT = 3;
export const WANT = 4;
export const RECEIPTS = 5;
export const PING = 7;
export const CLOCK = 8;
export const PATH_CHALLENGE = 9;
export const PATH_RESPONSE = 10;
export const GOODBYE = 11;
export const PIECE = 12;

export const ID_SIZE = 6;
export const MAX_PACKET_SIZE = 9000;
