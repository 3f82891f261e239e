import { randomUUID } from "node:crypto";

const [BASE, COMMIT] = ["7a137282ed1cd5d878eb5fb242618f0babd97a0b", "f173f86dcd34f5360a7cf89de1416b7d1a2ac702"];
const CHANGES = { files: 1, insertions: 12, deletions: 3 };

export function usageOf(tokens, cost_usd?) {
  return {
    requests: 1,
    input_tokens: tokens,
    cache_read_tokens: 2 * tokens,
    cache_write_tokens: tokens,
    output_tokens: tokens,
    total_tokens: 5 * tokens,
    estimated: false,
    cost_usd,
  };
}

export function runOf(fields = {}) {
  const run = {
    run_id: "a9a27c708cf8",
    attempt: 1,
    round: 1,
    chosen: undefined,
    cancelled: undefined,
    agent: "claude",
    model: "small",
    kind: undefined,
    checks_passed: undefined,
    exit_code: 0,
    commit: COMMIT,
    changes: CHANGES,
    usage: usageOf(100),
  };
  return Object.assign(run, fields);
}

/** A made-up line with the fields of a real delegation's, in their order. */
export function taskLine({ ts = "2026-01-31T12:00:00.000Z", wait = 0.731, run = 42.078, ...fields } = {}) {
  const runs = fields.runs ?? [runOf({ chosen: true })];
  const line = {
    v: 1,
    type: "delegation",
    ts,
    id: randomUUID(),
    user: "ann",
    handle: "tidy-moose-ec7f",
    invocation_id: randomUUID(),
    label: undefined,
    state: "completed",
    phase: "done",
    kind: undefined,
    error: undefined,
    exit_code: 0,
    started_at: ts,
    completed_at: ts,
    last_activity_at: ts,
    last_output_at: ts,
    termination_confirmed: true,
    termination_confirmed_at: ts,
    result_path: "/var/lib/agentbox/runs/a9a27c708cf8/answer",
    agent: runs.at(-1).agent,
    model: runs.at(-1).model,
    repo: "/home/ann/src/shop",
    base: BASE,
    branch: "agent/tidy-moose-ec7f",
    commit: COMMIT,
    changes: CHANGES,
    review_flags: [],
    merges_cleanly: true,
    usage: runs[0].usage,
    timings: { wait_seconds: wait, prepare_seconds: 0.585, run_seconds: run, collect_seconds: 1.259, wall_seconds: 61 },
    runs,
    warnings: [],
  };
  return Object.assign(line, fields);
}

export const jsonl = (lines) => lines.map((line) => `${JSON.stringify(line)}\n`).join("");
