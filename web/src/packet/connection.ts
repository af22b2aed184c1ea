/**
 * One connection, from its keys to its goodbye. It does no I/O: it is handed packets and the time,
 * and gives packets to `output`.
 *
 *     opening -> open -> lingering -> closing -> closed
 *
 * It is open once the login has passed, lingers until its reliable messages are acknowledged, and
 * is closing while it waits for the answer to its goodbye. Any state can go straight to closed.
 */

import { CONTROL_LANE } from "../channels/message.js";
import { Receiver } from "../channels/receiver.js";
import { Sender } from "../channels/sender.js";
import type { ChannelSpec } from "../codec.js";
import { ProtocolError } from "../errors.js";
import { type CloseReason, forFault } from "../reasons.js";
import type { Settings } from "../settings.js";
import { Counters, type Stats } from "../stats.js";
import { equalBytes, pack, Reader } from "../wire/bytes.js";
import { readGoodbye, writeGoodbye } from "../wire/goodbye.js";
import * as kinds from "../wire/kinds.js";
import { readAcks } from "./acks.js";
import { Liveness } from "./liveness.js";
import { Joiner } from "./pieces.js";
import { type Keys, Opener } from "./protection.js";
import { Recovery } from "./recovery.js";
import { RemoteClock, stallLimit } from "./timing.js";
import { maxFrameSize, microseconds, Transmitter } from "./transmitter.js";

const ACCEPTS_PIECES = 1;
const MIN_WINDOW = 1024;
const RESET_TOKEN_SIZE = 16;
const PATH_TOKEN_SIZE = 8;
const GOODBYES = 8;
const LONGEST_GOODBYE_WAIT = 0.5;
const PAUSE = 0.5; // a timer that is this late shows that this end was not running

export type State = "opening" | "open" | "lingering" | "closing" | "closed";

export class Connection {
  state: State = "opening";
  /** Set once it is closing or closed. */
  closeReason: CloseReason | null = null;
  /** Whether every reliable message had been acknowledged when it ended. */
  drained = false;
  /** The lower of the two ends' limits. */
  maxMessageSize: number;
  readonly counters = new Counters();
  readonly sender: Sender;
  readonly receiver: Receiver;
  readonly recovery: Recovery;
  readonly liveness: Liveness;
  private keyed: { opener: Opener; transmitter: Transmitter } | null = null;
  private readonly clock = new RemoteClock();
  private readonly joiner = new Joiner();
  private resetToken: Uint8Array | null = null;
  private deadline = Infinity;
  private linger = { until: Infinity, detail: "" };
  private goodbye = { sends: 0, sendAt: -Infinity };

  constructor(
    private readonly settings: Settings,
    channels: readonly ChannelSpec[],
    private readonly packetSize: number,
    private readonly output: (packet: Uint8Array) => void,
    now: number,
  ) {
    this.maxMessageSize = settings.maxMessageSize;
    this.sender = new Sender(settings.sendBuffer, maxFrameSize(packetSize), this.counters);
    this.sender.channels = channels;
    this.receiver = new Receiver(settings, this.sender, this.counters);
    this.recovery = new Recovery(packetSize, this.counters);
    this.liveness = new Liveness(settings, now);
  }

  installKeys(keys: Keys, now: number): void {
    const { settings, packetSize, sender, recovery, counters, output } = this;
    this.keyed = {
      opener: new Opener(keys),
      transmitter: new Transmitter(
        keys,
        settings,
        packetSize,
        sender,
        recovery,
        counters,
        output,
        now,
      ),
    };
    this.liveness.handleHeard(now);
  }

  // The control lane.

  /** Send this end's transport parameters, and then `body`. */
  greet(body: Uint8Array, now: number): void {
    const { window, lookahead } = this.receiver.flow;
    const parameters = pack(microseconds(now), ACCEPTS_PIECES, this.packetSize);
    const limits = pack(this.settings.maxMessageSize, window, lookahead);
    this.sendControl(pack(limits, parameters.length, parameters, body));
  }

  /** Takes the next control message as a greeting, and returns its body. Throws `ProtocolError`. */
  takeGreeting(now: number): Uint8Array | null {
    const greeting = this.takeControl();
    if (!greeting) return null;
    const reader = new Reader(greeting);
    const maxMessageSize = reader.varint();
    const limits = { window: reader.varint(), lookahead: reader.varint() };
    if (!maxMessageSize || limits.window < MIN_WINDOW) {
      throw new ProtocolError("The limits in a greeting are too low.");
    }
    this.maxMessageSize = Math.min(this.settings.maxMessageSize, maxMessageSize);
    this.sender.limits = limits;
    const parameters = new Reader(reader.take(reader.varint()));
    this.clock.sample(parameters.varint() / 1e6, now);
    if (parameters.remaining >= RESET_TOKEN_SIZE) {
      this.resetToken = parameters.take(RESET_TOKEN_SIZE).slice();
    }
    return reader.rest();
  }

