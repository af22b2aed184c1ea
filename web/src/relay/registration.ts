/**
 * A client's connection to the rendezvous, which keeps it registered under a server's code.
 *
 * It never gives up by itself. When its node falls silent or closes, it dials every node that it
 * knows of, a moment apart, and registers with the first that answers. It keeps one identity
 * throughout, so the server sees the same relay id whichever node is between them.
 */

import { randomBytes } from "@noble/hashes/utils.js";

import { Driver } from "../client/driver.js";
import { ProtocolError } from "../errors.js";
import { type CloseReason, type Reason, withCause } from "../reasons.js";
import type { Runtime, Timer } from "../runtime.js";
import { settingsOf } from "../settings.js";
import type { OpenRoute, Route } from "../tunnels/route.js";
import {
  type Address,
  enterServer,
  type FromRendezvous,
  readFromRendezvous,
  type SealedRecord,
} from "./messages.js";

export const P2P_KIND = 10;

const DIAL_STAGGER = 0.25;
const HEAD_START = 1; // for the node that a `Redirect` has named
const PAUSE = 0.5;
const PAUSE_AFTER_REFUSAL = 2;
const WARN_EVERY = 15;
const TRY_AGAIN = 1; // a close's code
const TRANSIENT: readonly Reason[] = ["CLOSED_BY_PEER", "RESET", "TIMEOUT", "MAX_RETRIES"];
// To a player, the rendezvous is "the game's online service".
const UNTRUSTED = withCause(
  "The online service that answered is not the one that the game expected. Update the game, " +
    "or try another network.",
  "Its key is not the one in the rendezvous invite. Without --identity, a rendezvous has a " +
    "new key at each start.",
);
const SILENT =
  "The game's online service did not answer. It may be offline, or a firewall may be blocking" +
  " the game. Check your connection, or try another network.";

export interface Rendezvous {
  /** The way to the node of the invite. */
  readonly first: OpenRoute;
  /** The way to another node, or null if its address cannot be dialled. */
  routeTo(node: Address): OpenRoute | null;
}

export interface RegistrationListener {
  /** The relay can be used, for the first time or on a new path. */
  onReady(serverKey: string): void;
  /** A datagram of the P2P protocol. */
  onDatagram(datagram: Uint8Array): void;
  /** A node has refused, or none can be trusted. It goes on trying. */
  onRefused(why: CloseReason): void;
}

export class Registration {
  /** The relay token, or null while it is not registered. */
  token: Uint8Array | null = null;
  /** That of the node in use, or else of the last one that was. */
  route: Route;
  private readonly identity = randomBytes(32);
  private readonly attempts = new Set<Driver>(); // or only the one that has been secured
  private timers: Timer[] = []; // for the attempts that are still to start
  private undialled = 0;
  private greeted = false; // by the node in use
  private sealed: SealedRecord | null = null;
  private nodes: readonly Address[] = [];
  private toldToWait: CloseReason | null = null;
  private warnedAt = -Infinity;

  constructor(
    private readonly code: string,
    private readonly rendezvous: Rendezvous,
    private readonly runtime: Runtime,
    private readonly listener: RegistrationListener,
  ) {
    this.route = this.dial(rendezvous.first).route;
  }

  /** Why it is not registered. */
  get failure(): CloseReason {
    const [attempt] = this.attempts;
    if (attempt?.failure.reason === "VERSION_MISMATCH") return attempt.failure;
    const { advice } = this.route;
    const detail = advice ? `The game's online service could not be reached. ${advice}` : SILENT;
    return this.toldToWait ?? { reason: "UNREACHABLE", detail };
  }

  close(): void {
    this.stop("CLOSED");
  }

