import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, afterEach, expect, vi } from "vitest";
import { openTab, startBrowser } from "./browser.js";
import { startGitStack } from "./git-stack.js";
import { freePort } from "./http.js";

export { markup } from "./dashboard-host.js";
export { ASK_MODEL } from "./git-launcher.js";

/** A line for an agent's script, which waits until it is stopped. */
export const HOLD = "exec sleep 600";
export const eventually = (probe) => expect.poll(probe, { timeout: 60_000, interval: 100 });

/**
 * Chromium and a stack with real git and no Docker, for one file of tests. A request costs $0.12 on the model `small`,
 * and $0.67 on `big`. A test fails if its page had an error, or made an element of an agent's markup.
 */
export async function useDashboard(config = {}) {
  vi.setConfig({ testTimeout: 180_000, hookTimeout: 180_000 });
  const dir = fs.mkdtempSync(join(tmpdir(), "abx-dashboard-"));
  const script = join(dir, "turns.yaml");
  fs.writeFileSync(script, "turns: [{ text: Done., usage: { input_tokens: 10000, output_tokens: 0 } }]\n");
  const priced = (input) => ({ backend: "script", script, price: { input, output: 0 } });
  const port = await freePort();
  const [stack, browser] = await Promise.all([
    startGitStack({
      http: { listen: port },
      ...config,
      models: { small: priced(12), big: priced(67), ...config.models },
    }),
    startBrowser(),
  ]);
  const json = async (...args) => JSON.parse((await stack.cli([...args, "--json"])).stdout);
  const file = join(dir, "agentbox.yaml");
  const settings = { data_dir: stack.dataDir, repos_root: [dir], models: { small: priced(0) } };
  fs.writeFileSync(file, JSON.stringify(settings));
  const tokens = (...args) => json("--config", file, "token", ...args);
  const { token } = await tokens("create");
  const tabs = [];

  afterEach(async () => {
    for (const { page, faults } of tabs.splice(0)) {
      const images = await page.locator("img[src=x]").count();
      await page.context().close();
      expect([faults, images]).toEqual([[], 0]);
    }
  });
  afterAll(async () => {
    await browser.close();
    await stack.close();
    fs.rmSync(dir, { recursive: true });
  });

  async function open(path = "", { as = token, ...options } = {}) {
    const tab = await openTab(browser, `http://127.0.0.1:${port}/`, { timezoneId: "UTC", ...options });
    tabs.push(tab);
    await tab.go(path);
    await tab.signIn(as);
    const { page } = tab;
    return {
      ...tab,
      /** The entry of this task in one of the review's groups. */
      listed: (group, title) => page.getByRole("list", { name: group }).locator("> li").filter({ hasText: title }),
      /** Opens a dialog with the button `name` of `scope`, fills in `fields` by their labels, and confirms it. */
      async act(scope, name, fields = {}) {
        await scope.getByRole("button", { name }).first().click();
        const dialog = page.getByRole("dialog");
        for (const [label, value] of Object.entries(fields)) {
          const field = dialog.getByLabel(label, { exact: true });
          const isList = await field.evaluate((element) => element.tagName === "SELECT");
          await (isList ? field.selectOption(value) : value === true ? field.check() : field.fill(value));
        }
        await dialog.locator("[type=submit]").click();
        return dialog;
      },
    };
  }

  const run = (repo, label, script, options = {}) => stack.shell(repo, script, { label, model: "small", ...options });
  const start = (repo_path, label, prompt, options = {}) =>
    stack.call("dispatch_start", { agent: "shell", model: "small", repo_path, label, prompt, ...options });
  return { stack, open, json, tokens, run, start };
}
