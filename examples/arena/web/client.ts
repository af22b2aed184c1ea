/** One connection's side of the game, as in client.py. It touches no element of the page. */

import { type Client, type Event, QueueFull, type Reason, Replica, type Schema } from "tickwire";
import {
  type ARENA,
  Bullet,
  type Chat,
  type Command,
  type Hit,
  type Level,
  Prize,
  Say,
  Scoreboard,
  Ship,
} from "./game.js";
import { fired, fly, steer, touches } from "./rules.js";

type ArenaTypes = typeof ARENA extends Schema<infer Types> ? Types : never;

/** It downloads the `level`, then has a ship, `me`, and at last has `ended`. */
export class ArenaClient {
  level: Level | undefined;
  ended: { reason: Reason; detail: string } | undefined;
  interrupted = false;
  board = Scoreboard({ scores: [], playing: true, until: 0 });

  // Those of the last update.
  chat: Chat[] = [];
  hits: Hit[] = [];

  // Ready to draw, with `me` last of the ships.
  me: Ship | undefined;
  ships: Ship[] = [];
  bullets: Bullet[] = [];
  prizes: Prize[] = [];

  private readonly replica: Replica<ArenaTypes>;
  private ownBullets: Bullet[] = [];

  constructor(readonly endpoint: Client<ArenaTypes>) {
    this.replica = new Replica(endpoint, {
      predict: (ship: Ship, command) => steer(ship, command, this.level?.walls ?? []),
    });
  }

  say(text: string): void {
    try {
      this.endpoint.send(Say({ text }));
    } catch (error) {
      if (!(error instanceof QueueFull)) throw error; // far more lines than the server's rate
    }
  }

  /** Runs one frame, in which the player is pressing `command`. True if a tick took that. */
  update(command: Command | undefined): boolean {
    [this.chat, this.hits] = [[], []];
    for (const event of this.endpoint.poll()) this.handle(event);
    const { level, replica } = this;
    const { mine } = replica;
    if (this.ended || !level || mine === null) return false;

    let taken = false;
    while (command && replica.input(command, { catchUp: true })) {
      taken = true;
      const me = replica.smooth(Ship).get(mine);
      if (me) this.tickOwnBullets(me, command, level);
    }

    const ships = replica.smooth(Ship);
    const me = (this.me = ships.get(mine));
    const others = [...ships.values()].filter((ship) => ship !== me);
    this.ships = me ? [...others, me] : others;
    const bullets = [...replica.smooth(Bullet).values()];
    this.bullets = [...bullets.filter((each) => each.colour !== me?.colour), ...this.ownBullets];
    this.prizes = [...replica.of(Prize).values()];
    return taken;
  }

  /** These are only for show: the server fires its own, and decides what they hit. */
  private tickOwnBullets(me: Ship, command: Command, level: Level): void {
    const others = this.ships.slice(0, -1);
    this.ownBullets = [...this.ownBullets, ...fired(me, command)].filter(
      (bullet) => fly(bullet, level.walls) && !others.some((ship) => touches(bullet, ship)),
    );
  }

  private handle(event: Event<ArenaTypes>): void {
    if (event.kind === "received") {
      if (event.type === "Level") this.level = event.message;
      else if (event.type === "Hit") this.hits.push(event.message);
      else if (event.type === "Scoreboard") this.board = event.message;
      else if (event.type === "Chat") this.chat.push(event.message);
    } else if (event.kind === "interrupted" || event.kind === "resumed") {
      this.interrupted = event.kind === "interrupted";
    } else if (event.kind === "disconnected") {
      this.ended = event;
    }
  }
}
