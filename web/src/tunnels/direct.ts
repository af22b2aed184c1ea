/**
 * The route straight to a server: one tunnel at a time, for as long as the connection lasts.
 *
 * To find one, it dials each kind in turn, a moment apart, and takes the first that opens. It does
 * that at the start, when the tunnel breaks, and when the tunnel falls silent. While it is not on
 * the best kind, it tries that one again from time to time.
 */

import { ConfigError } from "../errors.js";
import type { Invite } from "../invite.js";
import type { CloseReason } from "../reasons.js";
import type { Runtime, Timer } from "../runtime.js";
import type { OpenRoute, Route, RouteListener } from "./route.js";
import type { Dial, Tunnel, Via } from "./tunnel.js";
import { webSocketDial } from "./websocket.js";
import { webTransportDial } from "./webtransport.js";

const HEAD_START = 0.5;
const DIAL_TIMEOUT = 5;
const FIRST_PAUSE = 0.1;
const LONGEST_PAUSE = 1;
const OVERLAP = 2; // the server sends on the old tunnel until it has checked the new one
const FIRST_UPGRADE_WAIT = 10;
const LONGEST_UPGRADE_WAIT = 300;

/** The tunnels that `via` allows, the best first. Throws `ConfigError` if there are none. */
export function dialsFor(invite: Invite, via: Via | "auto"): Dial[] {
  const { host, port, fingerprint, webUrl } = invite;
  if (webUrl === null) {
    throw new ConfigError(
      "The invite has no '?web', so it takes only UDP. Start the server with web=True, or the " +
        "rendezvous with --web, and use the invite that it then gives.",
    );
  }
  const dials = [
    via === "websocket" ? null : webTransportDial(host, port, fingerprint),
    via === "webtransport" ? null : webSocketDial(webUrl),
  ].filter((dial) => dial !== null);
  if (dials.length) return dials;
  throw new ConfigError(
    'There is no WebTransport here: it needs a browser, and an https or localhost page. Use via "auto".',
  );
}

export function directRoute(dials: readonly Dial[], pin: string, runtime: Runtime): OpenRoute {
  return (listener) => new DirectRoute(dials, pin, runtime, listener);
}

/** One kind of tunnel, and the attempt to open one. */
interface Dialler {
  readonly dial: Dial;
  attempt: Tunnel | null;
  /** Starts the next attempt, or gives this one up. */
  timer: Timer | null;
  /** Attempts since the server was last heard. */
  failures: number;
  advice: string;
}

class DirectRoute implements Route {
  readonly relayed = false;
  readonly packetSize: number;
  via: Via;
  private readonly diallers: Dialler[];
  private current: { tunnel: Tunnel; dialler: Dialler } | null = null;
  private previous: { tunnel: Tunnel; timer: Timer } | null = null;
  private mode: "settled" | "searching" | "upgrading" = "searching";
  private upgradeWait = FIRST_UPGRADE_WAIT;

  constructor(
    dials: readonly Dial[],
    private readonly pin: string,
    private readonly runtime: Runtime,
    private readonly listener: RouteListener,
  ) {
    this.diallers = dials.map((dial) => ({
      dial,
      attempt: null,
      timer: null,
      failures: 0,
      advice: "",
    }));
    const [best, ...others] = this.diallers;
    if (!best) throw new RangeError("A route needs a way to dial.");
    // No other kind has smaller packets than the best, so any packet fits any tunnel.
    ({ via: this.via, packetSize: this.packetSize } = this.attempt(best));
    others.forEach((dialler, index) => this.attemptIn(dialler, HEAD_START * (index + 1)));
  }

  get advice(): string {
    return this.current ? "" : (this.diallers.find(({ advice }) => advice)?.advice ?? "");
  }

  get failure(): CloseReason {
    const { advice } = this;
    return {
      reason: "UNREACHABLE",
      detail: advice && `The server could not be reached. ${advice}`,
    };
  }

