/** A player's copy of the world. */

import type { Client } from "../client/client.js";
import { LAYER, type LayerAccess } from "../client/layer.js";
import type { SchemaTypes } from "../codec.js";
import { ConfigError, MessageTooLarge, UnknownMessage, UsageError } from "../errors.js";
import { decode, encode, type GameSchema, type RecordShape, sending } from "../schema/index.js";
import { Downlink } from "./downlink.js";
import { Mirror } from "./mirror.js";
import { type Predict, Prediction } from "./prediction.js";
import type { Declared } from "./rows.js";
import { DrawingClock, Stretch, surround } from "./timeline.js";
import { EntityTypes } from "./types.js";
import { Uplink } from "./uplink.js";

const MAX_INPUT = 1024; // bytes

type EntityOf<T extends SchemaTypes> = T["entity"]["entity"];

/** An entity type, as the generated file exports it. */
export interface EntityType<E> {
  (...fields: never[]): E;
  readonly shape: RecordShape;
}

export interface ReplicaOptions<T extends SchemaTypes = SchemaTypes> {
  /**
   * Does to the entity what the server will do with the input. With it, `smooth` draws `mine` ahead
   * of the server. It is called many times for each input.
   */
  predict?(entity: EntityOf<T>, command: T["input"]): void;
  /** How many seconds behind the newest commit `smooth` draws. By default it adapts to the path. */
  delay?: number;
}

/**
 * What the server's `World` shows this player. It changes only inside the client's `poll`.
 *
 * After any poll it equals one commit. Its entities are updated in place, and are only to be read.
 */
export class Replica<T extends SchemaTypes = SchemaTypes> {
  private readonly layer: LayerAccess;
  private readonly inputType: RecordShape | null;
  private readonly types: EntityTypes;
  private readonly mirror: Mirror;
  private readonly clock: DrawingClock;
  private readonly uplink: Uplink;
  private readonly prediction: Prediction | undefined;
  private readonly stretches = new Map<Declared, Stretch>();

  /** Throws `ConfigError` if an argument cannot work, or `UsageError` for a client's second. */
  constructor(client: Client<T>, options: ReplicaOptions<T> = {}) {
    const { predict, delay } = options as { predict?: Predict; delay?: number };
    const layer = (client as Partial<Client> | undefined)?.[LAYER];
    if (!layer) throw new ConfigError("A Replica takes a client. Await connect() first.");
    const { sync } = layer.schema as GameSchema;
    if (!sync) throw new ConfigError("The client's schema has no entities.");
    if (predict !== undefined && typeof predict !== "function") {
      throw new ConfigError("predict must be a function.");
    }
    if (delay !== undefined && !(Number.isFinite(delay) && delay >= 0)) {
      throw new ConfigError(`delay must be at least 0 seconds, not ${delay}.`);
    }
    this.layer = layer;
    this.inputType = sync.input;
    this.types = new EntityTypes(sync.entities);
    this.mirror = new Mirror(this.types, layer.receiveBuffer);
    this.clock = new DrawingClock(delay, 1 / sync.tickRate);
    this.uplink = new Uplink(layer, this.mirror, 1 / sync.tickRate);
    this.prediction = predict && new Prediction(predict);

    const downlink = new Downlink(layer, this.mirror, this.clock, this.uplink);
    if (!layer.claim("sync.frames", downlink.handleFrame)) {
      throw new UsageError("This client has a Replica already. Keep using that one.");
    }
    layer.claim("sync.views", downlink.handlePart);
    layer.claim("sync.messages", downlink.handleMessage);
  }

  /** The number of the commit that it equals, or 0 before the first. */
  get tick(): number {
    return this.mirror.newest.tick;
  }

  /** The id of the oldest entity that this player owns, if there is one. */
  get mine(): number | null {
    return this.mirror.mine;
  }

  /** The entity, or undefined if it is absent or hidden. Its `$type` narrows it. */
  get(id: number | null): EntityOf<T> | undefined {
    return id === null ? undefined : this.mirror.live.get(id)?.entity;
  }

  /** The entities of one type by id, in a new map. Throws `UnknownMessage` for another type. */
  of<E extends EntityOf<T>>(type: EntityType<E>): Map<number, E> {
    const declared = this.declared(type);
    const found = new Map<number, E>();
    for (const [id, live] of this.mirror.live) {
      if (live.type === declared) found.set(id, live.entity as E);
    }
    return found;
  }

  /**
   * As `of`, but as they should be drawn now.
   *
   * `Smooth` fields are blended between the two commits around the drawn time, and all else is as
   * in the earlier of them. Nothing is extrapolated. With `predict`, `mine` is predicted.
   */
  smooth<E extends EntityOf<T>>(type: EntityType<E>): Map<number, E> {
    const declared = this.declared(type);
    const { history, newest, live, mine } = this.mirror;
    if (!history.length) return new Map();
    const now = this.layer.runtime.now();
    const { start, end, fraction } = surround(history, newest, this.clock.read(now));
    let stretch = this.stretches.get(declared);
    if (stretch?.start !== start || stretch.end !== end) {
      this.stretches.set(declared, (stretch = new Stretch(declared, start, end)));
    }
    const drawn = stretch.draw(fraction);
    this.predict(now);
    if (this.prediction && mine !== null && live.get(mine)?.type === declared) {
      drawn.set(mine, this.prediction.draw(this.uplink.fraction(now)));
    }
    return drawn as Map<number, E>;
  }

  /**
   * Offers the player's input. Call it every frame: a tick with no call has no input.
   *
   * Returns true if a tick took it, so hold a button press until then. None does before `synced`,
   * or while two seconds of inputs are unconfirmed. Throws a `SendError` if it is invalid, has a
   * number that is not finite, or takes over 1,024 bytes.
   *
   * `catchUp` is for a game whose frames may be slower than its ticks. Ticks that were missed, up to
   * a quarter of a second's, also take one each, so call it until it is false.
   */
  input(command: T["input"], { catchUp = false }: { catchUp?: boolean } = {}): boolean {
    const shape = this.inputType;
    if (!shape) throw new UnknownMessage("The schema has no input. Set Schema(input=...).");
    const data = sending(shape.name, () => encode(shape, command, true));
    if (data.length > MAX_INPUT) {
      throw new MessageTooLarge(data.length, MAX_INPUT, "Send that as a message, not as an input.");
    }
    const { newest } = this.mirror;
    if (!this.layer.open || newest.hidden) return false;
    const now = this.layer.runtime.now();
    const drawn = Math.min(Math.round(this.clock.read(now)), newest.time);
    // Prediction gets a copy, which is as the server will have it.
    const taken = this.uplink.offer({ drawn, data, command: decode(shape, data) }, now, catchUp);
    if (taken) this.predict(now);
    return taken;
  }

  private declared(type: Partial<EntityType<unknown>> | undefined): Declared {
    const name = type?.shape?.name ?? "that";
    const declared = this.types.byName.get(name);
    if (declared) return declared;
    throw new UnknownMessage(`The schema does not declare ${name} as an entity.`);
  }

  /** Brings the prediction up to date. */
  private predict(now: number): void {
    const { mine, newest } = this.mirror;
    const row = mine === null ? undefined : newest.row(mine);
    if (mine === null || !row) this.prediction?.release();
    else this.prediction?.update(mine, row, newest.lastInput, this.uplink.pending, now);
  }
}
