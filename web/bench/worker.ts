/**
 * A client process of `python -m benchmarks.tunnels`, whose clients are in headless Chromium.
 *
 * It goes through the steps of benchmarks/worker.py, on the descriptor that is its argument. With
 * `--version` it prints Chromium's, or nothing if there is none.
 */

import { Socket } from "node:net";
import type { Browser } from "puppeteer-core";
import { findBrowser, launch } from "../test/browser/browsers.js";
import { serve } from "../test/browser/site.js";
import type { Timing } from "./workloads.js";

/** JSON, each behind its length in four bytes, as Python's `multiprocessing` frames it. */
async function* messagesOf(control: Socket): AsyncGenerator<unknown, never> {
  let buffer = Buffer.alloc(0);
  for await (const chunk of control) {
    buffer = Buffer.concat([buffer, chunk as Buffer]);
    while (buffer.length >= 4 && buffer.length >= 4 + buffer.readUInt32BE()) {
      const end = 4 + buffer.readUInt32BE();
      yield JSON.parse(buffer.toString("utf8", 4, end));
      buffer = buffer.subarray(end);
    }
  }
  throw new Error("The harness has gone.");
}

function tell(control: Socket, message: object): void {
  const text = Buffer.from(JSON.stringify(message));
  const length = Buffer.alloc(4);
  length.writeUInt32BE(text.length);
  control.write(Buffer.concat([length, text]));
}

async function work(control: Socket, browser: Browser): Promise<void> {
  const messages = messagesOf(control);
  const hear = async <T>() => (await messages.next()).value as T;
  const { options } = await hear<{ options: { workload: string; transport: string } }>();
  const site = await serve(new URL("workloads.ts", import.meta.url));
  const page = await browser.newPage();
  await page.goto(site.local);
  site.close();
  const call = (name: string, ...values: unknown[]) =>
    page.evaluate(`script.${name}(...${JSON.stringify(values)})`) as Promise<object>;

  const { invite, count } = await hear<{ invite: string; count: number }>();
  const connected = await call("connectAll", invite, options.transport, count);
  tell(control, { ...connected, version: await browser.version() });
  if (options.workload === "connect") return;
  tell(control, await hear());
  const timing = await hear<Timing>();
  // Python's monotonic clock is Node's too. A page cannot read it, but both know the date.
  const epoch =
    (performance.timeOrigin + performance.now()) / 1e3 - Number(process.hrtime.bigint()) / 1e9;
  tell(control, await call(options.workload, timing, epoch));
  await hear();
}

const argument = process.argv[2];
if (argument === "--version") {
  if (findBrowser("chromium")) {
    const browser = await launch("chromium");
    console.log((await browser.version()).replace("Chrome/", "Chromium "));
    await browser.close();
  }
} else {
  const control = new Socket({ fd: Number(argument) });
  const browser = await launch("chromium");
  try {
    await work(control, browser);
  } catch (error) {
    if (control.writable) tell(control, { error: String(error), trace: (error as Error).stack });
  } finally {
    await browser.close();
    control.destroy();
  }
}
