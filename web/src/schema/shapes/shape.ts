/**
 * A shape is a field's type at run time.
 *
 * Invariants: `write` refuses whatever Python's decoder of that type would, and `read` takes
 * whatever Python sends as a valid value of it.
 */

import { printable } from "../../reasons.js";
import { type Family, Refusal } from "../msgpack/format.js";
import { Reader } from "../msgpack/reader.js";
import { Writer } from "../msgpack/writer.js";

export interface Shape<T = unknown> {
  /** Such as "an int", for errors. */
  readonly title: string;
  /** For a union: whether a value of this family on the wire is meant for this member. */
  takes(family: Family): boolean;
  /** The same for a game's value. It looks at the JavaScript type, and not inside. */
  fits(value: unknown): boolean;
  /** Throws `Refusal`. */
  read(reader: Reader): T;
  /** Throws `Refusal`. */
  write(writer: Writer, value: unknown): void;
}

/** A shape whose `write` sees only values that fit. */
export function shape<T, Given = T>(
  title: string,
  families: readonly Family[],
  fits: (value: unknown) => value is Given,
  read: (reader: Reader) => T,
  write: (writer: Writer, value: Given) => void,
): Shape<T> {
  return {
    title,
    takes: (family) => families.includes(family),
    fits,
    read,
    write(writer, value) {
      if (!fits(value)) throw expected(title, value);
      write(writer, value);
    },
  };
}

/** Throws `Refusal`. With `finite`, so do NaN and the infinities. */
export function encode(type: Shape, value: unknown, finite = false): Uint8Array {
  const writer = new Writer(finite);
  type.write(writer, value);
  return writer.finish();
}

/** `data` may be anything. Throws `Refusal`. */
export function decode<T>(type: Shape<T>, data: Uint8Array): T {
  return type.read(new Reader(data));
}

export function expected(what: string, value: unknown): Refusal {
  return new Refusal(`Expected ${what}, got ${shown(value)}`);
}

/** A short text for any value, which is safe to print. */
export function shown(value: unknown): string {
  if (typeof value === "string") {
    return `"${printable(value.slice(0, 30))}${value.length > 30 ? "..." : ""}"`;
  }
  if (typeof value === "function" || typeof value === "symbol") return `a ${typeof value}`;
  if (!isObject(value)) return String(value);
  if (typeof value.$type === "string") return `the type ${shown(value.$type)}`;
  const tag = Object.prototype.toString.call(value).slice(8, -1);
  return `${/^[AEIO]/.test(tag) ? "an" : "a"} ${tag}`;
}

export type Fields = Record<string, unknown>;

export const isObject = (value: unknown): value is Fields =>
  typeof value === "object" && value !== null;

/** An object that is not an array, a Map, a Date or the like. */
export const hasFields = (value: unknown): value is Fields =>
  Object.prototype.toString.call(value) === "[object Object]";

export const isBytes = (value: unknown): value is Uint8Array => value instanceof Uint8Array;
export const isString = (value: unknown): value is string => typeof value === "string";
export const isArray = (value: unknown): value is unknown[] => Array.isArray(value);
export const isMap = (value: unknown): value is Map<unknown, unknown> => value instanceof Map;

/** Never what every object inherits, so a field may be called `constructor`. */
export function getField(object: object, name: string): unknown {
  const inherited = name in Object.prototype && !Object.hasOwn(object, name);
  return inherited ? undefined : (object as Fields)[name];
}

/** Never changes the prototype, so a field may be called `__proto__`. */
export function setField(object: object, name: string, value: unknown): void {
  if (name in Object.prototype) {
    const property = { value, writable: true, enumerable: true, configurable: true };
    Object.defineProperty(object, name, property);
  } else {
    (object as Fields)[name] = value;
  }
}

export interface Lengths {
  readonly minLength?: number;
  readonly maxLength?: number;
}

/** Returns `length`. */
export function checkLength(length: number, { minLength = 0, maxLength }: Lengths): number {
  if (length < minLength) throw expected(`a length of at least ${minLength}`, length);
  if (length > (maxLength ?? length))
    throw expected(`a length of at most ${maxLength ?? 0}`, length);
  return length;
}
