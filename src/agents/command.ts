import type { Agent } from "./agent.js";

/** Any other CLI: the prompt on stdin, the answer on stdout, and exit 0 for success. */
export function commandAgent(argv: string[]): Agent {
  return {
    efforts: () => [],
    launch: () => ({ argv, env: {}, homeFiles: {} }),
    framePrompt: (task) => task,
  };
}
