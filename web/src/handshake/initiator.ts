/** The client's side of the handshake: INIT until RESPONSE comes, and then FINISH. */

import { randomBytes } from "@noble/hashes/utils.js";

import type { Keys } from "../packet/protection.js";
import { concat, EMPTY, equalBytes, pack, utf8 } from "../wire/bytes.js";
import { COOKIE, FINISH, ID_SIZE, INIT, REFUSE, RESPONSE } from "../wire/kinds.js";
import { checkProof, PROOF_SIZE, prove, STATIC_KEY_CONTEXT } from "./identity.js";
import { readSecond, SymmetricState, writeThird } from "./noise.js";
import { x25519 } from "./x25519.js";

const VERSION = 1;
const INIT_SIZE = 256;
const COOKIE_SIZE = 16;
const FIRST_WAIT = 0.2;
const LONGEST_WAIT = 0.5;
const PROMPT_COOKIES = 3; // anyone can forge one, so only this many are answered at once

export interface Secrets {
  readonly id: Uint8Array;
  readonly ephemeral: Uint8Array;
  readonly static: Uint8Array;
}

export interface Secured {
  readonly keys: Keys;
  /** The server's. */
  readonly fingerprint: string;
  /** The handshake hash, which ties a proof to this connection. */
  readonly binding: Uint8Array;
  /** Null if INIT went more than once. */
  readonly rtt: number | null;
}

function newSecrets(): Secrets {
  return { id: randomBytes(ID_SIZE), ephemeral: randomBytes(32), static: randomBytes(32) };
}

export class Initiator {
  /** A REFUSE has come. It is not authentic, so it only explains a timeout. */
  refused = false;
  secured: Secured | null = null;
  private readonly ephemeralPublic: Uint8Array;
  private packet: Uint8Array;
  private sends = 0;
  private sentAt = -Infinity;
  private sendAt = -Infinity;
  private cookies = 0;

  /** `pins` null accepts any server. Without an `identity`, this end is anonymous. */
  constructor(
    private readonly pins: readonly string[] | null,
    private readonly send: (packet: Uint8Array) => void,
    private readonly identity?: Uint8Array,
    private readonly secrets = newSecrets(),
  ) {
    this.ephemeralPublic = x25519.getPublicKey(secrets.ephemeral);
    this.packet = this.writeInit(EMPTY);
  }

  /** Repeats the latest packet if that is due. Returns when to call it again. */
  transmit(now: number): number {
    if (now >= this.sendAt) {
      this.send(this.packet);
      this.sentAt = now;
      // Jitter spreads out the players who all come back to a restarted server at once.
      const jitter = this.sends ? 0.75 + Math.random() / 2 : 1;
      this.sendAt = now + Math.min(FIRST_WAIT * 1.25 ** this.sends++, LONGEST_WAIT) * jitter;
    }
    return this.sendAt;
  }

  /** Takes any packet, and sets `secured` if it completes the handshake. False for an impostor. */
  handlePacket(packet: Uint8Array, now: number): boolean {
    const body = packet.subarray(1 + ID_SIZE);
    if (this.secured || !equalBytes(packet.subarray(1, 1 + ID_SIZE), this.secrets.id)) return true;
    if (packet[0] === RESPONSE && body[0] === VERSION) {
      return this.handleResponse(body.subarray(1), now);
    }
    if (packet[0] === COOKIE && body.length >= COOKIE_SIZE) {
      this.packet = this.writeInit(body.subarray(0, COOKIE_SIZE));
      if (++this.cookies <= PROMPT_COOKIES) this.sendAt = now;
    }
    this.refused ||= packet[0] === REFUSE;
    return true;
  }

  private writeInit(cookie: Uint8Array): Uint8Array {
    const packet = new Uint8Array(INIT_SIZE);
    packet.set(
      pack([INIT], this.secrets.id, [1, VERSION, cookie.length], cookie, this.ephemeralPublic),
    );
    return packet;
  }

  private handleResponse(message: Uint8Array, now: number): boolean {
    const { id, ephemeral, static: own } = this.secrets;
    // Each RESPONSE gets a state of its own, so a forged one spoils nothing.
    const state = new SymmetricState(pack(utf8("tickwire"), id, [VERSION]), this.ephemeralPublic);
    const second = readSecond(state, ephemeral, message);
    if (!second) return true;
    const proof = second.payload.subarray(ID_SIZE, ID_SIZE + PROOF_SIZE);
    const fingerprint = checkProof(proof, second.remoteStatic);
    if (!fingerprint || (this.pins && !this.pins.includes(fingerprint))) return false;

    const remoteId = second.payload.slice(0, ID_SIZE);
    const ownProof = this.identity
      ? prove(this.identity, STATIC_KEY_CONTEXT, x25519.getPublicKey(own))
      : EMPTY;
    const third = writeThird(second, own, pack([ownProof.length], ownProof));
    this.packet = concat(Uint8Array.of(FINISH), remoteId, third);
    const [sending, receiving] = state.split();
    this.secured = {
      keys: { localId: id, remoteId, sending, receiving },
      fingerprint,
      binding: state.hash,
      rtt: this.sends === 1 ? now - this.sentAt : null,
    };
    this.sends = 0;
    this.sendAt = now;
    return true;
  }
}
