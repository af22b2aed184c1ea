/** Python's classes with named fields: Structs, dataclasses, NamedTuples and TypedDicts. */

import { hexToBytes } from "@noble/hashes/utils.js";

import { InvalidMessage } from "../../errors.js";
import { type Family, type Int, Refusal } from "../msgpack/format.js";
import type { Reader } from "../msgpack/reader.js";
import type { Writer } from "../msgpack/writer.js";
import { any } from "./plain.js";
import { oneOf } from "./scalars.js";
import {
  checkLength,
  decode,
  expected,
  type Fields,
  getField,
  hasFields,
  isArray,
  setField,
  type Shape,
  shown,
} from "./shape.js";

/** How state sync carries an entity's field. */
export interface Column {
  /** As the state sync protocol's table of types has it: int, bool, float or any other. */
  readonly code: 0 | 1 | 2 | 3;
  readonly smooth?: { readonly step?: number; readonly wrap?: number };
  readonly ownerOnly?: boolean;
  /** The inclusive bounds to which a float is clamped, once it has been rounded to a step. */
  readonly low?: number;
  readonly high?: number;
}

export interface FieldSpec {
  readonly name: string;
  /** Its name on the wire, if that differs. */
  readonly wire?: string;
  readonly shape: Shape;
  /** Its default, as MessagePack in hex. */
  readonly default?: string;
  /** It may be absent, and has no default at this end. */
  readonly optional?: boolean;
  readonly column?: Column;
}

export interface RecordSpec {
  /** The class's name, which is the `$type` of its values. */
  readonly name: string;
  /** Its values have no `$type`, as a TypedDict's are only dicts. */
  readonly bare?: boolean;
  readonly arrayLike?: boolean;
  readonly tag?: readonly [field: string, value: string | Int];
  /** It refuses a field that it does not know. */
  readonly closed?: boolean;
  readonly omitDefaults?: boolean;
  /** Called on first use, so that a type may contain itself. */
  readonly fields: () => readonly FieldSpec[];
}

export class Field {
  readonly name: string;
  readonly wire: string;
  readonly shape: Shape;
  readonly required: boolean;
  readonly column: Column | undefined;
  private readonly packedDefault: Uint8Array | undefined;
  private sharedDefault: unknown;

  constructor(spec: FieldSpec) {
    this.name = spec.name;
    this.wire = spec.wire ?? spec.name;
    this.shape = spec.shape;
    this.required = spec.default === undefined && !spec.optional;
    this.column = spec.column;
    this.packedDefault = spec.default === undefined ? undefined : hexToBytes(spec.default);
  }

  /** A new copy of its default, or undefined if it has none. */
  makeDefault(): unknown {
    if (this.sharedDefault !== undefined || !this.packedDefault) return this.sharedDefault;
    const value = decode(this.shape, this.packedDefault);
    if (typeof value !== "object" || value === null) this.sharedDefault = value;
    return value;
  }

  /** As in msgspec, a container counts only if both are empty. */
  isDefault(value: unknown): boolean {
    const standard = this.makeDefault();
    return (
      Object.is(value, standard) || (isEmpty(standard) && isEmpty(value) && this.shape.fits(value))
    );
  }
}

function isEmpty(value: unknown): boolean {
  if (value instanceof Map || value instanceof Set) return value.size === 0;
  return isArray(value) && value.length === 0;
}

export class RecordShape implements Shape<Fields> {
  readonly name: string;
  readonly title: string;
  private readonly family: "array" | "map";
  private readonly tag: Shape | undefined;
  private made: readonly Field[] | undefined;
  private indices: Map<string, number> | undefined; // by name on the wire

  constructor(readonly spec: RecordSpec) {
    this.name = spec.name;
    this.title = `the type ${shown(spec.name)}`;
    this.family = spec.arrayLike ? "array" : "map";
    this.tag = spec.tag && oneOf([spec.tag[1]]);
  }

  /** In the order of their declaration. */
  get fields(): readonly Field[] {
    return (this.made ??= this.spec.fields().map((spec) => new Field(spec)));
  }

  takes(family: Family): boolean {
    return family === this.family;
  }

  /** Only a tagged union needs `$type` to be there. */
  fits(value: unknown): value is Fields {
    return hasFields(value) && (!!this.spec.bare || (value.$type ?? this.name) === this.name);
  }

  /** An object of these values, in the order of `fields`. An undefined one takes its default. */
  build(values: readonly unknown[]): Fields {
    const record: Fields = this.spec.bare ? {} : { $type: this.name };
    this.fields.forEach((field, index) => {
      const value = values[index] === undefined ? field.makeDefault() : values[index];
      if (value !== undefined) setField(record, field.name, value);
    });
    return record;
  }

  read(reader: Reader): Fields {
    const values = this.spec.arrayLike ? this.readArray(reader) : this.readMap(reader);
    this.checkRequired(values);
    return this.build(values);
  }

  private readArray(reader: Reader): unknown[] {
    let length = reader.length("array");
    if (this.tag) {
      checkLength(length--, { minLength: 1 });
      reader.item(0, this.tag);
    }
    if (this.spec.closed) checkLength(length, { maxLength: this.fields.length });
    const values = this.fields
      .slice(0, length)
      .map((field) => reader.item(field.name, field.shape));
    for (; length > values.length; length--) reader.skip();
    return values;
  }

