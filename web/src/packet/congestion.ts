/**
 * Congestion control and pacing, by delay. A tunnel over TCP loses nothing, so delay is the only
 * sign that it is full.
 *
 * By Little's law, a packet that left with `inFlight` bytes on the path and took `rtt` has seen a
 * rate of `inFlight / rtt`. The window is that rate times the round trip that is wanted, which is
 * `minRtt` plus a short queue. So it grows while the queue is shorter, and shrinks while longer.
 *
 * A *drain* halves what is in flight for one round trip. If the delay stays, it was not this end's
 * queue but a longer route or other traffic, and it becomes the new `minRtt`.
 */

const TARGET_QUEUE = 0.02;
const MAX_JITTER_ALLOWANCE = 0.06;
const INITIAL_PACKETS = 10;
const MIN_PACKETS = 2;
const MAX_WINDOW = 4 << 20;
const STARTUP_GAIN = 2;
const GAIN = 1.25; // of pacing, and the least growth on an empty path
const FILTER_SAMPLES = 4; // the lowest of these is taken, as jitter only adds delay
const JITTER_SAMPLES = 32;
const DRAIN_INTERVAL = 5;
const STANDING_ROUNDS = 3; // a long queue that lasts this many round trips starts a drain
const DELAY_STAYED = 0.8;
const BURST_PACKETS = 8;
const BURST_TIME = 0.005; // timers are no finer
// Random loss is no reason to slow down. This much is taken for a policer or a very short queue.
const HEAVY_LOSS = 0.3;
const LOSS_SAMPLE = 40;
const LOSS_BACKOFF = 0.7;
const CEILING_GROWTH = 1.05; // for each sample of packets with little loss
const BANDWIDTH_MEMORY = 10;

/** What the controller notes about each packet as it leaves. */
export interface Departure {
  readonly sentAt: number;
  readonly size: number;
  /** With this packet. */
  readonly inFlight: number;
  /** The bytes that had been acknowledged by then. */
  readonly delivered: number;
}

export class CongestionController {
  window: number;
  inFlight = 0;
  minRtt = Infinity;
  bandwidth = 0;
  /** The queueing delay, as last measured. */
  queue = 0;
  private startup = true;
  private jitter = 0; // the usual change between samples, beyond what one more packet explains
  private ceiling = MAX_WINDOW; // lower after heavy loss
  private samples: { rtt: number; inFlight: number }[] = [];
  private drain: { since: number; window: number; rtt: number; samples: number[] } | null = null;
  private drainAt = Infinity;
  private longQueueSince = Infinity;
  private delivered = 0;
  private bandwidthAt = 0;
  private fates = { since: -Infinity, all: 0, lost: 0 };
  private tokens: number;
  private tokensAt = -Infinity;

  constructor(private readonly packetSize: number) {
    this.window = INITIAL_PACKETS * packetSize;
    this.tokens = BURST_PACKETS * packetSize;
  }

  /** Whether the path has shown that it has no more room. */
  get saturated(): boolean {
    return !this.startup && this.queue > this.target / 2;
  }

  /** On a jittery path, a queue as short as `TARGET_QUEUE` could not be told from none. */
  private get target(): number {
    return TARGET_QUEUE + Math.min(2 * this.jitter, MAX_JITTER_ALLOWANCE);
  }

  /** Whether a delayed ack for the next packet would leave the path idle. */
  get needsPromptAck(): boolean {
    const window = this.drain?.window ?? this.window;
    return window <= INITIAL_PACKETS * this.packetSize && this.inFlight + this.packetSize >= window;
  }

  /** When the next packet may go: `now`, later, or `Infinity` if only an ack can make room. */
  sendTime(now: number, smoothedRtt: number): number {
    if (this.inFlight >= (this.drain?.window ?? this.window)) return Infinity;
    const rate = ((this.startup ? STARTUP_GAIN : GAIN) * this.window) / smoothedRtt;
    const packets = this.ceiling < MAX_WINDOW ? 1 : BURST_PACKETS;
    const burst = Math.max(packets * this.packetSize, rate * BURST_TIME);
    this.tokens = Math.min(burst, this.tokens + (now - this.tokensAt) * rate);
    this.tokensAt = now;
    return this.tokens > 0 ? now : now + (1 - this.tokens) / rate;
  }

  handleSent(size: number, now: number): Departure {
    this.inFlight += size;
    this.tokens -= size;
    return { sentAt: now, size, inFlight: this.inFlight, delivered: this.delivered };
  }

