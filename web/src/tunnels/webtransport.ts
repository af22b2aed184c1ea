/** Packets in WebTransport datagrams, to the server's UDP port. */

import { certificateHashes } from "./certificate.js";
import type { Dial, Tunnel, TunnelListener } from "./tunnel.js";

const NOT_OPENED =
  "It may be offline, a firewall may be blocking the game, or this device's date may be " +
  "wrong. Check the date and your connection, or try another network.";
const PACKET_SIZE = 1024; // with QUIC's and HTTP/3's headers, it fits the smallest QUIC datagram
const MAX_QUEUED = 256; // packets, each way
const MAX_QUEUE_TIME_MS = 100;
const CLOSE_DELAY_MS = 250; // closing drops whatever the browser has not yet sent

/** What the standard has renamed. Browsers have the old names, the new ones, or both. */
interface Datagrams extends WebTransportDatagramDuplexStream {
  createWritable?(): WritableStream<Uint8Array>;
  incomingMaxBufferedDatagrams?: number;
  outgoingMaxBufferedDatagrams?: number;
}

/** Null in Node, on a page that is not a secure context, and in an older browser. */
export function webTransportDial(host: string, port: number, fingerprint: string): Dial | null {
  if (typeof WebTransport === "undefined") return null;
  const url = `https://${host.includes(":") ? `[${host}]` : host}:${port}/`;
  return (listener) => new WebTransportTunnel(url, fingerprint, listener);
}

class WebTransportTunnel implements Tunnel {
  readonly via = "webtransport";
  readonly packetSize = PACKET_SIZE;
  private transport: WebTransport | null = null;
  private writer: WritableStreamDefaultWriter<Uint8Array> | null = null;

  constructor(
    url: string,
    fingerprint: string,
    private listener: TunnelListener | null,
  ) {
    const end = () => this.end();
    this.run(url, fingerprint).then(end, end);
  }

  send(packet: Uint8Array): void {
    const writer = this.writer;
    // `desiredSize` falls by one for each write that the browser has not yet taken.
    if (writer === null || (writer.desiredSize ?? 0) <= -MAX_QUEUED) return;
    writer.write(packet).catch(ignore); // `run` reports a tunnel that has broken
  }

  close(): void {
    const { transport, writer } = this;
    this.listener = this.transport = this.writer = null;
    if (transport !== null) setTimeout(() => close(transport), writer ? CLOSE_DELAY_MS : 0);
  }

  private async run(url: string, fingerprint: string): Promise<void> {
    const hashes = certificateHashes(fingerprint, Date.now() / 1000);
    const transport = new WebTransport(url, {
      congestionControl: "low-latency",
      requireUnreliable: true,
      serverCertificateHashes: hashes.map((hash) => ({
        algorithm: "sha-256",
        value: hash.slice(),
      })),
    });
    this.transport = transport;
    const end = () => this.end();
    transport.closed.then(end, end);
    await transport.ready;
    if (this.listener === null) return;

    const datagrams: Datagrams = transport.datagrams;
    // By default a browser queues one datagram, and drops the rest of a burst.
    datagrams.incomingHighWaterMark = datagrams.incomingMaxBufferedDatagrams = MAX_QUEUED;
    datagrams.outgoingHighWaterMark = datagrams.outgoingMaxBufferedDatagrams = MAX_QUEUED;
    datagrams.outgoingMaxAge = MAX_QUEUE_TIME_MS;
    this.writer = (datagrams.createWritable?.() ?? datagrams.writable).getWriter();
    this.listener.onOpen();
    await this.read((datagrams.readable as ReadableStream<Uint8Array>).getReader());
  }

  private async read(reader: ReadableStreamDefaultReader<Uint8Array>): Promise<void> {
    for (;;) {
      const { done, value } = await reader.read();
      if (done || this.listener === null) return;
      this.listener.onPacket(value);
    }
  }

  /** A browser does not tell a page why, so that pages cannot probe the network. */
  private end(): void {
    const { listener, writer } = this;
    this.close();
    listener?.onClose(writer ? "" : NOT_OPENED);
  }
}

function close(transport: WebTransport): void {
  try {
    transport.close();
  } catch {
    // Firefox throws if it has never opened.
  }
}

function ignore(): void {}
