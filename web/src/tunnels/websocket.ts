/** Packets in WebSocket messages, one in each. */

import { MAX_PACKET_SIZE } from "../wire/kinds.js";
import type { Dial, Tunnel, TunnelListener } from "./tunnel.js";

export const WEBSOCKET_PACKET_SIZE = 1200; // a relay may pass them on over UDP
const MAX_BUFFERED = 64 << 10;
const CLOSE_TIMEOUT_MS = 1000;
// An https page may not open a ws:// URL. The browser says so in its console.
const MIXED_CONTENT =
  "This page is not allowed to connect in the way that your browser or network needs. Try " +
  "another browser or network, or tell whoever runs the game.";

export function webSocketDial(url: string): Dial {
  return (listener) => new WebSocketTunnel(url, listener);
}

/** Node gets the `ws` package, which can refuse a huge message before it has buffered it. */
async function newSocket(url: string): Promise<WebSocket> {
  const { process } = globalThis as { process?: { versions?: { node?: string } } };
  if (!process?.versions?.node || "document" in globalThis) return new WebSocket(url);
  const { default: NodeSocket } = await import("ws");
  const options = {
    maxPayload: MAX_PACKET_SIZE,
    perMessageDeflate: false,
    closeTimeout: CLOSE_TIMEOUT_MS,
  };
  return new NodeSocket(url, options) as unknown as WebSocket;
}

class WebSocketTunnel implements Tunnel {
  readonly via = "websocket";
  readonly packetSize = WEBSOCKET_PACKET_SIZE;
  private socket: WebSocket | null = null;

  constructor(
    private readonly url: string,
    private listener: TunnelListener | null,
  ) {
    newSocket(url).then(
      (socket) => this.attach(socket),
      () => this.end(),
    );
  }

  send(packet: Uint8Array): void {
    const { socket } = this;
    if (socket && socket.readyState === socket.OPEN && socket.bufferedAmount < MAX_BUFFERED) {
      socket.send(packet);
    }
  }

  close(): void {
    this.listener = null;
    this.socket?.close();
  }

  private attach(socket: WebSocket): void {
    this.socket = socket;
    socket.binaryType = "arraybuffer";
    socket.onopen = () => this.listener?.onOpen();
    socket.onmessage = ({ data }: MessageEvent<ArrayBuffer | string>) => {
      if (typeof data !== "string") this.listener?.onPacket(new Uint8Array(data));
    };
    socket.onerror = socket.onclose = () => this.end();
    if (!this.listener) socket.close();
  }

  /** A browser does not tell a page why, so that pages cannot probe the network. */
  private end(): void {
    const { listener, url } = this;
    this.close();
    const insecure = "location" in globalThis && location.protocol === "https:" && url[2] === ":";
    listener?.onClose(insecure ? MIXED_CONTENT : "");
  }
}
