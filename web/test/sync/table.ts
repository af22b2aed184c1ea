/**
 * Real clients and a real Python server, in the same virtual time.
 *
 * Each line to host.py has Python statements and an expression, and the answer is its value. The
 * clients' packets travel in those lines, and then over a simulated link.
 */

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import type { TestContext } from "node:test";
import { fileURLToPath } from "node:url";
import {
  type Client,
  type ConnectOptions,
  Replica,
  type ReplicaOptions,
  type Schema,
} from "tickwire";
import { connectOver } from "../../src/client/connect.js";
import { LAYER } from "../../src/client/layer.js";
import type { OpenRoute, RouteListener } from "../../src/tunnels/route.js";
import { VirtualClock } from "../support/links.js";
import { PYTHON } from "../support/python.js";
import { GAME } from "./game.generated.js";

export const FRAME = 0.01;

export type Game = typeof GAME extends Schema<infer Types> ? Types : never;

export interface Player {
  client: Client<Game>;
  replica: Replica<Game>;
  /** While it is false, no packet passes either way. */
  online: boolean;
}

/** Collects the frames and their parts that will reach the client's replica, once it has one. */
export function tap(client: Client<Game>): [channel: string, data: Uint8Array][] {
  const heard: [string, Uint8Array][] = [];
  const layer = client[LAYER];
  const claim = layer.claim.bind(layer);
  layer.claim = (channel, reader) =>
    claim(channel, (message, events) => {
      if (channel !== "sync.messages") heard.push([channel, message.data.slice()]);
      reader(message, events);
    });
  return heard;
}

function revive(_key: string, value: { $number?: string; $bigint?: string } | null): unknown {
  if (value?.$bigint !== undefined) return BigInt(value.$bigint);
  return value?.$number === undefined ? value : Number(value.$number);
}

export class Table {
  readonly runtime = new VirtualClock();
  /** Runs at the end of every frame. By default it only polls. */
  poll: (player: Player) => unknown = (player) => player.client.poll();
  readonly players = new Set<Player>();
  private readonly child;
  private readonly answers;
  private readonly lines: { listener?: RouteListener; player?: Player }[] = [];
  private outgoing: [line: number, hex: string][] = [];

  /** `schema` names the server's, in game.py. The clients always have `GAME`. */
  constructor(t: TestContext, schema = "GAME", seed = 0) {
    const script = fileURLToPath(new URL("host.py", import.meta.url));
    this.child = spawn(PYTHON, [script, schema, String(seed)], {
      stdio: ["pipe", "pipe", "inherit"],
    });
    this.answers = createInterface(this.child.stdout)[Symbol.asyncIterator]();
    t.after(() => this.child.kill());
  }

  /** The value of a Python expression. */
  async ask<T>(expression: string, statements = ""): Promise<T> {
    this.child.stdin.write(`${JSON.stringify([statements, expression])}\n`);
    const answer = await this.answers.next();
    assert.ok(!answer.done, "host.py has ended");
    return JSON.parse(answer.value, revive) as T;
  }

  /** Runs Python statements. */
  async tell(...statements: string[]): Promise<void> {
    await this.ask("None", statements.join("\n"));
  }

  /** The new player is `peer` in Python. It is not yet shown the world. */
  async connect(options: ConnectOptions = {}): Promise<Client<Game>> {
    const number = await this.ask<number>("open_socket()");
    const line: (typeof this.lines)[number] = (this.lines[number] = {});
    const open: OpenRoute = (listener) => {
      line.listener = listener;
      queueMicrotask(() => listener.onReady(null));
      return {
        via: "websocket",
        relayed: false,
        packetSize: 1200,
        failure: { reason: "UNREACHABLE" },
        send: (packet) => this.outgoing.push([number, Buffer.from(packet).toString("hex")]),
        suspect: () => undefined,
        confirm: () => undefined,
        close: () => delete line.listener,
      };
    };
    const connecting = connectOver(open, GAME, options, this.runtime);
    const progress = { settled: false };
    const settle = () => (progress.settled = true);
    connecting.then(settle, settle);
    while (!progress.settled) await this.run(FRAME);
    const client = await connecting;
    await this.tell(`peer, = (each for each in server.peers if each.id == ${client.id})`);
    return client;
  }

  /** Gives the newest client a replica, and polls it from now on. */
  seat(client: Client<Game>, options?: ReplicaOptions<Game>): Player {
    const player = { client, replica: new Replica(client, options), online: true };
    this.lines.at(-1)!.player = player;
    this.players.add(player);
    return player;
  }

  async join(options?: ReplicaOptions<Game>): Promise<Player> {
    const player = this.seat(await this.connect(), options);
    await this.tell("world.show(peer, ['a', 'b'])");
    return player;
  }

  async run(seconds: number, eachFrame?: () => unknown): Promise<void> {
    const passes = ([line]: [number, string]) => this.lines[line]!.player?.online ?? true;
    for (let left = Math.round(seconds / FRAME); left; left--) {
      await Promise.resolve(); // a client sends when the running code returns
      const sent = JSON.stringify(this.outgoing.splice(0).filter(passes));
      const arrived = await this.ask<[number, string][]>(`step(${FRAME}, ${sent})`);
      await this.runtime.advance(FRAME);
      for (const [line, hex] of arrived.filter(passes)) {
        this.lines[line]!.listener?.onPacket(Uint8Array.from(Buffer.from(hex, "hex")));
      }
      for (const player of this.players) await this.poll(player);
      await eachFrame?.();
    }
  }
}
