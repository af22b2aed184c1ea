/** The tutorial's page, built by its own commands, in a game that its own Python hosts. */

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test, type TestContext } from "node:test";
import type { Page } from "puppeteer-core";
import { commands, files, run, typeCheck, WEB } from "../support/docs.js";
import { PYTHON, startPython } from "../support/python.js";
import { inEachBrowser } from "./browsers.js";

const PAGE = "tutorial.md";
const BOT = join(WEB, "../tests/docs/coin_chase_bot.py");

/** The `coins` folder, beside as much of a clone as `npm ci` would leave. */
function makeFolders(t: TestContext): string {
  const home = mkdtempSync(join(tmpdir(), "tickwire-"));
  t.after(() => rmSync(home, { recursive: true, force: true, maxRetries: 5 }));
  for (const name of ["src", "package.json", "tsconfig.json", "tsconfig.build.json"]) {
    cpSync(join(WEB, name), join(home, "tickwire/web", name), { recursive: true });
  }
  symlinkSync(join(WEB, "node_modules"), join(home, "tickwire/web/node_modules"));
  mkdirSync(join(home, "coins/www"), { recursive: true });
  return join(home, "coins");
}

/** Starts a program. `expect` skips lines of its `output` until one matches. */
function start(t: TestContext, cwd: string, [program, ...args]: string[], output: 1 | 2) {
  const env = { ...process.env, SDL_VIDEODRIVER: "dummy", SDL_AUDIODRIVER: "dummy" };
  const child = spawn(program!, args, { cwd, env });
  const exited = once(child, "exit");
  t.after(async () => {
    child.stdin.end(); // which is what stops esbuild
    child.kill();
    await exited;
  });
  const lines = createInterface(child.stdio[output])[Symbol.asyncIterator]();
  const expect = async (pattern: RegExp): Promise<string> => {
    for (let line = await lines.next(); !line.done; line = await lines.next()) {
      const match = pattern.exec(line.value);
      if (match) return match[1] ?? "";
    }
    throw new Error(`${args.join(" ")} ended without printing ${pattern}.`);
  };
  return { child, expect };
}

async function submit(page: Page, code: string): Promise<void> {
  await page.type("input", code);
  await Promise.all([page.waitForNavigation(), page.click("button")]);
}

async function says(page: Page, text: string): Promise<void> {
  await page.waitForFunction((text) => document.body.innerText.includes(text), {}, text);
}

/** Steers to the coins by what is on the canvas, with the keys. */
function chaseCoins(): void {
  const pen = document.querySelector("canvas")!.getContext("2d")!;
  const arc = pen.arc.bind(pen);
  let coin = { x: 0, y: 0 };
  const hold = (key: string, down: boolean) =>
    dispatchEvent(new KeyboardEvent(down ? "keydown" : "keyup", { key }));
  pen.arc = (x, y, ...rest) => {
    arc(x, y, ...rest);
    if (pen.fillStyle === "#ffd700") coin = { x, y };
    if (pen.fillStyle !== "#ffffff") return;
    hold("ArrowLeft", coin.x < x - 8);
    hold("ArrowRight", coin.x > x + 8);
    hold("ArrowUp", coin.y < y - 8);
    hold("ArrowDown", coin.y > y + 8);
  };
}

inEachBrowser(
  (open) => {
    test("a browser joins the tutorial's game by its code", { timeout: 180_000 }, async (t) => {
      const cwd = makeFolders(t);
      const listen = "-m tickwire rendezvous --listen 127.0.0.1:0 --web";
      const invite = await startPython(t, listen.split(" "));
      for (const [name, text] of files(PAGE)) {
        const filled = text.replace("paste the invite here", invite);
        writeFileSync(join(cwd, name), filled.replace('":0"', '"127.0.0.1:0"'));
      }
      const host = start(t, cwd, [PYTHON, "-u", BOT, "main.py", "host"], 1);

      // These tests reach no registry, so the packages come from this checkout.
      const [ci, build, install, generate, serve] = commands(PAGE).slice(-5);
      assert.equal(ci, "npm --prefix ../tickwire/web ci");
      run(cwd, build!);
      const esbuild = "../tickwire/web/node_modules/esbuild --offline --ignore-scripts --no-audit";
      run(cwd, install!.replace("esbuild", esbuild));
      run(cwd, generate!);
      typeCheck(cwd, "main.ts");
      const site = start(t, cwd, [...serve!.split(" "), "--serve=127.0.0.1:0"], 2);
      const page = await open(t, await site.expect(/Local: +(\S+)/));

      await submit(page, "K7Q");
      await says(page, "A code looks like");
      await submit(page, "0000-0000");
      await says(page, "NOT_FOUND");

      const code = await host.expect(/^The code is (\S+)$/);
      await submit(page, code);
      await says(page, "Steer with the arrow keys.");
      await page.evaluate(chaseCoins);
      await host.expect(/tomato:[3-9]/);

      await page.reload(); // which says goodbye, so the player with that score goes
      await host.expect(/^gold=5 tomato:[0-2] white:\d+$/);
      await says(page, "Steer with the arrow keys.");
      host.child.stdin.write("quit\n");
      await says(page, "closed");
    });
  },
  ["chromium"],
);
