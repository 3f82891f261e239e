// Each action of the dashboard, and what it did to the repository. The shell agent runs each prompt as a script.
import * as fs from "node:fs";
import { basename, join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { row, shows, tabTo } from "../support/browser.js";
import { ASK_MODEL, eventually, HOLD, markup, useDashboard } from "../support/dashboard-on-git.js";
import { startGitea } from "../support/gitea.js";
import { git } from "../support/repos.js";

const gitea = await startGitea();
afterAll(() => gitea.stop());
const owner = await gitea.user("owner");
const token_file = join(gitea.home, "token");
fs.writeFileSync(token_file, await owner.token());
const remotes = { forge: { url: `${gitea.url}/owner`, forge: "gitea", token_file, push: true } };
const { stack, open, run, start } = await useDashboard({ remotes });

const checks = "! grep -rq bad . --include='*.txt'";
const handleOn = (page) => page.url().split("/").at(-1);
const agentBranches = (repo) => git(repo, "for-each-ref", "--format=%(refname:short)", "refs/heads/agent");

test("a task is started, and a refusal names its cause and keeps what was typed", async () => {
  const repo = stack.repo();
  const { page, card, act } = await open();
  const fields = { "What should the agent do?": "echo $MODEL > a.txt", Label: markup("label"), Agent: "shell" };
  const dialog = await act(page, "Start a task", { ...fields, Repository: "/etc", Model: "big", Checks: checks });
  await shows(dialog.getByRole("alert"), "/etc");
  await dialog.getByLabel("Repository").fill(repo);
  await dialog.getByRole("button", { name: "Start" }).dblclick();
  await shows(page.getByRole("heading", { level: 1 }), markup("label"));
  await shows(card("Summary"), "checks passed");
  expect([agentBranches(repo), git(repo, "show", `agent/${handleOn(page)}:a.txt`)]).toEqual([
    `agent/${handleOn(page)}`,
    "big",
  ]);
});

test("by keyboard alone, a change is asked for with comments on lines of the diff", async () => {
  const repo = stack.repo({ "a.txt": "one\ntwo\n" });
  const { handle, branch } = await run(repo, "Commented", `printf 'one\\n%s\\n' '${markup("line")}' > a.txt`);
  const { page, card } = await open(`task/${handle}`);
  const { keyboard } = page;
  await tabTo(page, card("Diff").getByRole("button", { name: "Comment on line 1" }));
  for (const comment of ["Keep this.", "Drop this."]) {
    await keyboard.press("ArrowDown");
    await keyboard.press("Enter");
    await page.locator("textarea:focus").waitFor();
    await keyboard.type(comment);
    await keyboard.press("Escape");
  }
  await tabTo(page, card("Diff").getByRole("button", { name: "Ask for a change (2 comments)" }));
  await keyboard.press("Enter");
  await tabTo(page, page.getByLabel("What should change?"));
  await keyboard.type("echo asked > b.txt; exit");
  await tabTo(page, page.getByRole("button", { name: "Send" }));
  await keyboard.press("Enter");

  expect(await card("Follow-up 1").locator(".prompt").innerText()).toBe(
    [
      "echo asked > b.txt; exit",
      "Address these comments on your changes.",
      'In "a.txt", removed line 2:\n> two\nKeep this.',
      `In "a.txt", line 2:\n> ${markup("line")}\nDrop this.`,
    ].join("\n\n"),
  );
  await row(card("Diff"), "+asked").waitFor();
  expect([git(repo, "show", `${branch}:b.txt`), await page.locator("textarea").count()]).toEqual(["asked", 0]);
});

test("a running task is redirected, and goes on from its files", async () => {
  const repo = stack.repo();
  const { handle } = await start(repo, "Astray", `echo kept > a.txt; echo began; ${HOLD}`);
  const { page, card, act } = await open(`task/${handle}`);
  await shows(page.locator(".transcript"), "began");
  await act(page, "Redirect", { "What should change?": "echo $MODEL >> a.txt", Model: "big" });
  await shows(card("Follow-up 1"), "completed");
  await row(card("Diff"), "+big").waitFor();
  expect(git(repo, "show", `agent/${handle}:a.txt`)).toBe("kept\nbig");
});

test("typed text outlasts Escape, and the end of the task", async () => {
  const gate = join(stack.dir, "typed");
  const { handle } = await start(
    stack.repo(),
    "Ends meanwhile",
    `until [ -e ${gate} ]; do sleep 0.1; done; echo 1 > a`,
  );
  const { page, card } = await open(`task/${handle}`);
  await page.getByRole("button", { name: "Redirect" }).click();
  await page.getByLabel("What should change?").fill("echo kept > b");
  await page.keyboard.press("Escape");
  await page.getByRole("button", { name: "Redirect" }).click();
  fs.writeFileSync(gate, "");
  await shows(card("Summary"), "not checked");
  await page.getByRole("button", { name: "Send" }).click();
  await row(card("Diff"), "+kept").waitFor();
});

test("a failed task is retried on another model, with its checks and without its work", async () => {
  const repo = stack.repo();
  const failed = await run(repo, "Too hard", "[ $MODEL = big ] && echo good >> a.txt || echo bad >> a.txt", { checks });
  const { page, card, act } = await open(`task/${failed.handle}`);
  await act(page, "Retry", { Model: "big" });
  await shows(card("Summary"), "checks passed");
  const files = [failed.handle, handleOn(page)].map((handle) => git(repo, "show", `agent/${handle}:a.txt`));
  expect(files).toEqual(["bad", "good"]);
});

test("the chosen branches are integrated, and what was merged is cleaned up", async () => {
  const repo = stack.repo();
  const tasks = [];
  for (const name of ["a", "b", "c"]) tasks.push(await run(repo, `Adds ${name}`, `echo 1 > ${name}.txt`, { checks }));
  const { page, card, go, act, listed } = await open();
  const own = card(basename(repo));
  for (const name of ["a", "c"]) await page.getByLabel(`Choose Adds ${name}`).check();
  await act(own, "Integrate the 2 chosen");
  await shows(card("Integrated branch"), "checks passed");
  const [, branch] = /merge --no-ff (\S+)/.exec(await card("Integrated branch").innerText());
  expect(git(repo, "ls-tree", "--name-only", branch)).toBe("README.md\na.txt\nc.txt");

  await go("");
  await eventually(() => own.getByRole("list", { name: "Ready" }).getByRole("link").allInnerTexts()).toEqual([
    "Integration of 2 branches",
    "Adds b",
  ]);
  await shows(own, "In an integrated branch (2)");
  git(repo, "merge", "-q", branch);
  await page.reload();
  await own.getByText("Merged (3)").click();
  for (const title of ["Adds a", "Integration of 2"]) {
    await act(listed("Merged", title), "Clean up");
    await page.getByRole("dialog").waitFor({ state: "detached" });
  }
  expect(agentBranches(repo).split("\n")).toEqual([tasks[1].branch, tasks[2].branch].sort());

  const dialog = await act(listed("Ready", "Adds b"), "Clean up");
  await shows(dialog.getByRole("alert"), /not merged|unmerged/);
  expect(agentBranches(repo)).toContain(tasks[1].branch);
  await dialog.getByLabel("Discard work that is not merged").check();
  await dialog.getByRole("button", { name: "Clean up" }).click();
  await listed("Ready", "Adds b").waitFor({ state: "detached" });
  expect(agentBranches(repo)).toBe(tasks[2].branch);
});

test("a pull request is opened on a real Gitea, for a task and for an integration", async () => {
  const name = await owner.createRepository("app");
  const repo_url = `${gitea.url}/${name}`;
  const tasks = [];
  for (const file of ["a", "b", "c"])
    tasks.push(await run(undefined, `Sends ${file}`, `echo 1 > ${file}.txt`, { checks, repo_url }));
  const { page, card, act, listed } = await open();
  await act(listed("Ready", "Sends a"), "Open a pull request");
  const link = await listed("Ready", "Sends a").getByRole("link", { name: "Pull request 1" }).getAttribute("href");
  expect(await owner.pullRequests(name)).toMatchObject([{ html_url: link, head: { sha: tasks[0].commit } }]);

  const retried = await stack.call("retry_task", { handle: tasks[0].handle });
  expect(await stack.call("dispatch_wait", { handle: retried.handle })).not.toHaveProperty("publish");

  for (const file of ["b", "c"]) await page.getByLabel(`Choose Sends ${file}`).check();
  await act(page, "Integrate the 2 chosen", { Checks: "test ! -e given" });
  await act(card("Integrated branch"), "Open a pull request");
  await card("Integrated branch").getByRole("link", { name: "Pull request 2" }).waitFor();
  await page.getByRole("button", { name: "Open a pull request" }).waitFor({ state: "detached" });
  const { batch } = await stack.call("dispatch_inspect", { batch_id: handleOn(page) });
  expect(batch.integration.checks).toMatchObject({ passed: true, command: "test ! -e given" });
  await page.getByRole("link", { name: "Review" }).click();
  await listed("Ready", "Integration of 2").getByRole("link", { name: "Pull request 2" }).waitFor();
  const files = await owner.api("GET", `repos/${name}/pulls/2/files`);
  expect(files.map(({ filename }) => filename)).toEqual(["b.txt", "c.txt"]);
});

const nodesOn = (page) =>
  page.locator(".node a").evaluateAll((all) => all.map(({ children: [a, b] }) => `${a.textContent}: ${b.textContent}`));

test("a plan's graph follows its tasks, and ends in its integrated branch", async () => {
  const [repo, gate] = [stack.repo(), join(stack.dir, "gate")];
  const tasks = [
    { label: "first", task: `until [ -e ${gate} ]; do sleep 0.1; done; echo 1 > a.txt` },
    { label: "second", task: "echo 1 > b.txt", needs: ["first"] },
    { label: markup("node"), task: "echo bad > c.txt", needs: ["first"] },
  ];
  const request = { repo_path: repo, agent: "shell", model: "small", checks, tasks, integrate: true, wait: "0" };
  const { batch_id } = await stack.call("delegate_batch", request);
  const { page, card } = await open("plans");
  await row(page, batch_id).getByRole("link").click();
  await eventually(() => nodesOn(page)).toEqual([
    ...["first: working", "second: queued", `${markup("node")}: queued`],
    "Integration: waiting",
  ]);
  const tops = await page.locator(".node").evaluateAll((nodes) => nodes.map(({ offsetTop }) => offsetTop));
  expect([tops[0] < tops[1], tops[1] === tops[2], tops[2] < tops[3]]).toEqual([true, true, true]);
  expect((await page.locator(".graph path").first().getAttribute("d")).match(/M/g)).toHaveLength(4);

  fs.writeFileSync(gate, "");
  const { integration } = await stack.call("delegate_batch", { ...request, wait: "2m" });
  await eventually(() => nodesOn(page)).toEqual([
    ...["first: completed", "second: completed", `${markup("node")}: checks failed`],
    `${integration.branch}: 2 included, 1 left out`,
  ]);
  await shows(card("Integrated branch"), `merge --no-ff ${integration.branch}`);
  await row(card("Integrated branch"), markup("node")).waitFor();
});

test("a plan is cancelled, and what had passed is integrated", async () => {
  const repo = stack.repo();
  const tasks = [
    { label: "quick", task: "echo 1 > a.txt" },
    { label: "slow", task: HOLD },
  ];
  const request = { repo_path: repo, agent: "shell", model: "small", checks, tasks, wait: "0" };
  const { batch_id } = await stack.call("delegate_batch", request);
  const { page, card, act } = await open(`plan/${batch_id}`);
  await eventually(() => nodesOn(page)).toEqual(["quick: completed", "slow: working"]);
  await act(page, "Cancel plan");
  await eventually(() => nodesOn(page)).toEqual(["quick: completed", "slow: cancelled"]);
  await act(page, "Integrate what passed");
  await shows(card("Integrated branch"), "Included (1)");
});

test("a plan's cost is that of the command line, with the tasks that were retried", async () => {
  const request = {
    repo_path: stack.repo(),
    agent: "shell",
    model: "small",
    tasks: [{ task: `${ASK_MODEL}; exit 3` }],
  };
  await stack.call("delegate_batch", request);
  const { batch_id } = await stack.call("delegate_batch", { ...request, retry_failed: true });
  const { card } = await open(`plan/${batch_id}`);
  await shows(card("Summary"), "$0.24");
  expect((await stack.cli(["explain", batch_id])).stdout).toContain("$0.24");
});

test("an evaluation is cancelled", async () => {
  const tasks = [{ task: HOLD, base: "HEAD", checks: "false" }];
  const request = { repo_path: stack.repo(), agent: ["shell"], model: ["small"], tasks, wait: "0" };
  const { evaluation_id } = await stack.call("run_evaluation", request);
  const { page, card, act } = await open(`evaluation/${evaluation_id}`);
  await act(page, "Cancel evaluation");
  await shows(card("Summary").getByRole("status"), "cancelled");
  expect(await stack.call("dispatch_inspect", { batch_id: evaluation_id })).toMatchObject({ state: "cancelled" });
});
