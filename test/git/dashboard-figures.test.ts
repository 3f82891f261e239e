// History and Usage, against the command line and against sums made here.
import { appendFileSync } from "node:fs";
import { expect, test } from "vitest";
import { dataDirLayout } from "../../src/config/data-dir-layout.js";
import { cells, row, shows } from "../support/browser.js";
import { ASK_MODEL, eventually, HOLD, useDashboard } from "../support/dashboard-on-git.js";
import { jsonl, runOf, taskLine, usageOf } from "../support/log-lines.js";

const { stack, open, json, tokens, run, start } = await useDashboard();

const [HOUR_MS, DAY_MS] = [3_600_000, 86_400_000];
const NOW = Date.now();
/** A zone in which it is about noon, so that no day ends during the tests. The sign in such a name is reversed. */
const OFFSET_HOURS = 12 - new Date(NOW).getUTCHours();
const ZONE = OFFSET_HOURS === 0 ? "UTC" : `Etc/GMT${OFFSET_HOURS > 0 ? "-" : "+"}${Math.abs(OFFSET_HOURS)}`;
const dayOf = (ms) => Math.floor((ms + OFFSET_HOURS * HOUR_MS) / DAY_MS);
/** 1 January 1970 was a Thursday. */
const weekOf = (ms) => Math.floor((dayOf(ms) + 3) / 7);

/** One every five hours for 15 days. Every third was escalated. */
const LINES = Array.from({ length: 72 }, (_, n) => {
  const small = runOf({ usage: usageOf(100 + n, 0.01 * (n + 1)) });
  const big = runOf({ model: "big", round: 2, chosen: true, usage: usageOf(1000, 0.5) });
  const runs = n % 3 ? [{ ...small, chosen: true }] : [{ ...small, kind: "checks_failed" }, big];
  const usage = n % 3 ? small.usage : usageOf(1100 + n, small.usage.cost_usd + 0.5);
  const [ts, handle] = [new Date(NOW - (72 - n) * 5 * HOUR_MS).toISOString(), `old-task-${n}`];
  const failure = n % 7 === 0 && { state: "failed", kind: "timeout" };
  return taskLine({
    ts,
    handle,
    branch: `agent/${handle}`,
    user: n % 2 ? "ann" : "bob",
    runs,
    usage,
    run: n,
    ...failure,
  });
});
appendFileSync(dataDirLayout(stack.dataDir).delegationLog, jsonl(LINES));

const usd = (value) => value?.toLocaleString("en", { style: "currency", currency: "USD" }) ?? "–";
const count = (value) => value.toLocaleString("en");
const sumOf = (lines, model) =>
  lines
    .flatMap(({ runs }) => runs)
    .reduce((sum, each) => sum + (!model || each.model === model ? each.usage.cost_usd : 0), 0);
const commandOn = async (page) => (await page.locator("p.note > code").innerText()).split(" ").slice(1);

test.each([
  ["today", (ms) => dayOf(ms) === dayOf(NOW)],
  ["yesterday", (ms) => dayOf(ms) === dayOf(NOW) - 1],
  ["this-week", (ms) => weekOf(ms) === weekOf(NOW)],
  ["last-week", (ms) => weekOf(ms) === weekOf(NOW) - 1],
])("the cost of %s, by user and by model, is that of the log and of the command line", async (period, isWithin) => {
  const lines = LINES.filter(({ ts }) => isWithin(Date.parse(ts)));
  const { page, card } = await open("usage", { timezoneId: ZONE });
  const tiles = () => page.locator(".figure").allInnerTexts();
  await page.getByLabel("Period").selectOption(period);
  await shows(page.locator("main > .heading"), `in ${ZONE} time`);

  async function expectFigures(cost) {
    await eventually(async () => (await tiles())[2]).toBe(usd(cost));
    const { groups, total } = await json(...(await commandOn(page)));
    const percent = (rate) => `${Math.round(100 * rate)}%`;
    const tokensOf = ({ usage }) => count(usage.total_tokens);
    expect(await tiles()).toEqual([
      count(total.tasks),
      percent(total.pass_rate),
      usd(total.usage.cost_usd),
      tokensOf(total),
    ]);
    for (const group of groups) {
      const seconds = (times) => (times ? [times.median, times.p95] : []).map((value) => expect.closeTo(value, -0.01));
      const read = async () => {
        const texts = await cells(row(card("Breakdown"), group.key));
        const toSeconds = (text) =>
          [...text.matchAll(/(?:(\d+)m )?([\d.]+)s/g)].map(([, m = 0, s]) => 60 * m + Number(s));
        return [...texts.slice(0, 6), ...texts.slice(7, 9), ...texts.slice(9).map(toSeconds)];
      };
      await eventually(read).toEqual([
        ...[group.key, count(group.tasks), count(group.failed), percent(group.pass_rate), tokensOf(group)],
        ...[percent(group.cache_hit_rate), usd(group.usage.cost_usd), usd(group.cost_per_passing_branch_usd)],
        ...[seconds(group.wait_seconds), seconds(group.run_seconds)],
      ]);
    }
    const { stdout } = await stack.cli(await commandOn(page));
    for (const text of await card("Breakdown")
      .getByText(/^\$[1-9]/)
      .allInnerTexts())
      expect(stdout).toContain(text);
    expect(await card("Breakdown").locator("tbody tr").count()).toBe(groups.length);
  }
  await expectFigures(sumOf(lines));
  await page.getByLabel("By", { exact: true }).selectOption("user");
  await page.getByLabel("Model").selectOption("small");
  await shows(page, "--model small");
  await expectFigures(sumOf(lines, "small"));
  await page.getByLabel("User", { exact: true }).selectOption("ann");
  await shows(page, "--user ann");
  await expectFigures(
    sumOf(
      lines.filter(({ user }) => user === "ann"),
      "small",
    ),
  );
});

