import type { Agent } from "./agent.js";

/** Any other CLI: the prompt on stdin, the answer on stdout, and exit 0 for success. */
export function customCommandAgent(argv: string[]): Agent {
  return {
    efforts: () => [],
    launch: () => ({ argv, env: {}, homeFiles: {} }),
    formatPrompt: (task) => task,
  };
}
