/** Join codes, as people read them aloud, type them and paste them. */

import { ConfigError } from "../errors.js";
import { shown } from "../schema/index.js";

const LENGTH = 8;
const LONGEST_TEXT = 256;
const NOT_IN_CODES = /[^0-9A-HJKMNP-TV-Z]/u; // Crockford's base 32
const CYRILLIC = "\u0410\u0412\u0421\u0415\u041d\u041a\u041c\u041e\u0420\u0422\u0425\u0423\u0406";
const GREEK =
  "\u0391\u0392\u0395\u0396\u0397\u0399\u039a\u039c\u039d\u039f\u03a1\u03a4\u03a5\u03a7";
const LOOK_ALIKES = `OIL|U${CYRILLIC}${GREEK}`;
const MEANINGS = "0111V" + "ABCEHKM0PTXY1" + "ABEZH1KMN0PTYX";

/** Whether what was given to `connect` is meant as an invite, and not a code. */
export function isInvite(target: unknown): boolean {
  return typeof target !== "string" || /:\/\/|:\d+(?![\w-])/.test(target.normalize("NFKC"));
}

/** Whether it has the usual form of a code. */
export const isCode = (target: string): boolean => /^\w{4}-\w{4}$/.test(target);

/** The usual form, whatever the case, spacing, punctuation and look-alikes. Throws `ConfigError`. */
export function parseCode(text: string): string {
  const code = text
    .slice(0, LONGEST_TEXT)
    .normalize("NFKC")
    .toUpperCase()
    .replace(/./gu, (char) => MEANINGS[LOOK_ALIKES.indexOf(char)] ?? char)
    .replace(/[^\p{L}\p{N}]/gu, "");
  const stray = NOT_IN_CODES.exec(code);
  if (stray) {
    throw new ConfigError(`The code ${shown(text)} holds ${shown(stray[0])}, which no code has.`);
  }
  if (code.length !== LENGTH) {
    throw new ConfigError(
      `The code ${shown(text)} has ${code.length} letters and digits instead of ${LENGTH}. ` +
        "A code looks like 'K7QM-4XPD'.",
    );
  }
  return `${code.slice(0, 4)}-${code.slice(4)}`;
}
