/**
 * The rules by which two versions of a schema may play together. The server applies the same ones,
 * from Python's `_schema/compatibility.py`. Any difference that is not allowed here is a conflict.
 */

import { clip, compareParts, keysOfBoth, onlyAt, THEM, US } from "./findings.js";
import { isMessage, LIMIT_NAMES, limitOf, type Part, type Terms } from "./terms.js";

const MAY_BE_NEW = /^(type|channel|entity) /;
const MESSAGE_RULES = ["sender", "channel", "key"];
const ARRAY_ORDER = "array order";

/** Why the two, whose fingerprints differ, cannot play together. */
export function* conflicts(ours: Terms, theirs: Terms): Generator<string> {
  if (ours.name !== theirs.name) {
    yield `the game is '${clip(ours.name)}' ${US} but '${clip(theirs.name)}' ${THEM}`;
    return;
  }
  yield* ofRange(ours, theirs, US);
  yield* ofRange(theirs, ours, THEM);
  const closed = new Set([...ours.closed, ...theirs.closed]);
  for (const label of keysOfBoth(ours.parts, theirs.parts)) {
    const here = ours.parts.get(label);
    const there = theirs.parts.get(label);
    if (here && there) {
      const allowed = new Set(rulesThatMayDiffer(here, there));
      if (!closed.has(label)) {
        for (const field of ours.optional.get(label) ?? [])
          if (!there.has(field)) allowed.add(field);
        for (const field of theirs.optional.get(label) ?? [])
          if (!here.has(field)) allowed.add(field);
      }
      yield* compareParts(label, here, there, allowed);
    } else if (!MAY_BE_NEW.test(label)) {
      yield onlyAt(clip(label), here !== undefined);
    }
  }
}

function* ofRange({ oldest }: Terms, other: Terms, place: string): Generator<string> {
  if (oldest === null) yield `Schema.oldest is not set ${place}`;
  else if (other.version < oldest) {
    yield `version ${other.version} is older than the oldest allowed ${place}, ${oldest}`;
  }
}

function* rulesThatMayDiffer(here: Part, there: Part): Generator<string> {
  yield* LIMIT_NAMES.filter((name) => !there.has(name) || limitOf(there, name) !== undefined);
  if (isMessage(here) !== isMessage(there)) yield* MESSAGE_RULES;
  const orders = [here.get(ARRAY_ORDER), there.get(ARRAY_ORDER)] as const;
  if (isExtension(...orders) || isExtension(orders[1], orders[0])) yield ARRAY_ORDER;
}

function isExtension(longer?: string, shorter?: string): boolean {
  if (longer === undefined || shorter === undefined) return false;
  return shorter === "" || longer.startsWith(`${shorter}, `);
}
