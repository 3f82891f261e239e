import { describe, expect, it } from "vitest";
import { MAX_BASE_FIX_CANDIDATES, runMergeQueue } from "../../../src/server/plans/integration/merge-queue.js";
import { seededRandom } from "../../histories/random.js";

const range = (length) => Array.from({ length }, (_, index) => index);
const entry = (id, more = {}) => ({ id: `${id}`, needs: [], checks: ["test"], fixesBase: false, ...more });
const has = (work, ...ids) => ids.every((id) => work.includes(`${id}`));

/**
 * Runs the queue on a model in which a commit is the list of the work in it, and repaired work is named `ID*`.
 * `flakyAt` is the number of the one check that fails whatever the commit.
 */
async function play(entries, { fails = () => false, conflicts = () => false, repairs = [], flakyAt, notRunAt } = {}) {
  const version = new Map(entries.map(({ id }) => [id, id]));
  const workOf = (commit) => commit.split(" ").slice(1);
  const [checks, repaired] = [[], []];
  const outcome = await runMergeQueue("base", entries, {
    async merge(list) {
      let commit = "base";
      const missing = new Set();
      return list.map(({ id, needs }) => {
        const isSkipped = needs.some((need) => missing.has(need));
        if (id.startsWith("empty") && !isSkipped) return { status: "empty" };
        if (isSkipped || conflicts(version.get(id), workOf(commit))) {
          missing.add(id);
          return isSkipped ? { status: "skipped" } : { status: "conflict", files: 1 };
        }
        commit += ` ${version.get(id)}`;
        return { status: "applied", commit };
      });
    },
    async check(commit, check, attempt) {
      const number = checks.length;
      const failed = number === flakyAt || fails(workOf(commit), check);
      const result = number === notRunAt ? "not_run" : failed ? "failed" : "passed";
      checks.push({ commit, check, attempt, result });
      return result;
    },
    async repair(id, onto, problem) {
      repaired.push({ id, onto, problem });
      if (!repairs.includes(id) || version.get(id) !== id) return false;
      version.set(id, `${id}*`);
      return true;
    },
  });
  const included = outcome.included.map(({ entry }) => entry.id);
  const reasons = Object.fromEntries([...outcome.leftOut].map(([id, { reason }]) => [id, reason]));
  const merged = checks.filter(({ commit }) => commit !== "base");
  return { outcome, included, reasons, checks, merged, repaired, tip: outcome.included.at(-1)?.commit };
}

describe("the merge queue with 32 tasks", () => {
  const tasks = range(32).map((id) => entry(id));

  it("takes one check when they are compatible", async () => {
    const { included, checks } = await play(tasks);
    expect(included).toEqual(tasks.map(({ id }) => id));
    expect(checks).toHaveLength(1);
  });

  it("takes at most 8 merged checks with one culprit at any position, whether or not it is repaired", async () => {
    for (const culprit of range(32)) {
      for (const repairs of [[], [`${culprit}`]]) {
        const { included, reasons, merged, tip } = await play(tasks, { fails: (work) => has(work, culprit), repairs });
        expect(reasons).toEqual(repairs.length > 0 ? {} : { [culprit]: "checks_failed" });
        expect(included).toHaveLength(31 + repairs.length);
        expect(merged.length).toBeLessThanOrEqual(8);
        expect(merged).toContainEqual(expect.objectContaining({ commit: tip, result: "passed" }));
      }
    }
  });

  it("evicts nobody when the only check fails once, and says that it is flaky", async () => {
    const { included, outcome, repaired } = await play(tasks, { flakyAt: 0 });
    expect(included).toHaveLength(32);
    expect(repaired).toEqual([]);
    expect(outcome.checks).toEqual([{ check: "test", isFlaky: true }]);
  });

  it("evicts only the culprit when a check fails once at any point of the search", async () => {
    for (const culprit of range(32)) {
      for (const flakyAt of range(10)) {
        const { reasons, repaired } = await play(tasks, { fails: (work) => has(work, culprit), flakyAt });
        expect(reasons).toEqual({ [culprit]: "checks_failed" });
        expect(repaired.map(({ id }) => id)).toEqual([`${culprit}`]);
      }
    }
  });

  it("gives the later of two tasks that fail together the work before it, and the merge that failed", async () => {
    const { reasons, repaired } = await play(tasks, { fails: (work) => has(work, 1, 3) });
    expect(reasons).toEqual({ 3: "checks_failed" });
    const problem = { reason: "checks_failed", check: "test", commit: "base 0 1 2 3" };
    expect(repaired).toEqual([{ id: "3", onto: "base 0 1 2", problem }]);
  });

  it("finds several culprits", async () => {
    const culprits = [0, 13, 14, 31];
    const { reasons, merged } = await play(tasks, { fails: (work) => culprits.some((id) => has(work, id)) });
    expect(Object.keys(reasons)).toEqual(culprits.map(String));
    expect(merged.length).toBeLessThanOrEqual(7 * culprits.length + 1);
  });

  it("blames no task for a base that fails, and does not try them all", async () => {
    const { included, reasons, repaired, checks } = await play(tasks, { fails: () => true });
    expect([included, repaired]).toEqual([[], []]);
    expect(Object.values(reasons)).toEqual(tasks.map(() => "base_failing"));
    expect(checks.length).toBeLessThanOrEqual(9 + 2 * MAX_BASE_FIX_CANDIDATES);
  });

  it("blames no task for a check that could not run", async () => {
    for (const notRunAt of range(7)) {
      const { included, reasons, repaired } = await play(tasks, { fails: (work) => has(work, 9), notRunAt });
      expect([included, repaired]).toEqual([[], []]);
      expect(Object.values(reasons)).toEqual(tasks.map(() => "checks_not_run"));
    }
  });
});

