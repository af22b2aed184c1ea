/** The arena's page, as `python -m examples.arena --web` serves it, in a match with Python players. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import type { Page } from "puppeteer-core";
import { ok } from "../support/ok.js";
import { Arena, type Player, until } from "./arena.js";
import { inEachBrowser } from "./browsers.js";

const HOSTILE_NAME = "<img src=x>";
const HOSTILE_LINE = `<b onclick="alert(1)">&amp;</b><script>throw 1</script>`;

function texts(page: Page, selector: string): Promise<string[]> {
  return page.evaluate(
    (selector) => [...document.querySelectorAll(selector)].map((element) => element.textContent),
    selector,
  );
}

/** The card's title and note, or "" while the game shows with no card over it. */
async function card(page: Page): Promise<string> {
  return (await texts(page, "#card:not([hidden]) :is(#title, #note)")).join(" ");
}

function cardSays(page: Page, pattern: RegExp): Promise<void> {
  return until(async () => assert.match(await card(page), pattern));
}

async function submit(page: Page, name: string): Promise<void> {
  await page.evaluate((name) => {
    document.querySelector<HTMLInputElement>("#name")!.value = name;
    document.getElementById("play")!.click();
  }, name);
}

async function play(page: Page, name: string): Promise<void> {
  await submit(page, name);
  await cardSays(page, /^$/);
}

/** Fires single shots until one has scored. */
async function score(shooter: string, witness: Player, fire: () => unknown): Promise<void> {
  await until(async () => {
    if (!witness.seen.points[shooter]) await fire();
    await until(() => ok(witness.seen.points[shooter], `${shooter} has not scored`), 4);
  });
}

inEachBrowser((open) => {
  test("a browser, a player on UDP and one with UDP blocked play one match", async (t) => {
    const arena = await Arena.start(t);
    const page = await open(t, arena.link);
    await page.setViewport({ width: 720, height: 400 }); // small, as it is drawn with no GPU
    await play(page, "Browser");
    const udp = await arena.join("Udp", arena.invite);
    const blocked = await arena.join(HOSTILE_NAME, (await arena.tcpOnly()).invite);
    assert.deepEqual([udp.seen.via, blocked.seen.via], ["udp", "websocket"]);

    const { x } = udp.seen.ships.Browser!;
    await page.keyboard.down("d");
    await until(() => ok([udp, blocked].every(({ seen }) => seen.ships.Browser!.x > x + 20)));
    await page.keyboard.up("d");

    await until(() =>
      ok(
        Object.values(udp.seen.ships).every(({ y }) => y < 90),
        "not in the lane",
      ),
    );
    const box = (await (await page.$("#arena"))!.boundingBox())!;
    const scale = box.height / 664;
    const [left, top] = [box.x + (box.width - 1280 * scale) / 2, box.y];
    await score("Browser", udp, () => {
      const target = udp.seen.ships[HOSTILE_NAME]!;
      return page.mouse.click(left + scale * target.x, top + scale * target.y);
    });
    await score(HOSTILE_NAME, udp, () => blocked.order("shoot Browser"));
    await score("Udp", blocked, () => udp.order(`shoot ${HOSTILE_NAME}`));
    await until(async () => {
      const chips = Object.entries(udp.seen.points).map(([name, points]) => `${name}${points}`);
      assert.deepEqual(await texts(page, "#scores li"), chips);
      assert.deepEqual(blocked.seen.points, udp.seen.points);
    });

    blocked.order(`say ${HOSTILE_LINE}`);
    await until(async () => {
      assert.equal((await texts(page, "#chat li")).at(-1), HOSTILE_NAME + HOSTILE_LINE);
    });
    assert.deepEqual(await texts(page, "#scores bdi *, #chat bdi *"), []);
    await page.keyboard.press("Enter");
    await page.keyboard.type("good game\n");
    for (const player of [udp, blocked]) {
      await until(() => assert.deepEqual(player.seen.chat.at(-1), ["Browser", "good game"]));
    }
  });

  test("a page joins by the code, is back in its seat after a reload, and can leave", async (t) => {
    const arena = await Arena.withCode(t);
    const page = await open(t, arena.linkByCode);
    await page.setViewport({ width: 480, height: 300 });
    await play(page, "Browser");
    const witness = await arena.join("Udp", arena.invite);
    const news = () => witness.seen.chat.map(([, text]) => text);

    await page.reload();
    await until(() => assert.deepEqual(news(), ["Udp joined", "Browser is back"]));
    await cardSays(page, /^$/);
    const { x } = witness.seen.ships.Browser!;
    await page.keyboard.down("d");
    await until(() => ok(witness.seen.ships.Browser!.x > x + 20));
    await page.keyboard.up("d");

    await page.click("#quit");
    await until(() => assert.equal(news().at(-1), "Browser left"));
    await page.reload();
    assert.match(await card(page), /^tickwire arena/);
  });
});

