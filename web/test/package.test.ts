/** The package as a game gets it: packed, installed, and used as docs/how-to/browser.md says. */

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";

import { commands, files, run, typeCheck, WEB } from "./support/docs.js";
import { startPython } from "./support/python.js";

const PAGE = "how-to/browser.md";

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
  for (const [name, text] of files(PAGE))
    writeFileSync(join(cwd, name), text.replace(":7777", ":0"));
  writeFileSync(join(cwd, "package.json"), '{ "type": "module" }');
  writeFileSync(join(cwd, "page.js"), PAGE_IN_NODE);

  execFileSync("npm", ["pack", "--pack-destination", cwd], { cwd: WEB, stdio: "pipe" });
  for (const line of commands(PAGE)) {
    run(cwd, line.startsWith("npm ") ? `${line} --prefer-offline --no-audit` : line);
  }
  assert.doesNotMatch(readFileSync(join(cwd, "main.js"), "utf8"), /from "node:|require\("/);
  typeCheck(cwd, "main.ts");
  // Here Node itself loads the package, as it is installed.
  run(cwd, "npx esbuild main.ts --bundle --packages=external --format=esm --outfile=node.js");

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
  assert.match((await visit("nonsense")).join(), /invite/);
});
