import type { OperationName } from "../contract/public/api.js";
import type { CommandDefinition } from "./command-helpers.js";

interface Entry {
  summary: string;
  load(): Promise<CommandDefinition>;
}

/** A command that calls one operation of the API, as `operations/command-specs.ts` describes it. */
function operation(name: OperationName, summary: string): Entry {
  return { summary, load: async () => (await import("./operations/operation-command.js")).commandForOperation(name) };
}

export const COMMAND_GROUP_SUMMARIES: Record<string, string> = {
  dispatch: "Start and follow tasks from a script; prints one JSON object",
  images: "Manage the sandbox images",
  token: "Manage API tokens",
  service: "Run agentbox as a system service",
};

/** Every command by its words. Only the one that was typed is loaded, so that the CLI starts quickly. */
export const COMMANDS: Record<string, Entry> = {
  init: {
    summary: "Write a first config for this machine and user",
    load: async () => (await import("./commands/init.js")).defineInitCommand,
  },
  up: {
    summary: "Run the server, the launcher and the gateway",
    load: async () => (await import("./commands/up.js")).defineUpCommand,
  },
  down: {
    summary: "Stop the daemon; agents that are running keep working",
    load: async () => (await import("./commands/down.js")).defineDownCommand,
  },
  reload: {
    summary: "Reload the config",
    load: async () => (await import("./commands/reload.js")).defineReloadCommand,
  },
  drain: operation("drain", "Stop accepting tasks and wait for the running ones to end"),
  gc: operation("gc", "Remove old tasks' records and files, and unused images"),
  doctor: {
    summary: "Check that this machine is set up correctly, and run a test task",
    load: async () => (await import("./commands/doctor.js")).defineDoctorCommand,
  },
  onboard: {
    summary: "Detect how to install and test a repository, and run both once",
    load: async () => (await import("./commands/onboard.js")).defineOnboardCommand,
  },
  delegate: operation("delegate_task", "Hand a task to an agent and get a branch back"),
  batch: {
    summary: "Run the tasks in a YAML file in parallel",
    load: async () => (await import("./commands/batch.js")).defineBatchCommand,
  },
  check: operation("run_checks", "Run a test command on a branch in a clean sandbox"),
  cleanup: {
    summary: "Delete a task's branch and its scratch files",
    load: async () => (await import("./commands/cleanup.js")).defineCleanupCommand,
  },
  models: operation("list_models", "List the models with their states, GPUs, slots, queues and budgets"),
  "models load": operation("load_model", "Load a local model now, so that tasks need not wait for it"),
  "models unload": operation("unload_model", "Unload a local model that no task uses"),
  "models probe": operation("probe_model", "Test whether a model can call tools, and show its context window"),
  list: operation("list_delegations", "List your tasks, newest first"),
  explain: operation("explain_task", "Show what a task did, why it ended, and what to try next"),
  watch: {
    summary: "Follow an agent's steps live",
    load: async () => (await import("./commands/watch.js")).defineWatchCommand,
  },
  diff: {
    summary: "Print a task's whole patch",
    load: async () => (await import("./commands/diff.js")).defineDiffCommand,
  },
  log: {
    summary: "Print or follow the log of finished tasks and checks",
    load: async () => (await import("./commands/log.js")).defineLogCommand,
  },
  stats: {
    summary: "Show totals of outcomes, tokens, cost and times",
    load: async () => (await import("./commands/stats.js")).defineStatsCommand,
  },
  "dispatch options": operation("dispatch_options", "List the agents, with their models and reasoning efforts"),
  "dispatch start": operation("dispatch_start", "Start a task and print its handle at once"),
  "dispatch continue": operation("dispatch_continue", "Send a follow-up to a task that has ended"),
  "dispatch cancel": operation("dispatch_cancel", "Stop a task and keep its work so far"),
  "dispatch inspect": operation("dispatch_inspect", "Print a task's current state, without waiting"),
  "dispatch output": operation("dispatch_output", "Print a page of a task's answer, events, diff or stderr"),
  "dispatch wait": operation("dispatch_wait", "Wait for a task and print its result"),
  mcp: {
    summary: "Run the MCP server on stdin and stdout",
    load: async () => (await import("./commands/mcp.js")).defineMcpCommand,
  },
  connect: {
    summary: "Print how to add agentbox to Claude Code or Codex",
    load: async () => (await import("./commands/connect.js")).defineConnectCommand,
  },
  "images build": {
    summary: "Build the images that are missing",
    load: async () => (await import("./commands/images.js")).defineImagesBuildCommand,
  },
  "service install": {
    summary: "Write systemd units, or a Compose project",
    load: async () => (await import("./commands/service.js")).defineServiceInstallCommand,
  },
  "token create": {
    summary: "Create an API token for a user or an admin; it is shown only once",
    load: async () => (await import("./commands/token.js")).defineTokenCreateCommand,
  },
  "token list": {
    summary: "List the API tokens",
    load: async () => (await import("./commands/token.js")).defineTokenListCommand,
  },
  "token revoke": {
    summary: "Revoke an API token, with immediate effect",
    load: async () => (await import("./commands/token.js")).defineTokenRevokeCommand,
  },
  serve: {
    summary: "Run only the server, the launcher or the gateway, in the foreground",
    load: async () => (await import("./commands/serve.js")).defineServeCommand,
  },
};
