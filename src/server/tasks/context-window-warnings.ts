import { findAgent } from "../../agents/find-agent.js";
import type { Config } from "../../config/schema.js";
import { findModel } from "../../config/user-and-model-lookup.js";
import type { AttemptStrategy, Invocation } from "../store/records.js";

/** One warning for each agent and model of a task whose window leaves that agent too little room to work. */
export function smallContextWindowWarnings(
  config: Config,
  { attempts, escalate }: AttemptStrategy,
): Invocation["warnings"] {
  const messages = attempts.flatMap(({ agent, model: first }) => {
    const needed = findAgent(config, agent).smallestWindow ?? 0;
    return [first, ...escalate].flatMap((model) => {
      const window = findModel(config, model).context_window ?? needed;
      if (window >= needed) return [];
      const remedy = agent === "pi" ? "" : ", or use the agent pi, which needs least";
      return `The context window of ${model} (${window} tokens) is too small for ${agent}, which needs about ${needed}; raise context_window${remedy}.`;
    });
  });
  return [...new Set(messages)].map((message) => ({ code: "small_window", message }));
}
