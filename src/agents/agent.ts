import type { ModelConfig } from "../contract/config/models.js";
import type { FailureKind } from "../contract/errors.js";

export interface LaunchOptions {
  /** The model's name in the config, and its entry there. */
  modelName: string;
  model: ModelConfig;
  token: string;
  /** Our choice for a new session, where the CLI takes one; otherwise the id to resume. */
  sessionId: string;
  resume: boolean;
  maxTurns: number;
  /** The executor guide's text, unless the caller turned it off. */
  guide: string | undefined;
}

/** How to start an agent. The launcher adds the sandbox's base environment and the `AGENTBOX_*` variables. */
export interface Launch {
  argv: string[];
  env: Record<string, string>;
  /** Files that must be in the (otherwise empty, writable) home folder at the start, by relative path. */
  homeFiles: Record<string, string>;
  /** The one folder directly under home that outlives the run, so that the session can be resumed. */
  sessionDir?: string;
}

/** What an agent's events have said so far. Plain data, so that it can be stored beside the offset read to. */
export interface Reading {
  sessionId?: string;
  turns?: number;
  answer?: string;
  /** The CLI's own verdict. A run without one did not finish, whatever its exit code. */
  verdict?: { ok: true } | { ok: false; kind: FailureKind; detail: string };
}

/** One agent CLI: how to launch it and how to read what it prints. Both are pure. */
export interface Agent {
  launch(options: LaunchOptions): Launch;
  /** The text to put on stdin for a task. */
  framePrompt(task: string): string;
  /**
   * Folds one JSON line of stdout into the reading; undefined for a line that is not one of this CLI's events.
   * Absent for an agent whose stdout is simply its answer.
   */
  readEvent?(reading: Reading, event: Record<string, unknown>): Reading | undefined;
}
