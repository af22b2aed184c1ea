/** The arena's server and its Python players, each in a process that ends with the test. */

import assert from "node:assert/strict";
import { type ChildProcess, spawn } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { createInterface } from "node:readline";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

const ROOT = new URL("../../..", import.meta.url);

/** Runs `check` until it does not throw. */
export async function until(check: () => unknown, seconds = 30): Promise<void> {
  const end = performance.now() + 1000 * seconds;
  for (;;) {
    try {
      await check();
      return;
    } catch (error) {
      if (performance.now() > end) throw error;
    }
    await sleep(150);
  }
}

function python(t: TestContext, args: string[], onLine: (line: string) => void): ChildProcess {
  const child = spawn(process.env.TICKWIRE_PYTHON ?? "python3", ["-m", ...args], {
    cwd: ROOT,
    stdio: ["pipe", "pipe", "inherit"],
  });
  t.after(() => child.kill());
  createInterface(child.stdout).on("line", onLine);
  return child;
}

export interface Player {
  /** The last that arena_player.py has printed. */
  seen: {
    via: string;
    ships: Record<string, { x: number; y: number; aim: number; away: boolean }>;
    bullets: number;
    points: Record<string, number>;
    chat: [name: string, text: string][];
  };
  order(line: string): void;
}

export class Arena {
  private constructor(
    private readonly t: TestContext,
    private readonly server: ChildProcess,
    readonly link: string,
    readonly invite: string,
    /** Only with a rendezvous. */
    readonly linkByCode: string,
  ) {}

  static async start(t: TestContext, bots = 0, rendezvous = ""): Promise<Arena> {
    const args = `examples.arena --web 0 --listen 127.0.0.1:0 --no-lan --bots ${bots}`.split(" ");
    const words: string[] = [];
    const server = python(t, [...args, `--rendezvous=${rendezvous}`], (line) =>
      words.push(line.split(" ").at(-1)!),
    );
    await until(() => assert.equal(words.length, rendezvous ? 4 : 2));
    return new Arena(t, server, words[0]!, words[1]!, words[2] ?? "");
  }

  static async withCode(t: TestContext): Promise<Arena> {
    const lines: string[] = [];
    python(t, "tickwire rendezvous --web --listen 127.0.0.1:0".split(" "), (l) => lines.push(l));
    await until(() => assert.equal(lines.length, 1));
    return Arena.start(t, 0, lines[0]);
  }

  /** As Ctrl-C does. */
  stop(): void {
    this.server.kill("SIGINT");
  }

  linkTo(invite: string): string {
    return this.link.replace(/#.*/, `#${encodeURIComponent(invite)}`);
  }

  async join(name: string, invite: string): Promise<Player> {
    const player: Partial<Player> = { order: (line) => child.stdin!.write(`${line}\n`) };
    const child = python(this.t, ["web.test.browser.arena_player", invite, name], (line) => {
      player.seen = JSON.parse(line) as Player["seen"];
    });
    await until(() => assert.ok(player.seen?.ships[name], `${name} has not joined`));
    return player as Player;
  }

  /** A way to the server that passes TCP and swallows UDP, as a strict firewall does. */
  async tcpOnly() {
    const target = new URL(this.invite).port;
    const sockets = new Set<Socket>();
    let open = true;
    const tcp = createServer({ noDelay: true }, (near) => {
      if (!open) return void near.destroy();
      const far = connect({ host: "127.0.0.1", port: Number(target), noDelay: true });
      for (const socket of [near, far]) sockets.add(socket.on("error", () => socket.destroy()));
      near.pipe(far).pipe(near);
    });
    await once(tcp.listen(0, "127.0.0.1"), "listening");
    const { port } = tcp.address() as AddressInfo;
    const udp = createSocket("udp4").bind(port, "127.0.0.1");
    const cut = () => {
      open = false;
      for (const socket of sockets) socket.destroy();
    };
    this.t.after(() => {
      cut();
      tcp.close();
      udp.close();
    });
    return {
      invite: this.invite.replace(`:${target}`, `:${port}`),
      cut,
      mend: () => (open = true),
    };
  }
}
