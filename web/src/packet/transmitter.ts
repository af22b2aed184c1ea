/** Builds and seals packets: as many as congestion control allows, and then acks and probes. */

import { type Frame, PacketBuilder } from "../channels/frames.js";
import type { Sender } from "../channels/sender.js";
import type { Settings } from "../settings.js";
import type { Counters } from "../stats.js";
import { concat, EMPTY, pack } from "../wire/bytes.js";
import { CLOCK, DATA, FINAL, HAS_ACKS, PING, URGENT } from "../wire/kinds.js";
import { AckTracker, MAX_ACK_DELAY, SMALLEST_ACK_ROOM } from "./acks.js";
import { type Keys, PACKET_OVERHEAD, Sealer } from "./protection.js";
import type { Recovery } from "./recovery.js";
import { resendWait } from "./timing.js";

const CLOCK_INTERVAL = 1;
const PROBE_PACKETS = 2;
const PING_FRAME = Uint8Array.of(PING);
// On a path that has lost a packet lately, small reliable frames ride again in the next packets.
const LOSSY_FOR = 30;
const COPIES = 2;
const COPY_ROOM = 400;

/** The largest frame that fits in a packet of this size, beside a short ack block. */
export const maxFrameSize = (packetSize: number): number =>
  packetSize - PACKET_OVERHEAD - SMALLEST_ACK_ROOM;

export const microseconds = (now: number): number => Math.floor(now * 1e6);

export class Transmitter {
  readonly acks = new AckTracker();
  readonly sealer: Sealer;
  /** Send an ack-eliciting packet now, whatever the window. */
  ping = false;
  private probes = 0; // packets that may exceed the window, after a timeout
  private timeouts = 0; // in a row
  private elicitedAt = -Infinity;
  private dataAt = -Infinity;
  private clockAt: number;
  private recent: { frame: Frame; copies: number }[] = [];

  constructor(
    keys: Keys,
    private readonly settings: Settings,
    private readonly packetSize: number,
    private readonly sender: Sender,
    private readonly recovery: Recovery,
    private readonly counters: Counters,
    private readonly output: (packet: Uint8Array) => void,
    now: number,
  ) {
    this.sealer = new Sealer(keys);
    this.clockAt = now + CLOCK_INTERVAL;
  }

  /** Whether the game sends so often that an ack can wait for its next packet. */
  canPiggyback(now: number): boolean {
    return now - this.dataAt < MAX_ACK_DELAY;
  }

  resetBackoff(): void {
    this.timeouts = 0;
  }

  /** Runs the timers of recovery, and sends all that may go. Returns when to call it again. */
  transmit(now: number): number {
    const { recovery, sender } = this;
    const { rtt, congestion } = recovery;
    const wait = (timeouts: number): number => resendWait(this.settings.retry, timeouts, rtt.pto);
    const probeTime = (): number =>
      congestion.inFlight ? this.elicitedAt + wait(this.timeouts) : Infinity;

    if (now >= recovery.lossTime) recovery.detectLosses(now);
    if (sender.handleTimeouts(now, wait)) this.probes = PROBE_PACKETS;
    if (now >= probeTime()) {
      this.timeouts++;
      this.ping = true;
      recovery.detectLosses(now);
    }
    // A path that is not known to be full gets time to open its window before state is dropped.
    sender.prepare(now, congestion.saturated ? 0 : 2 * rtt.pto);
    let sendTime: number;
    for (;;) {
      sendTime = Infinity;
      if (sender.isReady(now)) {
        sendTime = this.probes ? now : congestion.sendTime(now, rtt.smoothed);
      }
      if (sendTime > now && !this.ping && this.acks.due > now) break;
      this.sendPacket(sendTime <= now, now);
    }
    this.probes = 0;
    return Math.min(sendTime, this.acks.due, recovery.lossTime, probeTime(), sender.deadline(wait));
  }

  /** Send a frame that needs no ack, at once. */
  sendFrame(frame: Uint8Array, final: boolean, now: number): void {
    this.emit(final ? FINAL : DATA + HAS_ACKS, concat(this.acks.takeBlock(now), frame));
  }

  private sendPacket(withData: boolean, now: number): void {
    const acks = this.acks.hasNews ? this.acks.takeBlock(now) : EMPTY;
    const builder = new PacketBuilder(this.packetSize - PACKET_OVERHEAD - acks.length, now);
    if (withData) {
      this.sender.fill(builder);
      if (this.sender.takeStarted()) this.dataAt = now;
      this.addCopies(builder);
    }
    const { frames } = builder;
    const parts = [acks, ...frames.map((frame) => frame.data)];
    if (now >= this.clockAt) {
      const clock = pack([CLOCK], microseconds(now));
      if (clock.length < builder.room) {
        parts.push(clock);
        this.clockAt = now + CLOCK_INTERVAL;
      }
    }
    if (this.ping && !frames.length) parts.push(PING_FRAME);
    const eliciting = this.ping || frames.length > 0;
    const hurried = this.ping || this.probes > 0 || this.recovery.congestion.needsPromptAck;
    const urgent = eliciting && (hurried || builder.urgent);
    const number = this.sealer.number;
    const kind = DATA + (acks.length ? HAS_ACKS : 0) + (urgent ? URGENT : 0);
    const size = this.emit(kind, concat(...parts));
    if (!eliciting) return;
    this.recovery.handleSent(number, size, frames, now);
    this.elicitedAt = now;
    this.ping = false;
    this.probes = Math.max(0, this.probes - 1);
  }

  /** A loss then costs one frame of the game, and not a round trip. */
  private addCopies(builder: PacketBuilder): void {
    const { lostAt, congestion } = this.recovery;
    if (!this.settings.redundancy || builder.now > lostAt + LOSSY_FOR || congestion.saturated) {
      this.recent = [];
      return;
    }
    const fresh = builder.frames.filter((frame) => frame.reliable && frame.data.length < COPY_ROOM);
    let room = Math.min(builder.room, COPY_ROOM);
    this.recent = this.recent.filter((entry) => {
      const { frame } = entry;
      if (frame.acknowledged || fresh.includes(frame)) return false;
      if (frame.data.length <= room) {
        room -= frame.data.length;
        this.counters.bytesRedundant += frame.data.length;
        builder.addCopy(frame);
      }
      return ++entry.copies < COPIES;
    });
    for (const frame of fresh) this.recent.push({ frame, copies: 0 });
  }

  private emit(kind: number, body: Uint8Array): number {
    const packet = this.sealer.seal(kind, body);
    this.counters.packetsSent++;
    this.counters.bytesSent += packet.length;
    this.output(packet);
    return packet.length;
  }
}
