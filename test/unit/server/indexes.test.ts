import { join } from "node:path";
import Database from "libsql";
import { expect, test, vi } from "vitest";
import { Store } from "../../../src/server/store/store.js";
import { listDelegations } from "../../../src/server/tasks/list-tasks.js";
import { testFolder } from "../../support/api-double.js";

/** How SQLite would answer each query that `use` makes. */
async function plansOf(use) {
  const path = join(testFolder(), "state.db");
  const store = new Store(path);
  const prepare = vi.spyOn(Database.prototype, "prepare");
  await use(store);
  const queries = prepare.mock.calls.map(([sql]) => sql);
  prepare.mockRestore();
  const database = new Database(path);
  const steps = (sql) => database.prepare(`EXPLAIN QUERY PLAN ${sql}`).all([]);
  return queries.map((sql) =>
    steps(sql)
      .map(({ detail }) => detail)
      .join("; "),
  );
}

const FILTERS = [{}, { state: "failed" }, { repo_path: "/r" }, { state: "failed", repo_path: "/r" }];

test.each([false, true].flatMap((admin) => FILTERS.map((request) => [request, admin])))(
  "a list of %j (everyone's: %s) comes from an index that has each filter and the order",
  async (request, admin) => {
    const config = { users: {}, limits: { result_chars: 45_000 } };
    const launcher = async () => ({ repository: { common_dir: "/r/.git" } });
    const plans = await plansOf((store) =>
      listDelegations({ store, config }, { store, launcher }, { admin, user: "ann" }, request),
    );
    const columns = [!admin && "user", request.repo_path && "common_dir", request.state && "state"].filter(Boolean);
    expect(plans.at(-1).match(/\w+(?==\?)/g) ?? []).toEqual(columns);
    for (const plan of plans) expect(plan).toMatch(/^\w+ invocations USING INDEX [^;]+$/);
    if (request.repo_path) expect(plans[0]).toContain("(work_tree=?");
  },
);

test("start-up, inspect and the periodic clean-ups read no whole table", async () => {
  const plans = await plansOf((store) => {
    store.unfinishedInvocations();
    store.runsOf("id");
    store.invocationsOf("handle");
    for (const table of [store.conversations, store.invocations, store.runs]) table.find("key");
  });
  expect(plans).toEqual([
    "SCAN invocations USING INDEX invocations_unfinished",
    ...Array(5).fill(expect.stringMatching(/^SEARCH \w+ USING INDEX [^;]+$/)),
  ]);
});

test("the review finds the latest tasks in an index that has their order", async () => {
  const plans = await plansOf((store) => {
    for (const scope of [{}, { user: "ann" }, { user: "ann", common_dir: "/r/.git" }])
      for (const which of ["ended", "running"]) store.latestTaskHandles(scope, which, 10);
  });
  expect(plans).toEqual(Array(6).fill(expect.stringMatching(/^\w+ invocations USING INDEX [^;]+$/)));
});
