import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { cells, findAccessibilityFaults, openTab, row, shows, startBrowser, tabTo } from "../support/browser.js";
import { markup, startDashboardHost } from "../support/dashboard-host.js";
import { freePort } from "../support/http.js";
import { git } from "../support/repos.js";
import { until } from "../support/stack.js";

let stack;
let browser;
let host;
let url;
let alice;
let repo;
let tasks;
let tokens;
const tabs = [];

async function open(who, options) {
  const tab = await openTab(browser, url, options);
  tabs.push(tab);
  if (who) {
    await tab.signIn(tokens[who]);
    await tab.page.getByRole("link", { name: "Live" }).click();
  }
  return tab;
}

beforeAll(async () => {
  [host, browser] = await Promise.all([startDashboardHost(), startBrowser()]);
  ({ stack, url, repo, tokens } = host);
  ({ alice, tasks } = await host.startTasks());
});

afterEach(async () => {
  for (const { page, urls, faults } of tabs.splice(0)) {
    await page.context().close();
    expect(faults).toEqual([]);
    expect(urls.filter((asked) => !asked.startsWith(url) || asked.includes("abx_"))).toEqual([]);
  }
  for (const token of Object.values(tokens)) expect(stack.printed.server).not.toContain(token);
});

afterAll(async () => {
  await browser?.close();
  await host?.close();
});

test("the live view gives wait reasons and who holds the GPU", async () => {
  const { page, card } = await open("admin");
  await shows(row(card("Tasks"), "Holds the GPU"), "working");
  await shows(row(card("Tasks"), "Wants the GPU"), /Waiting for GPU 0.*coder/);
  expect(await card("Tasks").getByRole("link").allInnerTexts()).toEqual(["Holds the GPU", "Wants the GPU"]);
  expect(await cells(row(card("Tasks"), "Wants the GPU"))).toContain("alice");
  await row(card("GPUs"), "coder").waitFor();
  expect((await cells(row(card("GPUs"), "coder"))).slice(0, 3)).toEqual(["coder", "0", "alice"]);
  await shows(row(card("Models"), "coder"), "1 of 4");
  expect((await page.locator(".figure").allInnerTexts()).slice(0, 2)).toEqual(["1", "1"]);
  expect(await findAccessibilityFaults(page)).toEqual([]);
});

test("another user sees the GPU's model, and neither the tasks nor the name", async () => {
  const { page, card, go } = await open("bob");
  await shows(card("Tasks"), "Nothing is running or queued.");
  await row(card("GPUs"), "coder").waitFor();
  expect(await page.content()).not.toContain("alice");
  await go("");
  await shows(page, "There is nothing to review.");
  await go("history");
  await shows(page, "No finished task");
  await go("usage?by=user");
  await shows(page, "No task ended");
  await go(`task/${tasks.good.invocation_id}`);
  await page.getByRole("alert").waitFor();
  expect(await page.content()).not.toContain(tasks.good.handle);
});

test("a task's page shows its work, and all markup in it stays text", async () => {
  const { page, card, go } = await open("alice");
  await go(`task/${tasks.good.handle}`);
  await shows(page.getByRole("heading", { level: 1 }), markup("label"));
  await shows(card("Summary"), markup("repo"));
  for (const text of [markup("said"), "The sum is right now."]) await shows(page.locator(".transcript"), text);
  await shows(page.locator(".transcript").locator(".step-result"), markup("result"));
  await shows(page.locator(".checks"), markup("check"));
  await shows(card("Summary"), "checks passed");
  await shows(card("Diff").locator("summary", { hasText: "tests/sum.test.js" }), "tests edited");
  for (const text of [`é${markup("file")}`, `+${markup("line")}`, "+‹U+202E›turned"]) await shows(card("Diff"), text);
  const colourOf = (text) => row(card("Diff"), text).evaluate((line) => getComputedStyle(line).backgroundColor);
  expect(new Set(await Promise.all(["-one", "+two", "// a test"].map(colourOf))).size).toBe(3);
  await page.getByText("Timeline and model requests").click();
  expect(await page.locator(".lane-name").nth(1).innerText()).toContain("claude on priced");
  expect(await row(card("The task"), "10,000").count()).toBe(2);
  expect(await findAccessibilityFaults(page)).toEqual([]);
  expect(await page.locator("main img").count()).toBe(0);

  await go(`task/${tasks.bad.invocation_id}`);
  await shows(card("The task"), markup("stderr"));
  expect(await page.locator("main img").count()).toBe(0);
  const printed = async () => (await page.locator(".transcript").locator("pre").textContent()).split("\n").map(Number);
  expect((await printed()).length).toBeLessThan(4500);
  await page.getByRole("button", { name: "Show later steps" }).click();
  await until(async () => (await printed()).length >= 4500);
  expect(await printed()).toEqual(Array.from({ length: 4500 }, (_, index) => index + 1));
});

