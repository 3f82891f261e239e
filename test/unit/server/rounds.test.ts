import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { cacheBaseCheck } from "../../../src/server/lifecycle/rounds/base-check-cache.js";
import { buildRunPrompt } from "../../../src/server/lifecycle/rounds/build-prompt.js";
import { createFirstRuns, createNextRun } from "../../../src/server/lifecycle/rounds/create-runs.js";
import {
  chooseBestAttempt,
  decideNextAction,
  winsUnderFirstPassRule,
} from "../../../src/server/lifecycle/rounds/next-action.js";
import { buildTaskResult } from "../../../src/server/results/build-result.js";
import { didCheckPass } from "../../../src/server/results/result-without-untrusted.js";
import { groupRunsIntoAttempts } from "../../../src/server/store/attempt-rounds.js";
import { TaskEvents } from "../../../src/server/task-events.js";
import { assertValidStrategy } from "../../../src/server/tasks/build-jobs.js";
import { testFolder } from "../../support/api-double.js";

const MINUTE = 60_000;
const job = { type: "agent", agent: "claude", model: "small", timeoutMs: 30 * MINUTE, env: {}, skill: { name: "s" } };
const STRATEGY = { checks: "t", checkTimeoutMs: 15 * MINUTE, protect: [], repair: 0, escalate: [], attempts: [{}] };

/** How a run ends, by a word: `edit` and `idle` for an agent, `pass` for a check, or a failure's kind. */
function finish(run, word, minutes) {
  const failure = ["edit", "idle", "pass"].includes(word) ? undefined : { kind: word, message: word };
  const collected = run.job.type === "agent" ? { commit: word === "idle" ? undefined : run.id } : undefined;
  const end = { started_at: 1, finished_at: 1 + minutes * MINUTE, exit_code: 1 };
  return {
    ...run,
    phase: "done",
    judged: true,
    failure,
    collected,
    end,
    reportedSession: "id",
    usage: { requests: 1 },
  };
}

/** Plays one attempt, and gives its runs and how it ended. */
function play(options, words, minutes = 1) {
  const strategy = { ...STRATEGY, ...options };
  const invocation = { id: "i", job, base: "base", strategy, basePassed: false };
  let [next] = createFirstRuns(invocation);
  const runs = [];
  let action;
  for (const word of words.split(" ")) {
    expect(next, `a run for "${word}"`).toBeDefined();
    expect(decideNextAction(groupRunsIntoAttempts([...runs, next])[0], job.timeoutMs, strategy).type).toBe("wait");
    runs.push(finish(next, word, minutes));
    const [attempt] = groupRunsIntoAttempts(runs);
    action = decideNextAction(attempt, job.timeoutMs, strategy);
    next = createNextRun(invocation, strategy, attempt, action);
  }
  return {
    runs,
    ending: action.failure?.kind ?? action.type,
    steps: runs.map((run) => run.job.model ?? "check").join(" "),
  };
}

