/**
 * What a file from `tickwire schema --typescript` calls. Games keep such files, so nothing here may
 * be renamed or change its meaning.
 */

export { compress } from "./compress.js";
export { type GameSchema, schema } from "./schema.js";
export { dict, lazy, list, set, tuple, union } from "./shapes/containers.js";
export { type Ext, ext } from "./shapes/extensions.js";
export { type NdArray, ndarray } from "./shapes/ndarray.js";
export { any, type Plain, type PlainInput } from "./shapes/plain.js";
export { construct, type Constructor, record, type RecordShape, tagged } from "./shapes/records.js";
export { bigint, bool, bytes, flags, float, int, none, oneOf, raw, str } from "./shapes/scalars.js";
export type { Shape } from "./shapes/shape.js";
export { date, datetime, decimal, time, timedelta, uuid } from "./shapes/texts.js";