test("another time zone gives its own days", async () => {
  const { page } = await open("usage?period=yesterday", { timezoneId: ZONE });
  // Whichever is hours from its midnight.
  const [zone, hours] = new Date(NOW).getUTCHours() < 12 ? ["Asia/Tokyo", 9] : ["Pacific/Honolulu", -10];
  await page.getByLabel("Time zone").selectOption(zone);
  const [yesterday, dayThere] = [Date.now() - DAY_MS, (ms) => Math.floor((ms + hours * HOUR_MS) / DAY_MS)];
  const lines = LINES.filter(({ ts }) => dayThere(Date.parse(ts)) === dayThere(yesterday));
  await shows(page.locator("main > .heading"), `Yesterday, in ${zone} time`);
  await eventually(() => page.locator(".figure").nth(2).innerText()).toBe(usd(sumOf(lines)));
});

test("filtered by a model, History gives that model's share of an escalated task", async () => {
  const repo = stack.repo();
  const script = `${ASK_MODEL}; echo $MODEL > state; exit`;
  await run(repo, "Escalated", script, { checks: "grep -q big state", repair: 1, escalate: ["big"] });
  const { page, go } = await open(`history?repo=${repo}`, { timezoneId: ZONE });
  for (const [model, tokenCount, cost] of [
    ["", "30,000", "$0.91"],
    ["small", "20,000", "$0.24"],
    ["big", "10,000", "$0.67"],
  ]) {
    await page.getByLabel("Model").selectOption(model);
    await shows(page, `In all: 1 task, ${tokenCount} tokens, ${cost}.`);
    await eventually(async () => (await cells(row(page, "Escalated"))).slice(5, 7)).toEqual([tokenCount, cost]);
    const { stdout } = await stack.cli(await commandOn(page));
    expect(stdout.replace(/ +/g, " ")).toContain(` ${tokenCount} ${cost}00 `);
  }
  await go("");
  const { total } = await json("stats", "--since", "today", "--time-zone", ZONE);
  await eventually(() => page.locator(".figure").last().innerText()).toBe(usd(total.usage.cost_usd));
});

test("History shows older tasks on request, in the order of the command line", async () => {
  const { page } = await open("history?period=all&repo=/home/ann/src/shop");
  await page.getByRole("button", { name: "Show older tasks" }).click();
  const { stdout } = await stack.cli(await commandOn(page));
  await eventually(() => page.locator("tbody a").allInnerTexts()).toEqual(stdout.match(/old-task-\d+/g).reverse());
});

test.each(["history", "usage", ""])(
  "left open, #/%s follows a task's end, and signs out on revocation",
  async (path) => {
    const { token, id } = await tokens("create");
    const label = `Ends under "${path}"`;
    const { handle } = await start(stack.repo(), label, `${ASK_MODEL}; echo asked; ${HOLD}`, { model: "big" });
    const { page } = await open(path, { as: token, timezoneId: ZONE });
    const costOf = async () =>
      (await json("stats", "--since", path === "history" ? "7d" : "today", "--time-zone", ZONE)).total.usage.cost_usd;
    await eventually(async () => stack.stdoutOf(await stack.call("dispatch_inspect", { handle }))).toContain("asked");
    const before = await costOf();
    await shows(page, usd(before));
    await stack.call("dispatch_cancel", { handle });
    await shows(page, usd(before + 0.67));
    if (path !== "usage") await page.getByRole("link", { name: label }).waitFor();
    await tokens("revoke", id);
    await page.getByLabel("Token", { exact: true }).waitFor();
    await shows(page.getByRole("alert"), "revoked");
  },
);
