import type { ModelConfig } from "../../config/models.js";
import type { AgentProbeResult } from "../../contract/internal/model-probe-result.js";
import type { SuggestedModelSettings } from "../../contract/public/model-probe.js";
import type { ToolCallProbeOutcome } from "./probe-tool-call.js";

/** How many changed configs are tried for one agent. */
const MAX_TRIALS = 6;
const MAX_DETAIL_CHARS = 600;

/** Runs one agent's two turns against the model with these changes to its entry. */
type Attempt = (changes: SuggestedModelSettings) => Promise<ToolCallProbeOutcome>;

function isEmpty(changes: SuggestedModelSettings): boolean {
  return Object.keys(changes).length === 0;
}

function changesRoute({ protocol, endpoint, drop_params }: SuggestedModelSettings): boolean {
  return (protocol ?? endpoint) !== undefined && !drop_params;
}

/** Request ids and times make the same error read differently each time. */
function withoutIds(detail = ""): string {
  return detail.replace(/[\w-]+/g, (word) => (/\d/.test(word) ? "" : word));
}

/** A server names one fault at a time, so a change after which it names another has probably helped. */
function gotFurther(
  before: ToolCallProbeOutcome,
  after: ToolCallProbeOutcome,
  change: SuggestedModelSettings,
): boolean {
  if (after.turns !== before.turns) return after.turns > before.turns;
  if (after.isTemporary) return false;
  // Another route's error is in other words whether or not that route exists.
  if (changesRoute(change)) return after.reachedModel;
  return withoutIds(after.detail) !== withoutIds(before.detail);
}

/** Tries the suggestions in turn, and keeps each that gets further. */
async function findChanges(
  first: ToolCallProbeOutcome,
  attempt: Attempt,
): Promise<{ changes: SuggestedModelSettings; last: ToolCallProbeOutcome }> {
  let [changes, last]: [SuggestedModelSettings, ToolCallProbeOutcome] = [{}, first];
  let untried = [...first.suggestions];
  for (let trials = 0; trials < MAX_TRIALS && last.finding; trials++) {
    const change = untried.shift();
    if (!change) break;
    const outcome = await attempt({ ...changes, ...change });
    if (outcome.isTemporary && outcome.turns <= last.turns)
      return { changes: { ...changes, ...change }, last: outcome };
    if (!gotFurther(last, outcome, change)) continue;
    [changes, last] = [{ ...changes, ...change }, outcome];
    // A choice between two values is not made again, or it could go back and forth.
    untried = outcome.suggestions.filter(
      (next) =>
        !(changesRoute(next) && next.protocol && changes.protocol) && !(next.token_param && changes.token_param),
    );
  }
  return { changes, last };
}

export function applyModelChanges(model: ModelConfig, changes: SuggestedModelSettings): ModelConfig {
  return { ...model, ...changes } as ModelConfig;
}

/** Says whether one agent works with a model, and if it does not, looks for the changes with which it does. */
export async function probeAgent(agent: string, attempt: Attempt): Promise<AgentProbeResult & { calledTool: boolean }> {
  const first = await attempt({});
  const calledTool = first.turns > 0;
  if (!first.finding) return { agent, works: true, finding: first.caveat, calledTool };
  const { changes, last } = await findChanges(first, attempt);
  const details = [...new Set([first.detail, last.detail])].flatMap((text) => text?.slice(0, MAX_DETAIL_CHARS) || []);
  const failure = { agent, works: false, calledTool, detail: details.join("\n") || undefined };
  if (isEmpty(changes)) return { ...failure, finding: first.finding };
  const fault = first.fault ?? first.finding;
  if (!last.finding) return { ...failure, finding: fault, changes, confirmed: true };
  return {
    ...failure,
    finding: `${fault} It still failed with the changes. ${last.finding}`,
    changes,
    confirmed: false,
  };
}
