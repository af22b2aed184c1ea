/**
 * The receiving half of a connection's channels: frames in, messages out.
 *
 * A message counts against the receive buffer from its first byte until it is `consumed`. Its
 * receipt is sent only then, so "delivered" means that the game has it.
 */

import type { ChannelSpec } from "../codec.js";
import { ProtocolError } from "../errors.js";
import { Queue } from "../queue.js";
import type { Settings } from "../settings.js";
import type { Counters } from "../stats.js";
import { pack, type Reader } from "../wire/bytes.js";
import { CREDIT, FRAGMENT, MESSAGES, RECEIPTS, WANT } from "../wire/kinds.js";
import { FlowController } from "./flow-control.js";
import {
  BULK_LANES,
  CONTROL_LANE,
  costOf,
  type Header,
  isReliable,
  MAX_UNRELIABLE,
  OVERHEAD,
  PIPELINE_SLACK,
  readHeader,
} from "./message.js";
import { type Arrived, Reassembly, RecvLane, Sequencer } from "./recv-lane.js";
import type { Sender } from "./sender.js";

const CONTROL_ROOM = 2 * (96 << 10); // two greetings
const MAX_INCOMPLETE = 256; // unreliable messages
const REASSEMBLY_TIMEOUT = 5;
const RECEIPTS_PER_FRAME = 24;
const MAX_RECEIPT = 2 ** 60;

function arrived(lane: number, { tag, key, receipt }: Header, data: Uint8Array): Arrived {
  return { lane, channel: lane % BULK_LANES, data, tag, key, receipt };
}

export class Receiver {
  readonly flow: FlowController;
  /** Messages that are whole and in order. */
  readonly inbox = new Queue<Arrived>();
  /** Whether anything has come for a channel. */
  used = false;
  private readonly controlInbox = new Queue<Arrived>();
  private readonly control = new RecvLane(CONTROL_LANE, "reliable", CONTROL_ROOM);
  private readonly lanes = new Map([[CONTROL_LANE, this.control]]);
  private readonly sequencers = new Map<number, Sequencer>();
  private readonly incomplete = new Map<string, Reassembly>(); // unreliable ones, oldest first
  private outcomes: bigint[] = []; // for the next RECEIPTS frames

  constructor(
    private readonly settings: Settings,
    private readonly sender: Sender,
    private readonly counters: Counters,
  ) {
    this.flow = new FlowController(settings, sender.channels);
  }

  /** When an incomplete unreliable message will be given up. */
  get deadline(): number {
    const [oldest] = this.incomplete.values();
    return (oldest?.startedAt ?? Infinity) + REASSEMBLY_TIMEOUT;
  }

  /** Reads the frame whose kind has just been read. Throws `ProtocolError`. */
  handleFrame(kind: number, reader: Reader, now: number): void {
    if (kind === MESSAGES) {
      this.handleMessages(reader);
    } else if (kind === FRAGMENT) {
      this.handleFragment(reader, now);
    } else if (kind === CREDIT) {
      this.sender.handleCredit(reader.byte(), reader.varint());
    } else if (kind === WANT) {
      const lane = this.reliableLane(reader.byte());
      if (!lane || lane === this.control) {
        throw new ProtocolError("Credit was asked for on a channel that takes none.");
      }
      this.flow.handleWant(lane, reader.varint());
    } else if (kind === RECEIPTS) {
      for (let count = reader.byte(); count > 0; count--) {
        const outcome = reader.varint();
        this.sender.context.receipts.settle(Math.floor(outcome / 2), outcome % 2 === 1);
      }
    } else {
      throw new ProtocolError(`A frame is of the unknown kind ${kind}.`);
    }
  }

  /** The next message of the control lane. That lane has no CREDIT frames, so read it promptly. */
  takeControl(): Uint8Array | null {
    const message = this.controlInbox.shift();
    if (message) this.control.credit += costOf(message);
    return message?.data ?? null;
  }

  /** Free a message's room, and send its receipt. It was `delivered`, or else dropped. */
  consumed(message: Arrived, delivered: boolean): void {
    const lane = this.lanes.get(message.lane);
    if (lane) lane.consumed += costOf(message);
    else this.flow.releaseUnreliable(costOf(message));
    this.settle(message, delivered);
  }

  /** The bytes received, and the size, of a message that is arriving in fragments. */
  progress(channel: number): [number, number] | null {
    const reliable = [channel + BULK_LANES, channel].flatMap((lane) => [
      ...(this.lanes.get(lane)?.reassemblies.values() ?? []),
    ]);
    const found = [...reliable, ...[...this.incomplete.values()].reverse()].find(
      ({ message }) => message.channel === channel,
    );
    return found ? [found.received, found.message.data.length] : null;
  }

