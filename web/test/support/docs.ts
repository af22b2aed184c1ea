/** Reads and runs the samples on a page of the docs. */

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

import { PYTHON } from "./python.js";

export const WEB = fileURLToPath(new URL("../..", import.meta.url));

function blocks(page: string, languages: string): string[] {
  const fence = new RegExp(`^\`\`\`(?:${languages})\n(.*?)^\`\`\`$`, "gms");
  const text = readFileSync(join(WEB, "../docs", page), "utf8");
  return [...text.matchAll(fence)].map(([, body]) => body!);
}

/** Each file's name, from the comment on its first line, and its text. */
export function files(page: string): [name: string, text: string][] {
  return blocks(page, "python|ts|html").map((text) => [/^\S+ (\S+)/.exec(text)![1]!, text]);
}

export function commands(page: string): string[] {
  return blocks(page, "sh").join("").trim().split("\n");
}

/** Runs a command that has no quotes in it, and throws if it fails. */
export function run(cwd: string, command: string): void {
  const words = command.split(" ");
  const [program, ...args] = words[0] === "tickwire" ? [PYTHON, "-m", ...words] : words;
  execFileSync(program!, args, { cwd, stdio: "pipe" });
}

export function typeCheck(cwd: string, file: string): void {
  const strict = "--noEmit --strict --skipDefaultLibCheck --target es2022 --module preserve";
  const tsc = join(WEB, "node_modules/typescript/bin/tsc");
  execFileSync(process.execPath, [tsc, ...strict.split(" "), file], { cwd, encoding: "utf8" });
}
