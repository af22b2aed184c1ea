/** Words for how two schemas differ. The server's half of every text may be hostile. */

import { printable } from "../../reasons.js";
import type { Part } from "./terms.js";

export const US = "on the client";
export const THEM = "on the server";

const MAX_TEXT = 499;
const CLIP = 50;

export function clip(text: string): string {
  const chars = Array.from(printable(text.slice(0, 2 * CLIP + 2)));
  return chars.length <= CLIP ? chars.join("") : `${chars.slice(0, CLIP - 3).join("")}...`;
}

export const onlyAt = (thing: string, ours: boolean): string =>
  `${thing} exists only ${ours ? US : THEM}`;

export function keysOfBoth(
  ours: ReadonlyMap<string, unknown>,
  theirs: ReadonlyMap<string, unknown>,
): string[] {
  return [...new Set([...ours.keys(), ...theirs.keys()])].sort();
}

/** How two descriptions of the thing `label` differ, in all but the `allowed` properties. */
export function* compareParts(
  label: string,
  ours: Part,
  theirs: Part,
  allowed: ReadonlySet<string> = new Set(),
): Generator<string> {
  for (const item of keysOfBoth(ours, theirs)) {
    let here = ours.get(item);
    let there = theirs.get(item);
    if (here === there || allowed.has(item)) continue;
    const title = `${clip(label)}: ${clip(item)}`;
    if (here === undefined || there === undefined) {
      yield onlyAt(`${title} (${clip(here ?? there ?? "")})`, there === undefined);
      continue;
    }
    // Long texts, such as an enum's values, are shown from just before they differ.
    let same = 0;
    while (here[same] === there[same]) same++;
    if (same > 30) [here, there] = [`...${here.slice(same - 10)}`, `...${there.slice(same - 10)}`];
    yield `${title} is ${clip(here)} ${US} but ${clip(there)} ${THEM}`;
  }
}

/** `text`, and then as many findings as fit in under 500 characters. */
export function summarise(text: string, findings: readonly string[]): string {
  for (const [index, finding] of findings.entries()) {
    const sentence = ` ${finding.charAt(0).toUpperCase()}${finding.slice(1)}.`;
    if (text.length + sentence.length > MAX_TEXT - " And 99,999 more.".length) {
      return `${text} And ${findings.length - index} more.`;
    }
    text += sentence;
  }
  return text;
}
