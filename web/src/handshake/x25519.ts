/** X25519 (RFC 7748), on @noble's ladder. Its ready-made `x25519` would bundle 4 kB more. */

import { pow } from "@noble/curves/abstract/modular.js";
import { montgomery } from "@noble/curves/abstract/montgomery.js";

const P = 2n ** 255n - 19n;

export const x25519 = montgomery({
  P,
  type: "x25519",
  powPminus2: (x) => pow(x, P - 2n, P),
  adjustScalarBytes: (bytes) =>
    Uint8Array.from(bytes, (byte, index) =>
      index === 0 ? byte & 248 : index === 31 ? (byte & 127) | 64 : byte,
    ),
});
