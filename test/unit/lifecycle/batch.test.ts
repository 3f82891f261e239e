import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { readBatchFile } from "../../../dist/cli/batch-file.js";
import { createClient } from "../../../dist/client/index.js";
import { startMemoryStack } from "../../support/memory-stack.js";

const stack = await startMemoryStack();
afterAll(() => stack.close());
const client = createClient({ url: `unix:${stack.socket}`, env: {} });

const tasksIn = async (repo_path) => (await client.listDelegations({ repo_path })).delegations;
const column = ({ tasks }, key) => tasks.map((row) => row[key]);

test("a repeat starts only what is missing, unless it retries failures or has a new key", async () => {
  const shared = { agent: "shell", repo_path: stack.repo() };
  const [good, bad] = [({ write }) => write("a", "a\n"), () => 3].map((program) => ({ task: stack.agent(program) }));
  const [one, two] = (await client.delegateBatch({ ...shared, tasks: [good, bad] })).tasks;

  await client.cleanupDelegation({ repo_path: shared.repo_path, branch: one.branch, force: true });
  const second = await client.delegateBatch({ ...shared, tasks: [bad, good, bad] });
  expect(second.tasks).toMatchObject([
    { handle: two.handle, started_now: false },
    { handle: one.handle, started_now: false, cleaned_up: true },
    { started_now: true, newly_ended: true },
  ]);
  expect(second.tasks[1].branch).toBeUndefined();

  const fewer = { ...shared, tasks: [bad, good] };
  const retried = await client.delegateBatch({ ...fewer, retry_failed: true });
  expect(column(retried, "started_now")).toEqual([true, false]);
  expect(column(await client.delegateBatch(fewer), "handle")).toEqual(column(retried, "handle"));
  const afresh = await client.delegateBatch({ ...shared, tasks: [bad], idempotency_key: "again" });
  expect(afresh.totals.started_now).toBe(1);
  expect(await tasksIn(shared.repo_path)).toHaveLength(5);
});

const GOOD = "tasks:\n  - task: 'true'\n    idempotency_key: k\n  - label: 'b \") is refused: '\n    task: 'true'\n";

test.each([
  ["model", `${GOOD}    model: nope\n`, /^file:8: tasks\.1\.model is refused: .*nope/],
  ["escalate", `model: smoke\nescalate: [nope]\n${GOOD}`, /^file:4: escalate is refused: .*nope/],
  ["agent", `${GOOD}    agent: nobody\n`, /^file:8: tasks\.1\.agent is refused: .*nobody/],
  ["repair", `${GOOD}    repair: 2\n`, /^file:8: tasks\.1\.repair is refused: repair needs checks/],
  ["idempotency_key", `${GOOD}    idempotency_key: k\n`, /^file:8: tasks\.1\.idempotency_key is refused: /],
])("a batch file's wrong %s is refused with its line, and nothing starts", async (_, text, message) => {
  const [repo, path] = [stack.repo(), join(stack.dir, "wrong.yaml")];
  writeFileSync(path, `agent: shell\nrepo_path: ${repo}\n${text}`);
  const { request, locate } = await readBatchFile(path, {});
  const error = await client.delegateBatch(request).catch(locate);
  expect(error.message.replace(path, "file")).toMatch(message);
  expect(await tasksIn(repo)).toEqual([]);
});
