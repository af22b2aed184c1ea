/** Loss detection (RFC 9002 section 6): what has become of each ack-eliciting packet. */

import type { Frame } from "../channels/frames.js";
import type { Counters } from "../stats.js";
import type { AckBlock } from "./acks.js";
import { CongestionController, type Departure } from "./congestion.js";
import { RttEstimator } from "./timing.js";

const MAX_PACKET_THRESHOLD = 64;
const MAX_TIME_THRESHOLD = 2;
const GRANULARITY = 0.002;
const REMEMBERED_LOSSES = 256;
const LOSS_MEMORY = 1000; // packets
const LONGEST_FLIGHT = 10; // so that a server that never acknowledges costs no memory

interface SentPacket extends Departure {
  readonly number: number;
  readonly frames: readonly Frame[];
}

export class Recovery {
  readonly rtt = new RttEstimator();
  congestion: CongestionController;
  /** The share of recent packets that was lost. */
  loss = 0;
  lostAt = -Infinity;
  /** When a packet will have been missing for too long. */
  lossTime = Infinity;
  /** Since when packets have been sent and none acknowledged. */
  unansweredSince = Infinity;
  /** When the newest acknowledged packet left. */
  ackedSentAt = -Infinity;
  private readonly sent = new Map<number, SentPacket>(); // oldest first
  private lost: SentPacket[] = []; // their acks may yet come
  private largestAcked = -1;
  private packetThreshold = 3;
  private timeThreshold = 9 / 8;
  private fates = 0;

  constructor(
    private readonly packetSize: number,
    private readonly counters: Counters,
  ) {
    this.congestion = new CongestionController(packetSize);
  }

  handleSent(number: number, size: number, frames: readonly Frame[], now: number): void {
    this.sent.set(number, { ...this.congestion.handleSent(size, now), number, frames });
    this.unansweredSince = Math.min(this.unansweredSince, now);
    for (const frame of frames) frame.lastPacket = number;
  }

  /** Returns whether it acknowledges anything new. */
  handleAcks({ delay, ranges }: AckBlock, now: number): boolean {
    const largest = ranges[0]?.highest ?? -1;
    const covers = ({ number }: SentPacket): boolean =>
      ranges.some((range) => range.lowest <= number && number <= range.highest);
    this.handleLateAcks(covers, now);
    let newest: SentPacket | undefined;
    for (const packet of this.sent.values()) {
      if (packet.number > largest) break;
      if (covers(packet)) this.settle((newest = packet), false, now);
    }
    if (!newest) return false;
    if (newest.number > this.largestAcked) {
      this.largestAcked = newest.number;
      this.ackedSentAt = newest.sentAt;
      this.rtt.sample(now - newest.sentAt, delay);
      this.congestion.handleRtt(newest, this.rtt.latest, now);
    }
    this.detectLosses(now);
    this.unansweredSince = this.sent.size ? now : Infinity;
    return true;
  }

  detectLosses(now: number): void {
    const rtt = Math.max(this.rtt.smoothed, this.rtt.latest);
    const patience = Math.max(this.timeThreshold * rtt, GRANULARITY);
    this.lossTime = Infinity;
    for (const packet of this.sent.values()) {
      const behind = this.largestAcked - packet.number;
      const lostAt = packet.sentAt + (behind > 0 ? patience : Math.max(patience, LONGEST_FLIGHT));
      if (behind < this.packetThreshold && now < lostAt) {
        this.lossTime = lostAt;
        break;
      }
      this.settle(packet, true, now);
      if (this.lost.push(packet) > REMEMBERED_LOSSES) this.lost.shift();
    }
  }

  /** The path is a new one. What was on the old one goes again, and nothing is known of its rate. */
  restart(): void {
    for (const packet of this.sent.values()) resendFrames(packet);
    this.sent.clear();
    this.congestion = new CongestionController(this.packetSize);
    this.lossTime = this.unansweredSince = Infinity;
  }

  private settle(packet: SentPacket, lost: boolean, now: number): void {
    this.sent.delete(packet.number);
    this.congestion.handleFate(packet, lost, now);
    this.fates = Math.min(this.fates + 1, LOSS_MEMORY);
    this.loss += (Number(lost) - this.loss) / this.fates;
    if (lost) {
      this.counters.packetsLost++;
      this.lostAt = now;
      resendFrames(packet);
    } else {
      for (const frame of packet.frames) frame.lane.handleAcked(frame, now);
    }
  }

  /** A packet that was only late shows that the path reorders, so wait longer from now on. */
  private handleLateAcks(covers: (packet: SentPacket) => boolean, now: number): void {
    this.lost = this.lost.filter((packet) => {
      if (!covers(packet)) return now < packet.sentAt + LONGEST_FLIGHT;
      for (const frame of packet.frames) frame.lane.handleAcked(frame, now);
      this.counters.packetsLost--;
      this.loss = Math.max(0, this.loss - 1 / this.fates);
      const behind = Math.max(this.packetThreshold, this.largestAcked - packet.number + 1);
      this.packetThreshold = Math.min(behind, MAX_PACKET_THRESHOLD);
      this.timeThreshold = Math.min(this.timeThreshold + 1 / 8, MAX_TIME_THRESHOLD);
      return false;
    });
  }
}

function resendFrames(packet: SentPacket): void {
  for (const frame of packet.frames) {
    if (frame.lastPacket === packet.number) frame.lane.handleLost(frame); // no later copy is out
  }
}
