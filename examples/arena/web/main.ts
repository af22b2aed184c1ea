/** The page: its menu, connecting and getting back in, and the frame loop. */

import { ConfigError, connect, ConnectError, type Reason } from "tickwire";
import { type Card, CONNECTING, failure, MENU, RECONNECTING, showCard } from "./card.js";
import { ArenaClient } from "./client.js";
import { Controls } from "./controls.js";
import { find, show } from "./dom.js";
import { ARENA } from "./game.js";
import { cardFor, Hud, offerChat } from "./hud.js";
import { Scene } from "./scene.js";

/** Endings after which the server holds the player's seat. */
const LOST: readonly Reason[] = ["TIMEOUT", "MAX_RETRIES", "TOO_SLOW"];
const SILENCE = 8; // seconds, after which a new connection is the better bet
const REDIAL_MS = 60_000; // for as long as the server holds the seat
const LONGEST_FRAME = 0.1; // seconds

const invite = find("invite", HTMLInputElement);
const name = find("name", HTMLInputElement);
const canvas = find("arena", HTMLCanvasElement);
const scene = new Scene(canvas, find("floor", HTMLCanvasElement));
const controls = new Controls(canvas);
const hud = new Hud();

let client: ArenaClient | undefined;
let rendezvous: string | undefined; // from the link; a code needs it
let dialling = new AbortController();

/** Where this tab keeps its ticket, so that a reload takes the same seat. It may be turned off. */
function storage(): Storage | undefined {
  try {
    return sessionStorage;
  } catch {
    return undefined;
  }
}

/** With the ticket of a `lost` connection, it keeps trying while the server is out of reach. */
async function join(lost?: string): Promise<void> {
  const { signal } = (dialling = new AbortController());
  const giveUp = performance.now() + (lost ? REDIAL_MS : 0);
  const login = name.value;
  const ticket = lost ?? storage()?.getItem(`ticket of ${login}`);
  showCard(lost ? RECONNECTING : CONNECTING);
  while (!client && !signal.aborted) {
    try {
      client = new ArenaClient(
        await connect(invite.value.trim(), ARENA, {
          login,
          ticket,
          rendezvous,
          signal,
          silenceTimeout: SILENCE,
        }),
      );
      storage()?.setItem(`ticket of ${login}`, client.endpoint.ticket ?? "");
    } catch (error) {
      const reason = error instanceof ConnectError ? error.reason : undefined;
      const again = reason === "UNREACHABLE" && performance.now() < giveUp;
      if (!again && reason !== "CLOSED") leave(explain(error));
    }
  }
}

function explain(error: unknown): Card {
  if (error instanceof ConnectError) return failure(error.reason, error.detail);
  const title =
    error instanceof ConfigError ? "This code or invite does not work" : "Something went wrong";
  return { title, note: error instanceof Error ? error.message : "", tone: "bad", menu: true };
}

function leave(card: Card): void {
  dialling.abort();
  void client?.endpoint.close("", { linger: 0 });
  client = undefined;
  show("game", false);
  show("invite-field", !invite.value.includes("://") || card.tone === "bad");
  showCard(card);
}

/** With no `seconds` to draw, it only reads the network. */
function frame(seconds?: number): void {
  if (!client) return;
  const command =
    client.me && seconds !== undefined ? controls.command(client.me, scene.view) : undefined;
  if (client.update(command)) controls.taken();

  const { ended, endpoint, level, me } = client;
  if (ended && LOST.includes(ended.reason) && endpoint.ticket) {
    client = undefined;
    void join(endpoint.ticket);
  } else if (ended) {
    leave(failure(ended.reason, ended.detail));
  } else {
    showCard(cardFor(client));
    hud.update(client);
    if (!level || !me || seconds === undefined) return;
    show("game", true);
    scene.draw(client, level, seconds);
  }
}

function animate(before: number): void {
  requestAnimationFrame((now) => {
    animate(now);
    frame(Math.min(LONGEST_FRAME, Math.max(0, now - before) / 1000));
  });
}

function readLink(): void {
  const link = new URLSearchParams(`invite=${location.hash.slice(1)}`);
  invite.value = link.get("invite") ?? "";
  rendezvous = link.get("rendezvous") ?? undefined;
  leave(MENU);
  name.focus();
}

/**
 * A page that goes away may only be reloading, so it says no goodbye, which would free its seat.
 * It leaves a note for the next page of this tab. A copy of an open tab finds no such note.
 */
function leaveNote(): void {
  if (dialling.signal.aborted) return; // it is at the menu
  storage()?.setItem("playing", JSON.stringify([location.hash, invite.value, name.value]));
}

function followNote(): void {
  const note = JSON.parse(storage()?.getItem("playing") ?? "[]") as string[];
  storage()?.removeItem("playing");
  const [hash, target = "", login = ""] = note;
  if (hash !== location.hash || !dialling.signal.aborted) return;
  [invite.value, name.value] = [target, login];
  name.blur();
  void join();
}

find("card", HTMLFormElement).addEventListener("submit", (event) => {
  event.preventDefault();
  if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
  void join();
});
for (const id of ["cancel", "quit"]) {
  find(id, HTMLElement).addEventListener("click", () => leave(MENU));
}
addEventListener("pagehide", leaveNote);
addEventListener("pageshow", followNote);
addEventListener("hashchange", readLink);
offerChat((text) => client?.say(text));

readLink();
animate(performance.now());
// A hidden tab gets no animation frames, and what the server sends must still be read.
setInterval(() => {
  if (document.hidden) frame();
}, 250);
