/**
 * ECDSA on P-256, only for the certificate that anyone can derive. Its key is no secret, so this
 * takes no care over timing, and must never be given a real one. A library's would add 6 kB.
 */

import { invert, mod } from "@noble/curves/abstract/modular.js";
import { bytesToNumberBE, numberToBytesBE } from "@noble/curves/utils.js";
import { hmac } from "@noble/hashes/hmac.js";
import { sha256 } from "@noble/hashes/sha2.js";

import { concat } from "../wire/bytes.js";

const P = 0xffffffff00000001000000000000000000000000ffffffffffffffffffffffffn;
const GX = 0x6b17d1f2e12c4247f8bce6e563a440f277037d812deb33a0f4a13945d898c296n;
const GY = 0x4fe342e2fe1a7f9b8ee7eb4a7c0f9e162bce33576b315ececbb6406837bf51f5n;
export const ORDER = 0xffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc632551n;

/** In Jacobian coordinates. */
type Point = [x: bigint, y: bigint, z: bigint];

const toBytes = (value: bigint): Uint8Array => numberToBytesBE(value, 32);

function double([x, y, z]: Point): Point {
  const slope = (3n * (x - z * z) * (x + z * z)) % P;
  const xyy = (x * y * y) % P;
  const newX = (slope * slope - 8n * xyy) % P;
  return [newX, (slope * (4n * xyy - newX) - 8n * y ** 4n) % P, (2n * y * z) % P];
}

function addGenerator([x, y, z]: Point): Point {
  const run = (GX * z * z - x) % P;
  const rise = (GY * z ** 3n - y) % P;
  const newX = (rise * rise - run ** 3n - 2n * x * run * run) % P;
  return [newX, (rise * (x * run * run - newX) - y * run ** 3n) % P, (z * run) % P];
}

/** `scalar` is from 1 to `ORDER` - 1, so no step meets the generator or the point at infinity. */
function multiplyGenerator(scalar: bigint): [x: bigint, y: bigint] {
  let point: Point = [GX, GY, 1n];
  for (const bit of scalar.toString(2).slice(1)) {
    point = bit === "1" ? addGenerator(double(point)) : double(point);
  }
  const inverse = invert(mod(point[2], P), P);
  return [mod(point[0] * inverse ** 2n, P), mod(point[1] * inverse ** 3n, P)];
}

/** In the uncompressed form. */
export function publicKey(key: Uint8Array): Uint8Array {
  return concat(Uint8Array.of(4), ...multiplyGenerator(bytesToNumberBE(key)).map(toBytes));
}

/** With SHA-256, and the nonce of RFC 6979 section 3.2. */
export function sign(message: Uint8Array, key: Uint8Array): [r: bigint, s: bigint] {
  const digest = bytesToNumberBE(sha256(message)) % ORDER;
  let k: Uint8Array = new Uint8Array(32);
  let v: Uint8Array = new Uint8Array(32).fill(1);
  const reseed = (separator: number, ...seed: Uint8Array[]): void => {
    k = hmac(sha256, k, concat(v, Uint8Array.of(separator), ...seed));
    v = hmac(sha256, k, v);
  };
  for (const separator of [0, 1]) reseed(separator, key, toBytes(digest));
  for (;;) {
    const nonce = bytesToNumberBE((v = hmac(sha256, k, v)));
    if (nonce && nonce < ORDER) {
      const r = multiplyGenerator(nonce)[0] % ORDER;
      return [r, (invert(nonce, ORDER) * (digest + r * bytesToNumberBE(key))) % ORDER];
    }
    reseed(0);
  }
}
