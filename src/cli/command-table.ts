import type { OperationName } from "../contract/public/api.js";
import type { Define } from "./command.js";

interface Entry {
  summary: string;
  load(): Promise<{ define: Define }>;
}

/** A command that calls one operation of the API, as `verbs/table.ts` describes it. */
function verb(name: OperationName, summary: string): Entry {
  return { summary, load: async () => ({ define: (await import("./verbs/define.js")).defineVerb(name) }) };
}

function token(name: "create" | "list" | "revoke", summary: string): Entry {
  return { summary, load: async () => ({ define: (await import("./commands/token.js"))[name] }) };
}

export const GROUPS: Record<string, string> = {
  dispatch: "Start and follow tasks from a script; prints one JSON object",
  images: "Manage the sandbox images",
  token: "Manage the API's tokens",
  service: "Run agentbox as a system service",
};

/** Every command by its words. Only the one that was typed is loaded, since start-up time matters. */
export const COMMANDS: Record<string, Entry> = {
  init: { summary: "Write a config for this host and person", load: () => import("./commands/init.js") },
  up: { summary: "Run the server, the launcher and the gateway", load: () => import("./commands/up.js") },
  down: { summary: "Stop what `up` started; running agents work on", load: () => import("./commands/down.js") },
  reload: { summary: "Have what `up` started read its config again", load: () => import("./commands/reload.js") },
  drain: verb("drain", "Refuse new work and wait for what runs; --undo ends it"),
  gc: verb("gc", "Remove old tasks' records and files, and unused images"),
  doctor: { summary: "Check this host, and run a scripted delegation", load: () => import("./commands/doctor.js") },
  onboard: {
    summary: "Find how a repository is set up and tested, and try it",
    load: () => import("./commands/onboard.js"),
  },
  delegate: verb("delegate_task", "Hand a task to an agent and get a branch back"),
  batch: { summary: "Run a file of tasks side by side", load: () => import("./commands/batch.js") },
  check: verb("run_checks", "Run a test command on a branch in a clean sandbox"),
  cleanup: { summary: "Delete a task's branch and its scratch files", load: () => import("./commands/cleanup.js") },
  models: verb("list_models", "List the models with their states, GPUs, slots, queues and budgets"),
  "models load": verb("load_model", "Load a local model ahead of its tasks"),
  "models unload": verb("unload_model", "Unload a local model that no task uses"),
  "models probe": verb("probe_model", "Say whether a model can call a tool, and what window it has"),
  list: verb("list_delegations", "List your tasks, newest first"),
  explain: verb("explain_task", "Say what a task did, why it ended so, and what to try next"),
  watch: { summary: "Follow an agent's steps live", load: () => import("./commands/watch.js") },
  diff: { summary: "Print a task's whole patch", load: () => import("./commands/diff.js") },
  log: { summary: "Print or follow the log of what has ended", load: () => import("./commands/log.js") },
  stats: { summary: "Sum up outcomes, tokens, cost and times", load: () => import("./commands/stats.js") },
  "dispatch options": verb("dispatch_options", "List the agents, and what each can be given"),
  "dispatch start": verb("dispatch_start", "Start a task and print its handle at once"),
  "dispatch continue": verb("dispatch_continue", "Send a follow-up to a task that has ended"),
  "dispatch cancel": verb("dispatch_cancel", "Stop a task and keep its work so far"),
  "dispatch inspect": verb("dispatch_inspect", "Print a task's state now"),
  "dispatch output": verb("dispatch_output", "Print a page of a task's answer, events, diff or stderr"),
  "dispatch wait": verb("dispatch_wait", "Wait for a task and print its result"),
  mcp: { summary: "Serve the tools to a planner over MCP stdio", load: () => import("./commands/mcp.js") },
  connect: { summary: "Print how to register with a planner", load: () => import("./commands/connect.js") },
  "images build": { summary: "Build the images that are missing", load: () => import("./commands/images.js") },
  "service install": {
    summary: "Write systemd units, or a Compose project",
    load: () => import("./commands/service.js"),
  },
  "token create": token("create", "Make a token for a user or an admin, and print it once"),
  "token list": token("list", "List the tokens by id"),
  "token revoke": token("revoke", "End a token at once"),
  serve: { summary: "Run one of the three processes in the foreground", load: () => import("./commands/serve.js") },
};
