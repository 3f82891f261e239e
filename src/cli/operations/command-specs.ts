import { isBatchId } from "../../contract/batch-id.js";
import { EXIT_CODES } from "../../contract/errors.js";
import type { OperationName, Request, Response } from "../../contract/public/api.js";
import { batchExitCode } from "./batch-exit-code.js";
import { checkExitCode, publishExitCode, taskExitCode } from "./exit-codes.js";

/** What an operation's command has besides its flags, which come from the operation's request schema. */
export interface OperationCommandSpec<Name extends OperationName> {
  argument?: { name: string; description: string; parameter(value: string): keyof Request<Name> & string };
  defaults?: Partial<Request<Name>>;
  /** Whether an optional `repo_path` defaults to the current folder, if that still exists. */
  sendsCurrentFolder?: boolean;
  /** Whether it can print a batch's result, which it then asks for whole. */
  showsBatch?: boolean;
  exitCode?(response: Response<Name>, request: Request<Name>): number;
}

const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;

export const TASK_ID_ARGUMENT = {
  name: "id",
  description: "A handle or an invocation id",
  parameter: (id: string): "handle" | "invocation_id" => (UUID.test(id) ? "invocation_id" : "handle"),
};

const TASK_OR_BATCH_ARGUMENT = {
  name: "id",
  description: "A handle, an invocation id or a batch id",
  parameter: (id: string): "handle" | "invocation_id" | "batch_id" =>
    isBatchId(id) ? "batch_id" : TASK_ID_ARGUMENT.parameter(id),
};

const branch = {
  name: "branch",
  description: "A handle or a branch; the same as --branch",
  parameter: (): "branch" => "branch",
};
const model = { name: "model", description: "A name from `agentbox models`", parameter: (): "model" => "model" };

export const OPERATION_COMMAND_SPECS: { [Name in OperationName]?: OperationCommandSpec<Name> } = {
  delegate_task: {
    argument: { name: "task", description: "What the agent should do; - reads stdin", parameter: () => "task" },
    exitCode: taskExitCode,
  },
  run_checks: { argument: branch, sendsCurrentFolder: true, exitCode: checkExitCode },
  cleanup_delegation: { argument: branch, sendsCurrentFolder: true },
  list_delegations: { defaults: { branches: true } },
  deliver_task: { argument: TASK_ID_ARGUMENT, exitCode: publishExitCode },
  explain_task: { argument: TASK_OR_BATCH_ARGUMENT },
  load_model: { argument: model, exitCode: ({ kind }) => (kind ? EXIT_CODES.failed : EXIT_CODES.ok) },
  unload_model: { argument: model },
  probe_model: {
    argument: model,
    exitCode: ({ kind, agents = [] }) => {
      if (kind) return EXIT_CODES.failed;
      return agents.some(({ works }) => works) ? EXIT_CODES.ok : EXIT_CODES.checksFailed;
    },
  },
  dispatch_continue: { argument: { name: "handle", description: "The task's handle", parameter: () => "handle" } },
  retry_task: { argument: { name: "handle", description: "The task's handle", parameter: () => "handle" } },
  dispatch_cancel: { argument: TASK_OR_BATCH_ARGUMENT, showsBatch: true },
  dispatch_inspect: { argument: TASK_OR_BATCH_ARGUMENT, showsBatch: true },
  dispatch_output: { argument: TASK_ID_ARGUMENT },
  dispatch_wait: {
    argument: TASK_OR_BATCH_ARGUMENT,
    showsBatch: true,
    defaults: { wait: "8m" },
    // This condition asks only whether the sandbox is gone, so a failed task is not an error.
    exitCode: (result, { condition }) => {
      if (condition === "termination_confirmed") return EXIT_CODES.ok;
      return result.batch ? batchExitCode(result.batch) : taskExitCode(result);
    },
  },
};
