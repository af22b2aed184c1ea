/** Invites and fingerprints, as people paste them. */

import { ConfigError } from "./errors.js";

const FINGERPRINT_LENGTH = 52;
const MAX_TEXT = 2048;
const MAX_WEB_URL = 512;
const COPY_AGAIN = "Copy all of it again.";
const INVITE = /^(?:tickwire:\/\/)?(\[[^\]]*\]|[^:/?#@\\]+):(\d{1,5})\/?(?:\?([^#]*))?#(.*)$/i;
const WEB_URL = /^wss?:\/\/(\[[^\]/]*\]|[^:/?@[\]\\]+)(:\d+)?([/?][\w.~!$&'()*+,;=:@/?%-]*)?$/i;
const MARKS_AROUND = /^[^\p{L}\p{N}]*(?=tickwire:)|[^\p{L}\p{N}#]+$/giu;

export interface Invite {
  /** An IPv6 address has no brackets. */
  readonly host: string;
  readonly port: number;
  readonly fingerprint: string;
  /** The URL of the server's WebSocket, if it offers one. */
  readonly webUrl: string | null;
}

/** Undoes what chat programs do to a text: quotes, markup, wrapped lines and odd characters. */
function tidy(what: string, text: unknown): string {
  if (typeof text !== "string" || text.length > MAX_TEXT) {
    throw new ConfigError(`${what} must be a string of at most ${MAX_TEXT} characters.`);
  }
  const plain = text.normalize("NFKC").replace(/[\p{Cf}\s]/gu, "");
  return plain.replace(MARKS_AROUND, "");
}

/** In lower case. Throws a `ConfigError` that calls it `what`. */
export function parseFingerprint(what: string, text: string): string {
  const fingerprint = tidy(what, text).toLowerCase();
  if (/[^a-z2-7]/.test(fingerprint)) {
    throw new ConfigError(`${what} may have only letters and the digits 2 to 7. ${COPY_AGAIN}`);
  }
  if (fingerprint.length !== FINGERPRINT_LENGTH) {
    throw new ConfigError(
      `${what} has ${fingerprint.length} characters instead of ${FINGERPRINT_LENGTH}. ${COPY_AGAIN}`,
    );
  }
  return fingerprint;
}

/** Throws `ConfigError`. */
export function parseInvite(text: string): Invite {
  const parts = INVITE.exec(tidy("An invite", text));
  if (!parts) {
    throw new ConfigError(
      `That is not a whole invite, which looks like tickwire://host:port?web#fingerprint. ${COPY_AGAIN}`,
    );
  }
  const [, host = "", port = "", query, fingerprint = ""] = parts;
  const plainUrl = parseUrl("The invite's address", `ws://${host}:${port}/`);
  return {
    host: plainUrl.hostname.replace(/[[\]]/g, ""),
    port: Number(port),
    fingerprint: parseFingerprint("The invite's fingerprint", fingerprint),
    webUrl: query === undefined ? null : (parseQuery(query) ?? plainUrl).href,
  };
}

/** Null for a bare `?web`. */
function parseQuery(query: string): URL | null {
  if (/^web$/i.test(query)) return null;
  if (/^web=/i.test(query)) return parseUrl("The invite's ?web=", query.slice("web=".length));
  throw new ConfigError(
    `The invite has something other than 'web' after its '?'. ${COPY_AGAIN} If it is right, the ` +
      "game needs an update.",
  );
}

function parseUrl(what: string, text: string): URL {
  try {
    const url = new URL(text);
    if (WEB_URL.test(text) && text.length <= MAX_WEB_URL && url.port !== "0") return url;
  } catch {
    // It is refused below.
  }
  throw new ConfigError(`${what} is not a valid WebSocket address. ${COPY_AGAIN}`);
}
