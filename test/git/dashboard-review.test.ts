// What the review and a task's page say of the work. The shell agent runs each prompt as a script.
import { basename } from "node:path";
import { afterAll, expect, test } from "vitest";
import { cells, row, shows } from "../support/browser.js";
import { ASK_MODEL, eventually, HOLD, markup, useDashboard } from "../support/dashboard-on-git.js";
import { FIRST_FILES, FIXED_ADD, testOf } from "../support/history-repo.js";
import { upstreamModel } from "../support/memory-stack.js";
import { commitFiles, git } from "../support/repos.js";
import { startUpstream } from "../support/upstream.js";

const upstream = await startUpstream({ turns: [{ text: "Now let me edit the file:" }] });
afterAll(() => upstream.close());
const { stack, open, json, run, start } = await useDashboard({
  models: { slips: upstreamModel(upstream, { mend: true }) },
});
const checks = "grep -q good state";

test("a page gives the branch's verdict as it is now, whichever prompt it was opened by", async () => {
  const repo = stack.repo();
  const first = await run(repo, "Changes its mind", "echo good > state", { checks });
  const { page, card, go, listed } = await open(`task/${first.invocation_id}`);
  const status = () => card("Summary").getByRole("status").innerText();
  await eventually(status).toMatch(/^Ready\s+checks passed$/);
  await shows(card("Summary"), `merge --no-ff ${first.branch}`);

  const broken = await stack.followUp(first, "echo bad > state");
  await eventually(status).toMatch(/^Failed\s+checks failed$/);
  await shows(card("The task"), "At the time");
  expect(await page.locator("main").innerText()).not.toContain("merge --no-ff");
  await go("");
  await listed("Failed", "Changes its mind").waitFor();

  await stack.followUp(first, "echo good again > state");
  await listed("Ready", "Changes its mind").waitFor();
  await go(`task/${broken.invocation_id}`);
  await eventually(status).toMatch(/^Ready\s+checks passed$/);

  git(repo, "switch", "-q", first.branch);
  commitFiles(repo, { state: "bad, and by a person\n" });
  git(repo, "switch", "-q", "-");
  await page.reload();
  await eventually(status).toMatch(/^Needs a look\s+not checked$/);
  await shows(card("Diff"), "The branch has moved since.");
  expect(await page.locator("main").innerText()).not.toContain("merge --no-ff");
});

test("tasks that change the same line conflict, until one is merged and the other conflicts with HEAD", async () => {
  const repo = stack.repo({ state: "good\n", colour: "red\n" });
  const blue = await run(repo, `Blue ${markup("blue")}`, "echo blue > colour", { checks });
  const green = await run(repo, "Green", "echo green > colour", { checks });
  await run(repo, "Apart", "echo 1 > other", { checks });
  await run(repo, "Unchecked", "echo 1 > another");
  await run(repo, "Asks", "echo 42", { read_only: true });
  const { page, card, go, listed } = await open();
  await shows(listed("Needs a look", /^Blue/), 'It conflicts with "Green".');
  await shows(listed("Needs a look", /^Green/), `It conflicts with "Blue ${markup("blue")}".`);
  await shows(listed("Needs a look", "Unchecked"), "No check has run on its commit.");
  await shows(listed("Needs a look", "Asks"), "It has an answer to read.");
  expect(await card(basename(repo)).getByRole("list", { name: "Ready" }).getByRole("link").allInnerTexts()).toEqual([
    "Apart",
  ]);
  await go(`task/${green.handle}`);
  await card("Summary").getByRole("link", { name: blue.handle }).waitFor();

  git(repo, "merge", "-q", blue.branch);
  await go("");
  await shows(listed("Needs a look", /^Green/), "It conflicts with HEAD.");
  await card(basename(repo)).getByText("Merged (1)").click();
  await listed("Merged", /^Blue/).waitFor();
  const { branches } = await json("list", "--repo", repo);
  expect(branches.filter(({ conflicts }) => conflicts).map(({ branch }) => branch)).toEqual([green.branch]);
  await go(`task/${green.handle}`);
  await shows(card("Summary"), "It conflicts with HEAD.");
  expect(await page.locator("main").innerText()).not.toContain("merge --no-ff");
});

