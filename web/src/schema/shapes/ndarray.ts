/** numpy's arrays, which travel as `[dtype, shape, bytes]`. Typed arrays must be little-endian. */

import { type Int, Refusal } from "../msgpack/format.js";
import { list, tuple } from "./containers.js";
import { bytes, int, oneOf } from "./scalars.js";
import { expected, hasFields, shape, type Shape } from "./shape.js";

const MAX_EMPTY_EXTENT = 65_536; // a shape like [2 ** 40, 0] costs no bytes, but a loop over it does
const HALF_EXPONENT = 0x7c00; // all set in a 16-bit NaN or infinity

const ARRAYS = {
  b1: Uint8Array,
  i1: Int8Array,
  i2: Int16Array,
  i4: Int32Array,
  i8: BigInt64Array,
  u1: Uint8Array,
  u2: Uint16Array,
  u4: Uint32Array,
  u8: BigUint64Array,
  f2: Uint16Array,
  f4: Float32Array,
  f8: Float64Array,
  c8: Float32Array,
  c16: Float64Array,
};
type Dtype = keyof typeof ARRAYS;

/**
 * `data` is in row-major order. For `f2` it holds each item's bits, and for `c8` and `c16` each
 * item's real part and then its imaginary part.
 */
export type NdArray = {
  [D in Dtype]: { dtype: D; shape: number[]; data: (typeof ARRAYS)[D]["prototype"] };
}[Dtype];

const wire = tuple(
  oneOf(Object.keys(ARRAYS)) as Shape<Dtype>,
  list(int({ ge: 0 }), { maxLength: 32 }),
  bytes(),
);

export const ndarray: Shape<NdArray> = shape(
  "an NdArray",
  ["array"],
  hasFields,
  (reader) => {
    const [dtype, extents, data] = wire.read(reader);
    checkSize(dtype, extents, data.length);
    const items = dtype === "b1" ? data.map((byte) => Math.min(byte, 1)) : data;
    const array = new ARRAYS[dtype](items.buffer as ArrayBuffer);
    return { dtype, shape: extents, data: array } as NdArray;
  },
  (writer, value) => {
    const { dtype, shape: extents, data } = value as NdArray;
    if (!Object.hasOwn(ARRAYS, dtype)) throw expected('a dtype such as "f4"', dtype);
    if (!(data instanceof ARRAYS[dtype])) throw expected(`a ${ARRAYS[dtype].name}`, data);
    wire.write(writer, [
      dtype,
      extents,
      new Uint8Array(data.buffer, data.byteOffset, data.byteLength),
    ]);
    checkSize(dtype, extents, data.byteLength);
    if (writer.finite && !isFinite(value as NdArray)) throw new Refusal("Expected finite numbers");
  },
);

function checkSize(dtype: Dtype, extents: Int[], size: number): void {
  const extent = extents.reduce<number>((product, each) => product * (Number(each) || 1), 1);
  if ((extents.includes(0) ? 0 : extent) * Number(dtype.slice(1)) !== size) {
    throw new Refusal(`An array's shape does not fit its ${size} bytes`);
  }
  if (size === 0 && extent > MAX_EMPTY_EXTENT) throw new Refusal("An empty array is too large");
}

function isFinite({ dtype, data }: NdArray): boolean {
  if (dtype === "f2") return data.every((bits) => (bits & HALF_EXPONENT) !== HALF_EXPONENT);
  return dtype === "f4" || dtype === "f8" ? data.every(Number.isFinite) : true;
}
