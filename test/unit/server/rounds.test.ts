import { describe, expect, test } from "vitest";
import { attemptsOf } from "../../../src/server/rounds/attempts.js";
import { choose } from "../../../src/server/rounds/choose.js";
import { firstRuns, runFor } from "../../../src/server/rounds/new-runs.js";
import { nextMove } from "../../../src/server/rounds/next-move.js";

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
  let [next] = firstRuns(invocation);
  const runs = [];
  let move;
  for (const word of words.split(" ")) {
    expect(next, `a run for "${word}"`).toBeDefined();
    expect(nextMove(attemptsOf([...runs, next])[0], job.timeoutMs, strategy).type).toBe("wait");
    runs.push(finish(next, word, minutes));
    const [attempt] = attemptsOf(runs);
    move = nextMove(attempt, job.timeoutMs, strategy);
    next = runFor(invocation, strategy, attempt, move);
  }
  return {
    runs,
    ending: move.failure?.kind ?? move.type,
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
    move: ending === "passed" ? { type: ending } : { type: "failed", failure: { kind: ending } },
    attempt: [
      {
        run: {
          judged: true,
          collected: { flags, changes: { files: Math.sign(lines), insertions: lines, deletions: 0 } },
        },
      },
    ],
  });
  const ranked = [
    candidate("passed", 10),
    candidate("passed", 90),
    candidate("passed", 2, [{}]),
    candidate("passed", 0),
    candidate("checks_failed", 50),
    candidate("max_turns", 1),
    candidate("checks_failed", 0),
  ];
  for (const [at, best] of ranked.entries()) expect(choose(ranked.slice(at).reverse())).toBe(best);
});