describe("an attempt", () => {
  const BOTH = { repair: 1, escalate: ["large"] };
  test.each([
    [{ checks: undefined }, "edit", "small", "passed"],
    [{}, "edit pass", "small check", "passed"],
    [{}, "idle checks_failed", "small check", "checks_failed"],
    [{ repair: 1 }, "edit checks_failed edit checks_failed", "small check small check", "checks_failed"],
    [{ repair: 5 }, "edit checks_failed idle", "small check small", "checks_failed"],
    [{ repair: 1 }, "edit out_of_memory edit pass", "small check small check", "passed"],
    [{ repair: 1 }, "edit timeout edit pass", "small check small check", "passed"],
    [{ repair: 1 }, "max_turns", "small", "max_turns"],
    [
      BOTH,
      "edit checks_failed idle edit checks_failed edit pass",
      "small check small large check large check",
      "passed",
    ],
    [BOTH, "context_overflow idle pass", "small large check", "passed"],
    [BOTH, "budget_exhausted", "small", "budget_exhausted"],
    [BOTH, "edit interrupted", "small check", "interrupted"],
    [{ checks: undefined, escalate: ["a", "b"] }, "server stalled server", "small a b", "server"],
  ])("with %j, given %s", (options, words, steps, ending) => {
    expect(play(options, words)).toMatchObject({ steps, ending });
  });

  test("has one deadline for all its rounds and checks", () => {
    const { runs, ending } = play({ repair: 5 }, "edit checks_failed edit timeout", 8);
    expect(runs.map((run) => run.job.timeoutMs / MINUTE)).toEqual([30, 15, 14, 6]);
    expect(ending).toBe("timeout");
    expect(play({ repair: 5 }, "edit checks_failed", 15).ending).toBe("timeout");
  });

  test("repairs in the same session, and escalates in a new one, each on the last commit", () => {
    const [first, , repair, , escalation] = play(BOTH, "edit checks_failed edit checks_failed edit").runs;
    expect(repair).toMatchObject({
      parent: first.id,
      session: { firstRun: first.id, resume: true },
      job: { skill: undefined },
    });
    expect(escalation).toMatchObject({ parent: repair.id, session: { resume: false }, job: { skill: job.skill } });
  });
});

test("the best attempt passed, changed something, has no flag and is the smallest, in that order", () => {
  const candidate = (ending, lines, flags = []) => ({
    action: ending === "passed" ? { type: ending } : { type: "failed", failure: { kind: ending } },
    attempt: [
      {
        run: {
          job: { type: "agent" },
          judged: true,
          collected: { flags, changes: { files: Math.sign(lines), insertions: lines, deletions: 0 } },
        },
      },
    ],
  });
  const ranked = [
    candidate("passed", 10),
    candidate("passed", 90),
    candidate("passed", 4, [{ code: "dependencies_changed" }]),
    candidate("passed", 3, [{ code: "tests_edited" }]),
    candidate("passed", 2, [{ code: "check_config_changed" }]),
    candidate("passed", 0),
    candidate("checks_failed", 50),
    candidate("max_turns", 1),
    candidate("checks_failed", 0),
  ];
  for (const [at, best] of ranked.entries()) expect(chooseBestAttempt(ranked.slice(at).reverse())).toBe(best);
});

test("only an attempt that changed something and has no flag wins a first_pass race", () => {
  const wins = (files, flags, check) => {
    const run = { collected: { commit: "c", changes: { files }, flags } };
    return winsUnderFirstPassRule({
      action: { type: "passed" },
      attempt: [{ run, check: check && { parent: "c", phase: "done", ...check } }],
    });
  };
  expect([wins(1, []), wins(1, [], { comparison: {} })]).toEqual([true, true]);
  expect([
    wins(0, []),
    wins(1, [{ code: "tests_edited" }]),
    wins(1, [], {}),
    wins(1, [], { comparison: { allowed: true } }),
  ]).toEqual([false, false, false, false]);
});

test.each([
  ["checks_failed", /exited with code 1; read .* then continue/, /exited with code 1:.*Fix the cause/s],
  [
    "timeout",
    /did not end within 15m; .* what hangs, or raise limits.check_timeout/,
    /did not end within 15m:.*never ends/s,
  ],
  ["out_of_memory", /ran out of memory; .* raise sandbox.memory/, /ran out of memory:.*so much memory/s],
])("a check that ends with %s has its own advice, and a repair is told the truth", (kind, advice, told) => {
  const { runs } = play({}, `edit ${kind}`);
  expect(decideNextAction(groupRunsIntoAttempts(runs)[0], job.timeoutMs, STRATEGY).failure.message).toMatch(advice);
  const store = { invocations: { get: () => ({}) }, runs: { get: () => runs[1] } };
  expect(buildRunPrompt(store, { runFile: () => "/dev/null" }, { cause: "c", session: { resume: true } })).toMatch(
    told,
  );
});

