/** The GOODBYE frame, and the short texts that it and a refusal carry. */

import { type CloseReason, printable, type Reason, REASONS } from "../reasons.js";
import { narrow, pack, type Reader, utf8, view } from "./bytes.js";
import { GOODBYE } from "./kinds.js";

const MAX_TEXT = 512;
const CODE_SIZE = 8;
// Only this end can know of these, so from the other end they mean an ordinary close.
const LOCAL_REASONS: readonly Reason[] = ["CLOSED", "RESET", "UNREACHABLE", "UNTRUSTED"];

export function writeText(text: string): Uint8Array {
  return utf8(text).subarray(0, MAX_TEXT);
}

export function readText(data: Uint8Array): string {
  // With `stream`, a character that the limit has cut in two is left out.
  return printable(new TextDecoder().decode(data.subarray(0, MAX_TEXT), { stream: true }));
}

export function writeGoodbye(why: CloseReason): Uint8Array {
  const text = writeText(why.detail ?? "");
  return pack([GOODBYE, REASONS.indexOf(why.reason)], new Uint8Array(CODE_SIZE), text.length, text);
}

export function readGoodbye(reader: Reader): CloseReason {
  const named = REASONS[reader.byte()];
  const reason = named === undefined || LOCAL_REASONS.includes(named) ? "CLOSED_BY_PEER" : named;
  const code = narrow(view(reader.take(CODE_SIZE)).getBigInt64(0));
  return { reason, code, detail: readText(reader.take(reader.varint())) };
}
