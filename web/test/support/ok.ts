import assert from "node:assert/strict";

/**
 * `assert.ok`, which with no message looks for the failed expression in the source. Under tsx it
 * looks in the wrong place, and can take minutes.
 */
export function ok(value: unknown, message = "The condition is false."): asserts value {
  assert.ok(value, message);
}