test("a task's page has its prompt, and each round's diff, check output and tests", async () => {
  const repo = stack.repo({ ...FIRST_FILES, "test/add.test.js": testOf(markup("test"), "equal(calc.add(2, 3), 5)") });
  const prompt = `# ${markup("prompt")}
${ASK_MODEL}
if [ $MODEL = small ]; then echo 'exports.add = () => 5' > calc.js; else echo '${FIXED_ADD.trim()}' > calc.js; fi
echo "said on $MODEL"; exit`;
  const { handle, usage } = await run(repo, "Repaired", prompt, { repair: 1, escalate: ["big"] });
  const { page, card } = await open(`task/${handle}`);
  await shows(card("The task").locator(".prompt"), markup("prompt"));
  const rounds = page.locator("details.round");
  await eventually(() => rounds.locator("> summary").allInnerTexts()).toEqual([
    "Round 1 shell on small checks failed",
    "Round 2 (repair) shell on small checks failed",
    "Round 3 (escalation) shell on big checks passed chosen",
  ]);
  await shows(rounds.last().locator(".transcript"), "said on big");
  await rounds.first().locator("> summary").click();
  await shows(rounds.first().locator(".transcript"), "said on small");
  await eventually(() => rounds.first().locator(".tests li").allInnerTexts()).toEqual([
    expect.stringMatching(/^broken .*adds zero$/),
    expect.stringMatching(/^fixed .*<img src=x id=test/),
  ]);
  await shows(rounds.first().locator(".checks pre"), "5 == 1");
  await shows(rounds.last().locator(".checks pre"), "fail 0");
  for (const round of [rounds.first(), rounds.last()]) await round.getByText("changes after this round").click();
  await row(rounds.first(), "+exports.add = () => 5").waitFor();
  await row(rounds.last(), "+exports.add = (a, b) => a + b").waitFor();
  expect(usage.cost_usd).toBe(0.91);
  await shows(card("Summary"), "$0.91");
});

test("a round says what the gateway mended", async () => {
  const withTools = ASK_MODEL.replace(
    "max_tokens",
    'tools: [{ name: "run", input_schema: { type: "object" } }], max_tokens',
  );
  const { handle, mends } = await run(stack.repo(), "Stops early", withTools, { model: "slips" });
  const { page } = await open(`task/${handle}`);
  await shows(page.locator("details.round"), `Mended: ${mends.go_on} early stop`);
});

test("of several attempts, the page says which was chosen", async () => {
  const attempts = [{ model: "small" }, { model: "big" }];
  const script = "[ $MODEL = big ] && echo good > state || echo bad > state";
  const { handle } = await run(stack.repo(), "Two attempts", script, { checks, attempts, model: undefined });
  const { page, card } = await open(`task/${handle}`);
  await eventually(() => page.locator("details.round > summary").allInnerTexts()).toEqual([
    "Attempt 1, round 1 shell on small checks failed",
    "Attempt 2, round 1 shell on big checks passed chosen",
  ]);
  await row(card("Diff"), "+good").waitFor();
});

test.each([
  ["2 MiB", 20_000],
  ["more than is kept", 200_000],
])("with a file of %s, a diff lists every file with git's own counts", async (_, lines) => {
  const repo = stack.repo({ "z.txt": "one\ntwo\n" });
  const script = `echo first > a.txt; seq -f %0100.0f ${lines} > large.txt; echo three > z.txt`;
  const { handle, branch } = await run(repo, "Large", script);
  const { card } = await open(`task/${handle}`);
  const counts = git(repo, "diff", "--numstat", `HEAD...${branch}`)
    .split("\n")
    .map((line) => line.split("\t"))
    .map(([added, deleted, path]) => `${path} +${Number(added).toLocaleString("en")} −${deleted}`);
  const summaries = async () =>
    (await card("Diff").locator("summary").allInnerTexts()).map((text) => text.split(/\s+/).slice(0, 3).join(" "));
  await eventually(summaries).toEqual(counts);
  await shows(card("Diff"), lines > 100_000 ? "The patch was too large to keep these lines." : "+three");
  await card("Diff").getByText("large.txt").click();
  await shows(card("Diff"), "The rest of this file is left out.");
});

