/** The player's own entity, ahead of the host: its last exact row, and then the inputs since. */

import { coordinates, gap, move } from "./blending.js";
import type { Entity, Row, SmoothField } from "./rows.js";
import type { Input } from "./uplink.js";

const EASING = 0.1; // the seconds in which a correction shrinks to about a third
const NEGLIGIBLE = 1e-6;

/** Coordinates for each `Smooth` field. */
type Offsets = Map<SmoothField, number[]>;

export type Predict = (entity: Entity, command: unknown) => void;

function sum(one: number[], other: number[] | undefined, scale: number): number[] {
  return one.map((each, index) => each + (other?.[index] ?? 0) * scale);
}

export class Prediction {
  private id: number | undefined;
  private row: Row | undefined;
  /** The number of the last input that `row` includes. */
  private confirmed = 0;
  /** The number of the last input that `entity` includes. */
  private applied = 0;
  private entity: Entity = {};
  /** Back to before the last input, which is drawn over one tick. */
  private step: Offsets = new Map();
  /** To where it was drawn before the host corrected it. */
  private readonly error: Offsets = new Map();
  private easedAt = 0;

  constructor(private readonly predict: Predict) {}

  /** `pending` has the inputs after the one numbered `confirmed`. */
  update(id: number, row: Row, confirmed: number, pending: readonly Input[], now: number): void {
    this.ease(now);
    if (id !== this.id || row !== this.row || confirmed !== this.confirmed) {
      this.reconcile(id, row, pending);
      this.confirmed = confirmed;
    }
    for (const input of pending) {
      if (input.number <= this.applied) continue;
      const before = this.position();
      this.applied = input.number;
      this.predict(this.entity, input.command);
      this.step = this.gapsTo(before);
    }
  }

  /** The player owns nothing, so whatever it is given next is not eased from an old place. */
  release(): void {
    this.id = undefined;
  }

  /** `fraction` is how much of the last input's tick has passed. */
  draw(fraction: number): Entity {
    const drawn = { ...this.entity };
    for (const [field, at] of this.position()) {
      const error = this.error.get(field) ?? at.map(() => 0);
      move(drawn, field, sum(error, this.step.get(field), 1 - fraction), at);
    }
    return drawn;
  }

  private reconcile(id: number, row: Row, pending: readonly Input[]): void {
    const entity = row.build();
    for (const input of pending) {
      if (input.number <= this.applied) this.predict(entity, input.command);
    }
    const [old, before] = [this.id === id ? this.row : undefined, this.position()];
    this.id = id;
    this.row = row;
    this.entity = entity;
    if (!old || old.kind.declared !== row.kind.declared || row.teleportedSince(old)) {
      this.step.clear();
      this.error.clear();
      return;
    }
    for (const [field, correction] of this.gapsTo(before)) {
      this.error.set(field, sum(correction, this.error.get(field), 1));
    }
  }

  private position(): Offsets {
    const fields = this.row?.kind.declared?.smooth ?? [];
    return new Map(fields.map((field) => [field, coordinates(this.entity, field)]));
  }

  private gapsTo(position: Offsets): Offsets {
    const gaps: Offsets = new Map();
    for (const [field, at] of position) {
      gaps.set(field, gap(coordinates(this.entity, field), at, field.wrap));
    }
    return gaps;
  }

  private ease(now: number): void {
    const left = Math.exp((this.easedAt - now) / EASING);
    this.easedAt = now;
    for (const [field, error] of this.error) {
      const eased = error.map((each) => each * left);
      if (eased.some((each) => Math.abs(each) > NEGLIGIBLE)) this.error.set(field, eased);
      else this.error.delete(field);
    }
  }
}
