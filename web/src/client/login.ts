/** The greetings: a Hello, and the Welcome that answers it, with a second round for mixed versions. */

import type { Codec, Schema, SchemaTypes } from "../codec.js";
import { ConfigError, ProtocolError } from "../errors.js";
import type { Connection } from "../packet/connection.js";
import type { CloseReason } from "../reasons.js";
import { decodePlain, encodePlain, Refusal } from "../schema/index.js";
import { EMPTY } from "../wire/bytes.js";
import { TicketHolder } from "./tickets.js";

const MAX_LOGIN_SIZE = 4096;

function encodeLogin(login: unknown): Uint8Array {
  let data: Uint8Array;
  try {
    data = login instanceof Uint8Array ? new Uint8Array(login) : encodePlain(login ?? null);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    throw new ConfigError(`login must be bytes or a plain value. ${error.explanation}.`);
  }
  if (data.length <= MAX_LOGIN_SIZE) return data;
  throw new ConfigError(
    `login is ${data.length} bytes, and at most ${MAX_LOGIN_SIZE} may go. Send the rest as a ` +
      "message, once connected.",
  );
}

function readWelcome(body: Uint8Array) {
  try {
    const fields = decodePlain(body);
    const [id, outline = EMPTY, seat, terms = EMPTY] = Array.isArray(fields) ? fields : [];
    const whole = typeof id === "number" && Number.isSafeInteger(id);
    if (whole && outline instanceof Uint8Array && terms instanceof Uint8Array) {
      return { id, outline, seat, terms };
    }
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
  }
  throw new ProtocolError("The server's greeting could not be read.");
}

export class Login<T extends SchemaTypes> {
  /** From the server, once it has accepted. */
  id = 0;
  codec: Codec<T>;
  readonly tickets: TicketHolder;
  private readonly login: [data: Uint8Array, plain: boolean];
  private negotiated = false;
  private refusal: CloseReason | null = null; // this end's own, while the server is being told

  /** Throws `ConfigError`. */
  constructor(
    readonly schema: Schema<T>,
    login: unknown,
    ticket: unknown,
  ) {
    this.codec = schema.codec;
    this.login = [encodeLogin(login), !(login instanceof Uint8Array)];
    this.tickets = new TicketHolder(ticket);
  }

  hello(binding: Uint8Array, fingerprint: string): Uint8Array {
    const proofs = this.tickets.proofs(binding, fingerprint);
    return encodePlain([this.schema.fingerprint, ...this.login, ...proofs, this.schema.offer]);
  }

  /** Takes the server's greetings, until one is an answer. Throws `ProtocolError`. */
  advance(connection: Connection, now: number): void {
    for (let body; !this.id && (body = connection.takeGreeting(now));) {
      const { id, outline, seat, terms } = readWelcome(body);
      if (id > 0 && !this.refusal) {
        this.id = id;
        this.tickets.handleSeat(seat);
        connection.open();
      } else if (this.negotiated) {
        throw new ProtocolError("The server's second greeting is not an answer.");
      } else {
        this.negotiate(connection, outline, terms, now);
      }
    }
  }

  /** Why connecting has failed, given why the connection ended. */
  explain(why: CloseReason): CloseReason {
    const mismatch = why.reason === "SCHEMA_MISMATCH";
    return this.refusal ?? (mismatch ? { version: this.codec.version, ...why } : why);
  }

  private negotiate(
    connection: Connection,
    outline: Uint8Array,
    terms: Uint8Array,
    now: number,
  ): void {
    const outcome = this.schema.negotiate(outline, terms);
    this.negotiated = true;
    if ("codec" in outcome) {
      this.codec = outcome.codec;
      connection.useChannels(outcome.codec.channels);
    } else {
      this.refusal = outcome.refusal;
    }
    if (outcome.terms) connection.greet(outcome.terms, now);
    else connection.abort({ reason: "SCHEMA_MISMATCH" }, now);
  }
}
