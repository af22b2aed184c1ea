/** A client's way to its server, which outlasts any one tunnel: direct, or through a relay. */

import type { CloseReason } from "../reasons.js";
import type { Via } from "./tunnel.js";

/** None of these is called from inside `OpenRoute`, nor after `onFailed` or `Route.close`. */
export interface RouteListener {
  /** Packets can go, for the first time or on a new path. `pins` null accepts any server. */
  onReady(pins: readonly string[] | null): void;
  onPacket(packet: Uint8Array): void;
  /** There will never be a way, as when no game has the code. */
  onFailed(why: CloseReason): void;
}

export interface Route {
  readonly via: Via;
  readonly relayed: boolean;
  /** The largest packet that any of its paths carries. It never changes. */
  readonly packetSize: number;
  /** What to tell the player if the time to connect runs out now. */
  readonly failure: CloseReason;
  /** What a tunnel advised when it failed, if the route has tunnels of its own. */
  readonly advice?: string;
  /** Drops the packet if there is no path just now. */
  send(packet: Uint8Array): void;
  /** An answer is overdue, so the path may be dead without having closed. Try another. */
  suspect(): void;
  /** The server has been heard, in a packet that was authentic. */
  confirm(): void;
  close(): void;
}

export type OpenRoute = (listener: RouteListener) => Route;
