/** The page of tunnels.test.ts: one client of echo_server.py. */

import { connect, type ConnectOptions } from "../../src/index.js";

type Client = Awaited<ReturnType<typeof open>>;

const open = (invite: string, options: ConnectOptions) => connect(invite, null, options);
const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

let client: Client;

/** The tunnel that it came by, or else the error. */
export async function join(invite: string, options: ConnectOptions = {}): Promise<string> {
  try {
    client = await open(invite, options);
    return client.via;
  } catch (error) {
    return String(error);
  }
}

async function receive(count: number): Promise<unknown[]> {
  const messages: unknown[] = [];
  while (messages.length < count) {
    await sleep(5);
    for (const event of client.poll()) {
      if (event.kind === "disconnected") throw new Error(event.detail);
      if (event.kind === "received") messages.push(event.message);
    }
  }
  return messages;
}

/** What the server says of this client. */
export async function ask(): Promise<unknown> {
  client.sendReliable("status");
  return (await receive(1))[0];
}

/** Whether that many random bytes come back whole. */
export async function echoBytes(size: number): Promise<boolean> {
  const sent = Uint8Array.from({ length: size }, () => Math.random() * 256);
  client.sendReliable(sent);
  const [echo] = (await receive(1)) as [Uint8Array];
  return echo.length === size && echo.every((byte, index) => byte === sent[index]);
}

/** Send the numbers from 0, one every 10 ms, and return the echoes. */
export async function echoNumbers(count: number): Promise<unknown[]> {
  for (let number = 0; number < count; number++) {
    client.sendReliable(number);
    await sleep(10);
  }
  return receive(count);
}

export function leave(detail: string): Promise<boolean> {
  return client.close(detail);
}
