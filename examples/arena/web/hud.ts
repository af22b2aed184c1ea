/** The words around the arena: scores, the round's clock, chat and the network's figures. */

import { type Card, RECONNECTING } from "./card.js";
import type { ArenaClient } from "./client.js";
import { find, label, write } from "./dom.js";
import type { Chat, Scoreboard } from "./game.js";
import { team } from "./paint.js";

const CHAT_LINES = 6;
const CHAT_MS = 12_000;
const ROUTES = { websocket: "WebSocket", webtransport: "WebTransport" };

function item(colour: number, name: string, text: string): HTMLElement {
  const element = document.createElement("li");
  element.style.setProperty("--team", team(colour));
  element.append(label("name", name), label("text", text));
  return element;
}

function secondsLeft({ board, endpoint }: ArenaClient): number {
  return Math.max(0, Math.ceil(board.until - endpoint.remoteTime()));
}

/** What stands over a game that is connected, if anything does. */
export function cardFor(client: ArenaClient): Card | undefined {
  const { board, level } = client;
  if (client.interrupted) return { ...RECONNECTING, note: "The server has gone quiet." };
  if (!level) {
    const [received, total] = client.endpoint.progress("map") ?? [0, 0];
    const note = total ? `${Math.floor(received / 1000)} of ${Math.floor(total / 1000)} kB` : "";
    return { title: "Downloading the map", note, progress: received / (total || 1) };
  }
  if (!client.me) return { title: `Entering ${level.name}`, note: "", progress: 1 };
  const [winner] = board.scores;
  if (board.playing || !winner) return undefined;
  return {
    title: `${winner.name} wins`,
    note: `Next round in ${secondsLeft(client)}`,
    tone: "won",
  };
}

export class Hud {
  private board: Scoreboard | undefined;
  private second: number | undefined;

  update(client: ArenaClient): void {
    const { board, endpoint } = client;
    if (board !== this.board) {
      this.board = board;
      const chips = board.scores.map(({ id, colour, name, points, away }) => {
        const chip = item(colour, name, String(points));
        chip.classList.toggle("mine", id === endpoint.id);
        chip.classList.toggle("away", away);
        return chip;
      });
      find("scores", HTMLElement).replaceChildren(...chips);
    }
    for (const line of client.chat) this.addLine(line);

    const left = secondsLeft(client);
    if (left === this.second) return;
    this.second = left;
    write("clock", `${Math.floor(left / 60)}:${String(left % 60).padStart(2, "0")}`);
    find("clock", HTMLElement).classList.toggle("late", left <= 10);
    const { rtt, loss } = endpoint.stats;
    const figures = `${(1000 * rtt).toFixed(0)} ms · ${(100 * loss).toFixed(1)}% loss`;
    const code = board.code ? `Join code ${board.code} · ` : "";
    write("network", `${code}${ROUTES[endpoint.via]} · ${figures}`);
  }

  private addLine({ colour, name, text }: Chat): void {
    const chat = find("chat", HTMLElement);
    const line = chat.appendChild(item(colour, name, text));
    if (chat.children.length > CHAT_LINES) chat.firstElementChild?.remove();
    setTimeout(() => line.remove(), CHAT_MS);
  }
}

/** Enter, or the chat button, opens a line to type in. */
export function offerChat(say: (text: string) => void): void {
  const [form, line] = [find("say", HTMLFormElement), find("line", HTMLInputElement)];
  const open = () => {
    form.hidden = false;
    line.focus();
  };
  find("talk", HTMLElement).addEventListener("click", open);
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") line.blur();
    if (event.key !== "Enter" || event.target !== document.body) return;
    event.preventDefault(); // or the same press would send the empty line
    open();
  });
  line.addEventListener("blur", () => (form.hidden = true));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (line.value.trim()) say(line.value);
    line.value = "";
    line.blur();
  });
}
