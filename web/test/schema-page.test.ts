/** The samples of docs/reference/typescript.md: generated, compiled strictly, and run. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";

import ts from "typescript";

import { PYTHON, startPython } from "./support/python.js";

interface Sample {
  buyRope: (code: string, rendezvous: string) => Promise<void>;
}

const near = (path: string) => fileURLToPath(new URL(path, import.meta.url));

const SERVER = `
import sys, tickwire as tw
from shop import GAME, Stock
with tw.listen("127.0.0.1:0", GAME, rendezvous=sys.argv[1]) as server:
    print(server.code)
    while True:
        for event in server.poll(1):
            if isinstance(event, tw.Requested):
                event.call.reply(Stock({event.message.item: 3 * event.message.amount}))
`;

/** What the compiler says of these files, under settings as strict as a game's may be. */
function complaints(files: string[]): string[] {
  const program = ts.createProgram(files, {
    target: ts.ScriptTarget.ES2022,
    module: ts.ModuleKind.NodeNext,
    paths: { tickwire: [near("../src/index.ts")] },
    types: [],
    strict: true,
    declaration: true,
    erasableSyntaxOnly: true,
    exactOptionalPropertyTypes: true,
    isolatedModules: true,
    noUnusedLocals: true,
  });
  return files
    .flatMap((file) => ts.getPreEmitDiagnostics(program, program.getSourceFile(file)))
    .map((each) => ts.flattenDiagnosticMessageText(each.messageText, "\n"));
}

test("the page's client buys from a server of the page's schema", async (t) => {
  const page = readFileSync(near("../../docs/reference/typescript.md"), "utf8");
  const blocks = [...page.matchAll(/^```(\w+)\n(.*?)^```$/gms)];
  assert.deepEqual(
    blocks.map((block) => block[1]),
    ["python", "sh", "ts", "text"],
  );
  const [schema, command, client, output] = blocks.map((block) => block[2]!);
  const cwd = mkdtempSync(near("schema/page-"));
  t.after(() => rmSync(cwd, { recursive: true }));
  const main = join(cwd, "main.ts");
  writeFileSync(join(cwd, "shop.py"), schema!);
  writeFileSync(main, client!);
  execFileSync(PYTHON, ["-m", ...command!.trim().split(" ")], { cwd });
  assert.deepEqual(
    complaints([main, join(cwd, "shop.ts"), near("schema/every_field.generated.ts")]),
    [],
  );

  const rendezvous = await startPython(
    t,
    "-m tickwire rendezvous --web --listen 127.0.0.1:0".split(" "),
  );
  const code = await startPython(t, ["-c", SERVER, rendezvous], cwd);
  const log = t.mock.method(console, "log", () => undefined);

  await ((await import(pathToFileURL(main).href)) as Sample).buyRope(code, rendezvous);
  assert.deepEqual(
    log.mock.calls.map((call) => call.arguments[0] as string),
    output!.trim().split("\n"),
  );
});
