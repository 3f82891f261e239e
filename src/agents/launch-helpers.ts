import { posix } from "node:path";
import semver from "semver";
import { baseModelName, type ModelConfig, nativeProtocols, type WireProtocol } from "../config/models.js";
import { SANDBOX_LAYOUT } from "../contract/internal/sandbox-paths.js";
import type { AgentLaunch, AgentLaunchOptions } from "./agent.js";

/** A slow local model may be silent for long; the run's own deadline is the only limit. */
export const LONGEST_CLI_TIMEOUT_MS = 24 * 3_600_000;
/** For a command without a timeout of its own: long enough for a build, yet a hang does not use up a long task. */
export const COMMAND_TIMEOUT_MS = 3_600_000;
/** For a model whose config has no `context_window`. */
export const DEFAULT_CONTEXT_WINDOW = 131_072;

/** Whether the version that the config names, if it names one, is older than `since`. */
export function isOlderThan(version: string | undefined, since: string): boolean {
  return version !== undefined && semver.satisfies(version, `<${since}`, { includePrerelease: true });
}

/** A flag with its value, or nothing where there is no value. */
export function optionalFlag(name: string, value: string | undefined): string[] {
  return value === undefined ? [] : [name, value];
}

/** The provider's own name, by which a CLI picks its tools and prompts. */
export function providerModelName({ model, modelName }: AgentLaunchOptions): string {
  return baseModelName(model) ?? modelName;
}

const PROTOCOLS: WireProtocol[] = ["chat", "responses", "messages"];

/** For a CLI that speaks them all: one that the model speaks too, so that nothing needs translating. */
export function preferredProtocol(model: ModelConfig): WireProtocol {
  return PROTOCOLS.find((each) => nativeProtocols(model).includes(each)) ?? "chat";
}

export function supportsImageInput(model: ModelConfig): boolean {
  return !("vision" in model && model.vision === false);
}

/** A task that began with a command's name, such as /clear, would never reach the model. */
export function formatSlashSkillPrompt(task: string, skill: string | undefined): string {
  return `${skill ? `/${skill}\n` : ""}Your task:\n\n${task}`;
}

/** A path in the agent's config folder, relative to the home folder. */
function agentConfigPath(path: string): string {
  return posix.relative(SANDBOX_LAYOUT.home, posix.join(SANDBOX_LAYOUT.agentConfig, path));
}

export function filesUnderConfigDir(files: Record<string, string>): Record<string, string> {
  return Object.fromEntries(Object.entries(files).map(([path, text]) => [agentConfigPath(path), text]));
}

/** Wraps a command so that a shell script runs first, in the same process. */
export function withShellPrelude(script: string, argv: string[]): string[] {
  return ["/bin/sh", "-c", `${script}; exec "$@"`, "sh", ...argv];
}

/**
 * Launches a CLI with its config folder as HOME, and takes the paths in `launch` as relative to that folder. The CLIs
 * also read ~/.claude, ~/.bashrc and more, which set-up may have written. Their settings give commands the real HOME.
 */
export function launchInConfigDir(
  { skill }: AgentLaunchOptions,
  { argv, env, homeFiles, sessionDir }: AgentLaunch & { sessionDir: string },
  ...scripts: string[]
): AgentLaunch {
  return {
    argv: withShellPrelude([`export HOME=${SANDBOX_LAYOUT.agentConfig}`, ...scripts].join("; "), argv),
    env,
    homeFiles: filesUnderConfigDir({
      ...homeFiles,
      ...(skill && { [`skills/${skill.name}/SKILL.md`]: skill.text }),
    }),
    sessionDir: agentConfigPath(sessionDir),
    printsToolOutput: true,
  };
}

type TomlValue = string | number | boolean | string[] | undefined;

/** A TOML file of dotted keys. JSON's spelling of these values is also TOML's. */
export function formatToml(settings: Record<string, TomlValue>): string {
  const entries = Object.entries(settings).filter(([, value]) => value !== undefined);
  return entries.map(([key, value]) => `${key} = ${JSON.stringify(value)}\n`).join("");
}

/** The agent sets this much of its context window aside for output, so it must not be too large. */
export function maxOutputTokens(model: AgentLaunchOptions["model"]): number {
  const window = model.context_window ?? DEFAULT_CONTEXT_WINDOW;
  return Math.min(model.max_output_tokens ?? 32_000, Math.ceil(window / (model.max_output_tokens ? 4 : 8)));
}