test("the base's check keeps to the task's deadline", () => {
  const [, check] = createFirstRuns({ id: "i", job: { ...job, timeoutMs: MINUTE }, strategy: STRATEGY });
  expect(check).toMatchObject({ checkOf: "base", job: { timeoutMs: MINUTE } });
});

test.each([
  ["checks_failed", 15, false, 1],
  ["timeout", 15, false, 0],
  ["out_of_memory", 15, false, 0],
  ["timeout", 1, undefined, 0],
  ["interrupted", 15, undefined, 0],
])("a base that ends with %s in %i minutes has the verdict %s", (kind, minutes, verdict, cached) => {
  const invocation = { job, strategy: STRATEGY, repository: {} };
  const update = (_, change) => Object.assign(invocation, change);
  const store = { baseChecks: { put: vi.fn() }, invocations: { update } };
  cacheBaseCheck({ store }, invocation, { job: { type: "check", timeoutMs: minutes * MINUTE }, failure: { kind } });
  expect(invocation.basePassed).toBe(verdict);
  expect(store.baseChecks.put).toHaveBeenCalledTimes(cached);
});

test("a check that was killed for memory did not pass, and one killed from outside says nothing", () => {
  const killed = (kind) => didCheckPass({ phase: "done", end: { ended: "killed" }, failure: { kind } });
  expect([killed("out_of_memory"), killed("interrupted")]).toEqual([false, undefined]);
});

test("a run sees its own wait reason and no other run's", () => {
  const events = new TaskEvents();
  events.forRun("a").setWaitReason("i", "The launcher is away.");
  expect(["a", "b"].map((run) => events.forRun(run).waitReason("i"))).toEqual(["The launcher is away.", undefined]);
});

test("a model that takes over in a follow-up hears the whole conversation", async () => {
  const dir = testFolder();
  const previous = { third: "second", second: "first" };
  for (const id of ["first", "second", "third"]) writeFileSync(join(dir, id), `${id} prompt`);
  const context = {
    layout: { invocationFile: (id) => join(dir, id) },
    store: {
      invocations: { get: (id) => ({ previousId: previous[id] }) },
      runs: { get: () => ({ job, failure: { kind: "max_turns" } }) },
      runsOf: (id) => [{ session: { resume: id !== "first" } }],
    },
  };
  expect(buildRunPrompt(context.store, context.layout, { invocation: "third", session: { resume: true } })).toBe(
    "third prompt",
  );
  expect(
    buildRunPrompt(context.store, context.layout, {
      invocation: "third",
      cause: "c",
      session: { resume: false },
    }),
  ).toMatch(/^first prompt.*second prompt.*third prompt.*max_turns/s);
});

test("no more rounds are allowed than a result has room for", () => {
  const ask = (result_chars, repair) => () =>
    assertValidStrategy({ limits: { result_chars } }, { ...STRATEGY, repair }, job, "");
  expect(ask(8000, 5)).toThrow("allow 6 rounds together, and the limit is 5");
  expect(ask(45_000, 32)).toThrow("the limit is 32");
});

test("when a repair cannot be collected, the result describes the commit of the round before", () => {
  const dir = testFolder();
  const [first, check, repair] = play({ repair: 1 }, "edit checks_failed repository").runs;
  first.collected = { ...first.collected, changes: { files: 1 }, flags: [{ code: "flag", paths: ["a.test.js"] }] };
  const runs = [first, check, { ...repair, collected: undefined }];
  writeFileSync(join(dir, `${first.id}-diff`), "the first diff");
  const context = {
    config: { limits: { result_chars: 45_000 } },
    layout: { runFile: (run, name) => join(dir, `${run}-${name}`) },
    store: { runsOf: () => runs, taskNeeds: { find: () => undefined } },
  };
  expect(buildTaskResult(context, { state: "failed", job, calledAt: 1, repository: {}, warnings: [] })).toMatchObject({
    changes: { files: 1 },
    review_flags: [{ code: "flag" }],
    untrusted: { diff: "the first diff", flagged: [{ path: "a.test.js" }] },
  });
});
