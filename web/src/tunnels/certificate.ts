/**
 * The TLS certificate that a server and a page both derive from the server's fingerprint.
 *
 * Anyone can derive it, so it proves nothing: it only lets a browser open WebTransport to a server
 * that has no domain or authority. docs/tunnel-protocol.md gives the bytes.
 */

import { bytesToNumberBE, numberToBytesBE } from "@noble/curves/utils.js";
import { hmac } from "@noble/hashes/hmac.js";
import { sha256 } from "@noble/hashes/sha2.js";
import { concatBytes, hexToBytes, utf8ToBytes } from "@noble/hashes/utils.js";

import * as p256 from "./p256.js";

const WEEK = 7 * 86400;
const MARGIN = 3 * 86400; // for clocks that differ

// DER's tags, and the parts that never change.
const INTEGER = 0x02;
const BIT_STRING = 0x03;
const UTC_TIME = 0x17;
const GENERALIZED_TIME = 0x18;
const SEQUENCE = 0x30;
const VERSION_3 = "a003020102";
const ECDSA_WITH_SHA256 = "300a06082a8648ce3d040302";
const COMMON_NAME_TICKWIRE = "30133111300f06035504030c087469636b77697265";
const P256_KEY = "301306072a8648ce3d020106082a8648ce3d030107";
const NOT_AN_AUTHORITY = "a30d300b30090603551d1304023000";

/** The SHA-256 of last week's certificate, this week's and next week's. */
export function certificateHashes(fingerprint: string, unixTime: number): Uint8Array[] {
  const week = Math.floor(unixTime / WEEK);
  return [week - 1, week, week + 1].map((each) => sha256(certificate(fingerprint, each)));
}

export function privateKey(fingerprint: string): Uint8Array {
  const seed = bytesToNumberBE(derive(fingerprint, "webtransport key"));
  return numberToBytesBE((seed % (p256.ORDER - 1n)) + 1n, 32);
}

export function certificate(fingerprint: string, week: number): Uint8Array {
  const key = privateKey(fingerprint);
  const signed = der(
    SEQUENCE,
    VERSION_3,
    der(INTEGER, "01", derive(fingerprint, `webtransport serial ${week}`).subarray(0, 15)),
    ECDSA_WITH_SHA256,
    COMMON_NAME_TICKWIRE,
    der(SEQUENCE, time(week * WEEK - MARGIN), time((week + 1) * WEEK + MARGIN)),
    COMMON_NAME_TICKWIRE,
    der(SEQUENCE, P256_KEY, der(BIT_STRING, "00", p256.publicKey(key))),
    NOT_AN_AUTHORITY,
  );
  const signature = der(SEQUENCE, ...p256.sign(signed, key).map(integer));
  return der(SEQUENCE, signed, ECDSA_WITH_SHA256, der(BIT_STRING, "00", signature));
}

function derive(fingerprint: string, label: string): Uint8Array {
  return hmac(sha256, utf8ToBytes(fingerprint), utf8ToBytes(`tickwire ${label}`));
}

/** A year has two digits until 2050 (RFC 5280 section 4.1.2.5). */
function time(unixTime: number): Uint8Array {
  const date = new Date(unixTime * 1000);
  const text = date.toISOString().replace(/[-:T]|\.\d+/g, "");
  return date.getUTCFullYear() < 2050
    ? der(UTC_TIME, utf8ToBytes(text.slice(2)))
    : der(GENERALIZED_TIME, utf8ToBytes(text));
}

/** In the fewest bytes that leave the sign bit clear. */
function integer(value: bigint): Uint8Array {
  return der(INTEGER, numberToBytesBE(value, (value.toString(2).length >> 3) + 1));
}

/** One DER value. A part that is a string is in hex. */
function der(tag: number, ...parts: (Uint8Array | string)[]): Uint8Array {
  const body = concatBytes(
    ...parts.map((part) => (typeof part === "string" ? hexToBytes(part) : part)),
  );
  const size = body.length;
  const length =
    size < 0x80 ? [size] : size < 0x100 ? [0x81, size] : [0x82, size >> 8, size & 0xff];
  return concatBytes(Uint8Array.of(tag, ...length), body);
}
