/**
 * A client and a stand-in for a server, in virtual time. The stand-in runs the client's own packet
 * layer, so it shows timing and bounds, and the tests against Python show that the wire is right.
 */

import { x25519 } from "@noble/curves/ed25519.js";
import type { Client, ConnectOptions, Event, Schema, SchemaTypes } from "tickwire";

import type { Arrived } from "../../src/channels/recv-lane.js";
import { connectOver } from "../../src/client/connect.js";
import { fingerprintOf, prove, STATIC_KEY_CONTEXT } from "../../src/handshake/identity.js";
import { SymmetricState } from "../../src/handshake/noise.js";
import { Connection } from "../../src/packet/connection.js";
import { Sealer } from "../../src/packet/protection.js";
import type { Runtime, Timer } from "../../src/runtime.js";
import { encodePlain } from "../../src/schema/index.js";
import { settingsOf } from "../../src/settings.js";
import { directRoute } from "../../src/tunnels/direct.js";
import type { Dial, Via } from "../../src/tunnels/tunnel.js";
import { pack, Reader, utf8 } from "../../src/wire/bytes.js";
import { DATA, FINISH, INIT, RESPONSE } from "../../src/wire/kinds.js";
import { GAME } from "./game.generated.js";
import { Link, seeded, VirtualClock } from "./links.js";

export type Game = typeof GAME extends Schema<infer T extends SchemaTypes> ? T : never;

const SECRET = new Uint8Array(32).fill(7); // all of the server's keys
const PUBLIC = x25519.getPublicKey(SECRET);
const PROOF = prove(SECRET, STATIC_KEY_CONTEXT, PUBLIC);
const SERVER_ID = new Uint8Array(6).fill(0x5e);
export const RESET_TOKEN = new Uint8Array(16).fill(0x77);
export const FINGERPRINT = fingerprintOf(PROOF.subarray(0, 32));

export class StandIn {
  connection: Connection | null = null;
  readonly received: (Arrived & { at: number })[] = [];
  /** Takes over from the stand-in for the packets that it returns true for. */
  intercept: (packet: Uint8Array) => boolean = () => false;
  reply: (packet: Uint8Array) => void = () => undefined;
  welcome: Uint8Array | null = encodePlain([1]);
  /** Whether its game takes messages. */
  reading = true;
  private handshake: { state: SymmetricState; id: Uint8Array; response: Uint8Array } | null = null;
  private forger: Sealer | null = null;
  private timer: Timer | null = null;

  constructor(private readonly clock: Runtime) {}

  handlePacket(packet: Uint8Array): void {
    if (this.intercept(packet)) return;
    if (packet[0] === INIT) this.reply((this.handshake ??= respond(packet)).response);
    else if (packet[0] === FINISH && !this.connection) this.finish(packet);
    else this.connection?.handlePacket(packet, this.clock.now());
    this.step();
  }

  send(channel: number, data: Uint8Array, { tag = 0, key = null as number | null } = {}): void {
    this.connection!.sender.push({ channel, data, tag, key, receipt: 0 }, this.clock.now());
    this.step();
  }

  /** An authentic packet with any body. The stand-in itself is silent from then on. */
  forge(body: Uint8Array, kind = DATA): Uint8Array {
    this.intercept = () => true;
    this.connection = null;
    return this.forger!.seal(kind, body);
  }

  step(): void {
    const { connection, clock } = this;
    if (!connection) return;
    if (connection.takeGreeting(clock.now()) && this.welcome) {
      const { window, lookahead } = connection.receiver.flow;
      connection.sendControl(pack(32 << 20, window, lookahead, 17, 0, RESET_TOKEN, this.welcome));
      connection.open();
    }
    for (let message; this.reading && (message = connection.receiver.inbox.shift());) {
      this.received.push({ ...message, at: clock.now() });
      connection.receiver.consumed(message, true);
    }
    this.timer?.cancel();
    const deadline = connection.transmit(clock.now());
    if (deadline < Infinity) this.timer = clock.callAt(deadline, () => this.step());
  }