  sendControl(data: Uint8Array): void {
    this.sender.push({ channel: CONTROL_LANE, data, tag: 0, key: null, receipt: 0 }, 0);
  }

  takeControl(): Uint8Array | null {
    return this.receiver.takeControl();
  }

  /** Renumber the channels, for a server of another version. Throws `ProtocolError`. */
  useChannels(channels: readonly ChannelSpec[]): void {
    if (this.receiver.used)
      throw new ProtocolError("A message came before the schemas had agreed.");
    this.sender.channels = channels;
  }

  // The life cycle.

  /** The login has passed. */
  open(): void {
    if (this.state === "opening") this.state = "open";
  }

  /** Say goodbye once the reliable messages are acknowledged, or else at `until`. */
  close(detail: string, until: number): void {
    if (this.state !== "opening" && this.state !== "open") return;
    this.state = "lingering";
    this.linger = { until, detail };
    if (!this.keyed) this.end({ reason: "CLOSED", detail });
  }

  /** End now, with one goodbye. It gives `told`, if the other end should hear another reason. */
  abort(why: CloseReason, now: number, told = why): void {
    if (this.state === "closed") return;
    this.keyed?.transmitter.sendFrame(writeGoodbye(told), true, now);
    this.end(why);
  }

  /** Ends the connection if `error` is the other end's fault, and throws any other again. */
  blame(error: unknown, now: number): void {
    if (!(error instanceof ProtocolError)) throw error;
    this.abort(forFault(error.message), now);
  }

  /** Packets now take a new path. The server moves to it after it has challenged the first. */
  handleNewPath(): void {
    if (!this.keyed) return;
    this.recovery.restart();
    this.keyed.transmitter.resetBackoff();
    this.keyed.transmitter.ping = true;
  }

  // Packets and timers.

  /** Takes anything that has come. Call `transmit` afterwards. */
  handlePacket(packet: Uint8Array, now: number): void {
    if (packet[0] === kinds.RESET) {
      if (this.resetToken && equalBytes(packet.subarray(1), this.resetToken)) {
        this.end({ reason: "RESET" });
      }
    } else if (packet.length <= kinds.MAX_PACKET_SIZE) {
      // A packet that was joined from pieces has been counted already.
      let joined = this.handleProtected(packet, packet.length, now);
      while (joined) joined = this.handleProtected(joined, 0, now);
    }
  }

  /** Runs the timers that are due, and sends all that may go. Returns when to call it again. */
  transmit(now: number): number {
    const late = now - this.deadline;
    if (late > PAUSE && this.liveness.forgivePause(late, now)) {
      this.sender.context.stalledSince += late;
      this.recovery.unansweredSince += late;
    }
    return (this.deadline = this.keyed ? this.step(this.keyed.transmitter, now) : Infinity);
  }

  remoteTime(now: number): number {
    const { congestion, rtt } = this.recovery;
    return this.clock.read(now, Math.min(congestion.minRtt, rtt.smoothed) / 2);
  }

  stats(): Stats {
    const { rtt, loss, congestion } = this.recovery;
    return Object.assign({}, this.counters, {
      rtt: rtt.smoothed,
      jitter: rtt.rttvar,
      loss,
      bandwidth: congestion.bandwidth,
      queuedBytes: this.sender.context.queuedBytes,
      packetSize: this.packetSize,
    });
  }

  private step(transmitter: Transmitter, now: number): number {
    if (this.closeReason) return this.repeatGoodbye(transmitter, this.closeReason, now);
    const { liveness, receiver, sender } = this;
    const opening = this.state === "opening"; // when only the time to connect counts
    const stallTime = (): number =>
      sender.context.stalledSince + stallLimit(this.settings, this.recovery.rtt.pto);
    if (!opening && liveness.check(now)) this.abort({ reason: "TIMEOUT" }, now);
    if (!opening && now >= stallTime()) this.abort({ reason: "MAX_RETRIES" }, now);
    if (sender.isSwamped) this.abort({ reason: "TOO_SLOW" }, now);
    if (this.state === "closed") return Infinity;

    if (!opening && liveness.takePing(now)) transmitter.ping = true;
    receiver.prepare(now);
    const deadline = Math.min(transmitter.transmit(now), receiver.deadline, this.linger.until);
    if (this.state === "lingering" && (sender.allAcked || now >= this.linger.until)) {
      this.drained = sender.allAcked;
      this.state = "closing";
      this.closeReason = { reason: "CLOSED", detail: this.linger.detail };
      return this.repeatGoodbye(transmitter, this.closeReason, now);
    }
    return opening ? deadline : Math.min(deadline, liveness.deadline, stallTime());
  }