  private readMap(reader: Reader): unknown[] {
    const { fields } = this;
    this.indices ??= new Map(fields.map((field, index) => [field.wire, index]));
    const values: unknown[] = [];
    for (let left = reader.length("map"); left > 0; left--) {
      const key = reader.str();
      const index = this.indices.get(key) ?? fields.length;
      const field = fields[index];
      if (field) values[index] = reader.item(field.name, field.shape);
      else if (this.tag && key === this.spec.tag?.[0]) reader.item(key, this.tag);
      else if (this.spec.closed) throw new Refusal(`It has the unknown field ${shown(key)}`);
      else reader.skip();
    }
    return values;
  }

  write(writer: Writer, record: unknown): void {
    if (!this.fits(record)) throw expected(this.title, record);
    const { fields, spec } = this;
    const values = fields.map((field) => getField(record, field.name));
    this.checkRequired(values);
    const isSent = (field: Field, index: number) =>
      values[index] !== undefined && !(spec.omitDefaults && field.isDefault(values[index]));
    const marks = fields.map(isSent);
    if (spec.arrayLike) marks.fill(true, 0, marks.lastIndexOf(true) + 1); // it can have no gaps
    writer[this.family](marks.filter(Boolean).length + (spec.tag ? 1 : 0));
    if (spec.tag) {
      if (!spec.arrayLike) writer.str(spec.tag[0]);
      any.write(writer, spec.tag[1]);
    }
    fields.forEach((field, index) => {
      if (!marks[index]) return;
      if (!spec.arrayLike) writer.str(field.wire);
      const value = values[index];
      writer.item(field.name, field.shape, value === undefined ? field.makeDefault() : value);
    });
  }

  private checkRequired(values: readonly unknown[]): void {
    const missing = this.fields.find(
      (field, index) => field.required && values[index] === undefined,
    );
    if (missing) throw Refusal.within(missing.name, new Refusal("A required field is missing"));
  }
}

export const record = (spec: RecordSpec): RecordShape => new RecordShape(spec);

/** A union of Structs that share a tag field, and are all arrays or all maps. */
export function tagged(first: RecordShape, ...others: RecordShape[]): Shape {
  const members = [first, ...others];
  const [tagField = ""] = first.spec.tag ?? [];
  const byTag = new Map<unknown, RecordShape>(members.map((each) => [each.spec.tag?.[1], each]));
  const byName = new Map<unknown, RecordShape>(members.map((each) => [each.name, each]));
  const tags = oneOf([...byTag.keys()] as (string | Int)[]);
  const title = `one of the types ${members.map((each) => shown(each.name)).join(", ")}`;
  const memberFor = (value: unknown) => (hasFields(value) ? byName.get(value.$type) : undefined);

  function findTag(reader: Reader): boolean {
    if (first.spec.arrayLike) return reader.length("array") > 0;
    for (let left = reader.length("map"); left > 0; left--) {
      if (reader.str() === tagField) return true;
      reader.skip();
    }
    return false;
  }

  return {
    title,
    takes: (family) => first.takes(family),
    fits: (value) => memberFor(value) !== undefined,
    read(reader) {
      const start = reader.offset;
      const member = findTag(reader) ? byTag.get(reader.item(tagField, tags)) : undefined;
      if (!member) throw new Refusal(`The tag ${shown(tagField)} is missing`);
      reader.offset = start;
      return member.read(reader);
    },
    write(writer, value) {
      const member = memberFor(value);
      if (!member) throw expected(title, value);
      member.write(writer, value);
    },
  };
}

/** What a constructor takes: the fields of `T`, of which those in `Defaulted` may be left out. */
export type Given<T, Defaulted extends keyof T> = Omit<T, "$type" | Defaulted> &
  Partial<Pick<T, Defaulted>>;

/** Makes a `T`, with its `$type` and defaults. Its values are checked when it is sent. */
export interface Constructor<T, Defaulted extends keyof T = never> {
  (
    ...fields: Partial<T> extends Given<T, Defaulted>
      ? [fields?: Given<T, Defaulted>]
      : [fields: Given<T, Defaulted>]
  ): T;
  readonly shape: RecordShape;
}

export function construct<T, Defaulted extends keyof T = never>(
  shape: RecordShape,
): Constructor<T, Defaulted> {
  function make(given: unknown = {}): T {
    const { fields, name } = shape;
    if (!hasFields(given)) {
      throw new InvalidMessage(`${name} takes an object of its fields, not ${shown(given)}.`);
    }
    for (const key of Object.keys(given)) {
      if (key !== "$type" && !fields.some((field) => field.name === key)) {
        const known = fields.map((field) => field.name).join(", ") || "none";
        throw new InvalidMessage(`${name} has no field ${shown(key)}. Its fields are: ${known}.`);
      }
    }
    return shape.build(fields.map((field) => getField(given, field.name))) as T;
  }
  return Object.assign(make, { shape });
}
