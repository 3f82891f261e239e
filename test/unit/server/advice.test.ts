import { Command } from "commander";
import { expect, test } from "vitest";
import { COMMANDS, loadCommand } from "../../../dist/cli/command-table.js";
import { renderExplanation } from "../../../src/cli/render/explanation.js";
import { rewordMessageForCli } from "../../../src/cli/render/format.js";
import { renderCheckResult, renderTaskResult } from "../../../src/cli/render/results.js";
import { FAILURE_KINDS, stuckInLoopFailure } from "../../../src/contract/errors.js";
import { splitCauseAndAdvice } from "../../../src/contract/next-step-advice.js";
import { describeBudgetRefusal } from "../../../src/gateway/budget/limits.js";
import { TOKEN_COUNTING_RATES } from "../../../src/gateway/budget/tokens-and-cost.js";
import { classifyAgentFailure, classifyCheckFailure } from "../../../src/server/lifecycle/classify-failure.js";
import { decideNextAction } from "../../../src/server/lifecycle/rounds/next-action.js";
import { explainOutcome } from "../../../src/server/results/cause-and-advice.js";
import { FAILED, PASSED } from "../../support/api-double.js";

const AGENT = { type: "agent", model: "m", timeoutMs: 600_000, maxTurns: 5 };
const CHECK = { type: "check", command: "npm test", timeoutMs: 60_000 };
const end = (ended, exit_code?, out_of_memory = false) => ({ ended, exit_code, out_of_memory });

/** A run's failure as the task's, after the decision about further rounds. */
function ofTask(run, check?) {
  const done = { phase: "done", judged: true, enteredAt: {}, parent: "c" };
  const round = { run: { ...done, job: AGENT, ...run }, check: check && { ...done, job: CHECK, ...check } };
  const strategy = { checks: check && CHECK.command, checkTimeoutMs: CHECK.timeoutMs, repair: 0, escalate: [] };
  return decideNextAction([round], AGENT.timeoutMs, strategy).failure;
}

function agent(evidence) {
  const facts = { job: AGENT, end: end("exit", 1), ...evidence };
  return ofTask({ end: facts.end, failure: classifyAgentFailure(facts) });
}

const says = (kind) => agent({ reading: { verdict: { ok: false, kind } } });
const budget = (spent, input) =>
  agent({
    problem: describeBudgetRefusal({ unit: "tokens", budget: 1000, spent, rates: TOKEN_COUNTING_RATES }, { input }),
  });
const verdict = ({ ended, exit_code }, base_passed?) =>
  ended === "killed"
    ? undefined
    : { command: CHECK.command, passed: false, exit_code, timed_out: ended === "deadline", base_passed };

const taskCheck = (how, basePassed = true) => ({
  ...ofTask({}, { end: how, failure: classifyCheckFailure(CHECK, how) }),
  checks: verdict(how, basePassed),
  unfinishedCheck: how.ended === "killed" ? CHECK.command : undefined,
});
const standalone = (how) => ({
  ...classifyCheckFailure(CHECK, how),
  checks: verdict(how),
  isCheck: true,
  agentRan: false,
});
const bare = (kind, facts = {}) => ({ kind, message: "It broke.", ...facts });

const FOLLOW_UP = "dispatch continue h --prompt 'WHAT TO DO NEXT'";
const RECHECK = "check agent/h --repo /app --command 'npm test'";
const OUTPUT = "dispatch output h --artifact check_output --tail";
const STDERR = "dispatch output i --artifact stderr --tail";

