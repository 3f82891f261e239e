import { AgentboxError } from "../contract/errors.js";
import type { OperationName } from "../contract/public/api.js";
import type { CommandDefinition } from "./command-helpers.js";

export const COMMAND_GROUP_HELP: Record<string, string> = {
  dispatch: "Start and follow tasks from a script; prints one JSON object",
  eval: "Score agents and models on a repository's own history",
  images: "Manage the sandbox images",
  token: "Manage API tokens",
  service: "Run agentbox as a system service",
};

/**
 * Every command by its words. One with an `operation` gets its flags from that operation's request schema.
 * Any other is the default export of `commands/<first word>.ts`.
 */
export const COMMANDS: Record<string, { summary: string; operation?: OperationName }> = {
  init: { summary: "Write a first config for this machine and user" },
  up: { summary: "Run the server, the launcher and the gateway" },
  down: { summary: "Stop the daemon; agents that are running keep working" },
  reload: { summary: "Reload the config" },
  drain: { summary: "Stop accepting tasks and wait for the running ones to end", operation: "drain" },
  gc: { summary: "Remove old tasks' records and files, and unused images", operation: "gc" },
  backup: { summary: "Write the tasks, log, tokens and mirrors to one file, also while tasks run" },
  restore: { summary: "Restore a backup into data_dir, or check one" },
  doctor: { summary: "Check that this machine is set up correctly, and run a test task" },
  login: { summary: "Use agentbox on another host: store its address and your token" },
  logout: { summary: "Forget the stored address and token" },
  onboard: { summary: "Detect how to install and test a repository, and run both once" },
  delegate: { summary: "Hand a task to an agent and get a branch back", operation: "delegate_task" },
  batch: { summary: "Run the tasks in a YAML file, each after those that it needs" },
  integrate: { summary: "Merge branches onto HEAD as one branch of all that passes its checks together" },
  check: { summary: "Run a test command on a branch in a clean sandbox", operation: "run_checks" },
  fetch: { summary: "Bring the branches of tasks that have ended from the host into this checkout" },
  deliver: { summary: "Put a task's undelivered work on its branch", operation: "deliver_task" },
  retry: { summary: "Start a task that has ended afresh, with its first prompt and options", operation: "retry_task" },
  cleanup: { summary: "Delete a task's branch and its scratch files" },
  models: { summary: "List the models with their states, GPUs, slots, queues and budgets", operation: "list_models" },
  "models load": { summary: "Load a local model now, so that tasks need not wait for it", operation: "load_model" },
  "models unload": { summary: "Unload a local model that no task uses", operation: "unload_model" },
  "models probe": {
    summary: "Try a model with each agent's requests, and say what to change if it refuses",
    operation: "probe_model",
  },
  "eval mine": { summary: "Find past commits that make tasks with hidden tests, and write them to a file" },
  "eval run": { summary: "Try agents and models on those tasks, and report what each solved and cost" },
  "eval report": { summary: "Print an evaluation's report as it stands" },
  "eval list": { summary: "List the evaluations" },
  explain: {
    summary: "Show what a task or a batch did, why it ended, and what to try next",
    operation: "explain_task",
  },
  list: {
    summary: "List your tasks and running checks, and which branches can be merged",
    operation: "list_delegations",
  },
  watch: { summary: "Follow an agent's steps live" },
  diff: { summary: "Print a task's whole patch" },
  log: { summary: "Print or follow the log of finished tasks and checks" },
  stats: { summary: "Show totals of outcomes, tokens, cost and times" },
  "dispatch options": {
    summary: "List the agents and their models and efforts",
    operation: "dispatch_options",
  },
  "dispatch start": { summary: "Start a task and print its handle at once", operation: "dispatch_start" },
  "dispatch continue": { summary: "Send a follow-up to a task that has ended", operation: "dispatch_continue" },
  "dispatch cancel": {
    summary: "Stop a task, check or batch; a task keeps its work so far",
    operation: "dispatch_cancel",
  },
  "dispatch inspect": {
    summary: "Print the state of a task, check or batch, without waiting",
    operation: "dispatch_inspect",
  },
  "dispatch output": {
    summary: "Print a page of a task's answer, events, diff or stderr",
    operation: "dispatch_output",
  },
  "dispatch wait": { summary: "Wait for a task, check or batch and print its result", operation: "dispatch_wait" },
  mcp: { summary: "Run the MCP server on stdin and stdout" },
  connect: { summary: "Print how to add agentbox to Claude Code or Codex" },
  "images build": { summary: "Build the images that are missing, or pull them from image_registry" },
  "images push": { summary: "Push the images to a registry, and print the config that pins them" },
  "service install": { summary: "Write systemd units, or a Compose project" },
  "token create": { summary: "Create an API token for a user or an admin; it is shown only once" },
  "token list": { summary: "List the API tokens" },
  "token revoke": { summary: "Revoke an API token, with immediate effect" },
  serve: { summary: "Run only the server, the launcher or the gateway, in the foreground" },
};

/** The commands that act on an installation on this machine. All others are clients, and run wherever Node does. */
export const DAEMON_COMMANDS = [
  "init",
  "up",
  "down",
  "reload",
  "backup",
  "restore",
  "doctor",
  "images",
  "service",
  "token",
  "serve",
];

/** Takes the place of a command whose modules may not even load here. */
const defineUnavailable: CommandDefinition = (command) => {
  command.allowUnknownOption().allowExcessArguments().addHelpText("after", "\nThis command needs Linux.");
  command.action(() => {
    const sentence =
      "This command needs Linux, as the agentbox daemon does; run it on the host, and `agentbox login URL` here.";
    throw new AgentboxError("daemon_unavailable", sentence);
  });
};

/** Only the command that was typed is loaded, so that the CLI starts quickly. */
export async function loadCommand(words: string[]): Promise<CommandDefinition> {
  if (process.platform !== "linux" && DAEMON_COMMANDS.includes(words[0] ?? "")) return defineUnavailable;
  const operation = COMMANDS[words.join(" ")]?.operation;
  if (operation) return (await import("./operations/operation-command.js")).commandForOperation(operation);
  const file = `./commands/${words[0]}.js`;
  return (await import(file)).default;
}
