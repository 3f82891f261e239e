import * as fs from "node:fs";
import { dirname } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { renderExplanation } from "../../../src/cli/render/explanation.js";
import { dataDirLayout, MAX_PATCH_BYTES } from "../../../src/config/data-dir-layout.js";
import { explainTask } from "../../../src/server/results/explanation.js";
import { buildTimeline } from "../../../src/server/results/timeline.js";
import { Store } from "../../../src/server/store/store.js";
import { TaskEvents } from "../../../src/server/task-events.js";
import { readTaskPatch } from "../../../src/server/tasks/read-task-output.js";
import { HANDLE, INVOCATION, startApiDouble, testFolder } from "../../support/api-double.js";
import { usageOf } from "../../support/log-lines.js";
import { runCli } from "../../support/spawn-cli.js";

const [BASE, COMMIT] = ["a".repeat(40), "b".repeat(40)];
const job = { type: "agent", agent: "shell", model: "smoke" };
const INVOKED = {
  id: INVOCATION,
  handle: HANDLE,
  user: "ann",
  job,
  state: "completed",
  repository: { work_tree: "/srv/app" },
  base: BASE,
  warnings: [],
  createdAt: 2000,
  calledAt: 1000,
  chosenAt: 9000,
  completedAt: 10_000,
  delivered: { branch: `agent/${HANDLE}`, commit: COMMIT },
};
const RUN = {
  id: "a9a27c708cf8",
  invocation: INVOCATION,
  job,
  phase: "done",
  judged: true,
  enteredAt: { queued: 2000, backend: 3000, prepare: 3000, work: 4000, collect: 8000, done: 9000 },
  end: { started_at: 4500, finished_at: 7000 },
  collected: { commit: COMMIT, changes: { files: 1, insertions: 1, deletions: 0 }, flags: [] },
  usage: usageOf(100),
};

function write(path, content) {
  fs.mkdirSync(dirname(path), { recursive: true });
  fs.writeFileSync(path, content);
}

function sourcesWith({ closedAt = undefined } = {}) {
  const store = new Store(":memory:");
  onTestFinished(() => store.close());
  store.conversations.put(HANDLE, { handle: HANDLE, user: "ann", latestInvocation: INVOCATION, closedAt });
  store.invocations.put(INVOCATION, INVOKED);
  store.runs.put(RUN.id, RUN);
  const events = new TaskEvents();
  return { store, events, layout: dataDirLayout(testFolder()), config: { limits: { output_page: 1 << 20 } } };
}

test.each([
  ["agrees with ours", 0],
  ["is an hour ahead", 3_600_000],
  ["is behind", -4000],
])("the timeline covers the whole task without a gap when the engine's clock %s", (_how, skewMs) => {
  const end = { started_at: 4500 + skewMs, finished_at: 7000 + skewMs };
  const spans = buildTimeline(INVOKED, [{ ...RUN, end }], 99_000).flatMap(({ phases }) => phases);
  const starts = spans.map(({ started_at }) => Date.parse(started_at));
  const ends = spans.map(({ seconds }, at) => starts[at] + seconds * 1000);
  expect([...starts, INVOKED.completedAt]).toEqual([INVOKED.calledAt, ...ends]);
  expect(spans.find(({ phase }) => phase === "work").seconds).toBe(2.5);
});

test("an admin is told whose task it is", async () => {
  expect((await explainTask(sourcesWith(), INVOKED, "ann")).user).toBeUndefined();
  expect(renderExplanation(await explainTask(sourcesWith(), INVOKED, "admin"))).toMatch(/^ {2}user +ann$/m);
});

test("a task that was cleaned up is not to be merged or continued", async () => {
  expect((await explainTask(sourcesWith(), INVOKED, "ann")).next).toContain("merge the branch");
  const { cause, next, next_command } = await explainTask(sourcesWith({ closedAt: 11_000 }), INVOKED, "ann");
  expect([cause, next, next_command]).toEqual([
    expect.stringContaining("changed 1 file"),
    expect.stringContaining("cleaned up"),
    undefined,
  ]);
});

test("as in stats, only what was read from the cache counts as cached", async () => {
  const explanation = await explainTask(sourcesWith(), INVOKED, "ann");
  const request = { ts: explanation.started_at, model: "smoke", outcome: "ok", ...usageOf(100), cache_read_tokens: 7 };
  const text = renderExplanation({ ...explanation, requests: [request] });
  expect(text).toContain("500 tokens (200 in, 200 cached, 100 out)");
  expect(text).toMatch(/smoke +ok +200 +7 +100$/m);
});

test("diff prints a patch just below the limit whole, and none of one that was cut", async () => {
  const sources = sourcesWith();
  const { env } = await startApiDouble({ read_patch: (request) => readTaskPatch(sources, { user: "ann" }, request) });
  const diffOf = (bytes) => {
    write(sources.layout.runFile(RUN.id, "diff"), Buffer.alloc(bytes, "+line\n"));
    return runCli(["diff", HANDLE], { env });
  };
  const { code, stdout } = await diffOf(MAX_PATCH_BYTES - 1);
  expect([code, Buffer.from(stdout).equals(Buffer.alloc(MAX_PATCH_BYTES - 1, "+line\n"))]).toEqual([0, true]);
  const stderr = expect.stringContaining(`git diff --binary ${BASE} ${COMMIT}`);
  expect(await diffOf(MAX_PATCH_BYTES)).toEqual({ code: 69, stdout: "", stderr });
});
