/** Sealing and opening protected packets, with the key of each packet number's epoch. */

import { gcm } from "@noble/ciphers/aes.js";
import { hmac } from "@noble/hashes/hmac.js";
import { sha256 } from "@noble/hashes/sha2.js";

import { concat, equalBytes, pack, utf8, view } from "../wire/bytes.js";
import { ID_SIZE } from "../wire/kinds.js";

const HEADER_SIZE = 10;
const TAG_SIZE = 16;
export const PACKET_OVERHEAD = HEADER_SIZE + TAG_SIZE;

const NUMBER_SPAN = 2 ** 24; // a header has a number's low 24 bits
const EPOCH_SIZE = 2 ** 22;
export const FIRST_NUMBER = NUMBER_SPAN - 256;

export interface Keys {
  readonly localId: Uint8Array;
  readonly remoteId: Uint8Array;
  /** The secrets of the first epoch. */
  readonly sending: Uint8Array;
  readonly receiving: Uint8Array;
}

const epochOf = (number: number): number => Math.floor(number / EPOCH_SIZE);

function derive(secret: Uint8Array, label: string): Uint8Array {
  return hmac(sha256, secret, utf8(`tickwire ${label}`));
}

/** One direction's keys: those of the current epoch and of its two neighbours. */
class KeySchedule {
  private readonly keys = new Map<number, Uint8Array>();
  private nextEpoch = epochOf(FIRST_NUMBER);

  constructor(private nextSecret: Uint8Array) {
    this.advanceTo(FIRST_NUMBER);
  }

  advanceTo(number: number): void {
    while (this.nextEpoch <= epochOf(number) + 1) {
      this.keys.delete(this.nextEpoch - 3);
      this.keys.set(this.nextEpoch++, derive(this.nextSecret, "key"));
      this.nextSecret = derive(this.nextSecret, "next");
    }
  }

  cipher(number: number, header: Uint8Array): ReturnType<typeof gcm> {
    const key = this.keys.get(epochOf(number));
    if (!key) throw new RangeError("There is no key for that epoch.");
    const nonce = new Uint8Array(12);
    view(nonce).setBigUint64(4, BigInt(number));
    return gcm(key, nonce, header);
  }
}

export class Sealer {
  /** That of the next packet. */
  number = FIRST_NUMBER;
  private readonly schedule: KeySchedule;

  constructor(private readonly keys: Keys) {
    this.schedule = new KeySchedule(keys.sending);
  }

  seal(kind: number, body: Uint8Array): Uint8Array {
    const number = this.number++;
    const low = number % NUMBER_SPAN;
    const header = pack([kind], this.keys.remoteId, [low >> 16, low >> 8, low]);
    this.schedule.advanceTo(number);
    return concat(header, this.schedule.cipher(number, header).encrypt(body));
  }
}

export class Opener {
  private highest = FIRST_NUMBER;
  private readonly schedule: KeySchedule;

  constructor(private readonly keys: Keys) {
    this.schedule = new KeySchedule(keys.receiving);
  }

  /** Null if the packet is not authentic. */
  open(packet: Uint8Array): { number: number; body: Uint8Array } | null {
    if (packet.length < PACKET_OVERHEAD) return null;
    if (!equalBytes(packet.subarray(1, 1 + ID_SIZE), this.keys.localId)) return null;
    const low = view(packet).getUint32(HEADER_SIZE - 4) % NUMBER_SPAN;
    const lowest = this.highest - NUMBER_SPAN / 2;
    const number = lowest + ((low - (lowest % NUMBER_SPAN) + NUMBER_SPAN) % NUMBER_SPAN);
    let body: Uint8Array;
    try {
      const cipher = this.schedule.cipher(number, packet.subarray(0, HEADER_SIZE));
      body = cipher.decrypt(packet.subarray(HEADER_SIZE));
    } catch {
      return null;
    }
    this.highest = Math.max(this.highest, number);
    this.schedule.advanceTo(this.highest);
    return { number, body };
  }
}
