import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { p256 } from "@noble/curves/nist.js";
import { publicKey, sign } from "../src/tunnels/p256.js";
import { certificate, certificateHashes, privateKey } from "../src/tunnels/certificate.js";
import { webTransportDial } from "../src/tunnels/webtransport.js";

const GOLDEN = new URL("../../tests/protocol/webtransport-certificates.json", import.meta.url);
const { fingerprint, private_key, certificates } = JSON.parse(readFileSync(GOLDEN, "utf8")) as {
  fingerprint: string;
  private_key: string;
  certificates: { case: string; week: number; der: string }[];
};
const WEEK = 7 * 86400;
const hex = (bytes: Uint8Array) => Buffer.from(bytes).toString("hex");

test("the key is the golden one", () => {
  assert.equal(hex(privateKey(fingerprint)), private_key);
});

for (const golden of certificates) {
  test(`the certificate is the golden one: ${golden.case}`, () => {
    assert.equal(hex(certificate(fingerprint, golden.week)), golden.der);
  });
}

test("keys and signatures are those of @noble's P-256", () => {
  for (let round = 0; round < 20; round++) {
    const key = privateKey(String(round));
    const { r, s } = p256.Signature.fromBytes(p256.sign(key, key, { lowS: false }));
    assert.deepEqual([publicKey(key), sign(key, key)], [p256.getPublicKey(key, false), [r, s]]);
  }
});

test("a page accepts a certificate from the week before it to the week after", () => {
  const { week, der } = certificates[0]!;
  const hash = createHash("sha256").update(der, "hex").digest("hex");
  const accepts = (time: number) => certificateHashes(fingerprint, time).map(hex).includes(hash);
  const [from, to] = [(week - 1) * WEEK, (week + 2) * WEEK];
  assert.deepEqual([from - 1, from, to - 1, to].map(accepts), [false, true, true, false]);
});

test("Node has no WebTransport to dial", () => {
  assert.equal(webTransportDial("127.0.0.1", 7777, fingerprint), null);
});
