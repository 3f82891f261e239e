import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import axe from "axe-core";
import { chromium } from "playwright-core";

/** They keep Chromium from calling its maker. */
const QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];

export function startBrowser() {
  const executablePath = process.env.PATH.split(delimiter)
    .flatMap((dir) => [join(dir, "chromium"), join(dir, "chromium-browser")])
    .find((path) => existsSync(path));
  if (!executablePath) throw new Error("This test needs chromium on PATH: install your system's chromium package.");
  return chromium.launch({ executablePath, args: QUIET });
}

/** A tab of its own, which notes every URL that it asks for, and every error or refusal of the page's policy. */
export async function openTab(browser, url, options = {}) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, ...options });
  const page = await context.newPage();
  page.setDefaultTimeout(60_000);
  const [urls, faults] = [[], []];
  context.on("request", (request) => urls.push(request.url()));
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => {
    if (message.type() === "error" && !message.text().startsWith("Failed to load resource"))
      faults.push(message.text());
  });
  await page.goto(url);
  return {
    page,
    urls,
    faults,
    card: (name) => page.getByRole("region", { name, exact: true }),
    go: (path) => page.goto(`${url}#/${path}`),
    async signIn(token) {
      await page.getByLabel("Token").fill(token);
      await page.keyboard.press("Enter");
    },
  };
}

export const shows = (locator, text) => locator.getByText(text).first().waitFor();
export const row = (scope, text) => scope.getByRole("row").filter({ hasText: text });
export const cells = (locator) => locator.getByRole("cell").allInnerTexts();

/** Presses Tab until `target` has the focus. */
export async function tabTo(page, target) {
  await target.waitFor();
  for (let presses = 0; !(await target.evaluate((element) => element === document.activeElement)); presses++) {
    if (presses > 60) throw new Error(`Tab never reaches ${target}.`);
    await page.keyboard.press("Tab");
  }
}

/** All that axe-core finds on the page as it is, of any impact. */
export async function findAccessibilityFaults(page) {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ["violations"] }));
  return violations.map(({ id, impact, nodes }) => `${impact} ${id}: ${nodes[0].html.slice(0, 200)}`);
}