describe("the merge queue", () => {
  it("leaves out all that needs a culprit or a conflict, but not what needs a task with no changes", async () => {
    const needs = { b: ["a"], c: ["b"], f: ["e"], g: ["empty"] };
    const tasks = ["a", "b", "c", "d", "e", "f", "empty", "g"].map((id) => entry(id, { needs: needs[id] ?? [] }));
    const model = { fails: (work) => has(work, "a"), conflicts: (id, work) => id === "e" && has(work, "d") };
    const { included, reasons } = await play(tasks, model);
    expect(included).toEqual(["d", "g"]);
    const dependents = { b: "dependency_left_out", c: "dependency_left_out", f: "dependency_left_out" };
    expect(reasons).toEqual({ a: "checks_failed", e: "conflict", empty: "no_changes", ...dependents });
  });

  it("sends a conflict back only on work that passes, and not if the other side is left out", async () => {
    const tasks = ["a", "b", "c", "d"].map((id) => entry(id));
    const conflicts = (id, work) => id === "b" && has(work, "a");
    const repaired = await play(tasks, { conflicts, fails: (work) => has(work, "c"), repairs: ["b"] });
    expect(repaired.repaired.at(-1)).toMatchObject({ id: "b", onto: "base a d" });
    expect(repaired.tip).toBe("base a d b*");
    const spared = await play(tasks, { conflicts, fails: (work) => has(work, "a") });
    expect(spared.repaired.map(({ id }) => id)).toEqual(["a"]);
    expect(spared.included).toEqual(["b", "c", "d"]);
  });

  it("takes back a task, and what needs it, once the work that it clashed with is left out", async () => {
    const tasks = [entry("a"), entry("b"), entry("c", { needs: ["b"] }), entry("d", { checks: ["lint"] })];
    const fails = (work, check) => (check === "lint" ? has(work, "a") : has(work, "a", "b"));
    const { included, reasons } = await play(tasks, { fails });
    expect([included, reasons]).toEqual([["d", "b", "c"], { a: "checks_failed" }]);
  });

  it("asks for more failures of a check that has been seen to be flaky, also of those that it has left out", async () => {
    // How often the check fails on each commit before it passes.
    const failures = { "a b": 2, a: 0, "a c": 1, "a b c": 1, "a c b": 5 };
    const fails = (work) => failures[work.join(" ")]-- > 0;
    const { included, outcome } = await play([entry("a"), entry("b"), entry("c")], { fails });
    expect([included, outcome.checks]).toEqual([["a", "c", "b"], [{ check: "test", isFlaky: true }]]);
  });

  it("keeps the last merge that passed when a later check cannot run", async () => {
    const model = { conflicts: (id) => id === "b", repairs: ["b"], notRunAt: 1 };
    const { tip, reasons } = await play([entry("a"), entry("b")], model);
    expect([tip, reasons]).toEqual(["base a", { b: "checks_not_run" }]);
  });

  it("blames the task that breaks a check, also if the check is only that of later tasks", async () => {
    const tasks = [entry("a", { checks: [] }), entry("b", { checks: ["lint"] }), entry("c"), entry("d")];
    const { reasons } = await play(tasks, { fails: (work, check) => check === "test" && has(work, "a") });
    expect(reasons).toEqual({ a: "checks_failed" });
  });

  it("does not hold a task's own test against the work before it", async () => {
    const tasks = range(6).map((id) => entry(id, { checks: [`test ${id}`], fixesBase: true }));
    const fails = (work, check) => !has(work, check.at(-1)) || (check === "test 2" && has(work, 4));
    const { reasons, outcome } = await play(tasks, { fails });
    expect(reasons).toEqual({ 4: "checks_failed" });
    expect(outcome.checks.map(({ check }) => check.at(-1))).toEqual(["0", "1", "2", "3", "5"]);
  });

  it("puts the task that fixes a failing base first, and then finds the culprit", async () => {
    const tasks = range(6).map((id) => entry(id));
    const { included, reasons } = await play(tasks, { fails: (work) => !has(work, 4) || has(work, 5) });
    expect(included).toEqual(["4", "0", "1", "2", "3"]);
    expect(reasons).toEqual({ 5: "checks_failed" });
  });

  it("keeps its promises on random graphs, culprits, conflicts, repairs and flakes", async () => {
    for (const seed of range(500)) {
      const random = seededRandom(seed);
      const commands = ["test", "lint", "types"].slice(0, 1 + random.below(3));
      const tasks = random.list(1, 14, (id) =>
        entry(id, {
          needs: range(id)
            .filter(() => random.chance(0.12))
            .map(String),
          checks: random.chance(0.1) ? [] : [random.pick(commands)],
        }),
      );
      const someTask = () => random.pick(tasks).id;
      const faults = random.list(0, 3, () => ({ check: random.pick(commands), ids: random.list(1, 2, someTask) }));
      const clashes = random.list(0, 2, () => [someTask(), someTask()]);
      const model = {
        fails: (work, check) => faults.some((fault) => fault.check === check && has(work, ...fault.ids)),
        conflicts: (id, work) => clashes.some(([one, other]) => one === id && has(work, other)),
        repairs: tasks.filter(() => random.chance(0.4)).map(({ id }) => id),
      };
      const flakyAt = random.chance(0.5) ? random.below(12) : undefined;
      const { included, reasons, checks, repaired, tip } = await play(tasks, { ...model, flakyAt });
      const say = `seed ${seed}`;

      expect([...included, ...Object.keys(reasons)].sort(), say).toEqual(tasks.map(({ id }) => id).sort());
      for (const [index, id] of included.entries()) {
        expect(included.slice(0, index), say).toEqual(expect.arrayContaining(tasks[id].needs));
        for (const check of tasks[id].checks)
          expect(checks, say).toContainEqual(expect.objectContaining({ commit: tip, check, result: "passed" }));
      }
      for (const { id, onto, problem } of repaired.filter(({ problem }) => problem.reason === "checks_failed")) {
        const { commit, check } = problem;
        expect(commit, say).toBe(`${onto} ${id}`);
        expect(
          [onto, commit].map((at) => model.fails(at.split(" "), check)),
          say,
        ).toEqual([false, true]);
      }
      for (const [id, reason] of Object.entries(reasons)) {
        const hasCause =
          reason === "dependency_left_out"
            ? tasks[id].needs.some((need) => need in reasons)
            : repaired.some((each) => each.id === id && each.problem.reason === reason);
        expect(hasCause, say).toBe(true);
      }
      const asked = checks.map(({ commit, check, attempt }) => `${commit}/${check}/${attempt}`);
      expect(new Set(asked).size, say).toBe(asked.length);
    }
  });
});
