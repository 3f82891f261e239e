import type { OperationName, Request, Response } from "../contract/public/api.js";
import type { CallOptions } from "../rpc/client.js";

export type ApiCaller = <Name extends OperationName>(
  name: Name,
  request: Request<Name>,
  options?: CallOptions,
) => Promise<Response<Name>>;

/** `starts` sets an agent to work; `runs` runs a check, a model or a delivery; `deletes` removes or stops something. */
export type OperationEffect = "starts" | "runs" | "deletes" | "reads";

/** What each operation does, which decides its MCP annotations and whether a sandbox may call it. */
export const OPERATION_EFFECTS: Record<OperationName, OperationEffect> = {
  delegate_task: "starts",
  delegate_batch: "starts",
  integrate_branches: "starts",
  run_checks: "runs",
  onboard_repository: "runs",
  cancel_check: "deletes",
  cleanup_delegation: "deletes",
  deliver_task: "runs",
  list_models: "reads",
  load_model: "runs",
  unload_model: "deletes",
  probe_model: "runs",
  dispatch_options: "reads",
  dispatch_start: "starts",
  dispatch_wait: "reads",
  dispatch_continue: "starts",
  dispatch_cancel: "deletes",
  dispatch_inspect: "reads",
  dispatch_output: "reads",
  list_delegations: "reads",
  list_active: "reads",
  gpu_history: "reads",
  cleanup_merged: "deletes",
  drain: "deletes",
  gc: "deletes",
  read_log: "reads",
  get_stats: "reads",
  explain_task: "reads",
  read_steps: "reads",
  read_patch: "reads",
  mine_evaluation: "runs",
  run_evaluation: "starts",
  read_evaluation: "reads",
  list_evaluations: "reads",
  retry_task: "starts",
  describe_caller: "reads",
  read_review: "reads",
  read_conversation: "reads",
  read_diff: "reads",
  list_plans: "reads",
  read_plan: "reads",
};
