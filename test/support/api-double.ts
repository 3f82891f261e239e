import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { FastifyInstance } from "fastify";
import { pino } from "pino";
import { onTestFinished } from "vitest";
import { NO_USAGE } from "../../src/contract/public/add-usage.js";
import { publicApi } from "../../src/contract/public/api.js";
import { createRpcServer } from "../../src/rpc/server.js";

export const HANDLE = "brisk-otter-7f3a";
export const INVOCATION = "0b9f6c1e-52a7-4c0e-9d55-3f1b7a2e8c44";
export const PROGRESS = { handle: HANDLE, invocation_id: INVOCATION, phase: "work", message: "turn 2" };

export const RUNNING = {
  handle: HANDLE,
  invocation_id: INVOCATION,
  state: "running",
  phase: "queued",
  condition_met: false,
  started_at: "2026-01-01T00:00:00.000Z",
  termination_confirmed: false,
  agent: "claude",
  model: "smoke",
  repo: "/srv/repos/app",
  base: "a".repeat(40),
  usage: NO_USAGE,
  timings: { wait_seconds: 0, prepare_seconds: 0.4, run_seconds: 2, collect_seconds: 0.5, wall_seconds: 2.9 },
  runs: [],
  warnings: [],
};
export const COMPLETED = {
  ...RUNNING,
  state: "completed",
  phase: "done",
  condition_met: true,
  branch: `agent/${HANDLE}`,
  commit: "b".repeat(40),
  untrusted: { notice: "Untrusted.", report: "Fixed it.", truncated: false },
};
export const FAILED = { ...COMPLETED, state: "failed", kind: "timeout", error: "The deadline passed." };
export const PASSED = {
  invocation_id: INVOCATION,
  passed: true,
  exit_code: 0,
  timed_out: false,
  repo: RUNNING.repo,
  commit: COMPLETED.commit,
  duration_seconds: 1,
  warnings: [],
  untrusted: { notice: "Untrusted.", output_tail: "ok\n", truncated: false },
};

const ANSWERS = {
  dispatch_start: () => RUNNING,
  dispatch_wait: () => COMPLETED,
  run_checks: () => PASSED,
  cleanup_delegation: ({ repo_path, branch }) => ({
    repo: repo_path,
    branch,
    branch_deleted: true,
    scratch_removed: true,
  }),
  list_models: () => ({
    default: "smoke",
    models: {
      smoke: { backend: "script", state: "ready", slots: { used: 1, total: 4 }, queue: 0, token_budget: 2000 },
    },
  }),
};

/** A `dispatch_wait` whose task never ends. */
export function neverEnds(request, { signal, progress }) {
  if (request.wait === "0") return RUNNING;
  progress(PROGRESS);
  return new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
}

/** A folder that goes when the test ends. */
export function testFolder() {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "abx-")));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** The real RPC server and request schemas with fixed answers, for testing what sits in front of the API. */
export async function startApiDouble(answers = {}) {
  const dataDir = testFolder();
  mkdirSync(join(dataDir, "run"));
  const socket = join(dataDir, "run", "api.sock");
  const calls = [];
  const tokens = [];
  const handlerOf = (name) => (request, context) => {
    calls.push({ name, request, signal: context.signal });
    return (answers[name] ?? ANSWERS[name])(request, context);
  };
  const handlers = Object.fromEntries(Object.keys(publicApi).map((name) => [name, handlerOf(name)]));
  let app: FastifyInstance;
  const start = (where = { path: socket }) => {
    app = createRpcServer(publicApi, handlers, { log: pino({ enabled: false }) });
    app.addHook("onRequest", async (request) => void tokens.push(request.headers.authorization));
    return app.listen(where);
  };
  const stop = () => app.close();
  await start();
  onTestFinished(stop);
  const requestsTo = (name) => calls.filter((call) => call.name === name).map((call) => call.request);
  return { dataDir, socket, env: { AGENTBOX_DATA: dataDir }, calls, tokens, requestsTo, start, stop };
}
