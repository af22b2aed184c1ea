/**
 * The way up: rates, the pipeline and the decoder turn messages into events.
 *
 * A message stays encoded, and counts against the receive buffer, until `poll` takes it. Only the
 * answer to a request is read as it arrives, so that a game can await one without polling.
 */

import {
  isReliable,
  kindOf,
  MAX_UNRELIABLE,
  type Message,
  ORDINARY,
  REFUSAL,
  REPLY,
  roleOf,
} from "../channels/message.js";
import type { Arrived } from "../channels/recv-lane.js";
import type { ChannelSpec, Codec, Key, SchemaTypes } from "../codec.js";
import { ProtocolError, RequestError } from "../errors.js";
import { Queue } from "../queue.js";
import { readText } from "../wire/goodbye.js";
import type { Driver } from "./driver.js";
import type { Event } from "./events.js";
import type { Reader } from "./layer.js";
import { Rates } from "./rates.js";
import type { Requests } from "./requests.js";

const MESSAGES_PER_POLL = 4096;
const BYTES_PER_POLL = 1 << 20; // after the pipeline; decoding makes it several times as much

function numberOf({ key }: Message): Key {
  if (key === null) throw new ProtocolError("A request or an answer has no number.");
  return key;
}

export class Inbox<T extends SchemaTypes> {
  private waiting = new Queue<Arrived>();
  /** Over a rate, or on a private channel with no reader. By the order that they must keep. */
  private readonly deferred = new Map<string, Queue<Arrived>>();
  private readonly readers = new Map<string, Reader<T>>();
  private readonly rates = new Rates();
  private bytesRead = 0;

  constructor(
    private readonly driver: Driver,
    private readonly codec: Codec<T>,
    private readonly requests: Requests<T>,
  ) {}

  get hasWaiting(): boolean {
    return this.waiting.length > 0;
  }

  /** Whether a rate is still keeping messages from the game. */
  get hasDeferred(): boolean {
    return [...this.deferred.values()].some((queue) => {
      const first = queue.at(0);
      return first && !this.channelOf(first).private;
    });
  }

  claim(channel: string, reader: Reader<T>): boolean {
    if (this.readers.has(channel)) return false;
    this.readers.set(channel, reader);
    return true;
  }

  /** Take what has arrived, and settle the requests that it answers. Throws `ProtocolError`. */
  admit(): void {
    const { inbox } = this.driver.connection.receiver;
    for (let message; (message = inbox.shift());) {
      if (roleOf(message.tag) < REPLY) this.waiting.push(message);
      else this.handleAnswer(message);
    }
  }

  /** Add the events of as many messages as one poll may return. Throws `ProtocolError`. */
  collect(events: Event<T>[], now: number): void {
    this.bytesRead = 0;
    for (let count = 0; count < MESSAGES_PER_POLL && this.bytesRead < BYTES_PER_POLL; count++) {
      const released = this.release(now);
      const message = released ?? this.waiting.shift();
      if (!message) break;
      if (released || !this.defer(message, now)) this.deliver(message, events);
    }
  }

  discard(): void {
    this.waiting = new Queue();
    this.deferred.clear();
  }

  consumed(message: Arrived, delivered = true): void {
    this.driver.connection.receiver.consumed(message, delivered);
    this.driver.wake();
  }

  /** Throws `ProtocolError`. */
  decode(message: Message): T["incoming"] {
    const kind = kindOf(message.tag);
    return this.codec.decode(kind, this.unstage(message, this.codec.limits(kind).maxSize));
  }

  private unstage(message: Message, maxSize = Infinity): Uint8Array {
    const { delivery, pipeline } = this.channelOf(message);
    const most = Math.min(this.driver.settings.maxMessageSize, maxSize);
    const limit = isReliable(delivery) ? most : Math.min(most, MAX_UNRELIABLE);
    const data = pipeline?.incoming(message.data, limit) ?? message.data;
    if (data.length > limit) {
      throw new ProtocolError(`A message of ${data.length} bytes is over its limit of ${limit}.`);
    }
    this.bytesRead += data.length;
    return data;
  }

  private channelOf({ channel }: Message): ChannelSpec {
    const spec = this.codec.channels[channel];
    if (!spec) throw new ProtocolError(`There is no channel ${channel}.`);
    return spec;
  }

  private handleAnswer(message: Arrived): void {
    const number = numberOf(message);
    if (roleOf(message.tag) === REFUSAL) {
      const detail = readText(message.data) || "The request was refused.";
      this.requests.take(number)?.reject(new RequestError(detail));
    } else if (this.requests.isOpen(number)) {
      const reply = this.decode(message);
      this.requests.take(number)?.resolve(reply);
    }
    this.consumed(message);
  }

  /** Whether it may be delivered now. If it needs a token, that is then spent. */
  private mayDeliver(message: Arrived, now: number): boolean {
    const spec = this.channelOf(message);
    if (spec.private) return this.readers.has(spec.name);
    const kind = kindOf(message.tag);
    const { maxRate } = this.codec.limits(kind);
    if (!maxRate) return true;
    if (this.rates.wait(kind, maxRate, now) > 0) return false;
    this.rates.spend(kind, maxRate, now);
    return true;
  }

  /** Returns whether it has been put aside, or dropped. */
  private defer(message: Arrived, now: number): boolean {
    const { delivery } = this.channelOf(message);
    const order = `${message.channel} ${delivery === "reliable_unordered" ? kindOf(message.tag) : ""}`;
    const queue = this.deferred.get(order);
    if (!queue && this.mayDeliver(message, now)) return false;
    if (queue) queue.push(message);
    else if (isReliable(delivery)) this.deferred.set(order, new Queue([message]));
    else this.consumed(message, false);
    return true;
  }

  private release(now: number): Arrived | undefined {
    for (const [order, queue] of this.deferred) {
      const first = queue.at(0);
      if (!first || !this.mayDeliver(first, now)) continue;
      if (queue.length === 1) this.deferred.delete(order);
      return queue.shift();
    }
    return undefined;
  }

  private deliver(message: Arrived, events: Event<T>[]): void {
    const { name, private: isPrivate } = this.channelOf(message);
    if (isPrivate) {
      this.readers.get(name)?.(message, events);
      return;
    }
    const decoded = this.decode(message);
    if (roleOf(message.tag) === ORDINARY) {
      events.push({ kind: "received", channel: name, ...decoded });
    } else {
      const call = this.requests.incoming(numberOf(message), name);
      events.push({ kind: "requested", call, ...decoded });
    }
    this.consumed(message);
  }
}