/** What happened, its failure and facts, then what the cause and the advice say at a terminal, and the command. */
const CASES = [
  [
    "the deadline passes",
    agent({ end: end("deadline") }),
    /task did not finish within 10m/,
    /^Continue the task/,
    FOLLOW_UP,
  ],
  ["the agent gives up on the model", says("timeout"), /gave up waiting for the model/, /faster model/, FOLLOW_UP],
  ["the turns run out", says("max_turns"), /all of its 5 turns/, /^Continue.*raise --max-turns\.$/, FOLLOW_UP],
  [
    "the budget is spent",
    budget(900, 200),
    /budget of 1,000/,
    /^Continue.*--token-budget.*NAME\.token_budget\.$/,
    FOLLOW_UP,
  ],
  ["one prompt is over the budget", budget(0, 2000), /budget of 1,000/, /^Raise --token-budget/, FOLLOW_UP],
  ["the context overflows", says("context_overflow"), /context window/, /^Start a new task/, "models"],
  ["the model's server fails", says("server"), /Requests to m failed/, /^Read the details/, FOLLOW_UP],
  [
    "the model ends on an empty reply",
    agent({ end: end("exit", 0), lastReply: "empty" }),
    /was empty/,
    /^Continue/,
    FOLLOW_UP,
  ],
  ["the answer does not fit", says("schema_violation"), /fit --json-schema/, /^Read the details/, FOLLOW_UP],
  ["the agent exits with 3", agent({ end: end("exit", 3) }), /code 3/, /^Read what it printed/, STDERR],
  ["the agent's output breaks off", agent({ end: end("exit", 0), reading: {} }), /broke off/, /stderr/, STDERR],
  ["the agent cannot start", agent({ end: end("spawn") }), /could not be started/, /its command/, "doctor"],
  [
    "the agent runs out of memory",
    agent({ end: end("exit", 137, true) }),
    /out of memory/,
    /sandbox\.memory/,
    FOLLOW_UP,
  ],
  ["the agent is killed", agent({ end: end("killed") }), /ended from outside/, /^Continue the task/, FOLLOW_UP],
  ["a task's check fails", taskCheck(end("exit", 1)), /exited with code 1/, /^Read the checks' output/, FOLLOW_UP],
  [
    "a task's check hangs",
    taskCheck(end("deadline")),
    /did not end within 1m\.$/,
    /hangs.*limits\.check_timeout/,
    FOLLOW_UP,
  ],
  [
    "it hangs on the base too",
    taskCheck(end("deadline"), false),
    /base fails them too/,
    /hangs/,
    `${RECHECK} --timeout 0`,
  ],
  ["it lacks a command", taskCheck(end("exit", 127), false), /not found/, /agentbox onboard/, "onboard --repo /app"],
  ["a task's check is killed", taskCheck(end("killed")), /check's container/, /^Run the check again/, RECHECK],
  ["a check fails", standalone(end("exit", 1)), /exited with code 1/, /^Correct what its output/, OUTPUT],
  ["a check hangs", standalone(end("deadline")), /did not finish within 1m/, /hangs.*longer timeout/, OUTPUT],
  ["a check runs out of memory", standalone(end("exit", 137, true)), /out of memory/, /fewer tests/, OUTPUT],
  ["a check lacks a command", standalone(end("exit", 127)), /not found/, /agentbox onboard/, "onboard --repo /app"],
  ["a check is killed", standalone(end("killed")), /ended from outside/, /^Run the check again/, undefined],
  ["set-up fails", bare("setup_failed", { agentRan: false }), /broke/, /commit it/, "onboard --repo /app"],
  ["what it needs fails", bare("dependency_failed", { agentRan: false }), /broke/, /batch again/, undefined],
  ["its merge fails", bare("merge_failed"), /broke/, /^Merge its branch by hand/, FOLLOW_UP],
  ["the disk is low", bare("disk_full", { diskIsLow: true }), /broke/, /^Free some space/, "gc"],
  ["only the workspace was too large", bare("disk_full"), /broke/, /^Free some space/, FOLLOW_UP],
  ["the delivery fails", bare("repository", { awaitsDelivery: true }), /broke/, /repository/, "deliver i"],
  ["the base cannot be copied", bare("repository", { agentRan: false }), /broke/, /repository/, undefined],
  ["the agent stalls", bare("stalled"), /broke/, /command that hangs/, FOLLOW_UP],
  ["the model loops", stuckInLoopFailure("m"), /kept repeating/, /^Continue the task with a hint/, FOLLOW_UP],
  ["the agent prints too much", bare("stream_limit"), /broke/, /print less/, FOLLOW_UP],
  ["a daily cap is reached", bare("daily_cap"), /broke/, /cap to reset/, "models"],
  ["the model cannot be reached", bare("backend_unavailable"), /broke/, /model's server/, "doctor"],
  ["the engine lacks a protection", bare("containment_unavailable"), /broke/, /engine/, "doctor"],
];

const TASK = { handle: "h", invocation_id: "i", state: "failed", repo: "/app", branch: "agent/h", agentRan: true };

/** Fails unless the CLI has this command and each of its flags. */
async function expectCommandToExist(line) {
  const name = Object.keys(COMMANDS).findLast((words) => `${line} `.startsWith(`agentbox ${words} `));
  const command = new Command();
  await (await loadCommand(name.split(" ")))(command, []);
  const offered = command.options.flatMap(({ flags }) => flags.match(/--[\w-]+/g));
  expect(offered, line).toEqual(expect.arrayContaining(line.match(/(?<= )--[\w-]+/g) ?? []));
}

test("the table covers every kind of failure", () => {
  expect(new Set(CASES.map(([, { kind }]) => kind))).toEqual(new Set(FAILURE_KINDS));
});

test.each(CASES)("when %s, the advice fits", async (_, { message: error, ...facts }, cause, advice, command) => {
  const explained = explainOutcome({ ...TASK, ...facts, error });
  expect([rewordMessageForCli(explained.cause), rewordMessageForCli(explained.next), explained.next_command]).toEqual([
    expect.stringMatching(cause),
    expect.stringMatching(advice),
    command && `agentbox ${command}`,
  ]);
  const { kind, checks } = facts;
  const empty = { timeline: [], requests: [], untrusted: { last_steps: [] } };
  const text = [
    facts.isCheck
      ? renderCheckResult({ ...PASSED, ...TASK, ...checks, passed: false, kind, error })
      : renderTaskResult({ ...FAILED, ...TASK, runs: [], kind, error, checks }),
    renderExplanation({ ...FAILED, ...explained, ...empty }),
  ].join("\n");
  expect(text).not.toMatch(/untrusted\.|[^.(]\b(max_turns|token_budget|json_schema)/);
  for (const [, line] of text.matchAll(/^ {2}[a-z ]{5,10}(agentbox .*)$/gm)) await expectCommandToExist(line);
});

const FAILING = { passed: false, timed_out: false };

test.each([
  ["failed checks", { kind: "checks_failed", checks: FAILING }, "explain, follow up, review, discard"],
  [
    "hung checks",
    { kind: "checks_failed", checks: { ...FAILING, timed_out: true } },
    "explain, follow up, review, recheck, discard",
  ],
  ["a full context", { kind: "context_overflow" }, "explain, review, test, merge, clean up"],
  ["a failed set-up", { kind: "setup_failed", branch: undefined, exit_code: undefined }, "explain"],
  ["a cancel", { state: "cancelled", kind: undefined }, "follow up, review, test, merge, clean up"],
  [
    "a failed delivery",
    { kind: "repository", runs: [{ attempt: 1, chosen: true, commit: "other" }] },
    "explain, deliver",
  ],
])("after %s, the CLI offers the steps that can work", (_, fields, steps) => {
  const [, next] = renderTaskResult({ ...FAILED, runs: [], ...fields }).split("\nNext:\n");
  expect(
    next
      .split("\n")
      .map((line) => line.slice(2, 12).trim())
      .join(", "),
  ).toBe(steps);
});

test.each([
  ["It broke.", { cause: "It broke." }],
  ["It broke (a; b); try again.", { cause: "It broke (a; b).", advice: "Try again." }],
  ["It broke; agentbox doctor says why.", { cause: "It broke.", advice: "agentbox doctor says why." }],
  ["It broke; max_turns is low.", { cause: "It broke.", advice: "max_turns is low." }],
  ["It failed. It broke; fix it. Output: a; b", { cause: "It failed. It broke.", advice: "Fix it. Output: a; b" }],
])("%j is split into its cause and its advice", (message, parts) => {
  expect(splitCauseAndAdvice(message)).toEqual(parts);
});