  /** The packet has been acknowledged, or is taken as lost. */
  handleFate(packet: Departure, lost: boolean, now: number): void {
    this.inFlight -= packet.size;
    if (!lost) this.delivered += packet.size;
    const fates = this.fates;
    if (packet.sentAt < fates.since || packet.inFlight < this.window / 2) return;
    if (lost) fates.lost++;
    if (++fates.all < LOSS_SAMPLE) return;
    const heavy = fates.lost > HEAVY_LOSS * fates.all;
    if (heavy) {
      this.startup = false;
      this.ceiling = this.window * LOSS_BACKOFF;
      this.setWindow(this.ceiling);
    } else if (fates.lost < (HEAVY_LOSS * fates.all) / 2) {
      this.ceiling = Math.min(this.ceiling * CEILING_GROWTH + this.packetSize / 4, MAX_WINDOW);
    }
    this.fates = { since: heavy ? now : fates.since, all: 0, lost: 0 };
  }

  /** `packet` is the newest that an ack covers, and `rtt` is without the ack delay. */
  handleRtt(packet: Departure, rtt: number, now: number): void {
    this.measureBandwidth(packet, rtt, now);
    this.minRtt = Math.min(this.minRtt, rtt);
    const change = Math.abs(rtt - (this.samples.at(-1)?.rtt ?? rtt));
    const packetTime = (rtt * this.packetSize) / Math.max(packet.inFlight, 2 * this.packetSize);
    this.jitter += (Math.max(0, change - packetTime) - this.jitter) / JITTER_SAMPLES;
    this.samples = [...this.samples.slice(1 - FILTER_SAMPLES), { rtt, inFlight: packet.inFlight }];
    const best = this.samples.reduce((one, other) => (one.rtt < other.rtt ? one : other));
    this.queue = best.rtt - this.minRtt;
    if (this.drain) {
      this.continueDrain(this.drain, packet, rtt);
      return;
    }
    // One packet more keeps a slow line busy, on which a packet takes longer than the target.
    const wanted = (best.inFlight * (this.minRtt + this.target)) / best.rtt + this.packetSize;
    if (this.queue > this.target / 2 && best.inFlight >= this.window / 4) this.startup = false;
    if (this.queue <= this.target) {
      this.grow(wanted, best.inFlight);
    } else if (best.inFlight > this.packetSize) {
      this.setWindow(Math.min(wanted, this.window + this.packetSize));
    }
    this.considerDrain(best, now);
  }

  private grow(wanted: number, inFlight: number): void {
    const gain = this.startup ? STARTUP_GAIN : this.queue < this.target / 4 ? GAIN : 1;
    const grown = Math.min(Math.max(wanted, gain * inFlight), STARTUP_GAIN * inFlight);
    this.setWindow(Math.max(this.window, grown));
  }

  private considerDrain(best: { rtt: number; inFlight: number }, now: number): void {
    const long = this.queue > 2 * this.target + (best.rtt * this.packetSize) / this.window;
    this.longQueueSince = long ? Math.min(this.longQueueSince, now) : Infinity;
    const queued = this.queue > this.target / 2;
    this.drainAt = queued ? Math.min(this.drainAt, now + DRAIN_INTERVAL) : Infinity;
    if (now < Math.min(this.drainAt, this.longQueueSince + STANDING_ROUNDS * best.rtt)) return;
    this.drainAt = this.longQueueSince = Infinity;
    const window = Math.max(best.inFlight / 2, this.packetSize);
    this.drain = { since: now, window, rtt: best.rtt, samples: [] };
  }

  private continueDrain(
    drain: NonNullable<typeof this.drain>,
    packet: Departure,
    rtt: number,
  ): void {
    if (packet.sentAt < drain.since || drain.samples.push(rtt) < MIN_PACKETS) return;
    const drained = Math.min(...drain.samples);
    if (drained > DELAY_STAYED * drain.rtt) this.minRtt = drained;
    this.drain = null;
    this.samples = [];
  }

  private measureBandwidth(packet: Departure, rtt: number, now: number): void {
    const rate = (this.delivered - packet.delivered) / Math.max(rtt, now - packet.sentAt);
    if (rate >= this.bandwidth || now > this.bandwidthAt + BANDWIDTH_MEMORY) {
      this.bandwidth = rate;
      this.bandwidthAt = now;
    }
  }

  private setWindow(window: number): void {
    this.window = Math.max(Math.min(window, this.ceiling), MIN_PACKETS * this.packetSize);
  }
}
