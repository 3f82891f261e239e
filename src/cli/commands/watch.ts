import { setTimeout as delay } from "node:timers/promises";
import type { Command } from "commander";
import { createClient } from "../../client/client.js";
import type { ApiCaller } from "../../client/operation-effects.js";
import { Reconnector } from "../../client/reconnector.js";
import type { AgentStepPage, AgentStepsRequest } from "../../contract/public/explain-api.js";
import type { Progress } from "../../contract/public/results.js";
import { readGlobalFlags } from "../command-helpers.js";
import { TASK_ID_ARGUMENT } from "../operations/command-specs.js";
import { taskExitCode } from "../operations/exit-codes.js";
import { createProgressPrinter, flushStdout, printJson, printLine, printToStderr } from "../output.js";
import { renderAgentStep } from "../render/explanation.js";
import { escapeNewlines, rewordMessageForCli } from "../render/format.js";

const POLL_MS = 300;
/** How long to keep retrying while the daemon does not answer. */
const RECONNECT_MS = 60_000;

/** Yields pages of steps until the invocation of the first page has ended, even across a restart of the daemon. */
async function* followSteps(call: ApiCaller, request: AgentStepsRequest): AsyncGenerator<AgentStepPage> {
  let page = await call("read_steps", request);
  yield page;
  while (page.more || page.state === "running") {
    if (!page.more) await delay(POLL_MS);
    const { invocation_id, cursor } = page;
    const options = { reconnectMs: RECONNECT_MS, onProgress: ({ message }: Progress): void => printToStderr(message) };
    page = await new Reconnector(options, Number.POSITIVE_INFINITY, { ...page, message: "" }).retry(
      () => call("read_steps", { invocation_id, cursor, run_id: request.run_id }),
      `agentbox stopped answering, but the task is kept; once it is up again, run \`agentbox watch ${invocation_id}\`.`,
    );
    yield page;
  }
}

/** Prints steps under the title of their run, which is repeated when parallel attempts alternate. */
function stepPrinter(full: boolean): (page: AgentStepPage) => void {
  let current: string | undefined;
  return ({ runs, untrusted }) => {
    for (const step of untrusted.steps) {
      if (step.run_id !== current)
        printLine(`${runs.find(({ run_id }) => run_id === step.run_id)?.title} (untrusted):`);
      current = step.run_id;
      printLine(renderAgentStep(step, full));
    }
  };
}

function printJsonSteps({ untrusted }: AgentStepPage): void {
  for (const step of untrusted.steps) printJson(step);
}

export default function defineWatchCommand(command: Command): void {
  command
    .argument("<id>", TASK_ID_ARGUMENT.description)
    .option("--run-id <id>", "Only this run's steps; for a check's run, print its output")
    .option("--full", "Do not shorten long commands and results to six lines")
    .action(async (id: string, { runId, full = false }: { runId?: string; full?: boolean }) => {
      const { config, json } = readGlobalFlags(command);
      const { call } = createClient({ config });
      const printSteps = json ? printJsonSteps : stepPrinter(full);
      const showProgress = createProgressPrinter();
      let invocation_id = "";
      for await (const page of followSteps(call, { [TASK_ID_ARGUMENT.parameter(id)]: id, run_id: runId })) {
        ({ invocation_id } = page);
        // The count of requests would come between every two steps.
        const message = page.doing.replace(/ Model requests: .*/, "");
        if (page.state === "running" && page.phase === "work") showProgress({ ...page, message });
        printSteps(page);
        if (page.state === "running" && !page.more)
          showProgress({ ...page, message, untrusted_setup_output: page.untrusted.setup_output });
        if (!(await flushStdout())) return;
      }
      const explanation = await call("explain_task", { invocation_id });
      const { type, handle, state, kind, cause, next, next_command } = explanation;
      if (json) printJson({ type: "end", handle, invocation_id, state, kind, cause, next, next_command });
      else printLine(escapeNewlines(`${handle} ${state}${kind ? ` (${kind})` : ""}: ${rewordMessageForCli(cause)}`));
      process.exitCode = taskExitCode({ type, state, kind, publish: explanation.publish });
    });
}
