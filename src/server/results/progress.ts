import type { Phase, Progress } from "../../contract/public/results.js";
import { NO_USAGE } from "../../contract/public/token-usage.js";
import type { ServerContext } from "../context.js";
import type { Invocation } from "../store/records.js";
import { activeRun, phaseOf, type View, viewOf } from "./view.js";

const DOING: Record<Phase, string> = {
  queued: "Queued.",
  backend: "Getting the model ready.",
  prepare: "Checking out the workspace.",
  work: "The agent is working.",
  collect: "Collecting the changes.",
  check: "Running the checks.",
  done: "Done.",
};

const DELIVERING = "Delivering the result.";

/** Which round this is, unless it is the only one so far. */
function roundOf({ attempts, attempt, lead }: View): string {
  const words = [
    ...(attempts.length > 1 ? [`attempt ${attempts.indexOf(attempt) + 1} of ${attempts.length}`] : []),
    ...(attempt.length > 1 ? [`round ${attempt.length} on ${lead.job.model}`] : []),
  ];
  return words.length > 0 ? `(${words.join(", ")}) ` : "";
}

export function progressOf({ store, board }: ServerContext, invocation: Invocation): Progress {
  const view = invocation.strategy && viewOf(store, invocation);
  const runs = view?.runs ?? store.runsOf(invocation.id);
  const run = activeRun(runs);
  const phase = phaseOf(invocation, runs);
  const { requests, total_tokens } = run?.usage ?? NO_USAGE;
  const spent = phase === "work" && requests > 0 ? ` Model requests: ${requests}, tokens: ${total_tokens}.` : "";
  const delivering = phase !== "done" && invocation.chosenAt !== undefined;
  const doing = board.waitReason(invocation.id, run?.id) ?? (delivering ? DELIVERING : `${DOING[phase]}${spent}`);
  return {
    handle: invocation.handle,
    invocation_id: invocation.id,
    phase,
    message: `${view && !delivering ? roundOf(view) : ""}${doing}`,
    untrusted_setup_output: board.setupOutput(invocation.id),
  };
}
