/** What a replica sends its host: acks, and inputs until they are confirmed. */

import { equalBytes } from "@noble/ciphers/utils.js";

import type { LayerAccess } from "../client/layer.js";
import type { Timer } from "../runtime.js";
import type { Mirror } from "./mirror.js";
import { writeNumber, zigzag } from "./numbers.js";

const INPUTS = "sync.inputs";
const ACK_DELAY = 0.2; // the longest that a frame waits to be confirmed
const MAX_UNCONFIRMED = 2; // seconds of inputs
const MAX_REPEATED = 128; // inputs in one message
const MAX_MESSAGE = 4096;
const CATCH_UP = 0.25; // seconds of missed ticks that may still take an input
const SLOWEST_REPEAT = 0.5;
const EARLY = 1e-6; // so that rounding never costs a tick

export interface Input {
  readonly number: number;
  /** The host's time that the player was drawing, in milliseconds. */
  readonly drawn: number;
  readonly data: Uint8Array;
  readonly command: unknown;
}

/** The inputs' numbers are consecutive. */
function writeMessage(mirror: Mirror, inputs: readonly Input[]): Uint8Array {
  const out: number[] = [];
  writeNumber(out, mirror.newest.tick);
  writeNumber(out, mirror.seen - mirror.newest.tick);
  let before: Input | undefined;
  for (const input of inputs) {
    if (!before) writeNumber(out, input.number);
    writeNumber(out, zigzag(input.drawn - (before?.drawn ?? 0)));
    const data = before && equalBytes(before.data, input.data) ? [] : input.data;
    writeNumber(out, data.length);
    out.push(...data);
    before = input;
  }
  return Uint8Array.from(out);
}

export class Uplink {
  pending: Input[] = [];
  private readonly mostPending: number;
  private number = 0;
  private nextTick = -Infinity;
  private inputAt = -Infinity;
  /** When to send, if no input comes first. */
  private due = Infinity;
  private timer: Timer | undefined;

  constructor(
    private readonly layer: LayerAccess,
    private readonly mirror: Mirror,
    private readonly period: number,
  ) {
    this.mostPending = Math.min(MAX_REPEATED, Math.ceil(MAX_UNCONFIRMED / period) + 1);
  }

  /** How much of the last input's tick has passed. */
  fraction(now: number): number {
    return Math.max(0, Math.min(1, 1 - (this.nextTick - now) / this.period));
  }

  /** Sends the input if a tick is due. */
  offer(input: Omit<Input, "number">, now: number, catchUp: boolean): boolean {
    if (now + EARLY < this.nextTick || this.pending.length >= this.mostPending) return false;
    if (now - this.nextTick < Math.max(this.period, catchUp ? CATCH_UP : 0)) {
      this.nextTick += this.period;
    } else {
      // Half a tick out of step, so that a caller at the tick rate may be early or late.
      this.nextTick = now + this.period / 2;
    }
    this.pending.push({ ...input, number: ++this.number });
    this.inputAt = now;
    this.send();
    return true;
  }

  /** A frame or a probe has been read. */
  acknowledge(atOnce: boolean, now: number): void {
    this.pending = this.pending.filter((input) => input.number > this.mirror.newest.lastInput);
    const nextInput = this.inputAt + 1.5 * this.period; // which will carry the ack
    if (!atOnce) this.sendBy(now + ACK_DELAY);
    else if (now < nextInput && nextInput < now + ACK_DELAY / 2) this.sendBy(nextInput);
    else if (this.layer.queued(INPUTS))
      this.sendBy(now); // once for a whole backlog of frames
    else this.send();
  }

  private send(): void {
    const { layer, mirror } = this;
    this.timer?.cancel();
    this.due = Infinity;
    if (!layer.open || !mirror.history.length) return;
    let inputs = this.pending;
    let data = writeMessage(mirror, inputs);
    while (data.length > Math.min(MAX_MESSAGE, layer.maxMessageSize) && inputs.length) {
      inputs = inputs.slice(Math.ceil(inputs.length / 2));
      data = writeMessage(mirror, inputs);
    }
    layer.send(INPUTS, data);
    if (this.pending.length) {
      const now = layer.runtime.now();
      const waited = Math.min((now - this.inputAt) / 2, SLOWEST_REPEAT);
      this.sendBy(now + Math.max(2 * this.period, waited));
    }
  }

  private sendBy(when: number): void {
    if (when >= this.due) return;
    this.timer?.cancel();
    this.due = when;
    this.timer = this.layer.runtime.callAt(when, () => this.send());
  }
}
