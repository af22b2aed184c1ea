/** What a client does when the server's fingerprint is not its own. */

import type { Codec, Negotiation, SchemaTypes } from "../../codec.js";
import { type CloseReason, forFault, SENTENCES, withCause } from "../../reasons.js";
import { conflicts } from "./compatibility.js";
import { summarise, THEM, US } from "./findings.js";
import { differences, readOutline } from "./outline.js";
import { packTerms, type Terms, unpackTerms } from "./terms.js";

const UNREADABLE = forFault("The other end's schema could not be read.");

/** `outline` and `packed` are the Welcome's, and may be anything. */
export function negotiate<T extends SchemaTypes>(
  ours: Terms,
  outline: Uint8Array,
  packed: Uint8Array,
  codecWith: (theirs: Terms) => Codec<T>,
): Negotiation<T> {
  if (packed.length === 0 || ours.oldest === null) {
    const theirs = readOutline(outline);
    return { refusal: mismatch(ours, theirs, differences(ours, theirs)) };
  }
  const theirs = unpackTerms(packed);
  if (!theirs) return { refusal: UNREADABLE };
  const terms = packTerms(ours);
  const found = [...conflicts(ours, theirs)];
  if (found.length === 0) return { codec: codecWith(theirs), terms };
  const text = `The schemas differ: version ${ours.version} ${US}, ${theirs.version} ${THEM}.`;
  return { refusal: mismatch(ours, theirs, summarise(text, found)), terms };
}

function mismatch(
  ours: Terms,
  theirs: Pick<Terms, "name" | "version"> | null,
  found: string,
): CloseReason {
  const version = theirs?.name ? theirs.version : null;
  let sentence = "You and the server have different builds of the game, so one of you must update.";
  if (version === null || theirs?.name !== ours.name) sentence = SENTENCES.SCHEMA_MISMATCH;
  else if (ours.version < version) {
    sentence = "You must update the game, as the server has a newer version.";
  } else if (ours.version > version) {
    sentence = "The server has an older version of the game, and must update.";
  }
  return { reason: "SCHEMA_MISMATCH", detail: withCause(sentence, found), version };
}
