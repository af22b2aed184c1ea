/** What a server's client and the rendezvous say to each other, as in docs/p2p-protocol.md. */

import { ProtocolError } from "../errors.js";
import * as $ from "../schema/define.js";
import { decode, encode, Refusal } from "../schema/index.js";
import { concat } from "../wire/bytes.js";

const VERSION = 1;
const MAX_NODES = 8;
export const TOKEN_SIZE = 6;

export type Address = [host: string, port: number];

export interface SealedRecord {
  /** The server's fingerprint is the only key. */
  readonly record: { readonly code: string; readonly keys: [string] };
}

export type FromRendezvous =
  | { $type: "Registered"; token: Uint8Array; nodes: Address[]; sealed: SealedRecord }
  | { $type: "Redirect"; node: Address }
  | { $type: "Throttled"; rate: number; shared: boolean };

function array(name: string, tag: number | null, fields: Record<string, $.Shape>): $.RecordShape {
  return $.record({
    name,
    arrayLike: true,
    tag: tag === null ? undefined : ["tag", tag],
    fields: () => Object.entries(fields).map(([name, shape]) => ({ name, shape })),
  });
}

const NUMBER = $.int({ ge: 0, le: 2 ** 48 });
const ADDRESS = $.tuple($.str({ maxLength: 255 }), $.int({ ge: 1, le: 65_535 }));
const SEALED = array("SealedRecord", 1, {
  record: array("SessionRecord", null, {
    code: $.str(),
    size: NUMBER,
    term: NUMBER,
    serial: NUMBER,
    keys: $.tuple($.str({ pattern: ["a fingerprint", "^[a-z2-7]{52}$"] })),
  }),
  seal: $.bytes({ maxLength: 32 }),
});
const ENTER_SERVER = array("EnterServer", 11, { code: $.str(), sealed: $.union(SEALED, $.none) });
const FROM_RENDEZVOUS = $.tagged(
  array("Registered", 4, {
    token: $.bytes({ minLength: TOKEN_SIZE, maxLength: TOKEN_SIZE }),
    publicAddress: ADDRESS,
    nodes: $.list(ADDRESS, { maxLength: MAX_NODES }),
    sealed: SEALED,
  }),
  array("Redirect", 5, { node: ADDRESS }),
  array("Throttled", 9, { rate: NUMBER, shared: $.bool }),
);

/** The body of the greeting. */
export function enterServer(code: string, sealed: SealedRecord | null): Uint8Array {
  return concat(Uint8Array.of(VERSION), encode(ENTER_SERVER, { code, sealed }));
}

/** Throws `ProtocolError`. */
export function readFromRendezvous(data: Uint8Array): FromRendezvous {
  try {
    return decode(FROM_RENDEZVOUS, data) as FromRendezvous;
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    throw new ProtocolError(`The rendezvous's message is invalid: ${error.explanation}.`);
  }
}
