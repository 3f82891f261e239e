import type { Command } from "commander";
import { createClient } from "../../client/client.js";
import { isBatchId } from "../../contract/batch-id.js";
import { AgentboxError, EXIT_CODES, hasCode } from "../../contract/errors.js";
import type { OperationName, Request } from "../../contract/public/api.js";
import type { TaskOrBatchSelector } from "../../contract/public/requests.js";
import type { Progress } from "../../contract/public/results.js";
import { currentFolder } from "../../util/resolve-path.js";
import { showBatchProgress } from "../batch-progress.js";
import { type CommandDefinition, readGlobalFlags } from "../command-helpers.js";
import { createProgressPrinter, printJson, printLine } from "../output.js";
import { interruptSignal, reportInterruption } from "../signals.js";
import { OPERATION_COMMAND_SPECS, type OperationCommandSpec } from "./command-specs.js";
import { flagsToRequest } from "./flags-to-request.js";
import { addRequestFlags, listRequestFields } from "./request-flags.js";

function interruptedError(id: string | undefined): AgentboxError {
  const pickUp = id ? `; pick it up with \`agentbox dispatch wait ${id}\`` : "";
  return new AgentboxError("interrupted", `The wait was interrupted, but the work goes on${pickUp}.`);
}

async function callAndPrint<Name extends OperationName>(
  name: Name,
  request: Request<Name>,
  command: Command,
): Promise<void> {
  const spec: OperationCommandSpec<Name> = OPERATION_COMMAND_SPECS[name] ?? {};
  const { config, json, upload } = readGlobalFlags(command);
  // The `dispatch` commands print only JSON. Scripts call them often, so they do not load the renderers.
  const printsJson = json || name.startsWith("dispatch_");
  const render = printsJson ? undefined : (await import("../render/results.js")).RENDERERS_BY_OPERATION[name];
  const signal = interruptSignal();

  const selector = request as TaskOrBatchSelector;
  // Their handle names the task whose branch they work on, which is not what they wait for.
  const takesBranch = name === "run_checks" || name === "cleanup_delegation";
  let id = takesBranch ? undefined : (selector.handle ?? selector.invocation_id ?? selector.batch_id);
  const ofBatch = spec.showsBatch && isBatchId(id ?? "");
  const { call } = createClient({ config, upload });
  const batchView = ofBatch ? await showBatchProgress() : undefined;
  const show = batchView?.onProgress ?? createProgressPrinter();
  const onProgress = (progress: Progress): void => {
    if (name === "delegate_task" || name === "run_checks") id = progress.handle || id;
    show(progress);
  };
  try {
    const response = await call(name, ofBatch ? { ...request, untruncated: true } : request, {
      signal,
      onProgress,
    }).finally(batchView?.stop);
    if (render) printLine(render(response));
    else printJson(response);
    process.exitCode = spec.exitCode?.(response, request) ?? EXIT_CODES.ok;
  } catch (thrown) {
    const ofUpload = hasCode(thrown, "interrupted") ? thrown : undefined;
    if (!signal.aborted || (thrown instanceof AgentboxError && !ofUpload)) throw thrown;
    // A check has no work to lose, and its set-up may run for minutes, so it is cancelled.
    const stopped = name === "run_checks" && id && (await call("cancel_check", { handle: id }).catch(() => undefined));
    const error = stopped
      ? new AgentboxError("interrupted", "The check was stopped.")
      : (ofUpload ?? interruptedError(id));
    reportInterruption(signal, error, !render);
  }
}

/** Makes a command of an operation: a flag for each parameter of its request, and what the table adds. */
export function commandForOperation<Name extends OperationName>(name: Name): CommandDefinition {
  return (command) => {
    const { argument, defaults, sendsCurrentFolder }: OperationCommandSpec<Name> = OPERATION_COMMAND_SPECS[name] ?? {};
    const fields = listRequestFields(name).map((field) => ({ ...field, defaultsToCurrentFolder: sendsCurrentFolder }));
    const flags = addRequestFlags(command, fields);
    if (argument) command.argument(`[${argument.name}]`, argument.description);
    command.action(async () => {
      const [value] = command.args;
      const given = argument && value !== undefined ? { [argument.parameter(value)]: value } : {};
      const folder = sendsCurrentFolder && !("repo_url" in flags()) && { repo_path: currentFolder() };
      // The daemon validates the request, so that every refusal is logged and has the same wording.
      const request = { ...folder, ...defaults, ...(await flagsToRequest(fields, flags(), given)) };
      await callAndPrint(name, request as Request<Name>, command);
    });
  };
}