  /** Give up old incomplete messages, and queue the credit and receipts that are due. */
  prepare(now: number): void {
    while (now >= this.deadline) this.dropOldestIncomplete();
    this.flow.update((frame) => this.sender.sendFeedback(frame, now));
    for (let start = 0; start < this.outcomes.length; start += RECEIPTS_PER_FRAME) {
      const some = this.outcomes.slice(start, start + RECEIPTS_PER_FRAME);
      this.sender.sendFeedback(pack([RECEIPTS, some.length], ...some), now);
    }
    this.outcomes = [];
  }

  private handleMessages(reader: Reader): void {
    const laneNumber = reader.byte();
    const lane = this.reliableLane(laneNumber);
    const first = reader.varint();
    const count = reader.varint();
    for (let index = 0; index < count; index++) {
      const header = readHeader(reader);
      const data = reader.take(header.size);
      const number = first + index;
      if (lane && !lane.isNew(number)) continue;
      if (lane?.reassemblies.has(number)) {
        throw new ProtocolError("A message came both whole and in fragments.");
      }
      if (this.admit(lane, header)) {
        this.accept(lane, number, arrived(laneNumber, header, data.slice()));
      } else {
        this.settle(header, false);
      }
    }
  }

  private handleFragment(reader: Reader, now: number): void {
    const laneNumber = reader.byte();
    const lane = this.reliableLane(laneNumber);
    const number = reader.varint();
    const header = readHeader(reader);
    const { size } = header;
    const fragmentSize = reader.varint();
    const index = reader.varint();
    const limit = Math.min(this.settings.maxMessageSize, lane ? Infinity : MAX_UNRELIABLE);
    if (lane !== this.control && size > limit + PIPELINE_SLACK) {
      throw new ProtocolError(`A message of ${size} bytes is over the limit.`);
    }
    if (index * fragmentSize >= size) throw new ProtocolError("A fragment is outside its message.");
    const chunk = reader.take(Math.min(fragmentSize, size - index * fragmentSize));
    if (lane && !lane.isNew(number)) return;

    const reassemblies: Map<unknown, Reassembly> = lane?.reassemblies ?? this.incomplete;
    const id = lane ? number : `${laneNumber} ${number}`;
    let reassembly = reassemblies.get(id);
    if (!reassembly) {
      if (!this.admit(lane, header)) {
        if (!index) this.settle(header, false);
        return;
      }
      if (!lane && reassemblies.size >= MAX_INCOMPLETE) this.dropOldestIncomplete();
      const message = arrived(laneNumber, header, new Uint8Array(size));
      reassemblies.set(id, (reassembly = new Reassembly(message, fragmentSize, now)));
    }
    if (reassembly.add(size, fragmentSize, index, chunk)) {
      reassemblies.delete(id);
      this.accept(lane, number, reassembly.message);
    }
  }

  /** The lane, which is made on first use, or null if it is an unreliable one. */
  private reliableLane(number: number): RecvLane | null {
    let lane = this.lanes.get(number);
    if (lane) return lane;
    const spec: ChannelSpec | undefined = this.sender.channels[number % BULK_LANES];
    if (!spec || (number >= BULK_LANES && spec.delivery !== "reliable_unordered")) {
      throw new ProtocolError(`There is no channel ${number}.`);
    }
    this.used = true;
    if (!isReliable(spec.delivery)) return null;
    lane = new RecvLane(number, spec.delivery, this.flow.window);
    this.lanes.set(number, lane);
    this.flow.lanes.push(lane);
    return lane;
  }

  /** Charge a new message to the buffer. False if it is unreliable, and there is no room. */
  private admit(lane: RecvLane | null, { size }: Header): boolean {
    lane?.charge(size + OVERHEAD);
    while (!lane && !this.flow.reserveUnreliable(size + OVERHEAD)) {
      if (!this.incomplete.size) return false;
      this.dropOldestIncomplete();
    }
    return true;
  }

  private accept(lane: RecvLane | null, number: number, message: Arrived): void {
    const inbox = lane === this.control ? this.controlInbox : this.inbox;
    if (lane) {
      if (!lane.accept(number, message, (next) => inbox.push(next))) this.consumed(message, false);
    } else if (this.isNewest(number, message)) {
      inbox.push(message);
    } else {
      this.consumed(message, false);
    }
  }

  private isNewest(number: number, { lane, key }: Arrived): boolean {
    if (this.sender.channels[lane]?.delivery !== "unreliable_sequenced") return true;
    const sequencer = this.sequencers.get(lane) ?? new Sequencer();
    this.sequencers.set(lane, sequencer);
    return sequencer.accepts(number, key);
  }

  private dropOldestIncomplete(): void {
    const [oldest] = this.incomplete;
    if (!oldest) return;
    this.incomplete.delete(oldest[0]);
    this.consumed(oldest[1].message, false);
  }

  private settle({ receipt }: Pick<Header, "receipt">, delivered: boolean): void {
    this.counters[delivered ? "messagesReceived" : "droppedOnReceive"]++;
    if (receipt && receipt < MAX_RECEIPT) {
      this.outcomes.push(BigInt(receipt) * 2n + BigInt(delivered));
    }
  }
}
