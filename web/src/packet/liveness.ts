/** Keep-alive pings, interruptions and the silence timeout (RFC 9000 section 10.1). */

import type { Settings } from "../settings.js";

const PING_AGAIN = 0.25;

export class Liveness {
  /** The present silence has lasted for `interruptAfter`. */
  interrupted = false;
  /** How many silences have. */
  interruptions = 0;
  private pingedAt = -Infinity;
  private pauseForgiven = false;

  constructor(
    private readonly settings: Settings,
    private heardAt: number,
  ) {}

  get deadline(): number {
    const { interruptAfter, silenceTimeout } = this.settings;
    const limit = this.interrupted ? silenceTimeout : Math.min(interruptAfter, silenceTimeout);
    return Math.min(this.pingTime, this.heardAt + limit);
  }

  handleHeard(now: number): void {
    this.heardAt = now;
    this.interrupted = this.pauseForgiven = false;
  }

  /**
   * This end was not running for `pause` seconds, and packets may be waiting to be read. Returns
   * whether that is forgiven. Only one pause in a silence is, as a hidden tab is always late.
   */
  forgivePause(pause: number, now: number): boolean {
    if (this.pauseForgiven) return false;
    this.heardAt = Math.min(now, this.heardAt + pause);
    return (this.pauseForgiven = true);
  }

  /** Whether a keep-alive is due, which is then taken as sent. */
  takePing(now: number): boolean {
    if (now < this.pingTime) return false;
    this.pingedAt = now;
    return true;
  }

  /** Notes an interruption, and returns whether the connection has timed out. */
  check(now: number): boolean {
    if (!this.interrupted && now >= this.heardAt + this.settings.interruptAfter) {
      this.interrupted = true;
      this.interruptions++;
    }
    return now >= this.heardAt + this.settings.silenceTimeout;
  }

  private get pingTime(): number {
    const { keepAlive } = this.settings;
    return Math.max(this.heardAt + keepAlive, this.pingedAt + Math.min(PING_AGAIN, keepAlive));
  }
}
