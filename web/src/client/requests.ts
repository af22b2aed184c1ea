/** Requests, both ways. They and their answers are reliable messages, whose key is their number. */

import type { Key, SchemaTypes } from "../codec.js";
import { RequestError, UsageError } from "../errors.js";
import type { Runtime, Timer } from "../runtime.js";
import type { IncomingCall } from "./events.js";
import type { Outbox } from "./outbox.js";

const GONE = "The two sides were disconnected before the answer came.";
const TIMED_OUT = "The request timed out before the other side answered. Try again.";

export interface Pending<T extends SchemaTypes> {
  resolve(reply: T["incoming"]): void;
  reject(error: RequestError): void;
}

export class Requests<T extends SchemaTypes> {
  private readonly pending = new Map<Key, Pending<T> & { timer: Timer }>();
  private nextNumber = 0;

  constructor(
    private readonly outbox: Outbox<T>,
    private readonly runtime: Runtime,
  ) {}

  start(message: T["outgoing"], timeout: number): Promise<T["incoming"]> {
    const number = this.nextNumber++;
    if (!this.outbox.sendRequest(message, number)) return Promise.reject(new RequestError(GONE));
    return new Promise((resolve, reject) => {
      const expire = (): void => this.take(number)?.reject(new RequestError(TIMED_OUT));
      const timer = this.runtime.callAt(this.runtime.now() + timeout, expire);
      this.pending.set(number, { resolve, reject, timer });
    });
  }

  isOpen(number: Key): boolean {
    return this.pending.has(number);
  }

  /** The request with this number, unless it is over. The caller must settle it. */
  take(number: Key): Pending<T> | undefined {
    const request = this.pending.get(number);
    this.pending.delete(number);
    request?.timer.cancel();
    return request;
  }

  failAll(): void {
    for (const number of this.pending.keys()) this.take(number)?.reject(new RequestError(GONE));
  }

  /** For a request of the server's, which came on `channel`. */
  incoming(number: Key, channel: string): IncomingCall<T> {
    let answered = false;
    const answer = (send: () => void): void => {
      if (answered) throw new UsageError("This request has been answered already.");
      send();
      answered = true;
    };
    return {
      reply: (message) => answer(() => this.outbox.sendReply(message, number, channel)),
      fail: (detail = "") => answer(() => this.outbox.sendRefusal(detail, number, channel)),
    };
  }
}
