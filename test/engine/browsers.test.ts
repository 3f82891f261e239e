// The dashboard's main paths in Firefox and WebKit. dashboard.test.ts has the rest, in Chromium.
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { markup, startDashboardHost } from "../support/dashboard-host.js";
import { git } from "../support/repos.js";
import { HOLD, until } from "../support/stack.js";
import { BROWSER_NAMES, startWebDriver } from "../support/webdriver.js";

const having = (text) => `[contains(., "${text}")]`;
const card = (title) => `//section[@aria-label = "${title}" or div/h2 = "${title}"]`;
const part = (name) => `//*[@class = "stack ${name}"]`;
const row = (text) => `//tr${having(text)}`;
const button = (name) => `//button[normalize-space() = "${name}"]`;

let host;
let alice;
let start;

beforeAll(async () => {
  host = await startDashboardHost();
  ({ alice, start } = await host.startTasks());
}, 240_000);
afterAll(() => host?.close());

describe.each(BROWSER_NAMES)("in %s", (name) => {
  let browser;
  // The page is loaded only once, so that it keeps its list of faults.
  const go = (path) => browser.evaluate((hash) => location.assign(hash), `#/${path}`);
  const shows = async (scope, ...texts) => {
    for (const text of texts) await browser.find(scope + having(text));
  };
  const count = (selector) => browser.evaluate((wanted) => document.querySelectorAll(wanted).length, selector);

  beforeAll(async () => {
    browser = await startWebDriver(name);
    await browser.go(host.url);
    await browser.evaluate(() => {
      window.faults = [];
      for (const type of ["error", "unhandledrejection", "securitypolicyviolation"])
        addEventListener(type, (event) => faults.push(`${event.message ?? event.reason ?? event.effectiveDirective}`));
    });
    await browser.type("//input", host.tokens.alice);
    await browser.click(button("Sign in"));
    await shows("//h1", "Review");
  });
  afterEach(async () => {
    expect(await browser.evaluate(() => faults.splice(0))).toEqual([]);
    expect(await count("main img")).toBe(0);
  });
  afterAll(() => browser?.close());

  test("the live view gives wait reasons and who holds the GPU", async () => {
    await go("live");
    await shows(card("Tasks") + row("Holds the GPU"), "working");
    await shows(card("Tasks") + row("Wants the GPU"), "Waiting for GPU 0");
    await shows(card("GPUs") + row("coder"), "alice");
    await shows(card("Models") + row("coder"), "1 of 4");
  });

  test("history filters, and leads to a task's page, where all markup stays text", async () => {
    await go("history");
    await browser.find(row("Breaks"));
    await browser.click('//option[@value = "completed"]');
    await browser.find(`//tbody[not(.${row("Breaks")})]`);
    await browser.click(`//a${having(markup("label"))}`);
    await shows("//h1", markup("label"));
    await shows(card("Summary"), markup("repo"));
    await shows(part("transcript"), markup("said"), markup("result"), "The sum is right now.");
    await shows(part("checks"), markup("check"));
    await shows(card("Summary"), "checks passed");
    await shows(card("Diff"), `é${markup("file")}`, `+${markup("line")}`, "+‹U+202E›turned");
    const colours = new Set();
    for (const text of ["-one", "+two", "// a test"]) {
      const line = await browser.find(card("Diff") + row(text));
      colours.add(await browser.evaluate((element) => getComputedStyle(element).backgroundColor, line));
    }
    expect(colours.size).toBe(3);
  });

  test("the review sorts the work, and a change is asked for from it", async () => {
    const { handle } = await start(`Changed in ${name}`, "echo 1 > first");
    await go("");
    await browser.find(`//ul[@aria-label = "Failed"]${having("Breaks")}`);
    await browser.click(`//ul[@aria-label = "Needs a look"]//a${having(`Changed in ${name}`)}`);
    await browser.click(button("Ask for a change"));
    await browser.type("//dialog//textarea", "echo asked > second");
    await browser.click(button("Send"));
    await shows(card("Diff"), "+asked");
    await alice.dispatchWait({ handle });
    expect(git(host.repo, "show", `agent/${handle}:second`)).toBe("asked");
  });

  test("usage gives the gateway's figures and plots them", async () => {
    await go("usage");
    await shows(card("Breakdown") + row("priced"), "21,000", "$0.25");
    const hasBar = (canvas) => {
      const wanted = Number.parseInt(getComputedStyle(canvas).getPropertyValue("--hue-0").slice(1), 16);
      const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
      return data.some((red, at) => at % 4 === 0 && ((red << 16) | (data[at + 1] << 8) | data[at + 2]) === wanted);
    };
    await until(async () => browser.evaluate(hasBar, await browser.find(`${card("Spend")}//canvas`)));
  });

  test("a new task appears by itself, and is followed and cancelled", async () => {
    await go("live");
    await browser.find(card("Tasks") + row("Holds the GPU"));
    const { handle } = await start(`Seen in ${name}`, `echo 1 > partial; echo began$((6 * 7)); ${HOLD}`);
    await browser.click(`${card("Tasks")}//a${having(`Seen in ${name}`)}`);
    await shows(part("transcript"), "began42");
    await browser.click(button("Cancel task"));
    await browser.click(button("Yes, cancel it"));
    await shows(card("Diff"), "partial");
    await shows(card("Summary"), "It was cancelled.");
    const { state, branch } = await alice.dispatchInspect({ handle });
    expect([state, git(host.repo, "show", `${branch}:partial`)]).toEqual(["cancelled", "1"]);
  });
});
