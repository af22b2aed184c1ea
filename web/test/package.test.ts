/** The package as a game gets it: packed, installed, and used as docs/how-to/browser.md says. */

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

import { PYTHON, startPython } from "./support/python.js";

const WEB = fileURLToPath(new URL("..", import.meta.url));
const PAGE = readFileSync(join(WEB, "../docs/how-to/browser.md"), "utf8");
const blocks = (language: string) =>
  [...PAGE.matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\`$`, "gms"))].map(
    ([, body]) => body!,
  );

// What the sample uses of a page. The storage outlasts a "reload".
const PAGE_IN_NODE = `
  import { existsSync, readFileSync, writeFileSync } from "node:fs";
  globalThis.location = { hash: "#" + encodeURIComponent(process.argv[2]) };
  globalThis.sessionStorage = {
    getItem: (key) => (existsSync(key) ? readFileSync(key, "utf8") : null),
    setItem: writeFileSync,
  };
  await import("./node.js");
`;

test("the page's samples build and play, on the packed package", async (t) => {
  const cwd = mkdtempSync(join(tmpdir(), "tickwire-"));
  t.after(() => rmSync(cwd, { recursive: true, force: true }));
  const run = (program: string, args: string[], folder = cwd) =>
    execFileSync(program, args, { cwd: folder, encoding: "utf8", stdio: "pipe" });
  for (const source of [...blocks("python"), ...blocks("ts")]) {
    writeFileSync(join(cwd, /^\S+ (\w+\.\w+)\n/.exec(source)![1]!), source.replace(":7777", ":0"));
  }
  writeFileSync(join(cwd, "package.json"), '{ "type": "module" }');
  writeFileSync(join(cwd, "page.js"), PAGE_IN_NODE);

  run("npm", ["pack", "--pack-destination", cwd], WEB);
  for (const line of blocks("sh").join("").trim().split("\n")) {
    const [program, ...args] = line.split(" ") as [string, ...string[]];
    if (program === "tickwire") run(PYTHON, ["-m", program, ...args]);
    else if (program === "npm") run(program, [...args, "--prefer-offline", "--no-audit"]);
    else run(program, args);
  }
  assert.doesNotMatch(readFileSync(join(cwd, "main.js"), "utf8"), /from "node:|require\("/);
  const strict =
    "--noEmit --strict --skipDefaultLibCheck --target es2022 --module preserve main.ts";
  run(process.execPath, [join(WEB, "node_modules/typescript/bin/tsc"), ...strict.split(" ")]);
  // Here Node itself loads the package, as it is installed.
  const unbundled = "esbuild main.ts --bundle --packages=external --format=esm --outfile=node.js";
  run("npx", unbundled.split(" "));

  const invite = await startPython(t, ["server.py"], cwd);
  const visit = async (link: string) => {
    const page = spawn(process.execPath, ["page.js", link], {
      cwd,
      stdio: ["ignore", "pipe", "inherit"],
    });
    const exited = once(page, "exit");
    const lines: string[] = [];
    for await (const line of createInterface(page.stdout)) if (lines.push(line) === 3) break;
    page.kill();
    await exited;
    return lines;
  };
  const play = ["90 gold is left.", "The ship is at 1."];
  assert.deepEqual(await visit(invite), ["Player 1 is in.", ...play]);
  assert.deepEqual(await visit(invite), ["Player 1 is back.", ...play]);
  const [refusal] = await visit(invite.replace(/#.*/, `#${"a".repeat(52)}`));
  assert.match(refusal!, /^The server that answered is not/);
});
