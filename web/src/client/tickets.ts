/** Tickets: the text that a player saves, and the proofs that are sent in its place. */

import { sha256 } from "@noble/hashes/sha2.js";
import { randomBytes } from "@noble/hashes/utils.js";

import { ConfigError } from "../errors.js";
import { prove } from "../handshake/identity.js";
import { concat, EMPTY, equalBytes, utf8 } from "../wire/bytes.js";

const PREFIX = "twticket1.";
const FORMAT = /^twticket1\.[\w-]{54}$/;
const TAG_SIZE = 8;
const PROOF_CONTEXT = "tickwire seat\0";

// Values of a Welcome's `seat`.
const NEW_SEAT = 2;
const SEAT_BY_TICKET = 3;
const SEAT_RECLAIMED = 4;

function gameTag(fingerprint: string): Uint8Array {
  return sha256(utf8(`tickwire ticket game\0${fingerprint}`)).subarray(0, TAG_SIZE);
}

function readTicket(text: string): Uint8Array | null {
  if (!FORMAT.test(text)) return null;
  const base64 = text.slice(PREFIX.length).replaceAll("-", "+").replaceAll("_", "/");
  return Uint8Array.from(atob(base64), (char) => char.charCodeAt(0));
}

function writeTicket(body: Uint8Array): string {
  const base64 = btoa(String.fromCharCode(...body));
  return PREFIX + base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

/** Every login offers a new key, for the case that the saved ticket is absent or no good. */
export class TicketHolder {
  ticket: string | null = null;
  rejoined = false;
  /** Whether the saved ticket is this server's, and has been proved to it. */
  presented = false;
  private readonly saved: Uint8Array | null;
  private readonly newKey = randomBytes(32);
  private tag = EMPTY;

  /** A text that is not a ticket makes an ordinary join, as a void ticket does. */
  constructor(saved: unknown) {
    if (saved !== undefined && saved !== null && typeof saved !== "string") {
      throw new ConfigError("ticket must be a string or null.");
    }
    this.saved = saved ? readTicket(saved.trim()) : null;
  }

  /** The two proofs of a Hello. Another game's server learns nothing of the ticket. */
  proofs(binding: Uint8Array, fingerprint: string): [Uint8Array, Uint8Array] {
    const { saved } = this;
    this.tag = gameTag(fingerprint);
    const key = saved && equalBytes(saved.subarray(0, TAG_SIZE), this.tag) && saved.slice(TAG_SIZE);
    this.presented = Boolean(key);
    return [
      prove(this.newKey, PROOF_CONTEXT, binding),
      key ? prove(key, PROOF_CONTEXT, binding) : EMPTY,
    ];
  }

  handleSeat(seat: unknown): void {
    this.rejoined = seat === SEAT_BY_TICKET || seat === SEAT_RECLAIMED;
    if (seat === NEW_SEAT || seat === SEAT_RECLAIMED) {
      this.ticket = writeTicket(concat(this.tag, this.newKey));
    } else if (seat === SEAT_BY_TICKET && this.saved) {
      this.ticket = writeTicket(this.saved);
    }
  }
}
