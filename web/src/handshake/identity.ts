/** Ed25519 identities: their fingerprints, and proofs of holding one. */

import * as ed25519 from "@noble/ed25519";
import { sha256, sha512 } from "@noble/hashes/sha2.js";
import { hexToBytes } from "@noble/hashes/utils.js";

import { concat, utf8 } from "../wire/bytes.js";

export const PROOF_SIZE = 96;
export const STATIC_KEY_CONTEXT = "tickwire noise static key\0";

const PUBLIC_KEY_SIZE = 32;
const SPKI_PREFIX = "302a300506032b6570032100";

ed25519.hashes.sha512 = sha512; // its own is in `crypto.subtle`, which a plain http page lacks

/** RFC 4648, in lower case and without padding. */
function base32(data: Uint8Array): string {
  const bits = Array.from(data, (byte) => byte.toString(2).padStart(8, "0")).join("");
  return bits.replace(/.{1,5}/g, (digit) =>
    "abcdefghijklmnopqrstuvwxyz234567".charAt(parseInt(digit.padEnd(5, "0"), 2)),
  );
}

export function fingerprintOf(publicKey: Uint8Array): string {
  return base32(sha256(concat(hexToBytes(SPKI_PREFIX), publicKey)));
}

/** The public half of `secret`, and its signature of `context` and `subject`. */
export function prove(secret: Uint8Array, context: string, subject: Uint8Array): Uint8Array {
  return concat(ed25519.getPublicKey(secret), ed25519.sign(concat(utf8(context), subject), secret));
}

/** The fingerprint of the identity that has signed a Noise static key, or null if none has. */
export function checkProof(proof: Uint8Array, staticKey: Uint8Array): string | null {
  if (proof.length !== PROOF_SIZE) return null;
  const publicKey = proof.subarray(0, PUBLIC_KEY_SIZE);
  const signed = concat(utf8(STATIC_KEY_CONTEXT), staticKey);
  const valid = ed25519.verify(proof.subarray(PUBLIC_KEY_SIZE), signed, publicKey, {
    zip215: false,
  });
  return valid ? fingerprintOf(publicKey) : null;
}