test("the page's policy refuses markup, inline style and another origin", async () => {
  const { page, faults } = await open();
  const other = `http://127.0.0.1:${await freePort()}/`;
  const refused = await page.evaluate(async (address) => {
    const directives = [];
    const all = new Promise((resolve) => {
      document.addEventListener("securitypolicyviolation", ({ effectiveDirective }) => {
        if (directives.push(effectiveDirective) === 3) resolve(directives.sort());
      });
    });
    try {
      document.body.innerHTML = "<b>markup</b>";
    } catch {}
    document.body.setAttribute("style", "color: red");
    await fetch(address).catch(() => {});
    return all;
  }, other);
  expect(refused).toEqual(["connect-src", "require-trusted-types-for", "style-src-attr"]);
  await page.close();
  faults.length = 0;
});

test("history filters, and usage gives the gateway's figures and plots them", async () => {
  const { page, card, go } = await open("alice");
  await go("history");
  await row(page, markup("label")).waitFor();
  expect(await page.locator("tbody tr").count()).toBe(2);
  expect(await page.locator("main img").count()).toBe(0);
  await page.getByLabel("Model").getByRole("option", { name: "priced" }).waitFor({ state: "attached" });
  await page.getByLabel("State").selectOption("failed");
  await row(page, markup("label")).waitFor({ state: "detached" });
  await row(page, "Breaks").waitFor();

  await go("usage");
  await row(card("Breakdown"), "priced").waitFor();
  expect(tasks.good.usage).toMatchObject({ total_tokens: 21_000, cost_usd: 0.25 });
  expect((await cells(row(card("Breakdown"), "priced"))).join(" ")).toMatch(
    /^priced 1 0 100% 21,000 0% [\d.]+K? \$0.25 \$0.25/,
  );
  const hasColour = (plot, name) =>
    card(plot)
      .locator("canvas")
      .evaluate((canvas, property) => {
        const wanted = Number.parseInt(getComputedStyle(canvas).getPropertyValue(property).slice(1), 16);
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        return data.some((red, at) => at % 4 === 0 && ((red << 16) | (data[at + 1] << 8) | data[at + 2]) === wanted);
      }, name);
  for (const colorScheme of ["light", "dark"]) {
    await page.emulateMedia({ colorScheme });
    await until(() => hasColour("Spend", "--hue-0"));
    await until(async () => (await hasColour("Outcomes", "--plot-good")) && hasColour("Outcomes", "--plot-bad"));
  }
  await card("Breakdown").getByRole("link", { name: "priced" }).click();
  await row(page, markup("label")).waitFor();
  expect(await page.locator("tbody tr").count()).toBe(1);
});

test("no page is wider than a phone", async () => {
  const { page, go } = await open("admin", { viewport: { width: 360, height: 740 } });
  const pages = { live: "GPU 0", history: "Breaks", usage: "p95", [`task/${tasks.good.handle}`]: "\\+two" };
  for (const [path, last] of Object.entries(pages)) {
    await go(path);
    await shows(page, new RegExp(last));
    expect(await page.evaluate(() => document.documentElement.scrollWidth), path).toBe(360);
  }
});

test("by keyboard alone, a user signs in, follows a task and cancels it", async () => {
  const { page, card } = await open();
  const { keyboard } = page;
  await page.locator("#token:focus").waitFor();
  await keyboard.type(`${tokens.alice}\n`);
  await page.getByRole("heading", { name: "Review" }).waitFor();
  await tabTo(page, page.getByRole("link", { name: "Live" }));
  await keyboard.press("Enter");
  await tabTo(page, page.getByRole("link", { name: "Holds the GPU" }));
  await keyboard.press("Enter");
  await shows(page.locator(".transcript"), "began");
  await tabTo(page, page.getByRole("button", { name: "Cancel task" }));
  await keyboard.press("Enter");
  await keyboard.press("Escape");
  expect((await alice.dispatchInspect({ handle: tasks.holder.handle })).state).toBe("running");
  await keyboard.press("Enter");
  await tabTo(page, page.getByRole("button", { name: "Yes, cancel it" }));
  await keyboard.press("Enter");

  await shows(card("Diff"), "partial");
  await shows(card("Summary"), "It was cancelled.");
  const { state, branch } = await alice.dispatchInspect({ handle: tasks.holder.handle });
  expect([state, git(repo, "show", `${branch}:partial`)]).toEqual(["cancelled", "1"]);
  await page.goBack();
  await shows(card("Tasks"), "Nothing is running or queued.");
  await row(card("GPUs"), "rival").waitFor();
});

test("the page outlasts a restart, and refuses a wrong token and a revoked one", async () => {
  const { page, card, go, signIn } = await open();
  await go("live");
  await signIn("abx_wrong");
  await shows(page.getByRole("alert"), "unknown or revoked");
  const { token, id } = JSON.parse((await stack.cli(["token", "create", "bob", "--json"])).stdout);
  await signIn(token);
  await row(card("GPUs"), "coder").waitFor();

  await stack.kill("server");
  await shows(card("Tasks"), "agentbox does not answer. What follows may be out of date.");
  await stack.start("server");
  await card("Tasks").getByRole("alert").waitFor({ state: "detached" });
  await page.reload();
  await row(card("GPUs"), "coder").waitFor();

  await stack.cli(["token", "revoke", id]);
  await page.getByLabel("Token").waitFor();
  expect(await page.evaluate(() => sessionStorage.length + localStorage.length + document.cookie.length)).toBe(0);
});
