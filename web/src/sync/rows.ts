/** An entity as a commit holds it: a row of cells, which never changes once it is made. */

import { equalBytes } from "@noble/ciphers/utils.js";

import {
  decode,
  type Field,
  type Int,
  type NumberShape,
  type RecordShape,
  Refusal,
  setField,
} from "../schema/index.js";

export type Cell = Int | Uint8Array;
export type Entity = Record<string, unknown>;
export type Values = Map<Field, unknown>;

/** How a column's values become cells. The numbers are part of the wire. */
export const INT = 0;
const BOOL = 1;
const FLOAT = 2;
export const PACKED = 3;

const NO_BYTES = new Uint8Array(0);

/** A field that is blended between commits. */
export interface SmoothField {
  readonly key: string;
  /** The period of an angle, or 0. */
  readonly wrap: number;
  readonly integer: boolean;
}

/** One of this end's entity types. */
export interface Declared {
  readonly shape: RecordShape;
  readonly smooth: readonly SmoothField[];
}

/** An entity type as the host lays it out. What this version lacks is undefined. */
export class Kind {
  /** A cell for each column, then the count of teleports, then the owner. */
  readonly blank: readonly Cell[];
  /** About the memory that it takes. */
  readonly cost: number;

  constructor(
    readonly declared: Declared | undefined,
    readonly fields: readonly (Field | undefined)[],
    readonly codes: readonly number[],
  ) {
    this.blank = [...codes.map((code) => (code === PACKED ? NO_BYTES : 0)), 0, 0];
    this.cost = 200 + 24 * codes.length;
  }
}

function same(one: Cell | undefined, other: Cell | undefined): boolean {
  if (one === other) return true;
  return typeof one === "object" && typeof other === "object" && equalBytes(one, other);
}

/** `exact` is as for `Row`. Undefined means that the field is unset. Throws `Refusal`. */
function readValue(field: Field, cell: Cell, exact: boolean): unknown {
  const { code, smooth, ownerOnly, low = -Infinity, high = Infinity } = field.column ?? {};
  if (ownerOnly && !exact) return field.makeDefault();
  const number = field.shape as NumberShape;
  if (typeof cell === "object") {
    if (code === FLOAT) return number.accept(new DataView(cell.buffer).getFloat64(0));
    if (code === PACKED) {
      const unset = !cell.length && !field.required && field.makeDefault() === undefined;
      return unset ? undefined : decode(field.shape, cell);
    }
  } else if (code === BOOL) {
    if (cell === 0 || cell === 1) return cell === 1;
  } else if (smooth?.step && !exact) {
    return Math.min(Math.max(Number(cell) * smooth.step, low), high); // rounding may pass a bound
  } else if (cell >= -(2 ** 63) && cell < 2 ** 64) {
    return number.accept(cell);
  }
  throw new Refusal("Out of range");
}

export function update(entity: Entity, values: Values): void {
  for (const [{ name }, value] of values) {
    if (value === undefined) Reflect.deleteProperty(entity, name);
    else setField(entity, name, value);
  }
}

/** An `exact` row is an owner's: it has no rounding, and has the owner-only fields. */
export class Row {
  private built: Entity | undefined;

  constructor(
    readonly kind: Kind,
    readonly cells: readonly Cell[],
    readonly exact: boolean,
  ) {}

  teleportedSince(other: Row): boolean {
    return !same(this.cells.at(-2), other.cells.at(-2));
  }

  equals(other: Row): boolean {
    return this.isLike(other) && this.cells.every((cell, index) => same(cell, other.cells[index]));
  }

  /** The fields whose cells differ from `other`'s. Throws `Refusal`. */
  valuesUnlike(other?: Row): Values {
    const before = other && this.isLike(other) ? other.cells : undefined;
    const all = before ? [] : (this.kind.declared?.shape.fields ?? []);
    const values: Values = new Map(all.map((field) => [field, field.makeDefault()]));
    this.cells.forEach((cell, index) => {
      const field = this.kind.fields[index];
      if (!field || same(cell, before?.[index])) return;
      try {
        values.set(field, readValue(field, cell, this.exact));
      } catch (error) {
        throw Refusal.within(field.name, error);
      }
    });
    return values;
  }

  /** A new entity. Throws `Refusal`. */
  build(): Entity {
    const entity = { $type: this.kind.declared?.shape.name };
    update(entity, this.valuesUnlike());
    return entity;
  }

  /** An entity that every caller gets, and so none may change. */
  shared(): Entity {
    return (this.built ??= this.build());
  }

  private isLike(other: Row): boolean {
    return this.kind === other.kind && this.exact === other.exact;
  }
}
