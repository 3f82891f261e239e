import type { ModelProbe } from "../../contract/public/results.js";
import { formatCount } from "../../util/format-count.js";
import {
  formatTokenUsage,
  joinLines,
  labelledLine,
  type OptionalLine,
  quoteUntrusted,
  rewordMessageForCli,
} from "./format.js";

type AgentProbe = NonNullable<ModelProbe["agents"]>[number];

/** JSON is also YAML, so these lines can be pasted into the config. */
function changeLines(model: string, { changes, confirmed }: AgentProbe): OptionalLine[] {
  if (!changes) return [];
  return [
    `  ${confirmed ? "It worked with" : "Start with"} this under models.${model} in the config:`,
    ...Object.entries(changes).map(([key, value]) => `    ${key}: ${JSON.stringify(value)}`),
  ];
}

/** Agents that failed in the same way share one paragraph. */
function failures(model: string, agents: AgentProbe[]): string[] {
  const describe = (probe: AgentProbe): string =>
    joinLines([
      probe.finding,
      ...changeLines(model, probe),
      quoteUntrusted("  Details", probe.untrusted?.error_detail)?.toString().slice(1),
    ]);
  const groups = new Map<string, string[]>();
  for (const probe of agents.filter(({ works }) => !works)) {
    const text = describe(probe);
    groups.set(text, [...(groups.get(text) ?? []), probe.agent]);
  }
  return [...groups].map(([text, names]) => `\n${names.join(", ")}: ${text}`);
}

export function renderModelProbe(probe: ModelProbe): string {
  const { model, agents = [], usage, context_window: window, window_source: source } = probe;
  if (probe.error)
    return joinLines([rewordMessageForCli(probe.error), quoteUntrusted("Details", probe.untrusted?.error_detail)]);
  const isExplainedBelow = agents.some(({ finding }) => finding === probe.finding);
  return joinLines([
    `${model} ${probe.calls_tools ? "can" : "did not"} call a tool.`,
    ...agents.map(({ agent, works, finding }) =>
      labelledLine(agent, works ? `works${finding ? `. ${finding}` : ""}` : "fails"),
    ),
    !isExplainedBelow && labelledLine("finding", probe.finding),
    labelledLine("window", window ? `${formatCount(window)} tokens, according to the ${source}` : "unknown"),
    labelledLine("used", usage && formatTokenUsage(usage)),
    ...failures(model, agents),
    agents.some(({ changes }) => changes) && "\nAfter you change the config, run `agentbox reload` and probe again.",
  ]);
}
