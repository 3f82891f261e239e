import type { Command } from "commander";
import { createClient } from "../../client/client.js";
import { AgentboxError } from "../../contract/errors.js";
import type { Progress } from "../../contract/public/results.js";
import { readBatchFile } from "../batch-file.js";
import { printResult, readGlobalFlags } from "../command-helpers.js";
import { batchExitCode } from "../exit-codes.js";
import { buildRequestFromFlags } from "../operations/build-request.js";
import { listRequestFields } from "../operations/request-fields.js";
import { addRequestFlags } from "../operations/request-flags.js";
import { printJson, printToStderr } from "../output.js";
import { createProgressPrinter } from "../progress-printer.js";
import { renderBatchResult } from "../render/batch-result.js";
import { onInterrupt } from "../signals.js";

/** A line for each task's change of phase, and none for the repeats that keep the connection alive. */
function phasePrinter(): (progress: Progress) => void {
  const show = createProgressPrinter();
  const phases = new Map<string, string>();
  return (progress) => {
    const isCount = progress.message.startsWith("[");
    if (!isCount || phases.get(progress.handle) !== progress.phase) show(progress);
    if (isCount) phases.set(progress.handle, progress.phase);
  };
}

export function defineBatchCommand(command: Command): void {
  const fields = listRequestFields("delegate_batch").filter(({ name }) => name !== "tasks");
  const flags = addRequestFlags(command, fields, { overridesFile: true });
  command.argument(
    "<file>",
    "A YAML file of tasks and their shared defaults, or - for stdin. Flags override the defaults",
  );
  command.action(async (path: string) => {
    const { config, json } = readGlobalFlags(command);
    const { request, locate } = await readBatchFile(path, await buildRequestFromFlags(fields, flags(), {}));
    const interrupted = new AbortController();
    const { signal } = interrupted;
    onInterrupt((exitCode) => (signal.aborted ? process.exit(exitCode) : interrupted.abort(exitCode)));
    try {
      const result = await createClient({ config }).delegateBatch(request, { signal, onProgress: phasePrinter() });
      printResult(command, result, renderBatchResult(result, request.tasks));
      process.exitCode = batchExitCode(result);
    } catch (thrown) {
      if (thrown instanceof AgentboxError) throw locate(thrown);
      if (!signal.aborted) throw thrown;
      const how = request.retry_failed ? "again, without --retry-failed," : "again";
      const sentence = `The wait was interrupted, but the work goes on; run the batch ${how} to pick it up.`;
      printToStderr(sentence);
      if (json) printJson(new AgentboxError("interrupted", sentence));
      process.exitCode = signal.reason;
    }
  });
}
