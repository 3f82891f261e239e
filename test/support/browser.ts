import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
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