  private repeatGoodbye(transmitter: Transmitter, why: CloseReason, now: number): number {
    const { goodbye } = this;
    if (now >= goodbye.sendAt) {
      if (goodbye.sends++ === GOODBYES) {
        this.end(why);
        return Infinity;
      }
      transmitter.sendFrame(writeGoodbye(why), false, now);
      goodbye.sendAt = now + Math.min(this.recovery.rtt.pto, LONGEST_GOODBYE_WAIT);
    }
    return goodbye.sendAt;
  }

  private end(why: CloseReason): void {
    if (!this.closeReason) this.drained = this.sender.allAcked;
    this.closeReason ??= why;
    this.state = "closed";
    this.keyed = null;
    this.sender.discard();
  }

  /** Returns the packet that this one's piece has completed, if any. */
  private handleProtected(packet: Uint8Array, wireSize: number, now: number): Uint8Array | null {
    const kind = packet[0] ?? 0;
    const opened = kinds.isProtected(kind) && this.keyed?.opener.open(packet);
    if (!opened || !this.keyed) return null;
    const { transmitter } = this.keyed;
    const { number } = opened;
    if (!transmitter.acks.add(number)) {
      this.counters.duplicates++;
      return null;
    }
    if (wireSize) this.counters.packetsReceived++;
    this.counters.bytesReceived += wireSize;
    this.liveness.handleHeard(now);
    try {
      const reader = new Reader(opened.body);
      if (kind & kinds.HAS_ACKS) this.handleAcks(transmitter, reader, now);
      return this.handleFrames(transmitter, reader, { kind, number, size: packet.length }, now);
    } catch (error) {
      this.blame(error, now);
      return null;
    }
  }

  private handleAcks(transmitter: Transmitter, reader: Reader, now: number): void {
    const block = readAcks(reader);
    if ((block.ranges[0]?.highest ?? -1) >= transmitter.sealer.number) {
      throw new ProtocolError("An ack is for a packet that was not sent.");
    }
    if (this.recovery.handleAcks(block, now)) transmitter.resetBackoff();
  }

  private handleFrames(
    transmitter: Transmitter,
    reader: Reader,
    { kind, number, size }: { kind: number; number: number; size: number },
    now: number,
  ): Uint8Array | null {
    let eliciting = false;
    let challenged = false;
    let joined = null;
    while (reader.remaining) {
      const frame = reader.byte();
      if (frame === kinds.GOODBYE) {
        const why = readGoodbye(reader);
        if (kind === kinds.FINAL) this.end(why);
        else this.abort(why, now, { reason: "CLOSED" });
        return null;
      } else if (frame === kinds.CLOCK) {
        const newest = number === transmitter.acks.largest;
        this.clock.sample(
          reader.varint() / 1e6,
          now,
          newest ? this.recovery.ackedSentAt : -Infinity,
        );
      } else if (frame === kinds.PATH_CHALLENGE) {
        if (challenged) throw new ProtocolError("A packet has two path challenges.");
        challenged = true;
        const response = pack([kinds.PATH_RESPONSE], reader.take(PATH_TOKEN_SIZE));
        transmitter.sendFrame(response, false, now);
      } else if (frame === kinds.PATH_RESPONSE) {
        reader.take(PATH_TOKEN_SIZE); // a client sends no challenge
      } else if (frame === kinds.PIECE) {
        joined = this.joiner.add(reader);
      } else if (this.state === "closing") {
        return null; // nothing more is taken, so nothing more may be acknowledged
      } else {
        eliciting = true;
        if (frame !== kinds.PING) this.receiver.handleFrame(frame, reader, now);
      }
    }
    if (eliciting) {
      const urgent = kind !== kinds.FINAL && (kind & kinds.URGENT) !== 0;
      transmitter.acks.handleAckEliciting(
        { number, size, urgent },
        transmitter.canPiggyback(now),
        now,
      );
    }
    return joined;
  }
}
