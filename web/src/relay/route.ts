/** The route to a server that has a code: each packet goes through the rendezvous's relay. */

import { sha256 } from "@noble/hashes/sha2.js";

import { ConfigError } from "../errors.js";
import { type Invite, parseInvite } from "../invite.js";
import { type CloseReason, NOT_LET_IN } from "../reasons.js";
import type { Runtime } from "../runtime.js";
import { dialsFor, directRoute } from "../tunnels/direct.js";
import type { OpenRoute, Route, RouteListener } from "../tunnels/route.js";
import type { Via } from "../tunnels/tunnel.js";
import { concat, equalBytes, utf8 } from "../wire/bytes.js";
import { TOKEN_SIZE } from "./messages.js";
import { P2P_KIND, Registration, type Rendezvous } from "./registration.js";

const RELAYED = Uint8Array.of(P2P_KIND, 1);
const RELAY_ID_SIZE = 8;
const HEADER_SIZE = RELAYED.length + TOKEN_SIZE + RELAY_ID_SIZE;

/** Its other nodes have the same identity, and take tunnels on their own ports. */
export function rendezvousAt(invite: Invite, via: Via | "auto", runtime: Runtime): Rendezvous {
  const open = (node: Invite) => directRoute(dialsFor(node, via), invite.fingerprint, runtime);
  return {
    first: open(invite),
    routeTo([host, port]) {
      const name = host.includes(":") ? `[${host}]` : host;
      try {
        return open(parseInvite(`${name}:${port}?web#${invite.fingerprint}`));
      } catch (error) {
        if (error instanceof ConfigError) return null;
        throw error;
      }
    },
  };
}

/** With `trust` null, it accepts the server that the rendezvous names. */
export function relayRoute(
  code: string,
  rendezvous: Rendezvous,
  trust: readonly string[] | null,
  runtime: Runtime,
): OpenRoute {
  return (listener) => new RelayRoute(code, rendezvous, trust, runtime, listener);
}

class RelayRoute implements Route {
  readonly relayed = true;
  readonly packetSize: number;
  private readonly registration: Registration;
  private serverId: Uint8Array | null = null;
  private heard = false; // from the server

  constructor(
    code: string,
    rendezvous: Rendezvous,
    trust: readonly string[] | null,
    runtime: Runtime,
    listener: RouteListener,
  ) {
    this.registration = new Registration(code, rendezvous, runtime, {
      onReady: (serverKey) => {
        this.serverId ??= sha256(utf8(serverKey)).subarray(0, RELAY_ID_SIZE);
        listener.onReady(trust ?? [serverKey]);
      },
      onDatagram: (datagram) => {
        const header = this.header();
        if (header && equalBytes(datagram.subarray(0, HEADER_SIZE), header)) {
          listener.onPacket(datagram.subarray(HEADER_SIZE));
        }
      },
      onRefused: (why) => {
        // A game in play ends only by its own timeouts, as the refusal may pass.
        if (this.heard) return;
        this.close();
        listener.onFailed(why);
      },
    });
    this.packetSize = this.registration.route.packetSize - HEADER_SIZE;
  }

  get via(): Via {
    return this.registration.route.via;
  }

  get failure(): CloseReason {
    return this.serverId ? NOT_LET_IN : this.registration.failure;
  }

  send(packet: Uint8Array): void {
    const header = this.header();
    if (header) this.registration.route.send(concat(header, packet));
  }

  suspect(): void {
    // The connection to the rendezvous watches the tunnel itself.
  }

  confirm(): void {
    this.heard = true;
  }

  close(): void {
    this.registration.close();
  }

  /** The same in both directions: this end's token, and the server's relay id. */
  private header(): Uint8Array | null {
    const { token } = this.registration;
    return token && this.serverId && concat(RELAYED, token, this.serverId);
  }
}
