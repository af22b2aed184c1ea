/** Python's types that travel as text: dates and times, UUIDs and decimals. */

import { bytesToHex } from "@noble/hashes/utils.js";

import type { Family } from "../msgpack/format.js";
import type { Reader } from "../msgpack/reader.js";
import { isDate, readExtension, writeExtension } from "./extensions.js";
import { expected, isString, shape, type Shape } from "./shape.js";

const DATE = /^(?!0000)\d{4}-\d\d-\d\d$/;
const TIME = /^([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)?$/;
const OFFSET = /(Z|[+-]\d\d:\d\d)$/;
const DURATION = /^(-?)P(?=.)(?:(\d+)D)?(?:T(?=.)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)(\.\d{1,6})?S)?)?$/;
const UUID = /^[\da-f]{8}(-?)(?:[\da-f]{4}\1){3}[\da-f]{12}$/i;
const DECIMAL = /^[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|inf|infinity|s?nan\d*)$/i;
const HUGE_EXPONENT = /e[+-]?\d{18}/i; // about where Python's `Decimal` ends

const DAY = 86_400;
const MAX_DAYS = 999_999_999;

/** `tz` says whether it must have an offset from UTC, or must not. */
export interface Zoned {
  readonly tz?: boolean;
}

function text(
  title: string,
  valid: (value: string) => boolean,
  families: readonly Family[] = ["str"],
  read = (reader: Reader) => reader.str(),
): Shape<string> {
  function accept(value: string): string {
    if (!valid(value)) throw expected(title, value);
    return value;
  }
  return shape(
    title,
    families,
    isString,
    (reader) => accept(read(reader)),
    (writer, value) => writer.str(accept(value)),
  );
}

/** The 30th of February parses, but as a day in March. */
const isDay = (value: string): boolean =>
  DATE.test(value) && new Date(value).getUTCDate() === Number(value.slice(8));

const isTime = (value: string, { tz }: Zoned): boolean =>
  TIME.test(value) && tz !== !OFFSET.test(value);

const zoneOf = ({ tz }: Zoned): string => (tz ? "Z" : "");

export const date: Shape<string> = text("a date such as 2030-12-31", isDay);

export function time(zoned: Zoned = {}): Shape<string> {
  return text(`a time such as 23:59:00${zoneOf(zoned)}`, (value) => isTime(value, zoned));
}

/** A Date if it has an offset from UTC. Without one it is no instant, and stays a string. */
export function datetime(zoned: Zoned = {}): Shape<Date | string> {
  const aware = zoned.tz !== false;
  const title = `${aware ? "a Date or " : ""}a string such as 2030-12-31T23:59:00${zoneOf(zoned)}`;
  const written = text(
    title,
    (value) => isDay(value.slice(0, 10)) && value[10] === "T" && isTime(value.slice(11), zoned),
  );
  return shape(
    title,
    ["str", "ext"],
    (value): value is Date | string => isString(value) || (aware && isDate(value)),
    (reader) => {
      if (reader.peek() !== "ext") {
        const value = written.read(reader);
        return OFFSET.test(value) ? new Date(value) : value;
      }
      const value = readExtension(reader);
      if (!aware || !isDate(value)) throw expected(title, value);
      return value;
    },
    (writer, value) => {
      if (isDate(value)) writeExtension(writer, value);
      else written.write(writer, value);
    },
  );
}

export const timedelta: Shape<string> = text("a duration such as P1DT2.5S", (value) => {
  const [whole, sign, days = 0, hours = 0, minutes = 0, seconds = 0, fraction = 0] =
    DURATION.exec(value) ?? [];
  const total = +days * DAY + +hours * 3600 + +minutes * 60 + +seconds;
  if (whole === undefined) return false;
  return sign ? total + Math.ceil(+fraction) <= MAX_DAYS * DAY : total < (MAX_DAYS + 1) * DAY;
});

export const uuid: Shape<string> = text(
  "a UUID",
  (value) => UUID.test(value),
  ["str", "bin"],
  (reader) => {
    if (reader.peek() !== "bin") return reader.str();
    return bytesToHex(reader.bin()).replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
  },
);

const anyDecimal = text(
  'a decimal such as "1.50"',
  (value) => DECIMAL.test(value),
  ["str", "int", "float"],
  (reader) => {
    const family = reader.peek();
    return family === "int" || family === "float" ? String(reader[family]()) : reader.str();
  },
);

export const decimal: Shape<string> = {
  ...anyDecimal,
  write(writer, value) {
    if (isString(value) && HUGE_EXPONENT.test(value)) throw expected("a smaller exponent", value);
    anyDecimal.write(writer, value);
  },
};
