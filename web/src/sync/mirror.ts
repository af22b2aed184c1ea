/**
 * A replica's commits: frames become snapshots, and the newest is applied to the game's objects.
 *
 * A frame is read and checked whole before any object changes, so they always show one commit.
 */

import type { Event } from "../client/events.js";
import { ProtocolError } from "../errors.js";
import { printable } from "../reasons.js";
import { Refusal } from "../schema/index.js";
import { Reader } from "./numbers.js";
import { Patcher, tooLarge } from "./records.js";
import { type Declared, type Entity, update, type Values } from "./rows.js";
import { HAS_INPUT, HAS_OWNED, HAS_QUIET, HIDDEN, Snapshot } from "./snapshot.js";
import type { EntityTypes } from "./types.js";

const MAX_HISTORY = 128;
const HISTORY_MEMORY = 32 << 20;
const SLOT_COST = 40; // about what a Map takes for each item

interface Live {
  readonly type: Declared;
  readonly entity: Entity;
}

export class Mirror {
  readonly live = new Map<number, Live>();
  /** Oldest first. */
  readonly history: Snapshot[] = [];
  newest = new Snapshot();
  mine: number | null = null;
  /** The highest tick of the frames that have been read, applied or not. */
  seen = 0;
  private memory = 0;

  /** `limit` is the most memory that one snapshot may take. */
  constructor(
    private readonly types: EntityTypes,
    readonly limit: number,
  ) {}

  /** Applies the frame if it is new. Returns false if its base is not here. Throws `ProtocolError`. */
  handleFrame(data: Uint8Array, events: Event[]): boolean {
    const reader = new Reader(data);
    const [flags, tick, age] = [reader.byte(), reader.count(), reader.count()];
    if (this.history.length && tick <= this.newest.tick) return true;
    const base = age ? this.history.find((each) => each.tick === tick - age) : new Snapshot();
    if (base) {
      const [snapshot, touched] = this.read(reader, flags, base, !age);
      snapshot.tick = tick;
      for (const id of age ? this.changedSince(base) : this.live.keys()) touched.add(id);
      this.apply(snapshot, touched, events);
    }
    this.seen = Math.max(this.seen, tick);
    return base !== undefined;
  }

  private changedSince(base: Snapshot): number[] {
    return this.history.flatMap((each) => (each.tick > base.tick ? each.changed : []));
  }

  private read(
    reader: Reader,
    flags: number,
    base: Snapshot,
    whole: boolean,
  ): [Snapshot, touched: Set<number>] {
    const snapshot = new Snapshot();
    snapshot.hidden = Boolean(flags & HIDDEN);
    snapshot.time = reader.count(base.time);
    if (snapshot.time < this.newest.time) {
      throw new ProtocolError("A frame's time is before that of an earlier one.");
    }
    snapshot.lastInput = flags & HAS_INPUT ? reader.count(base.lastInput) : base.lastInput;
    snapshot.quiet = flags & HAS_QUIET ? snapshot.time - reader.count() : 0;
    snapshot.kinds = whole ? this.types.read(reader.block()) : base.kinds;

    const patcher = new Patcher(snapshot.kinds, this.limit);
    snapshot.owned = base.owned;
    if (flags & HAS_OWNED) {
      snapshot.owned = patcher.apply(new Reader(reader.block()), base.owned, true);
    }
    snapshot.public = patcher.apply(reader, base.public, false);
    snapshot.size = base.size + patcher.growth;
    if (snapshot.size > this.limit) throw tooLarge();

    const { touched } = patcher;
    const slots = touched.size && snapshot.public.size + snapshot.owned.size + touched.size;
    snapshot.cost = (this.history.length ? patcher.spent : 0) + SLOT_COST * slots;
    if (snapshot.kinds !== this.newest.kinds)
      snapshot.cost += snapshot.kinds.reduce((sum, kind) => sum + kind.cost, 0);
    return [snapshot, touched];
  }

  private apply(snapshot: Snapshot, candidates: Set<number>, events: Event[]): void {
    const before = this.newest;
    const gone: [number, Live][] = [];
    const updates: [Entity, Values][] = [];
    const spawns: [number, Live][] = [];
    for (const id of candidates) {
      const [old, row, live] = [before.row(id), snapshot.row(id), this.live.get(id)];
      if (old === row || (old && row?.equals(old))) continue;
      snapshot.changed.push(id);
      const type = row?.kind.declared;
      if (live && live.type !== type) gone.push([id, live]);
      if (!type) continue;
      try {
        if (live?.type === type) updates.push([live.entity, row.valuesUnlike(old)]);
        else spawns.push([id, { type, entity: row.build() }]);
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        throw new ProtocolError(
          printable(`The ${type.shape.name} entity is invalid: ${error.explanation}.`),
        );
      }
    }

    for (const [id, { type, entity }] of gone) {
      this.live.delete(id);
      events.push({ kind: "despawned", id, type: type.shape.name, entity });
    }
    for (const [entity, values] of updates) update(entity, values);
    for (const [id, live] of spawns.sort(([one], [other]) => one - other)) {
      this.live.set(id, live);
      events.push({ kind: "spawned", id, type: live.type.shape.name, entity: live.entity });
    }
    if (before.hidden && !snapshot.hidden) events.push({ kind: "synced", tick: snapshot.tick });
    if (snapshot.owned !== before.owned) {
      this.mine = null;
      for (const id of snapshot.owned.keys()) {
        if (this.live.has(id) && id < (this.mine ?? Infinity)) this.mine = id;
      }
    }
    this.remember(snapshot);
  }

  /** Any base may be forgotten: the host then falls back on the newest, or on a whole view. */
  private remember(snapshot: Snapshot): void {
    const { history } = this;
    this.newest = snapshot;
    history.push(snapshot);
    this.memory += snapshot.cost;
    while (history.length > MAX_HISTORY || (this.memory > HISTORY_MEMORY && history.length > 2)) {
      this.memory -= history.shift()?.cost ?? 0;
    }
  }
}
