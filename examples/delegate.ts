// Hands one task to agentbox with the typed client, and prints the branch.
//   npx tsx delegate.ts /srv/repos/app "Fix the failing test" [AGENT]
import { resolve } from "node:path";
import { AgentboxError, createClient } from "agentbox";

const [repo = ".", task = "Describe this repository in NOTES.md.", agent] = process.argv.slice(2);

// This finds the daemon as the CLI does. To use another host, call createClient({ url, token }).
const agentbox = createClient();

try {
  const result = await agentbox.delegateTask(
    { repo_path: resolve(repo), task, agent, timeout: "20m" },
    { onProgress: ({ handle, message }) => console.error(`${handle}: ${message}`) },
  );
  // A failed task does not throw, and its work so far is on the branch. Only a refused call throws.
  if (result.state !== "completed") {
    console.error(`${result.kind}: ${result.error}`);
    process.exitCode = 1;
  }
  console.log(result.branch ?? "Nothing changed.");
} catch (error) {
  if (!(error instanceof AgentboxError)) throw error;
  console.error(`Refused (${error.code}): ${error.message}`);
  process.exitCode = error.exitCode;
}
