/** What a game holds. */

import type { Arrived } from "../channels/recv-lane.js";
import type { SchemaTypes } from "../codec.js";
import { ConfigError, ProtocolError } from "../errors.js";
import { forFault, SENTENCES } from "../reasons.js";
import { positive } from "../settings.js";
import type { Stats } from "../stats.js";
import type { Via } from "../tunnels/tunnel.js";
import type { Driver } from "./driver.js";
import type { Event } from "./events.js";
import { Inbox } from "./inbox.js";
import { LAYER, type LayerAccess } from "./layer.js";
import type { Login } from "./login.js";
import { Outbox, type SendOptions, type SequencedOptions } from "./outbox.js";
import { Requests } from "./requests.js";

const DEFERRED_GRACE = 60; // how long a rate may keep messages after the connection has ended

/** The key of the method that the driver calls. The package does not export it. */
export const ON_CHANGE = Symbol("onChange");

/**
 * A connection to a server, from `connect`. It keeps itself alive, whether or not the game polls.
 *
 * Each send method checks and encodes the message, and queues it to leave when the calling code
 * returns. It gives true, or false if the message was dropped or the server has gone. A refused
 * send queues nothing, and throws a `SendError`: `MessageTooLarge`, `QueueFull`, `UnknownMessage`,
 * `InvalidMessage`, `WrongChannel` or `NotConnected`.
 */
export class Client<T extends SchemaTypes = SchemaTypes> {
  /** The `Peer.id` that the server has for this client. */
  readonly id: number;
  /** If the server holds seats, a secret that takes this one back. A game may save it. */
  readonly ticket: string | null;
  /** Whether this client has taken a held seat back. */
  readonly rejoined: boolean;
  /** The `version` of the server's schema. */
  readonly version: number;
  readonly [LAYER]: LayerAccess<T>;
  private readonly outbox: Outbox<T>;
  private readonly inbox: Inbox<T>;
  private readonly requests: Requests<T>;
  private readonly closed: Promise<boolean>;
  private reportClosed: (drained: boolean) => void = () => undefined;
  private readonly events: Event<T>[] = []; // kept if a poll throws, as a replica's `predict` may
  private closedAt = Infinity;
  private readonly told = { interruptions: 0, interrupted: false, disconnected: false };
  private fault: string | null = null; // in a message, which may be read after the connection ends

  /** Use `connect`. */
  constructor(
    private readonly driver: Driver,
    { id, tickets, schema, codec }: Login<T>,
  ) {
    const { connection, runtime, settings } = driver;
    this.id = id;
    this.ticket = tickets.ticket;
    this.rejoined = tickets.rejoined;
    this.version = codec.version;
    this.closed = new Promise((resolve) => (this.reportClosed = resolve));
    const outbox = (this.outbox = new Outbox(driver, schema.codec, codec));
    this.requests = new Requests(outbox, runtime);
    const inbox = (this.inbox = new Inbox(driver, codec, this.requests));
    this[LAYER] = {
      schema,
      codec,
      runtime,
      get open() {
        return connection.state === "open";
      },
      maxMessageSize: connection.maxMessageSize,
      receiveBuffer: settings.receiveBuffer,
      claim: (channel, reader) => inbox.claim(channel, reader),
      consumed: (message) => inbox.consumed(message as Arrived),
      decode: (message) => inbox.decode(message),
      send: (channel, data) => outbox.trySend(channel, data),
      queued: (channel) => this.queuedOn(outbox.numberOf(channel)),
    };
  }

  /** True until `poll` has returned `disconnected`, or the game has called `close`. */
  get connected(): boolean {
    return !this.told.disconnected && !this.outbox.closedHere;
  }

  /** The tunnel in use. It can change, and no event says so. */
  get via(): Via {
    return this.driver.route.via;
  }

  get route(): "direct" | "relay" {
    return this.driver.route.relayed ? "relay" : "direct";
  }

  get stats(): Stats {
    return this.driver.connection.stats();
  }

  /** This end's monotonic clock, in seconds. */
  time(): number {
    return this.driver.runtime.now();
  }

  /** An estimate of the server's `time()` at this moment. It never runs backwards. */
  remoteTime(): number {
    return this.driver.connection.remoteTime(this.time());
  }

  /** Whether both ends' schemas have this message type. A send of one that it lacks is dropped. */
  accepts(type: string): boolean {
    return this[LAYER].codec.accepts(type);
  }

  /** How many messages a channel holds: unsent ones, and unacknowledged if it is reliable. */
  queued(channel: string): number {
    return this.queuedOn(this.channelNumber(channel));
  }

  /** The bytes received, and the size, of the large message that is arriving on a channel. */
  progress(channel: string): [received: number, total: number] | null {
    const number = this.channelNumber(channel);
    return number < 0 ? null : this.driver.connection.receiver.progress(number);
  }

  /** Send on the channel that the schema gives the message's type; otherwise reliably. */
  send(message: T["outgoing"], options: SendOptions = {}): boolean {
    return this.outbox.send(message, null, options);
  }

