import type { Command } from "commander";
import { createClient } from "../../client/client.js";
import { AgentboxError } from "../../contract/errors.js";
import type { Progress } from "../../contract/public/results.js";
import { readBatchFile } from "../batch/file.js";
import { renderBatch } from "../batch/render.js";
import { globalsOf, report } from "../command.js";
import { note, printJson } from "../output.js";
import { onInterrupt } from "../signals.js";
import { operationFields } from "../verbs/fields.js";
import { addFlags } from "../verbs/flags.js";
import { progressPrinter } from "../verbs/progress.js";
import { buildRequest } from "../verbs/request.js";
import { exitOfBatch } from "../verbs/table.js";

/** A line for each task's change of phase, and none for the repeats that keep the connection alive. */
function phasePrinter(): (progress: Progress) => void {
  const show = progressPrinter();
  const phases = new Map<string, string>();
  return (progress) => {
    const isCount = progress.message.startsWith("[");
    if (!isCount || phases.get(progress.handle) !== progress.phase) show(progress);
    if (isCount) phases.set(progress.handle, progress.phase);
  };
}

export function define(command: Command): void {
  const fields = operationFields("delegate_batch").filter(({ name }) => name !== "tasks");
  const flags = addFlags(command, fields, { overFile: true });
  command.argument("<file>", "A YAML file of tasks and shared defaults, which flags replace; - reads stdin");
  command.action(async (path: string) => {
    const { config, json } = globalsOf(command);
    const { request, locate } = await readBatchFile(path, await buildRequest(fields, flags(), {}));
    const interrupted = new AbortController();
    const { signal } = interrupted;
    onInterrupt((exitCode) => (signal.aborted ? process.exit(exitCode) : interrupted.abort(exitCode)));
    try {
      const result = await createClient({ config }).delegateBatch(request, { signal, onProgress: phasePrinter() });
      report(command, result, renderBatch(result, request.tasks));
      process.exitCode = exitOfBatch(result);
    } catch (thrown) {
      if (thrown instanceof AgentboxError) throw locate(thrown);
      if (!signal.aborted) throw thrown;
      const how = request.retry_failed ? "again, without --retry-failed," : "again";
      const sentence = `The wait was interrupted, but the work goes on; run the batch ${how} to pick it up.`;
      note(sentence);
      if (json) printJson(new AgentboxError("interrupted", sentence));
      process.exitCode = signal.reason;
    }
  });
}
