import type { Command } from "commander";
import { createClient } from "../../client/client.js";
import { AgentboxError, EXIT } from "../../contract/errors.js";
import type { OperationName, Request } from "../../contract/public/api.js";
import type { Progress } from "../../contract/public/results.js";
import { type Define, globalsOf } from "../command.js";
import { note, print, printJson } from "../output.js";
import { onInterrupt } from "../signals.js";
import { operationFields } from "./fields.js";
import { addFlags } from "./flags.js";
import { progressPrinter } from "./progress.js";
import { buildRequest } from "./request.js";
import { VERBS, type Verb } from "./table.js";

function interruption(id: string | undefined): AgentboxError {
  const pickUp = id ? `; pick it up with \`agentbox dispatch wait ${id}\`` : "";
  return new AgentboxError("interrupted", `The wait was interrupted, but the work goes on${pickUp}.`);
}

async function run<Name extends OperationName>(name: Name, request: Request<Name>, command: Command): Promise<void> {
  const verb: Verb<Name> = VERBS[name];
  const { config, json } = globalsOf(command);
  const render = json ? undefined : verb.render;
  const interrupted = new AbortController();
  onInterrupt((exitCode) => (interrupted.signal.aborted ? process.exit(exitCode) : interrupted.abort(exitCode)));

  const selector = request as Partial<Progress>;
  let id = selector.handle ?? selector.invocation_id;
  const { call } = createClient({ config });
  const show = progressPrinter();
  const onProgress = (progress: Progress): void => {
    if (name === "delegate_task" || name === "run_checks") id = progress.handle;
    show(progress);
  };
  try {
    const response = await call(name, request, { signal: interrupted.signal, onProgress });
    if (render) print(render(response));
    else printJson(response);
    process.exitCode = verb.exitCode?.(response, request) ?? EXIT.ok;
  } catch (thrown) {
    if (!interrupted.signal.aborted || thrown instanceof AgentboxError) throw thrown;
    // Nobody could pick a check's result up, and its set-up may have minutes to go.
    const stopped = name === "run_checks" && id && (await call("cancel_check", { handle: id }).catch(() => undefined));
    const error = stopped
      ? new AgentboxError("interrupted", "The check was stopped.")
      : interruption(name === "run_checks" ? undefined : id);
    note(error.message);
    if (!render) printJson(error);
    process.exitCode = interrupted.signal.reason;
  }
}

/** Makes a command of an operation: a flag for each parameter of its request, and what the table adds. */
export function defineVerb<Name extends OperationName>(name: Name): Define {
  return (command) => {
    const { argument, defaults }: Verb<Name> = VERBS[name];
    const fields = operationFields(name);
    const flags = addFlags(command, fields);
    if (argument) command.argument(`[${argument.name}]`, argument.description);
    command.action(async () => {
      const [value] = command.args;
      const given = argument && value !== undefined ? { [argument.parameter(value)]: value } : {};
      // The daemon checks the request, so that each refusal is worded and logged in one place.
      await run(name, { ...defaults, ...(await buildRequest(fields, flags(), given)) } as Request<Name>, command);
    });
  };
}
