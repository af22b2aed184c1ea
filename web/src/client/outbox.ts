/** The way down: a game's message is checked, encoded, given a channel and queued. */

import {
  isReliable,
  isSequenced,
  MAX_UNRELIABLE,
  type Message,
  ORDINARY,
  PIPELINE_SLACK,
  REFUSAL,
  REPLY,
  REQUEST,
  tagOf,
} from "../channels/message.js";
import type { ChannelSpec, Codec, Delivery, Encoded, Key, SchemaTypes } from "../codec.js";
import {
  MessageTooLarge,
  NotConnected,
  QueueFull,
  UnknownMessage,
  WrongChannel,
} from "../errors.js";
import { narrow } from "../wire/bytes.js";
import { writeText } from "../wire/goodbye.js";
import type { Driver } from "./driver.js";
import { Rates } from "./rates.js";

const MAX_KEY = 2n ** 61n - 1n;
const GOLDEN_RATIO_64 = 0x9e3779b97f4a7c15n;

export interface SendOptions {
  /** The name of a declared channel. */
  readonly channel?: string;
  /** Anything but undefined. It comes back in one `delivered` or `unconfirmed` event. */
  readonly receipt?: unknown;
}

export interface SequencedOptions extends SendOptions {
  /** An integer, such as an entity's id. Each key has an order of its own. */
  readonly key?: Key;
}

/** A negative or huge key is hashed into range, away from the small ones that most games use. */
function wireKey(key: Key): Key {
  if (typeof key !== "bigint" && !Number.isInteger(key)) {
    throw new UnknownMessage("A key must be an integer, such as an entity's id.");
  }
  const whole = BigInt(key);
  if (whole >= 0 && whole <= MAX_KEY) return narrow(whole);
  return narrow((((whole * GOLDEN_RATIO_64 + 2n ** 60n) % MAX_KEY) + MAX_KEY) % MAX_KEY);
}

/** Whether each of its messages arrives, as a request and its answer must. */
const keepsAll = ({ delivery }: ChannelSpec): boolean =>
  isReliable(delivery) && !isSequenced(delivery);

export class Outbox<T extends SchemaTypes> {
  /** The game has closed the client, so a send is its mistake. */
  closedHere = false;
  private readonly rates = new Rates(); // this end's copy of the server's buckets

  /** `own` has the game's channels, and `codec` those of them that the server has too. */
  constructor(
    private readonly driver: Driver,
    private readonly own: Codec<T>,
    private readonly codec: Codec<T>,
  ) {}

  /** A `delivery` of null takes the channel's. */
  send(message: T["outgoing"], delivery: Delivery | null, options: SequencedOptions): boolean {
    const encoded = this.codec.encode(message);
    const spec = this.gameChannel(options.channel ?? encoded.channel ?? delivery ?? "reliable");
    if (delivery && delivery !== spec.delivery) {
      throw new WrongChannel(
        `Channel '${spec.name}' is ${spec.delivery}, not ${delivery}. Use send(), or name another.`,
      );
    }
    const given = isSequenced(spec.delivery) ? (options.key ?? encoded.key) : undefined;
    const key = given === undefined ? null : wireKey(given);
    return this.queue(encoded, spec.name, ORDINARY, key, options.receipt);
  }

  sendRequest(message: T["outgoing"], number: Key): boolean {
    const encoded = this.codec.encode(message);
    if (encoded.kind === null) {
      throw new UnknownMessage(
        `The server's version of the schema lacks ${encoded.type}. Ask accepts() first.`,
      );
    }
    return this.queue(encoded, this.callChannel(encoded.channel), REQUEST, number);
  }

  /** `channel` is the request's. */
  sendReply(message: T["outgoing"], number: Key, channel: string): void {
    const encoded = this.codec.encode(message);
    if (encoded.kind === null) {
      this.sendRefusal(
        "The answer needs another version of the game. Check for an update.",
        number,
        channel,
      );
    } else {
      this.queue(encoded, this.answerChannel(encoded.channel, channel), REPLY, number);
    }
  }