test("changes of mode and of line ends are visible, and a flag stands beside its line", async () => {
  const repo = stack.repo({ "run.sh": "true\n", "dos.txt": "one\ntwo\n", "code.js": "1\n" });
  const script = "chmod +x run.sh; printf 'one\\r\\ntwo\\r\\n' > dos.txt; printf '2\\n\u202e3\\n' >> code.js";
  const { handle } = await run(repo, "Quiet changes", script);
  const { card } = await open(`task/${handle}`);
  const file = (name) => card("Diff").locator("details").filter({ hasText: name });
  await shows(file("run.sh"), "plain file → executable");
  await shows(file("dos.txt"), "line ends differ");
  await eventually(() => file("dos.txt").locator("td:last-child").allInnerTexts()).toEqual([
    "@@ -1,2 +1,2 @@",
    ...["-one", "-two", "+oneCRLF", "+twoCRLF"],
  ]);
  await eventually(() => row(file("code.js"), "direction characters").allInnerTexts()).toEqual([
    expect.stringContaining("+‹U+202E›3"),
  ]);
});

test("a branch that was cleaned up is not offered, and a task past its retention still has a page", async () => {
  const repo = stack.repo();
  const { handle, branch } = await run(repo, "Short-lived", `${ASK_MODEL}; echo good > state`, { checks });
  const { page, card, go } = await open(`history?repo=${repo}`);
  const line = row(page, "Short-lived");
  await eventually(async () => (await cells(line)).slice(1, 3).join(" ").replace(/\s+/g, " ")).toBe(
    `completed checks passed ${branch} 1 file +1 −0`,
  );
  await stack.call("cleanup_delegation", { handle, force: true });
  await shows(line, "Cleaned up");
  expect(await line.innerText()).not.toContain(branch);
  await line.getByRole("link").click();
  await shows(card("Summary").getByRole("status"), "Cleaned up");
  expect(await card("Summary").innerText()).not.toContain(branch);
  expect(await page.getByRole("button", { name: /Ask for a change|Clean up/ }).count()).toBe(0);

  await stack.call("gc", { older_than: "0" });
  await go(`history?repo=${repo}`);
  await line.getByRole("link").click();
  await shows(page, "This task is past its retention");
  await shows(card("The task"), "$0.12");
});

test("the time that a task took leaves out its wait, and the cancel dialog promises only what there is", async () => {
  const repo = stack.repo();
  const tasks = [
    { label: "Holds", task: `echo 1 > partial; ${HOLD}` },
    { label: "Waits", task: "true", needs: ["Holds"] },
  ];
  await stack.call("delegate_batch", { repo_path: repo, agent: "shell", model: "small", tasks, wait: "0" });
  await start(repo, "Only reads", HOLD, { read_only: true });
  const { page, card, go, act } = await open("live");
  const promises = {
    Waits: "Its agent has not begun, so there is no work to keep.",
    "Only reads": "This kind of task gets no branch.",
    Holds: "They may be unfinished, and are not checked again.",
  };
  for (const [label, promise] of Object.entries(promises)) {
    await go("live");
    await card("Tasks").getByRole("link", { name: label }).click();
    await page.getByRole("button", { name: "Cancel task" }).click();
    await shows(page.getByRole("dialog"), promise);
    for (let round = 0; round < 10; round++) for (const key of ["Escape", "Enter"]) await page.keyboard.press(key);
    await shows(page.getByRole("dialog"), promise);
    await page.keyboard.press("Escape");
    await act(page, "Cancel task");
    await shows(card("Summary"), "It was cancelled.");
  }
  await go(`history?repo=${repo}`);
  await row(page, "Waits").waitFor();
  const { timings } = (await stack.call("read_log", { repo })).lines.find(({ label }) => label === "Waits");
  expect(timings.wait_seconds).toBeGreaterThan(0.1);
  expect((await cells(row(page, "Waits"))).at(-2)).toBe(`${(timings.wall_seconds - timings.wait_seconds).toFixed(1)}s`);
});

test("a long queue does not hide what is ready", async () => {
  const repo_path = stack.repo();
  await run(repo_path, "Done before", "echo good > state", { checks });
  const tasks = [
    { label: "a", task: HOLD },
    ...Array.from({ length: 110 }, (_, n) => ({ task: `: ${n}`, needs: ["a"] })),
  ];
  const { batch_id } = await stack.call("delegate_batch", {
    repo_path,
    agent: "shell",
    model: "small",
    tasks,
    wait: "0",
  });
  const { page, listed } = await open();
  await listed("Ready", "Done before").waitFor();
  await shows(page, "At work (100)");
  await page.getByRole("button", { name: "Show older tasks" }).click();
  await shows(page, "At work (111)");
  await stack.call("dispatch_cancel", { batch_id });
});
