/** Shapes that are made of others. */

import { Refusal } from "../msgpack/format.js";
import {
  checkLength,
  expected,
  isArray,
  isMap,
  isObject,
  type Lengths,
  shape,
  type Shape,
} from "./shape.js";

const isSet = (value: unknown): value is Set<unknown> => value instanceof Set;

function sequence(shapeAt: (index: number) => Shape, lengths: Lengths): Shape<unknown[]> {
  return shape(
    "an array",
    ["array"],
    isArray,
    (reader) => {
      const length = checkLength(reader.length("array"), lengths);
      const items = [];
      for (let index = 0; index < length; index++) items.push(reader.item(index, shapeAt(index)));
      return items;
    },
    (writer, items) => {
      writer.array(checkLength(items.length, lengths));
      for (let index = 0; index < items.length; index++) {
        writer.item(index, shapeAt(index), items[index]);
      }
    },
  );
}

/** A list, or a tuple of any length. */
export function list<T>(item: Shape<T>, lengths: Lengths = {}): Shape<T[]> {
  return sequence(() => item, lengths) as Shape<T[]>;
}

export function tuple<T extends unknown[]>(...items: { [K in keyof T]: Shape<T[K]> }): Shape<T> {
  const lengths = { minLength: items.length, maxLength: items.length };
  return sequence((index) => items[index] as Shape, lengths) as Shape<T>;
}

export function set<T>(member: Shape<T>, lengths: Lengths = {}): Shape<Set<T>> {
  const members = list(member, lengths);
  return shape(
    "a Set",
    ["array"],
    isSet,
    (reader) => new Set(members.read(reader)),
    (writer, value) => {
      writer.array(checkLength(value.size, lengths));
      let index = 0;
      for (const each of value) writer.item(index++, member, each, true);
    },
  );
}

/** An error names a pair by its position, as a key may be anything. */
export function dict<K, V>(
  key: Shape<K>,
  value: Shape<V>,
  lengths: Lengths = {},
): Shape<Map<K, V>> {
  return shape(
    "a Map",
    ["map"],
    isMap,
    (reader) => {
      const length = checkLength(reader.length("map"), lengths);
      const map = new Map<K, V>();
      for (let index = 0; index < length; index++) {
        map.set(reader.item(index, key), reader.item(index, value));
      }
      return map;
    },
    (writer, map) => {
      writer.map(checkLength(map.size, lengths));
      let index = 0;
      for (const pair of map) {
        writer.item(index, key, pair[0], true);
        writer.item(index++, value, pair[1]);
      }
    },
  );
}

export function union<T extends unknown[]>(
  ...members: { [K in keyof T]: Shape<T[K]> }
): Shape<T[number]> {
  const title = () => members.map((member) => member.title).join(" or ");
  return {
    get title() {
      return title();
    },
    takes: (family) => members.some((member) => member.takes(family)),
    fits: (value) => members.some((member) => member.fits(value)),
    read(reader) {
      const family = reader.peek();
      const start = reader.offset;
      const [first, second] = members.filter((member) => member.takes(family));
      if (!first) throw new Refusal(`Expected ${title()}, got \`${family}\``);
      // Only a timestamp and an `Ext` share a family. Any other belongs to its first member.
      return either(first, family === "ext" ? second : undefined, (member) => {
        reader.offset = start;
        return member.read(reader);
      });
    },
    write(writer, value) {
      const [first, second] = members.filter((member) => member.fits(value));
      if (!first) throw expected(title(), value);
      // An object may be half written when it is refused.
      either(first, isObject(value) ? undefined : second, (member) => member.write(writer, value));
    },
  };
}

/** A whole number that an int member refuses, for example, may still be a good float. */
function either<T>(first: Shape, second: Shape | undefined, use: (member: Shape) => T): T {
  try {
    return use(first);
  } catch (error) {
    if (!second) throw error;
    return use(second);
  }
}

/** A shape that is made on first use, so that it may refer to itself or to a later one. */
export function lazy<T>(make: () => Shape<T>): Shape<T> {
  let made: Shape<T> | undefined;
  const inner = () => (made ??= make());
  return {
    get title() {
      return inner().title;
    },
    takes: (family) => inner().takes(family),
    fits: (value) => inner().fits(value),
    read: (reader) => inner().read(reader),
    write: (writer, value) => inner().write(writer, value),
  };
}
