/** What the rest of the client uses of schemas. */

export { sending } from "./codec.js";
export { type Int, Refusal } from "./msgpack/format.js";
export { type GameSchema, NO_SCHEMA, type PlainTypes } from "./schema.js";
export { decodePlain, encodePlain, type Plain } from "./shapes/plain.js";
export type { Field, RecordShape } from "./shapes/records.js";
export type { NumberShape } from "./shapes/scalars.js";
export { decode, encode, setField, type Shape, shown } from "./shapes/shape.js";