  private dial(open: OpenRoute): Driver {
    const shared: OpenRoute = (listener) =>
      open({
        onReady: (pins) => {
          listener.onReady(pins);
          if (this.token && this.sealed) this.listener.onReady(this.sealed.record.keys[0]);
        },
        onPacket: (packet) => {
          if (packet[0] === P2P_KIND) this.listener.onDatagram(packet);
          else listener.onPacket(packet);
        },
        onFailed: (why) => listener.onFailed(why),
      });
    const greeting = (): Uint8Array => {
      this.stop("TIMEOUT", driver);
      this.route = driver.route;
      driver.connection.open(); // so that a silence ends it
      return enterServer(this.code, this.sealed);
    };
    const settings = settingsOf({ interruptAfter: Infinity, silenceTimeout: 4 }); // a ping a second
    const role = { identity: this.identity, greeting };
    const driver = new Driver(shared, this.runtime, settings, role, () =>
      this.handleChange(driver),
    );
    this.attempts.add(driver);
    return driver;
  }

  /** End every attempt but `kept`. A node takes `CLOSED` to mean leaving the game. */
  private stop(reason: Reason, kept?: Driver): void {
    for (const timer of this.timers.splice(0)) timer.cancel();
    for (const driver of this.attempts) {
      if (driver === kept) continue;
      this.attempts.delete(driver);
      driver.abort({ reason });
    }
    this.undialled = 0;
    this.greeted = false;
    this.token = null;
  }

  private search(pause: number, named?: Address): void {
    this.stop("TIMEOUT");
    const { rendezvous, runtime } = this;
    const nodes = named ? [named, ...this.nodes] : this.nodes;
    const routes = [...nodes.map((node) => rendezvous.routeTo(node)), rendezvous.first];
    let when = runtime.now() + pause;
    for (const [index, open] of routes.entries()) {
      if (!open) continue;
      this.undialled++;
      const start = (): void => {
        this.undialled--;
        this.dial(open);
      };
      this.timers.push(runtime.callAt(when, start));
      when += named && index === 0 ? HEAD_START : DIAL_STAGGER;
    }
  }

  /** Throws `ProtocolError`, which ends the connection. */
  private handleChange(driver: Driver): void {
    const { connection } = driver;
    if (!this.attempts.has(driver)) return;
    if (driver.secured) this.greeted ||= connection.takeGreeting(this.runtime.now()) !== null;
    // A `Redirect` comes just ahead of the close.
    for (let data; this.greeted && driver.secured && (data = connection.takeControl());) {
      this.handleMessage(readFromRendezvous(data));
    }
    if (connection.closeReason && this.attempts.delete(driver)) {
      this.handleClose(connection.closeReason);
    }
  }

  private handleMessage(message: FromRendezvous): void {
    if (message.$type === "Redirect") {
      this.search(0, message.node);
    } else if (message.$type === "Throttled") {
      this.warn(message.rate, message.shared);
    } else {
      const { code, keys } = message.sealed.record;
      if (code !== this.code) throw new ProtocolError("The rendezvous answered for another code.");
      const isNew = !this.token;
      ({ token: this.token, sealed: this.sealed, nodes: this.nodes } = message);
      this.toldToWait = null;
      if (isNew) this.listener.onReady(keys[0]);
    }
  }

  private handleClose(why: CloseReason): void {
    if (this.attempts.size + this.undialled > 0) return; // another node may yet be trusted
    const refused = !TRANSIENT.includes(why.reason);
    this.search(refused ? PAUSE_AFTER_REFUSAL : PAUSE);
    if (refused) {
      this.listener.onRefused(why.reason === "UNTRUSTED" ? { ...why, detail: UNTRUSTED } : why);
    } else if (why.code === TRY_AGAIN) {
      this.toldToWait = { reason: why.reason, detail: why.detail };
    }
  }

  private warn(rate: number, shared: boolean): void {
    const now = this.runtime.now();
    if (now < this.warnedAt + WARN_EVERY) return;
    this.warnedAt = now;
    const [who, flag] = shared
      ? ["its games are", "total-relay-rate"]
      : ["this game is", "relay-rate"];
    console.warn(
      `The rendezvous is dropping relayed packets: ${who} over the limit of ${rate} bytes a ` +
        `second. Send less, or raise its --${flag}.`,
    );
  }
}
