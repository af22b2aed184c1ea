/** Runs a handshake and then a connection, over a route and by a clock. */

import type { ChannelSpec } from "../codec.js";
import { Initiator } from "../handshake/initiator.js";
import { Connection } from "../packet/connection.js";
import { type CloseReason, NOT_LET_IN } from "../reasons.js";
import type { Runtime, Timer } from "../runtime.js";
import type { Settings } from "../settings.js";
import type { OpenRoute, Route } from "../tunnels/route.js";

const SUSPECT_AFTER = 3; // seconds without an answer, or as many probe timeouts if that is longer

export interface Role {
  readonly channels?: readonly ChannelSpec[];
  /** An Ed25519 secret key. Without one, this end is anonymous. */
  readonly identity?: Uint8Array;
  /** The body of the first greeting. `fingerprint` is the server's. */
  greeting(binding: Uint8Array, fingerprint: string): Uint8Array;
}

export class Driver {
  readonly connection: Connection;
  readonly route: Route;
  /** Whether the server has proved its identity, and so has been greeted. */
  secured = false;
  private initiator: Initiator | null = null; // until a protected packet has come
  private timer: Timer | null = null;
  private timerAt = Infinity;
  private woken = false;
  private finished = false;
  private triedAt = Infinity; // when the route was last ready, or was last suspected
  private confirmedAt = -Infinity; // when the packet left whose ack last confirmed the route

  /**
   * `onChange` is called when something may have arrived, and once more when the connection has
   * closed. If it throws `ProtocolError`, the connection ends.
   */
  constructor(
    openRoute: OpenRoute,
    readonly runtime: Runtime,
    readonly settings: Settings,
    private readonly role: Role,
    private readonly onChange: () => void,
  ) {
    this.route = openRoute({
      onReady: (pins) => this.handleReady(pins),
      onPacket: (packet) => this.handlePacket(packet),
      onFailed: (why) => this.abort(why),
    });
    const { packetSize } = this.route;
    this.connection = new Connection(
      settings,
      role.channels ?? [],
      packetSize,
      this.send,
      runtime.now(),
    );
  }

  /** What to tell the player if the time to connect runs out now. */
  get failure(): CloseReason {
    if (this.secured) return NOT_LET_IN;
    return this.initiator?.refused ? { reason: "VERSION_MISMATCH" } : this.route.failure;
  }

  /** End the connection now. The server is `told` the reason, or another. */
  abort(why: CloseReason, told?: CloseReason): void {
    this.connection.abort(why, this.runtime.now(), told);
    this.wake();
  }

  /** Flush when the running code returns. That takes no timer, so it works in a hidden tab. */
  wake(): void {
    if (this.woken) return;
    this.woken = true;
    queueMicrotask(() => {
      if (this.woken) this.flush();
    });
  }

  /** Send all that may go, and set the timer. */
  flush(): void {
    const { connection, runtime } = this;
    if (this.finished) return;
    this.notify();
    this.woken = false;
    const now = runtime.now();
    if (connection.closeReason || connection.counters.packetsReceived) this.initiator = null;
    const handshake = this.initiator?.transmit(now) ?? Infinity;
    const deadline = Math.min(handshake, connection.transmit(now), this.watchRoute(now));
    if (connection.state === "closed") {
      this.finished = true;
      this.timer?.cancel();
      this.route.close();
      this.notify();
    } else if (deadline < this.timerAt) {
      this.timer?.cancel();
      this.timerAt = deadline;
      this.timer = runtime.callAt(deadline, () => {
        this.timerAt = Infinity;
        this.flush();
      });
    }
  }

  private readonly send = (packet: Uint8Array): void => this.route.send(packet);

  private notify(): void {
    try {
      this.onChange();
    } catch (error) {
      this.connection.blame(error, this.runtime.now());
    }
  }

  private handleReady(pins: readonly string[] | null): void {
    this.triedAt = this.runtime.now();
    if (this.secured) this.connection.handleNewPath();
    else this.initiator ??= new Initiator(pins, this.send, this.role.identity);
    this.wake();
  }

  private handlePacket(packet: Uint8Array): void {
    const { connection, initiator } = this;
    const now = this.runtime.now();
    if (this.secured) {
      connection.handlePacket(packet, now);
    } else if (initiator && !initiator.handlePacket(packet, now)) {
      this.abort({ reason: "UNTRUSTED" });
    } else if (initiator?.secured && !connection.closeReason) {
      const { keys, binding, fingerprint, rtt } = initiator.secured;
      this.secured = true;
      if (rtt !== null) connection.recovery.rtt.sample(rtt, 0);
      connection.installKeys(keys, now);
      connection.greet(this.role.greeting(binding, fingerprint), now);
    }
    this.wake();
  }

  /** Tells the route whether it works. Returns when to call it again. */
  private watchRoute(now: number): number {
    const { unansweredSince, ackedSentAt, rtt } = this.connection.recovery;
    if (ackedSentAt > this.confirmedAt) {
      this.confirmedAt = ackedSentAt;
      this.route.confirm();
    }
    const since = this.secured ? Math.max(unansweredSince, this.triedAt) : this.triedAt;
    const patience = SUSPECT_AFTER * Math.max(1, rtt.pto);
    if (now < since + patience) return since + patience;
    this.triedAt = now;
    this.route.suspect();
    return now + patience;
  }
}