  sendRefusal(detail: string, number: Key, channel: string): void {
    const data = writeText(detail).subarray(0, this.driver.connection.maxMessageSize);
    this.queue({ type: "bytes", kind: 0, data }, this.answerChannel(channel), REFUSAL, number);
  }

  /** Queue bytes on a private channel, if they can go. It never throws. */
  trySend(name: string, data: Uint8Array): boolean {
    const { connection } = this.driver;
    const message = { channel: this.numberOf(name), data, tag: 0, key: null, receipt: 0 };
    const possible = message.channel >= 0 && connection.state === "open";
    return possible && connection.sender.reserve(message) && this.push(message);
  }

  /** Its number on this connection, or -1 if the server's version lacks it. */
  numberOf(name: string): number {
    return this.codec.channels.findIndex((spec) => spec.name === name);
  }

  /** Throws `WrongChannel`. */
  gameChannel(name: string): ChannelSpec {
    const spec = this.own.channels.find((each) => each.name === name && !each.private);
    if (!spec) throw new WrongChannel(`The schema has no channel '${name}'.`);
    return spec;
  }

  private callChannel(name: string | undefined): string {
    return (
      this.codec.channels.find((spec) => spec.name === name && keepsAll(spec))?.name ?? "reliable"
    );
  }

  /** The first that suits. An answer may be read out of turn, which a pipeline might not survive. */
  private answerChannel(...names: (string | undefined)[]): string {
    const suits = (name?: string): boolean =>
      this.codec.channels.some((spec) => spec.name === name && keepsAll(spec) && !spec.pipeline);
    return names.find(suits) ?? "reliable";
  }

  private queue(
    encoded: Encoded,
    name: string,
    role: number,
    key: Key | null,
    receipt?: unknown,
  ): boolean {
    if (this.closedHere) throw new NotConnected("The client is closed. Connect again to send.");
    const { connection, runtime } = this.driver;
    const { sender, counters } = connection;
    const { receipts } = sender.context;
    const drop = (): false => {
      counters.droppedOnSend++;
      receipts.settle(receipts.add(receipt), false);
      return false;
    };
    const { kind, maxRate } = encoded;
    const channel = this.numberOf(name);
    const spec = this.codec.channels[channel];
    if (!spec || kind === null) return drop();
    const data = this.stage(encoded.data, spec);
    if (connection.state !== "open") return drop();

    // The server defers what is over its rate, so that counts as still being in the channel.
    const rate = keepsAll(spec) && role <= REQUEST ? maxRate : undefined;
    if (rate && this.rates.wait(kind, rate, runtime.now()) >= spec.capacity / rate) {
      throw new QueueFull(name);
    }
    const message = { channel, data, tag: tagOf(kind, role), key, receipt: 0 };
    if (!sender.reserve(message)) {
      if (isReliable(spec.delivery) || spec.overflow === "fail") throw new QueueFull(name);
      return drop();
    }
    if (rate) this.rates.spend(kind, rate, runtime.now());
    return this.push({ ...message, receipt: receipts.add(receipt) });
  }

  /** Checks the size, and runs the channel's pipeline. */
  private stage(data: Uint8Array, { delivery, pipeline }: ChannelSpec): Uint8Array {
    const { maxMessageSize } = this.driver.connection;
    const limit = Math.min(maxMessageSize, isReliable(delivery) ? Infinity : MAX_UNRELIABLE);
    if (data.length > limit) {
      const advice = limit < maxMessageSize ? "Send it reliably, or in parts." : undefined;
      throw new MessageTooLarge(data.length, limit, advice);
    }
    const staged = pipeline?.outgoing(data) ?? data;
    if (staged.length > limit + PIPELINE_SLACK) {
      throw new MessageTooLarge(staged.length, limit, "The channel's pipeline made it that large.");
    }
    return staged;
  }

  private push(message: Message): true {
    const { connection, runtime } = this.driver;
    connection.sender.push(message, runtime.now());
    connection.counters.messagesSent++;
    this.driver.wake();
    return true;
  }
}
