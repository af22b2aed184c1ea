/** Asks `oracle.py`, which runs for as long as the test file does. */

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { fileURLToPath } from "node:url";

import { PYTHON } from "../support/python.js";

const script = fileURLToPath(new URL("oracle.py", import.meta.url));
const child = spawn(PYTHON, [script], {
  stdio: ["pipe", "pipe", "inherit"],
});
const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
after(() => child.stdin.end());

export async function python<T>(name: string, ...values: unknown[]): Promise<T> {
  child.stdin.write(`${JSON.stringify([name, values])}\n`);
  const line = await lines.next();
  if (line.done) throw new Error("Python has failed.");
  return JSON.parse(line.value) as T;
}
