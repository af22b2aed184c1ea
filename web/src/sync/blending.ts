/** An entity between two commits. */

import type { Entity, Row, SmoothField } from "./rows.js";

/** A `Smooth` field's value. */
type Value = number | bigint | readonly number[];

/** The remainder that is nearest to 0. */
function nearest(value: number, wrap: number): number {
  return value - wrap * Math.round(value / wrap);
}

export function coordinates(entity: Entity, field: SmoothField): number[] {
  const value = entity[field.key] as Value;
  return typeof value === "object" ? [...value] : [Number(value)];
}

/** How far each coordinate is from `start` to `end`, the short way round. */
export function gap(start: readonly number[], end: readonly number[], wrap: number): number[] {
  return start.map((first, index) => {
    const distance = (end[index] ?? first) - first;
    if (!Number.isFinite(distance)) return 0;
    return wrap ? nearest(distance, wrap) : distance;
  });
}

/** An angle stays in the usual range that it and `near` are both in. */
function moved(value: number, by: number, wrap: number, near: number): number {
  const result = value + by;
  if (!wrap || result === value) return result;
  if (Math.min(value, near) >= 0 && Math.max(value, near) <= wrap) {
    return result - wrap * Math.floor(result / wrap);
  }
  return Math.max(Math.abs(value), Math.abs(near)) <= wrap / 2 ? nearest(result, wrap) : result;
}

/** Adds `by` to one field of `entity`, without changing an array that it shares. */
export function move(entity: Entity, field: SmoothField, by: number[], near: number[]): void {
  const value = entity[field.key] as Value;
  const shift = (part: number, index: number) => {
    const step = by[index] ?? 0;
    return moved(part, field.integer ? Math.round(step) : step, field.wrap, near[index] ?? part);
  };
  if (typeof value === "number") entity[field.key] = shift(value, 0);
  else if (typeof value === "object") entity[field.key] = value.map(shift);
  else entity[field.key] = value + BigInt(Math.round(by[0] ?? 0));
}

/** Whether the entity is drawn moving from one row to the other. */
export function blends(start: Row, end: Row): boolean {
  if (start === end || start.kind !== end.kind || end.teleportedSince(start)) return false;
  return Boolean(start.kind.declared?.smooth.length);
}

/** Only for rows that `blends` allows. Fields that are not `Smooth` are those of `start`. */
export function between(start: Row, end: Row, fraction: number): Entity {
  const entity = { ...start.shared() };
  for (const field of start.kind.declared?.smooth ?? []) {
    const target = coordinates(end.shared(), field);
    const by = gap(coordinates(entity, field), target, field.wrap).map((each) => each * fraction);
    move(entity, field, by, target);
  }
  return entity;
}
