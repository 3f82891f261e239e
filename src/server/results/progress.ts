import type { Phase, Progress } from "../../contract/results.js";
import type { ServerContext } from "../context.js";
import type { Invocation, Run } from "../store/records.js";
import { phaseOf } from "./summary.js";

const DOING: Record<Phase, string> = {
  queued: "Queued.",
  backend: "Getting the model ready.",
  prepare: "Checking out the workspace.",
  work: "The agent is working.",
  collect: "Collecting the changes.",
  check: "Running the checks.",
  done: "Done.",
};

export function progressOf({ store, board }: ServerContext, invocation: Invocation): Progress {
  const run = store.runsOf(invocation.id).at(-1) as Run;
  const phase = phaseOf(invocation, run);
  const { requests, total_tokens } = run.usage;
  const spent = phase === "work" && requests > 0 ? ` Model requests: ${requests}, tokens: ${total_tokens}.` : "";
  const message = board.waitReason(invocation.id) ?? `${DOING[phase]}${spent}`;
  return { handle: invocation.handle, invocation_id: invocation.id, phase, message };
}