inEachBrowser(
  (open) => {
    test("thumbs steer, fire and chat on a phone, whichever way it is held", async (t) => {
      const arena = await Arena.start(t);
      const page = await open(t, "about:blank");
      const phone = { hasTouch: true, isMobile: true };
      await page.setViewport({ width: 390, height: 844, ...phone });
      await page.goto(arena.link);
      await play(page, "Phone");
      const witness = await arena.join("Udp", arena.invite);
      const ship = () => witness.seen.ships.Phone!;

      // Upright, the arena is turned a quarter: down the screen is along its x.
      const start = ship();
      const left = await page.touchscreen.touchStart(80, 600);
      const right = await page.touchscreen.touchStart(250, 600);
      await left.move(80, 650);
      await right.move(200, 600);
      await until(() => ok(ship().x > start.x + 20 && witness.seen.bullets));
      assert.equal(ship().y, start.y);
      await until(() => ok(Math.abs(ship().aim - Math.PI / 2) < 0.02));
      await right.end();
      await left.end();
      await page.tap("#talk");
      await page.keyboard.type("hi\n");
      await until(() => assert.deepEqual(witness.seen.chat.at(-1), ["Phone", "hi"]));

      await page.setViewport({ width: 844, height: 390, ...phone });
      await sleep(100);
      const thumb = await page.touchscreen.touchStart(600, 200);
      await thumb.move(640, 240);
      await until(() => ok(Math.abs(ship().aim - Math.PI / 4) < 0.02));
    });

    test("the page says what is wrong, and gets back in by itself", async (t) => {
      const arena = await Arena.start(t, 6);
      const path = await arena.tcpOnly();
      const page = await open(t, arena.linkTo("nonsense"));
      await page.setViewport({ width: 480, height: 300 });
      await submit(page, "Pilot");
      await cardSays(page, /^This code or invite does not work .+/);

      await page.goto(arena.linkTo(path.invite.replace(/#.*/, `#${"a".repeat(52)}`)));
      await submit(page, "Pilot");
      await cardSays(page, /^This link is out of date .*ask for a new one/);

      await page.goto(arena.linkTo(path.invite));
      await submit(page, " ");
      await cardSays(page, /^You were not let in Choose a name/);

      path.cut();
      await submit(page, "Pilot");
      await cardSays(page, /^Connecting…/);
      path.mend();
      await cardSays(page, /^$/);

      const witness = await arena.join("Udp", arena.invite);
      const late = await open(t, arena.link);
      await submit(late, "Late");
      await cardSays(late, /^The game is full /);
      await page.bringToFront();

      path.cut();
      await cardSays(page, /^Reconnecting… The server has gone quiet/);
      await until(() => ok(witness.seen.ships.Pilot!.away));
      await cardSays(page, /^Reconnecting… The connection was lost/);
      path.mend();
      await cardSays(page, /^$/);
      await page.keyboard.press("Enter");
      await page.keyboard.type("back\n");
      await until(() =>
        assert.deepEqual(witness.seen.chat.slice(-2), [
          ["", "Pilot is back"],
          ["Pilot", "back"],
        ]),
      );

      arena.stop();
      await cardSays(page, /^The game has ended The server has shut down/);
    });
  },
  ["chromium"],
);
