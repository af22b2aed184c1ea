/** The initiator of `Noise_XX_25519_AESGCM_SHA256`. The names are the Noise specification's. */

import { gcm } from "@noble/ciphers/aes.js";
import { hmac } from "@noble/hashes/hmac.js";
import { sha256 } from "@noble/hashes/sha2.js";

import { concat, EMPTY, Reader, utf8 } from "../wire/bytes.js";
import { x25519 } from "./x25519.js";

const KEY_SIZE = 32;
const TAG_SIZE = 16;

function hkdf(chainingKey: Uint8Array, input: Uint8Array): [Uint8Array, Uint8Array] {
  const secret = hmac(sha256, chainingKey, input);
  const first = hmac(sha256, secret, Uint8Array.of(1));
  return [first, hmac(sha256, secret, Uint8Array.of(...first, 2))];
}

export class SymmetricState {
  hash: Uint8Array = utf8("Noise_XX_25519_AESGCM_SHA256".padEnd(KEY_SIZE, "\0"));
  private chainingKey = this.hash;
  private key = EMPTY;
  private nonce = 0;

  constructor(prologue: Uint8Array, initiatorEphemeral: Uint8Array) {
    for (const data of [prologue, initiatorEphemeral, EMPTY]) this.mixHash(data); // message 1
  }

  mixHash(data: Uint8Array): void {
    this.hash = sha256(concat(this.hash, data));
  }

  mixDh(secret: Uint8Array, remote: Uint8Array): void {
    [this.chainingKey, this.key] = hkdf(this.chainingKey, x25519.getSharedSecret(secret, remote));
    this.nonce = 0;
  }

  encrypt(plain: Uint8Array): Uint8Array {
    const sealed = this.nextCipher().encrypt(plain);
    this.mixHash(sealed);
    return sealed;
  }

  decrypt(sealed: Uint8Array): Uint8Array {
    const plain = this.nextCipher().decrypt(sealed);
    this.mixHash(sealed);
    return plain;
  }

  /** The initiator's sending secret, and the responder's. */
  split(): [Uint8Array, Uint8Array] {
    return hkdf(this.chainingKey, EMPTY);
  }

  private nextCipher(): ReturnType<typeof gcm> {
    const nonce = new Uint8Array(12);
    nonce[11] = this.nonce++; // a handshake uses a key at most twice
    return gcm(this.key, nonce, this.hash);
  }
}

export interface SecondMessage {
  readonly state: SymmetricState;
  readonly remoteEphemeral: Uint8Array;
  readonly remoteStatic: Uint8Array;
  readonly payload: Uint8Array;
}

/** Reads `e, ee, s, es` into a new `state`. Null if it is not authentic. */
export function readSecond(
  state: SymmetricState,
  ephemeral: Uint8Array,
  message: Uint8Array,
): SecondMessage | null {
  try {
    const reader = new Reader(message);
    const remoteEphemeral = reader.take(KEY_SIZE);
    state.mixHash(remoteEphemeral);
    state.mixDh(ephemeral, remoteEphemeral);
    const remoteStatic = state.decrypt(reader.take(KEY_SIZE + TAG_SIZE));
    state.mixDh(ephemeral, remoteStatic);
    return { state, remoteEphemeral, remoteStatic, payload: state.decrypt(reader.rest()) };
  } catch {
    return null; // it is cut short, has a wrong tag, or has a key of low order
  }
}

/** Writes `s, se`. */
export function writeThird(
  second: SecondMessage,
  own: Uint8Array,
  payload: Uint8Array,
): Uint8Array {
  const sealedKey = second.state.encrypt(x25519.getPublicKey(own));
  second.state.mixDh(own, second.remoteEphemeral);
  return concat(sealedKey, second.state.encrypt(payload));
}
