/** From an invite or a code to a client. */

import type { Schema, SchemaTypes } from "../codec.js";
import { ConfigError, ConnectError } from "../errors.js";
import { parseFingerprint, parseInvite } from "../invite.js";
import type { CloseReason } from "../reasons.js";
import { isCode, isInvite, parseCode } from "../relay/codes.js";
import { relayRoute, rendezvousAt } from "../relay/route.js";
import { type Runtime, SYSTEM } from "../runtime.js";
import { NO_SCHEMA, type PlainTypes } from "../schema/index.js";
import { choice, type Config, settingsOf } from "../settings.js";
import { dialsFor, directRoute } from "../tunnels/direct.js";
import type { OpenRoute } from "../tunnels/route.js";
import type { Via } from "../tunnels/tunnel.js";
import { Client, ON_CHANGE } from "./client.js";
import { Driver } from "./driver.js";
import { Login } from "./login.js";

export interface ConnectOptions extends Config {
  /** What the server's `authenticate` gets: bytes or a plain value, of at most 4,096 bytes. */
  readonly login?: unknown;
  /** `"auto"`, the default, tries WebTransport where there is any, and WebSocket 0.5 s later. */
  readonly via?: Via | "auto";
  /** An earlier `Client.ticket`, to take its seat back. One that is no good makes an ordinary join. */
  readonly ticket?: string | null;
  /** The invite of a `tickwire rendezvous --web`, through which to join a server by its code. */
  readonly rendezvous?: string;
  /**
   * The server's fingerprints to accept. An invite's own is always checked. With a code and no
   * `trust`, the rendezvous names the server.
   */
  readonly trust?: string | readonly string[];
  /** Gives up connecting, with the reason `CLOSED`. It has no effect afterwards. */
  readonly signal?: AbortSignal;
}

/**
 * Connect to the server of an invite that has `?web`, or of a code, and log in. Without a schema,
 * messages are bytes and plain values. Rejects with `ConfigError` for a bad argument, or else
 * `ConnectError`.
 */
export function connect(
  target: string,
  schema?: null,
  options?: ConnectOptions,
): Promise<Client<PlainTypes>>;
export function connect<T extends SchemaTypes>(
  target: string,
  schema: Schema<T>,
  options?: ConnectOptions,
): Promise<Client<T>>;
export async function connect(
  target: string,
  schema?: Schema | null,
  options: ConnectOptions = {},
): Promise<unknown> {
  if (schema && typeof schema.negotiate !== "function") {
    throw new ConfigError("The second argument must be a generated schema, or null.");
  }
  return connectOver(routeTo(target, options), schema ?? (NO_SCHEMA as Schema), options, SYSTEM);
}

function routeTo(target: string, options: ConnectOptions): OpenRoute {
  const via = choice("via", options.via ?? "auto", ["auto", "websocket", "webtransport"] as const);
  const trust =
    options.trust === undefined
      ? null
      : [options.trust].flat().map((text) => parseFingerprint("A fingerprint in trust", text));
  if (options.rendezvous !== undefined && !isInvite(target)) {
    const rendezvous = rendezvousAt(parseInvite(options.rendezvous), via, SYSTEM);
    return relayRoute(parseCode(target), rendezvous, trust, SYSTEM);
  }
  if (isCode(target)) {
    throw new ConfigError("That is a code, so it needs the option rendezvous, with its invite.");
  }
  const invite = parseInvite(target);
  if (trust && !trust.includes(invite.fingerprint)) {
    throw new ConfigError("The invite's fingerprint is not one that trust allows.");
  }
  return directRoute(dialsFor(invite, via), invite.fingerprint, SYSTEM);
}

/** `connect`, with the route and the clock given. */
export function connectOver<T extends SchemaTypes>(
  openRoute: OpenRoute,
  schema: Schema<T>,
  options: ConnectOptions,
  runtime: Runtime,
): Promise<Client<T>> {
  return new Promise((resolve, reject) => {
    const { signal } = options;
    const settings = settingsOf(options);
    const login = new Login(schema, options.login, options.ticket);
    const role = { channels: schema.codec.channels, greeting: login.hello.bind(login) };
    let client: Client<T> | undefined;

    const giveUp = (why: CloseReason): void => {
      // The server may have given the seat back already, and a plain goodbye would free it.
      driver.abort(why, { reason: login.tickets.presented ? "TIMEOUT" : "CLOSED" });
    };
    const cancel = (): void => giveUp({ reason: "CLOSED" });
    const stopWaiting = (): void => {
      timeout.cancel();
      signal?.removeEventListener("abort", cancel);
    };
    const driver = new Driver(openRoute, runtime, settings, role, () => {
      const { connection } = driver;
      if (!client) {
        try {
          login.advance(connection, runtime.now());
        } catch (error) {
          connection.blame(error, runtime.now());
        }
        if (login.id) resolve((client = new Client(driver, login)));
        else if (connection.closeReason)
          reject(new ConnectError(login.explain(connection.closeReason)));
        else return;
        stopWaiting();
      }
      client?.[ON_CHANGE]();
    });
    const timeout = runtime.callAt(runtime.now() + settings.connectTimeout, () =>
      giveUp(driver.failure),
    );
    if (signal?.aborted) cancel();
    else signal?.addEventListener("abort", cancel);
  });
}
