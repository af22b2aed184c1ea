/** Shapes of single values, with the constraints of `msgspec.Meta`. */

import { narrow } from "../../wire/bytes.js";
import { type Family, type Int, Refusal } from "../msgpack/format.js";
import { Reader } from "../msgpack/reader.js";
import { any } from "./plain.js";
import {
  checkLength,
  expected,
  isBytes,
  isString,
  type Lengths,
  shape,
  type Shape,
  shown,
} from "./shape.js";

export interface Bounds {
  readonly gt?: Int;
  readonly ge?: Int;
  readonly lt?: Int;
  readonly le?: Int;
  readonly multipleOf?: Int;
}

export interface NumberShape<T extends Int = Int> extends Shape<T> {
  /** What `read` makes of a number that is decoded already. Throws `Refusal`. */
  accept(value: Int): T;
}

const isInt = (value: unknown): value is Int =>
  Number.isSafeInteger(value) || typeof value === "bigint";
const isNumber = (value: unknown): value is number => typeof value === "number";

export const none: Shape<null> = shape(
  "null",
  ["nil"],
  (value) => value === null,
  (reader) => reader.nil(),
  (writer) => writer.nil(),
);

export const bool: Shape<boolean> = shape(
  "a boolean",
  ["bool"],
  (value) => typeof value === "boolean",
  (reader) => reader.bool(),
  (writer, value) => writer.bool(value),
);

/** A number, but a bigint for a value that a number cannot hold. */
export function int(bounds: Bounds = {}): NumberShape {
  return integer(bounds, (value) => (isNumber(value) ? value : narrow(value)));
}

/** An int whose bounds say that it needs 64 bits. */
export function bigint(bounds: Bounds): NumberShape<bigint> {
  return integer(bounds, BigInt);
}

function integer<T extends Int>(bounds: Bounds, convert: (value: Int) => T): NumberShape<T> {
  const { multipleOf } = bounds;
  function accept(value: Int): T {
    checkBounds(value, bounds);
    if (multipleOf && BigInt(value) % BigInt(multipleOf)) throw notMultiple(multipleOf, value);
    return convert(value);
  }
  const base = shape(
    "an int",
    ["int"],
    isInt,
    (reader) => accept(reader.int()),
    (writer, value) => writer.int(accept(value)),
  );
  return { ...base, accept };
}

export function float(bounds: Bounds = {}): NumberShape<number> {
  const { multipleOf } = bounds;
  function accept(given: Int): number {
    const value = Number(given);
    checkBounds(value, bounds);
    if (multipleOf && value % Number(multipleOf) !== 0) throw notMultiple(multipleOf, value);
    return value;
  }
  const base = shape(
    "a number",
    ["float", "int"],
    isNumber,
    (reader) => accept(reader.float()),
    (writer, value) => writer.float(accept(value)),
  );
  return { ...base, accept };
}

/** Each test is negated, so that NaN fails it. */
function checkBounds(value: Int, { gt, ge, lt, le }: Bounds): void {
  if (gt !== undefined && !(value > gt)) throw expected(`more than ${gt}`, value);
  if (ge !== undefined && !(value >= ge)) throw expected(`at least ${ge}`, value);
  if (lt !== undefined && !(value < lt)) throw expected(`less than ${lt}`, value);
  if (le !== undefined && !(value <= le)) throw expected(`at most ${le}`, value);
}

const notMultiple = (step: Int, value: Int) => expected(`a multiple of ${step}`, value);

export interface TextLimits extends Lengths {
  /** Python's regular expression, for errors, and its translation. */
  readonly pattern?: readonly [python: string, javascript: string];
}

export function str(limits: TextLimits = {}): Shape<string> {
  const [title = "", source] = limits.pattern ?? [];
  const pattern = source === undefined ? null : new RegExp(source, "u");
  const counted = limits.minLength !== undefined || limits.maxLength !== undefined;
  function accept(value: string): string {
    if (counted) checkLength(codePoints(value), limits);
    if (pattern && !matches(pattern, value)) throw expected(`a match of ${shown(title)}`, value);
    return value;
  }
  return shape(
    "a string",
    ["str"],
    isString,
    (reader) => accept(reader.str()),
    (writer, value) => writer.str(accept(value)),
  );
}

/** An engine throws if a text of some megabytes fills its backtracking stack. */
function matches(pattern: RegExp, text: string): boolean {
  try {
    return pattern.test(text);
  } catch {
    throw new Refusal("A string is too long to match against its pattern");
  }
}

/** Python's `len`. */
function codePoints(text: string): number {
  let count = text.length;
  for (let index = 0; index < text.length; index++) {
    if ((text.charCodeAt(index) & 0xfc00) === 0xdc00) count--;
  }
  return count;
}

export function bytes(lengths: Lengths = {}): Shape<Uint8Array> {
  function accept(value: Uint8Array): Uint8Array {
    checkLength(value.length, lengths);
    return value;
  }
  return shape(
    "a Uint8Array",
    ["bin"],
    isBytes,
    (reader) => accept(reader.bin()),
    (writer, value) => writer.bin(accept(value)),
  );
}

/** `msgspec.Raw`: the MessagePack of any one value. */
export const raw: Shape<Uint8Array> = shape(
  "a Uint8Array",
  [],
  isBytes,
  (reader) => reader.raw(),
  (writer, value) => writer.raw(new Reader(value).raw()),
);

export type Literal = null | boolean | string | Int;

/** A `Literal` or an enum. */
export function oneOf(values: readonly Literal[]): Shape {
  const allowed = new Set<unknown>(values);
  const families = new Set(values.map(familyOf));
  const title = `one of ${values.slice(0, 8).map(shown).join(", ")}${values.length > 8 ? "..." : ""}`;
  function accept(value: unknown): unknown {
    if (!allowed.has(value)) throw expected(title, value);
    return Object.is(value, -0) ? 0 : value;
  }
  return {
    title,
    takes: (family) => families.has(family),
    fits: (value) => allowed.has(value),
    read(reader) {
      const family = reader.peek();
      if (!families.has(family)) throw new Refusal(`Expected ${title}, got \`${family}\``);
      return accept(any.read(reader));
    },
    write: (writer, value) => any.write(writer, accept(value)),
  };
}

function familyOf(value: Literal): Family {
  if (value === null) return "nil";
  return isInt(value) ? "int" : isString(value) ? "str" : "bool";
}

/** An `enum.Flag`, which is any combination of its members. */
export function flags(members: readonly Int[]): Shape<Int> {
  const masks = members.map(BigInt);
  function accept(value: Int): Int {
    const bits = BigInt(value);
    const covered = masks.reduce((all, mask) => ((bits & mask) === mask ? all | mask : all), 0n);
    if (covered !== bits) throw expected("a combination of the flags", value);
    return value;
  }
  return shape(
    "an int",
    ["int"],
    isInt,
    (reader) => accept(reader.int()),
    (writer, value) => writer.int(accept(value)),
  );
}
