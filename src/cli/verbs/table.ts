import { EXIT } from "../../contract/errors.js";
import type { OperationName, Request, Response } from "../../contract/public/api.js";
import type { BatchResult } from "../../contract/public/batch.js";
import type { CheckResult, Result } from "../../contract/public/results.js";
import {
  renderCheck,
  renderCleanup,
  renderList,
  renderModelProbe,
  renderModelStatus,
  renderModels,
  renderResult,
} from "./render.js";
import { renderExplanation } from "./render-explanation.js";
import { renderDrain, renderGc, renderMergedCleanup } from "./render-upkeep.js";

/** What a verb has beyond its flags, which come from the operation's request schema. */
export interface Verb<Name extends OperationName> {
  argument?: { name: string; description: string; parameter(value: string): keyof Request<Name> & string };
  defaults?: Partial<Request<Name>>;
  /** The text for people. A verb without one always prints JSON. */
  render?(response: Response<Name>): string;
  exitCode?(response: Response<Name>, request: Request<Name>): number;
}

const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;

export const selector = {
  name: "id",
  description: "A handle or an invocation id",
  parameter: (id: string): "handle" | "invocation_id" => (UUID.test(id) ? "invocation_id" : "handle"),
};

const model = { name: "model", description: "A name from `agentbox models`", parameter: (): "model" => "model" };

export function exitOfResult({ state, kind }: Pick<Result, "state" | "kind">): number {
  if (state !== "failed") return EXIT.ok;
  return kind === "checks_failed" ? EXIT.checksFailed : EXIT.failed;
}

/** The worst of its tasks' codes. */
export function exitOfBatch({ tasks }: BatchResult): number {
  return Math.max(EXIT.ok, ...tasks.map(exitOfResult));
}

/** A command that ran out of time or memory did not pass; any other kind means that it had no fair run. */
export function exitOfCheck({ passed, kind }: CheckResult): number {
  if (passed) return EXIT.ok;
  return !kind || ["checks_failed", "timeout", "out_of_memory"].includes(kind) ? EXIT.checksFailed : EXIT.failed;
}

export const VERBS: { [Name in OperationName]: Verb<Name> } = {
  delegate_task: {
    argument: { name: "task", description: "What the agent should do; - reads stdin", parameter: () => "task" },
    render: renderResult,
    exitCode: exitOfResult,
  },
  // It reads a file, and so has a command of its own.
  delegate_batch: {},
  run_checks: {
    argument: { name: "branch", description: "The same as --branch", parameter: () => "branch" },
    render: renderCheck,
    exitCode: exitOfCheck,
  },
  // It reads and writes the project file, and so has a command of its own.
  onboard_repository: {},
  cancel_check: {},
  cleanup_delegation: {
    argument: { name: "branch", description: "The same as --branch", parameter: () => "branch" },
    render: renderCleanup,
  },
  cleanup_merged: { render: renderMergedCleanup },
  drain: { render: renderDrain },
  gc: { render: renderGc },
  // They may read the files themselves, and so have commands of their own.
  read_log: {},
  get_stats: {},
  explain_task: { argument: selector, render: renderExplanation },
  // Their commands read page after page.
  read_steps: {},
  read_patch: {},
  list_active: {},
  gpu_history: {},
  list_models: { render: renderModels },
  load_model: { argument: model, render: renderModelStatus, exitCode: ({ kind }) => (kind ? EXIT.failed : EXIT.ok) },
  unload_model: { argument: model, render: renderModelStatus },
  probe_model: {
    argument: model,
    render: renderModelProbe,
    exitCode: ({ kind, calls_tools }) => (kind ? EXIT.failed : calls_tools ? EXIT.ok : EXIT.checksFailed),
  },
  list_delegations: { render: renderList },
  dispatch_options: {},
  dispatch_start: {},
  dispatch_continue: { argument: { name: "handle", description: "The task's handle", parameter: () => "handle" } },
  dispatch_cancel: { argument: selector },
  dispatch_inspect: { argument: selector },
  dispatch_output: { argument: selector },
  dispatch_wait: {
    argument: selector,
    defaults: { wait: "8m" },
    // Who asks whether the sandbox is gone is not asking how the run went.
    exitCode: (result, { condition }) => (condition === "termination_confirmed" ? EXIT.ok : exitOfResult(result)),
  },
};
