/** One attempt at carrying packets to a server. Choosing among tunnels, and redialling, is above. */

export type Via = "websocket" | "webtransport";

/** None of these is called from inside `Dial`, nor after `onClose` or `Tunnel.close`. */
export interface TunnelListener {
  onOpen(): void;
  onPacket(packet: Uint8Array): void;
  /**
   * It could not be opened, or has broken. `advice` is for the player, to follow "The server could
   * not be reached." It is empty unless more is known than that nothing answered.
   */
  onClose(advice: string): void;
}

export interface Tunnel {
  readonly via: Via;
  /** The largest packet that it carries. */
  readonly packetSize: number;
  /** Never throws or waits. As UDP does, it drops what it cannot send soon. */
  send(packet: Uint8Array): void;
  /** Packets that `send` has taken should still leave, because the last is the goodbye. */
  close(): void;
}

/** Starts to open a tunnel. It never throws: a failure goes to `onClose`. */
export type Dial = (listener: TunnelListener) => Tunnel;