  /** Exactly once, in order within its channel. At most 32 MiB. */
  sendReliable(message: T["outgoing"], options: SendOptions = {}): boolean {
    return this.outbox.send(message, "reliable", options);
  }

  /** Exactly once, never waiting for an earlier message. At most 32 MiB. */
  sendReliableUnordered(message: T["outgoing"], options: SendOptions = {}): boolean {
    return this.outbox.send(message, "reliable_unordered", options);
  }

  /** The newest of each key always arrives, and none after a newer one. At most 32 MiB. */
  sendReliableSequenced(message: T["outgoing"], options: SequencedOptions = {}): boolean {
    return this.outbox.send(message, "reliable_sequenced", options);
  }

  /** At most once, in any order. At most 64 KiB. */
  sendUnreliable(message: T["outgoing"], options: SendOptions = {}): boolean {
    return this.outbox.send(message, "unreliable", options);
  }

  /** At most once, and none after a newer one of its key. At most 64 KiB. */
  sendUnreliableSequenced(message: T["outgoing"], options: SequencedOptions = {}): boolean {
    return this.outbox.send(message, "unreliable_sequenced", options);
  }

  /**
   * Ask the server, reliably. The promise needs no polling, so it can settle before `poll` has
   * returned earlier messages. It rejects with `RequestError` if the server refuses, the connection
   * ends, or `timeout` seconds pass, 10 by default. The call itself throws as `sendReliable` does.
   */
  request(message: T["outgoing"], options: { timeout?: number } = {}): Promise<T["incoming"]> {
    return this.requests.start(message, positive("timeout", options.timeout ?? 10));
  }

  /** Send what is queued now, and not when the calling code returns. */
  flush(): void {
    this.driver.flush();
  }

  /** What has happened since the last call. It never waits. A backlog may take several calls. */
  poll(): Event<T>[] {
    const { events, inbox, told } = this;
    const { connection } = this.driver;
    const { receipts } = connection.sender.context;
    const now = this.time();
    if (told.disconnected) {
      receipts.takeOutcomes(); // of sends that came too late to be reported
      return [];
    }
    this.reportLiveness(events);
    this.guard(() => {
      inbox.admit();
      inbox.collect(events, now);
    });
    for (const { receipt, delivered } of receipts.takeOutcomes()) {
      events.push({ kind: delivered ? "delivered" : "unconfirmed", receipt });
    }
    const { fault } = this;
    const unread = inbox.hasWaiting || (inbox.hasDeferred && now < this.closedAt + DEFERRED_GRACE);
    if (connection.state === "closed" && connection.closeReason && !unread) {
      const why = fault ? forFault(fault) : connection.closeReason;
      events.push({
        kind: "disconnected",
        reason: why.reason,
        detail: why.detail || SENTENCES[why.reason],
      });
      told.disconnected = true;
      inbox.discard();
    }
    return events.splice(0);
  }

  /**
   * Deliver the reliable messages that are queued, for up to `linger` seconds, and then say goodbye
   * with `detail`. Resolves to whether all were acknowledged. It may be called again.
   */
  close(detail = "", { linger = 5 }: { linger?: number } = {}): Promise<boolean> {
    if (typeof detail !== "string") throw new ConfigError("detail must be a string.");
    const until = this.time() + (linger === 0 ? 0 : positive("linger", linger));
    this.outbox.closedHere = true;
    this.driver.connection.close(detail, until);
    this.driver.flush();
    return this.closed;
  }

  [ON_CHANGE](): void {
    const { connection, route } = this.driver;
    this.guard(() => {
      this.inbox.admit();
      // A relayed server offers to punch a direct path, which a tunnel cannot take.
      while (connection.takeControl()) {
        if (!route.relayed) throw new ProtocolError("A control message came outside P2P.");
      }
    });
    if (connection.state === "closed") {
      this.closedAt = Math.min(this.closedAt, this.time());
      this.requests.failAll();
      this.reportClosed(connection.drained);
    }
  }

  /** If the server has sent something invalid, nothing after it is read. */
  private guard(read: () => void): void {
    if (this.fault !== null) return;
    try {
      read();
    } catch (error) {
      this.driver.connection.blame(error, this.time());
      this.driver.wake();
      this.fault = (error as ProtocolError).message;
      this.inbox.discard();
    }
  }

  /** Of several interruptions since the last poll, only the latest is reported. */
  private reportLiveness(events: Event<T>[]): void {
    const { interruptions, interrupted } = this.driver.connection.liveness;
    const { told } = this;
    if (interruptions > told.interruptions && !told.interrupted) {
      events.push({ kind: "interrupted" });
      told.interrupted = true;
    }
    if (told.interrupted && !interrupted) events.push({ kind: "resumed" });
    told.interrupted = interrupted;
    told.interruptions = interruptions;
  }

  private channelNumber(name: string): number {
    return this.outbox.numberOf(this.outbox.gameChannel(name).name);
  }

  private queuedOn(channel: number): number {
    return channel < 0 ? 0 : this.driver.connection.sender.queued(channel);
  }
}
