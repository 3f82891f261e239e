// How long the dashboard's pages take in Chromium, with 100,000 stored tasks and a running plan of 1,000.
import { openTab, startBrowser } from "../test/support/browser.js";
import { freePort } from "../test/support/http.js";
import { lastingLeftovers } from "../test/support/leftovers.js";
import { commitFiles, git } from "../test/support/repos.js";
import { SERVICES, startStack } from "../test/support/stack.js";
import { percentile } from "./lib/measure.js";
import { STORED, storeCopies } from "./lib/stored-tasks.js";

const OPEN_BRANCHES = 99;
const PLANNED = 1000;
const ROUNDS = 3;
const AT_MOST_MS = 3000;
/** The longest that the page may keep a key or a tap waiting. */
const BLOCKED_AT_MOST_MS = 200;

/** The latest tasks have unmerged branches, and every tenth of those changes the same line. */
function makeBranch(repo, n, handle) {
  git(repo, "switch", "-qc", `agent/${handle}`);
  const commit = commitFiles(repo, { [n % 10 ? `file-${n}` : "README.md"]: `${n}\n` });
  git(repo, "switch", "-q", "-");
  return commit;
}

function startPlan(stack, repo_path) {
  const tasks = Array.from({ length: PLANNED }, (_, n) => ({
    label: `task ${n}`,
    task: n === 0 ? "sleep 3600" : "true",
    needs: [...new Set([n >> 1, n >> 2])].flatMap((need) => (need < n ? `task ${need}` : [])),
  }));
  return stack.call("delegate_batch", { repo_path, agent: "shell", tasks, wait: "0" });
}

/** From a reload until the page shows `last`, the slowest of its parts. */
async function measurePage({ page, go }, name, path, last) {
  const taken = [];
  for (let round = 0; round < ROUNDS; round++) {
    await page.goto("about:blank");
    const since = performance.now();
    await go(path);
    await page.getByText(last).first().waitFor({ state: "attached" });
    await page.getByText("Loading…").first().waitFor({ state: "detached" });
    taken.push(performance.now() - since);
  }
  return [
    { name: `${name}: first`, value: taken[0], unit: "ms" },
    { name: `${name}: median`, value: percentile(taken, 0.5), unit: "ms", atMost: AT_MOST_MS },
  ];
}

/** The longest task of the page's main thread, over several of its refreshes. */
const longestTaskMs = (page) =>
  page.evaluate(async () => {
    const durations = [0];
    new PerformanceObserver((list) => durations.push(...list.getEntries().map(({ duration }) => duration))).observe({
      type: "longtask",
    });
    await new Promise((resolve) => setTimeout(resolve, 8000));
    return Math.max(...durations);
  });

export default async function run() {
  const port = await freePort();
  await using stack = await startStack({ config: { http: { listen: port } } });
  const repo = stack.repo();
  const task = await stack.shell(repo, "date > stamp", { checks: "true" });
  if (task.state !== "completed") throw new Error(`The task is ${task.state}. ${task.error}`);
  await lastingLeftovers(stack);
  await Promise.all(SERVICES.map((name) => stack.kill(name, "SIGTERM")));
  storeCopies(stack, task, (n, handle) => (n < STORED - OPEN_BRANCHES ? task.commit : makeBranch(repo, n, handle)));
  await Promise.all(SERVICES.map((name) => stack.start(name)));

  await using browser = await startBrowser();
  const tab = await openTab(browser, `http://127.0.0.1:${port}/`);
  await tab.go("plans");
  await tab.signIn((await stack.cli(["token", "create"])).stdout.trim());
  await tab.page.getByRole("heading", { name: "Plans" }).waitFor();
  const pages = {
    Review: ["", "Needs a look (9)"],
    "a task": [`task/${task.handle}`, "To merge it"],
    "History, 7 days": ["history", "In all:"],
    "Usage, today": ["usage", "p95"],
    "Usage, 30 days": ["usage?period=30d", "100,000 runs"],
  };
  const figures = [];
  for (const [name, page] of Object.entries(pages)) figures.push(...(await measurePage(tab, name, ...page)));

  const { batch_id } = await startPlan(stack, repo);
  figures.push(...(await measurePage(tab, "Review, while the plan runs", "", "Needs a look (9)")));
  figures.push(...(await measurePage(tab, "Live", "live", "task 99")));
  figures.push(...(await measurePage(tab, "the plan", `plan/${batch_id}`, "task 999")));
  const value = await longestTaskMs(tab.page);
  await stack.call("dispatch_cancel", { batch_id });
  return [...figures, { name: "the plan: longest pause", value, unit: "ms", atMost: BLOCKED_AT_MOST_MS }];
}
