/** Real headless browsers, which can reach nothing but this machine. */

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, before, describe, type TestContext } from "node:test";
import puppeteer, { type Browser, type LaunchOptions, type Page } from "puppeteer-core";

/** A name for 127.0.0.1 that, unlike `localhost`, gets no special trust from a browser. */
export const SITE_HOST = "game.test";

/** Firefox reports these as if the page had thrown them. */
const SOCKET_FAILURE = /can.t establish a connection|was interrupted while the page/;

const RESOLVER_RULES = [
  `MAP ${SITE_HOST} 127.0.0.1`,
  "MAP * ~NOTFOUND",
  "EXCLUDE 127.0.0.1",
  "EXCLUDE localhost",
  // In a namespace, these are the benchmark's bad paths.
  ...(process.env.TICKWIRE_LOOPBACK_ONLY ? ["EXCLUDE 10.*.2"] : []),
];

export type BrowserName = "chromium" | "firefox";

interface Kind {
  setting: string;
  commands: string[];
  options: LaunchOptions;
}

const KINDS: Record<BrowserName, Kind> = {
  chromium: {
    setting: "TICKWIRE_CHROMIUM",
    commands: ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable"],
    options: {
      browser: "chrome",
      pipe: true, // it then ends with this process, however that ends
      args: [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-gpu",
        "--no-proxy-server",
        `--host-resolver-rules=${RESOLVER_RULES.join(",")}`,
        // Chromium's sandbox does not start as root.
        ...(process.getuid?.() === 0 ? ["--no-sandbox"] : []),
      ],
    },
  },
  firefox: {
    setting: "TICKWIRE_FIREFOX",
    commands: ["firefox", "firefox-esr"],
    options: {
      browser: "firefox",
      extraPrefsFirefox: {
        // One content process, which stays: starting one for each tab takes most of a test's time.
        "dom.ipc.keepProcessesAlive.web": 1,
        "dom.ipc.processCount": 1,
        "dom.ipc.processPrelaunch.enabled": false,
        "network.captive-portal-service.enabled": false,
        "network.connectivity-service.enabled": false,
        "network.dns.disabled": true,
        "network.dns.localDomains": SITE_HOST,
        "network.proxy.type": 0,
      },
    },
  },
};

/** The browser's program: that which its setting names, or else the first on PATH. */
export function findBrowser(name: BrowserName): string | undefined {
  const { setting, commands } = KINDS[name];
  const folders = (process.env.PATH ?? "").split(delimiter);
  const onPath = commands.flatMap((command) => folders.map((folder) => join(folder, command)));
  return process.env[setting] ?? onPath.find((path) => existsSync(path));
}

export function launch(name: BrowserName): Promise<Browser> {
  const executablePath = findBrowser(name);
  if (executablePath === undefined) throw new Error(`This run ${needs(name)}.`);
  // Pages are served with a certificate that no authority has signed.
  return puppeteer.launch({ ...KINDS[name].options, executablePath, acceptInsecureCerts: true });
}

/** Opens a tab, which closes with the test. An uncaught error in it fails the test. */
export type OpenPage = (test: TestContext, url: string) => Promise<Page>;

/**
 * Run the tests that `define` declares in each browser. One that is missing is skipped, except
 * where TICKWIRE_REQUIRE_SYSTEM_TESTS is set, as in CI.
 */
export function inEachBrowser(
  define: (open: OpenPage, name: BrowserName) => void,
  names: BrowserName[] = ["chromium", "firefox"],
): void {
  for (const name of names) {
    const skip = !findBrowser(name) && !process.env.TICKWIRE_REQUIRE_SYSTEM_TESTS && needs(name);
    describe(name, { skip }, () => {
      let browser: Browser | undefined;
      before(async () => {
        browser = await launch(name);
      });
      after(() => browser?.close());
      define((test, url) => openPage(browser!, test, url), name);
    });
  }
}

async function openPage(browser: Browser, test: TestContext, url: string): Promise<Page> {
  const page = await browser.newPage();
  const errors: unknown[] = [];
  page.on("pageerror", (error) => {
    if (!SOCKET_FAILURE.test(String(error))) errors.push(error);
  });
  test.after(async () => {
    if (!page.isClosed()) await page.close();
    if (errors.length > 0) throw new Error(`The page threw: ${errors.join("\n")}`);
  });
  // tsx wraps named functions in a helper, which code given to `evaluate` then needs in the page.
  await page.evaluateOnNewDocument("globalThis.__name = (value) => value");
  await page.goto(url);
  return page;
}

function needs(name: BrowserName): string {
  return `needs ${name}, on PATH or named by ${KINDS[name].setting}`;
}
