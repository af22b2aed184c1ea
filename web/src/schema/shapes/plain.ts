/** Values of no declared type: plain messages, logins, and fields that are `Any`. */

import { Refusal } from "../msgpack/format.js";
import { Reader } from "../msgpack/reader.js";
import type { Writer } from "../msgpack/writer.js";
import { Ext, isDate, readExtension, writeExtension } from "./extensions.js";
import {
  encode,
  expected,
  hasFields,
  isArray,
  isBytes,
  isMap,
  isString,
  setField,
  type Shape,
} from "./shape.js";

/** A dict is an object if all its keys are strings, and otherwise a Map. */
export type Plain =
  | null
  | boolean
  | number
  | bigint
  | string
  | Uint8Array
  | Plain[]
  | Map<Plain, Plain>
  | { [key: string]: Plain };

/** What may be sent as a plain value. The contents of an object are checked when it is sent. */
export type PlainInput = null | boolean | number | bigint | string | object;

const plain = untyped(false);

/** Unlike a plain value, it may hold a Date or an `Ext`. */
export const any: Shape = untyped(true);

/** Throws `Refusal`. */
export const encodePlain = (value: unknown): Uint8Array => encode(plain, value);

/** `data` may be anything. Throws `Refusal`. */
export const decodePlain = (data: Uint8Array): Plain =>
  plain.read(new Reader(data, false)) as Plain;

function untyped(extensions: boolean): Shape {
  const self: Shape = {
    title: "a plain value",
    takes: () => true,
    fits: () => true,
    read(reader) {
      const family = reader.peek();
      if (family === "ext") return readExtension(reader);
      if (family === "map") return readMap(reader, self);
      if (family !== "array") return reader[family]();
      return Array.from({ length: reader.length(family) }, () => self.read(reader));
    },
    write(writer, value) {
      if (value === null) writer.nil();
      else if (typeof value === "boolean") writer.bool(value);
      else if (typeof value === "bigint") writer.int(value);
      else if (typeof value === "number") writeNumber(writer, value);
      else if (isString(value)) writer.str(value);
      else if (isBytes(value)) writer.bin(value);
      else if (isArray(value)) writeArray(writer, value, self);
      else if (isMap(value)) writeMap(writer, [...value], self);
      else if (isDate(value) || value instanceof Ext) {
        if (!extensions) throw expected(self.title, value);
        writeExtension(writer, value);
      } else if (hasFields(value)) writeMap(writer, Object.entries(value), self);
      else throw expected(self.title, value);
    },
  };
  return self;
}

function readMap(reader: Reader, item: Shape): object {
  const pairs = Array.from(
    { length: reader.length("map") },
    () => [item.read(reader), item.read(reader)] as const,
  );
  const object = {};
  for (const [key, value] of pairs) {
    if (!isString(key)) return new Map(pairs);
    setField(object, key, value);
  }
  return object;
}

function writeNumber(writer: Writer, value: number): void {
  if (Number.isSafeInteger(value) && !Object.is(value, -0)) writer.int(value);
  else writer.float(value);
}

function writeArray(writer: Writer, items: unknown[], item: Shape): void {
  writer.array(items.length);
  for (const [index, value] of items.entries()) writer.item(index, item, value);
}

function writeMap(writer: Writer, pairs: [unknown, unknown][], item: Shape): void {
  if (writer.hashed) throw new Refusal("A dict cannot be a key, or a member of a set");
  writer.map(pairs.length);
  for (const [index, [key, value]] of pairs.entries()) {
    writer.item(index, item, key, true);
    writer.item(isString(key) ? key : index, item, value);
  }
}
