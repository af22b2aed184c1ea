/** Python processes, for tests against the real server. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { TestContext } from "node:test";
import { fileURLToPath } from "node:url";

export const PYTHON = process.env.TICKWIRE_PYTHON ?? "python3";

/** Runs Python until the test ends, and returns the first line that it prints. */
export async function startPython(t: TestContext, args: string[], cwd?: string): Promise<string> {
  return (await runPython(t, args, cwd)).line;
}

/** The same, with the process too. */
export async function runPython(t: TestContext, args: string[], cwd?: string) {
  const child = spawn(PYTHON, ["-u", ...args], { cwd, stdio: ["pipe", "pipe", "inherit"] });
  const exited = once(child, "exit");
  t.after(async () => {
    child.kill();
    await exited;
  });
  for await (const line of createInterface(child.stdout)) return { line, child };
  throw new Error(`${PYTHON} ${args.join(" ")} printed nothing.`);
}

/** Starts server.py, and returns its invite. */
export function startServer(t: TestContext, options: object = {}): Promise<string> {
  const script = fileURLToPath(new URL("server.py", import.meta.url));
  return startPython(t, [script, JSON.stringify(options)]);
}