  private finish(packet: Uint8Array): void {
    const { state, id } = this.handshake!;
    state.mixDh(SECRET, state.decrypt(packet.subarray(7, 55)));
    const [receiving, sending] = state.split();
    const keys = { localId: SERVER_ID, remoteId: id, sending, receiving };
    const settings = settingsOf({ silenceTimeout: Infinity });
    const now = this.clock.now();
    this.connection = new Connection(
      settings,
      GAME.codec.channels,
      1200,
      (p) => this.reply(p),
      now,
    );
    this.connection.installKeys(keys, now);
    this.forger = new Sealer(keys);
    this.forger.number += 100_000;
  }
}

function respond(init: Uint8Array) {
  const reader = new Reader(init, 1);
  const id = reader.take(6);
  const versions = reader.take(reader.byte());
  reader.take(reader.byte());
  const ephemeral = reader.take(32);
  const state = new SymmetricState(pack(utf8("tickwire"), id, versions), ephemeral);
  state.mixHash(PUBLIC);
  state.mixDh(SECRET, ephemeral);
  const sealedKey = state.encrypt(PUBLIC);
  state.mixDh(SECRET, ephemeral);
  const payload = state.encrypt(pack(SERVER_ID, PROOF));
  return { state, id, response: pack([RESPONSE], id, [1], PUBLIC, sealedKey, payload) };
}

/** One kind of tunnel to the stand-in. */
export class Road {
  /** What becomes of a dial, and of the tunnels that are open. */
  state: "works" | "refused" | "hangs" | "swallows" = "works";
  readonly dialledAt: number[] = [];
  readonly open = new Set<() => void>(); // each breaks one tunnel

  constructor(
    private readonly world: World,
    private readonly via: Via,
  ) {}

  readonly dial: Dial = (listener) => {
    const { clock, up, down, server } = this.world;
    const cut = () => this.open.delete(cut) && listener.onClose(`No ${this.via}.`);
    const works = () => this.state === "works";
    const reply = (sent: Uint8Array) =>
      down.carry(sent, (packet) => works() && this.open.has(cut) && listener.onPacket(packet));
    const arrive = (packet: Uint8Array) => {
      server.reply = reply;
      server.handlePacket(packet);
    };
    this.dialledAt.push(clock.now());
    this.open.add(cut);
    clock.callAt(clock.now() + 0.04, () => {
      const hangs = this.state === "hangs" || up.loss === 1 || down.loss === 1;
      if (this.state === "refused") cut();
      else if (!hangs && this.open.has(cut)) listener.onOpen();
    });
    return {
      via: this.via,
      packetSize: this.via === "websocket" ? 1200 : 1024,
      send: (packet) => works() && up.carry(packet, arrive),
      close: () => this.open.delete(cut),
    };
  };

  cut(): void {
    for (const cut of [...this.open]) cut();
  }
}

export class World {
  readonly clock = new VirtualClock();
  readonly server = new StandIn(this.clock);
  readonly up: Link;
  readonly down: Link;
  readonly websocket = new Road(this, "websocket");
  readonly webtransport = new Road(this, "webtransport");
  roads = [this.websocket];
  /** The client's own clock, which a test may make worse. */
  runtime: Runtime = this.clock;

  constructor(seed = 1) {
    const random = seeded(seed);
    Math.random = seeded(seed + 1); // the client's own jitter
    this.up = new Link(this.clock, random);
    this.down = new Link(this.clock, random);
  }

  /** Changes both directions. */
  set link(fields: Partial<Link>) {
    Object.assign(this.up, fields);
    Object.assign(this.down, fields);
  }

  connect(options: ConnectOptions = {}, pin = FINGERPRINT): Promise<Client<Game>> {
    const dials = this.roads.map(({ dial }) => dial);
    const route = directRoute(dials, pin, this.runtime);
    return this.clock.settle(connectOver(route, GAME, options, this.runtime));
  }

  /** A game loop at 50 Hz. Returns the events. */
  async play<T extends SchemaTypes>(
    client: Client<T>,
    seconds: number,
    frame: (number: number) => unknown = () => undefined,
  ): Promise<Event<T>[]> {
    const events: Event<T>[] = [];
    for (let number = 0; number < Math.round(seconds * 50); number++) {
      frame(number);
      await this.clock.advance(0.02);
      events.push(...client.poll());
    }
    return events;
  }
}
