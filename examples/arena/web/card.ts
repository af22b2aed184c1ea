/** The card in the middle of the screen, which says in words what the connection is doing. */

import type { Reason } from "tickwire";
import { find, show, write } from "./dom.js";

export interface Card {
  title: string;
  note: string;
  tone?: "bad" | "won";
  /** A bar, filled this far from 0 to 1, or with null one that only shows activity. */
  progress?: number | null;
  /** Whether it asks for a name and offers to play. */
  menu?: boolean;
}

export const MENU: Card = {
  title: "tickwire arena",
  note: "Two minutes a round. Bullets bounce once, and the prize triples your shots.",
  menu: true,
};
export const CONNECTING: Card = { title: "Connecting…", note: "", progress: null };
export const RECONNECTING: Card = {
  title: "Reconnecting…",
  note: "The connection was lost. Your ship is waiting for you.",
  tone: "bad",
  progress: null,
};

const TITLES: Partial<Record<Reason, string>> = {
  CLOSED_BY_PEER: "The game has ended",
  KICKED: "You were removed",
  RESET: "The server restarted",
  UNREACHABLE: "No answer from the server",
  UNTRUSTED: "This link is out of date",
  NOT_FOUND: "No game has this code",
  REJECTED: "You were not let in",
  FULL: "The game is full",
  SCHEMA_MISMATCH: "This page is out of date",
  VERSION_MISMATCH: "This page is out of date",
  REPLACED: "You are playing elsewhere",
};

/** `detail` is tickwire's sentence for the player, or the server's own. */
export function failure(reason: Reason, detail: string): Card {
  return {
    title: TITLES[reason] ?? "The connection was lost",
    note: detail,
    tone: "bad",
    menu: true,
  };
}

export function showCard(card: Card | undefined): void {
  show("card", card !== undefined);
  if (!card) return;
  find("card", HTMLElement).className = card.tone ?? "";
  write("title", card.title);
  write("note", card.note);
  show("fields", card.menu ?? false);
  for (const id of ["progress", "cancel"]) show(id, card.progress !== undefined);
  const bar = find("progress", HTMLProgressElement);
  if (typeof card.progress === "number") bar.value = card.progress;
  else bar.removeAttribute("value");
}
