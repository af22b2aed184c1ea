/** Turns a game's messages into kinds and bytes, and back. */

import {
  type ChannelSpec,
  type Codec,
  type Decoded,
  DELIVERIES,
  type Encoded,
  type Key,
} from "../codec.js";
import { InvalidMessage, MessageTooLarge, ProtocolError, UnknownMessage } from "../errors.js";
import { printable } from "../reasons.js";
import { Refusal } from "./msgpack/format.js";
import { decodePlain, encodePlain } from "./shapes/plain.js";
import {
  decode,
  encode,
  type Fields,
  getField,
  hasFields,
  isBytes,
  shown,
} from "./shapes/shape.js";
import type { MessageSpec, SchemaSpec } from "./spec.js";
import { isMessage, limitOf, type Terms } from "./versions/terms.js";

const BYTES = 0;
const PLAIN = 1;
const FIRST_TYPE = 2;

const BUILT_IN: readonly ChannelSpec[] = DELIVERIES.map((name) => ({
  name,
  delivery: name,
  capacity: 32_768,
}));

/** How a type is sent on this connection. The limits are the server's. */
interface Outgoing {
  readonly spec: MessageSpec;
  readonly kind: number | null;
  readonly maxSize: number;
  readonly maxRate: number | undefined;
}

export class SchemaCodec implements Codec {
  readonly version: number;
  readonly channels: readonly ChannelSpec[];
  private readonly shared: MessageSpec[] = []; // from FIRST_TYPE up
  private readonly outgoing = new Map<unknown, Outgoing>(); // by name
  private readonly rawBytes: boolean;
  private readonly plainValues: boolean;
  private readonly sharesPlainValues: boolean; // the server declares no types either

  /** It numbers only the channels and types that the server's terms have too. */
  constructor(schema: SchemaSpec, theirs: Terms) {
    this.version = theirs.version;
    this.rawBytes = schema.rawBytes;
    this.plainValues = schema.messages.length === 0;
    this.sharesPlainValues = this.plainValues && ![...theirs.parts.values()].some(isMessage);
    this.channels = BUILT_IN.concat(
      schema.channels.flatMap((channel) => {
        const part = theirs.parts.get(`channel '${channel.name}'`);
        const capacity = Math.min(channel.capacity, limitOf(part, "capacity") ?? Infinity);
        return part ? [{ ...channel, capacity }] : [];
      }),
    );
    for (const spec of schema.messages) {
      const part = theirs.parts.get(`type ${spec.shape.name}`);
      this.outgoing.set(spec.shape.name, {
        spec,
        kind: isMessage(part) ? FIRST_TYPE + this.shared.push(spec) - 1 : null,
        maxSize: Math.min(spec.maxSize ?? Infinity, limitOf(part, "max_size") ?? Infinity),
        maxRate: limitOf(part, "max_rate"),
      });
    }
  }

  accepts(type: string): boolean {
    if (type === "bytes") return this.rawBytes;
    if (this.plainValues) return type === "plain" && this.sharesPlainValues;
    return typeof this.outgoing.get(type)?.kind === "number";
  }

  encode(message: unknown): Encoded {
    if (isBytes(message)) {
      // A copy, because the game may use its buffer again while this waits to be resent.
      if (this.rawBytes) return { type: "bytes", kind: BYTES, data: new Uint8Array(message) };
      throw new UnknownMessage(
        "The schema has raw_bytes=False. Put the bytes in a field of a message.",
      );
    }
    if (this.plainValues) {
      const data = sending("value", () => encodePlain(message));
      return { type: "plain", kind: this.sharesPlainValues ? PLAIN : null, data };
    }
    const outgoing = hasFields(message) && this.outgoing.get(message.$type);
    if (outgoing) return encodeDeclared(outgoing, message);
    throw new UnknownMessage(
      `The schema does not declare ${shown(message)} as a message. Make it with a constructor ` +
        "from the generated file, of a class in the Schema's messages.",
    );
  }

  limits(kind: number): { readonly maxSize?: number; readonly maxRate?: number } {
    return this.incoming(kind) ?? {};
  }

  decode(kind: number, data: Uint8Array): Decoded {
    const shape = this.incoming(kind)?.shape;
    if (kind === BYTES) return { type: "bytes", message: data };
    const type = shape?.name ?? "plain";
    try {
      return { type, message: shape ? decode(shape, data) : decodePlain(data) };
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      throw new ProtocolError(printable(`The ${type} message is invalid: ${error.explanation}.`));
    }
  }

  /** Undefined for bytes and plain values. */
  private incoming(kind: number): MessageSpec | undefined {
    if (kind === BYTES && !this.rawBytes) {
      throw new ProtocolError("A message is raw bytes, which the schema does not allow.");
    }
    if (kind === BYTES || (kind === PLAIN && this.sharesPlainValues)) return undefined;
    const spec = this.shared[kind - FIRST_TYPE];
    if (!spec) throw new ProtocolError("A message is of a type that the schema does not declare.");
    if (spec.sender === "client") {
      const { name } = spec.shape;
      throw new ProtocolError(`The ${name} message came from the server, which may not send one.`);
    }
    return spec;
  }
}

function encodeDeclared({ spec, kind, maxSize, maxRate }: Outgoing, message: Fields): Encoded {
  const { shape, channel } = spec;
  const type = shape.name;
  if (spec.sender === "server") {
    throw new UnknownMessage(
      `The schema lets only the server send ${type}. Change its MessageType's sender.`,
    );
  }
  const data = sending(type, () => encode(shape, message));
  if (data.length > maxSize) {
    throw new MessageTooLarge(
      data.length,
      maxSize,
      `Shorten it, or raise the max_size of ${type}.`,
    );
  }
  const field = spec.key === undefined ? undefined : shape.fields.find((f) => f.name === spec.key);
  const key = field && ((getField(message, field.name) ?? field.makeDefault()) as Key | undefined);
  return { type, kind, data, channel, key, maxRate };
}

/** Turns the `Refusal` of an encoder into the error that a game sees. */
export function sending(type: string, encoder: () => Uint8Array): Uint8Array {
  try {
    return encoder();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    throw new InvalidMessage(
      printable(`This ${type} is invalid: ${error.explanation}. It was not sent.`),
    );
  }
}