  send(packet: Uint8Array): void {
    this.current?.tunnel.send(packet);
  }

  suspect(): void {
    if (this.mode !== "searching") this.search(this.current?.dialler);
  }

  confirm(): void {
    if (!this.current) return;
    this.current.dialler.failures = 0;
    if (this.mode === "searching") this.settle();
  }

  close(): void {
    this.stopDialling();
    this.closePrevious();
    this.current?.tunnel.close();
    this.current = null;
  }

  /** The `suspected` kind goes last, as it may open again and still carry nothing. */
  private search(suspected?: Dialler): void {
    this.stopDialling();
    this.mode = "searching";
    const order = this.diallers.filter((dialler) => dialler !== suspected);
    if (suspected) order.push(suspected);
    order.forEach((dialler, index) => this.attemptIn(dialler, HEAD_START * index + pause(dialler)));
  }

  private settle(): void {
    this.stopDialling();
    const [best] = this.diallers;
    this.mode = best === this.current?.dialler ? "settled" : "upgrading";
    if (best && this.mode === "upgrading") {
      this.attemptIn(best, this.upgradeWait);
      this.upgradeWait = Math.min(2 * this.upgradeWait, LONGEST_UPGRADE_WAIT);
    }
  }

  private attemptIn(dialler: Dialler, wait: number): void {
    const { runtime } = this;
    dialler.timer?.cancel();
    if (wait) dialler.timer = runtime.callAt(runtime.now() + wait, () => this.attempt(dialler));
    else this.attempt(dialler); // with no timer, which a hidden tab would hold back
  }

  private attempt(dialler: Dialler): Tunnel {
    const tunnel = dialler.dial({
      onOpen: () => this.handleOpen(dialler, tunnel),
      onPacket: (packet) => this.listener.onPacket(packet),
      onClose: (advice) => this.handleClose(dialler, tunnel, advice),
    });
    dialler.failures++;
    dialler.attempt = tunnel;
    dialler.timer = this.runtime.callAt(this.runtime.now() + DIAL_TIMEOUT, () => {
      tunnel.close();
      this.handleClose(dialler, tunnel, dialler.advice);
    });
    return tunnel;
  }

  private handleOpen(dialler: Dialler, tunnel: Tunnel): void {
    const { runtime } = this;
    dialler.attempt = null;
    this.closePrevious();
    this.previous = this.current && {
      tunnel: this.current.tunnel,
      timer: runtime.callAt(runtime.now() + OVERLAP, () => this.closePrevious()),
    };
    this.current = { tunnel, dialler };
    this.via = tunnel.via;
    this.settle();
    this.listener.onReady([this.pin]);
  }

  private handleClose(dialler: Dialler, tunnel: Tunnel, advice: string): void {
    dialler.advice = advice;
    if (tunnel === this.current?.tunnel) {
      this.current = null;
      this.search(dialler.failures ? dialler : undefined);
    } else if (tunnel === dialler.attempt) {
      dialler.attempt = null;
      if (this.mode === "upgrading") {
        this.settle();
        return;
      }
      this.attemptIn(dialler, pause(dialler));
      const untried = this.diallers.find(({ failures, attempt }) => !failures && !attempt);
      if (untried) this.attemptIn(untried, 0);
    }
  }

  private stopDialling(): void {
    for (const dialler of this.diallers) {
      dialler.timer?.cancel();
      dialler.attempt?.close();
      dialler.attempt = null;
    }
  }

  private closePrevious(): void {
    this.previous?.timer.cancel();
    this.previous?.tunnel.close();
    this.previous = null;
  }
}

/** Jitter spreads out the players whose sockets a proxy has closed all at once. */
function pause({ failures }: Dialler): number {
  if (!failures) return 0;
  return Math.min(FIRST_PAUSE * 2 ** (failures - 1), LONGEST_PAUSE) * (0.5 + Math.random());
}
