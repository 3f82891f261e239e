import type { ModelConfig } from "../config/models.js";
import type { FailureKind } from "../contract/errors.js";
import type { Skill } from "../contract/public/agent-skill.js";
import type { JsonObject } from "../util/json.js";
import type { RawTranscriptStep } from "./transcript-steps.js";

/**
 * A CLI's events repeat whole the images and files that its tools touch. Those events do not count towards
 * `limits.event_stream`, but stdout with them may be only this many times as large.
 */
export const STDOUT_LIMIT_MULTIPLIER = 20;

export interface AgentLaunchOptions {
  /** The model's name in the config, and its entry there. */
  modelName: string;
  model: ModelConfig;
  token: string;
  /** The id of the session's first run, which stays the same when the session is resumed. */
  firstRun: string;
  /** The session to resume, or the id to give a new session if the CLI accepts one. */
  sessionId: string;
  resume: boolean;
  maxTurns: number;
  /** The executor guide's text, unless the caller turned it off. */
  guide: string | undefined;
  effort: string | undefined;
  skill: Skill | undefined;
  /** The JSON Schema of the answer, as text. */
  schema: string | undefined;
}

/** How to start an agent. The launcher adds the sandbox's base environment and the `AGENTBOX_*` variables. */
export interface AgentLaunch {
  argv: string[];
  env: Record<string, string>;
  /** Files that must be in the home folder at the start, by relative path. */
  homeFiles: Record<string, string>;
  /** The one folder that outlives the run, so that the session can be resumed. Relative to the home folder. */
  sessionDir?: string;
  /** Set for a CLI whose stdout holds the output of its tools. */
  printsToolOutput?: boolean;
}

export type AgentReportedOutcome = { ok: true } | { ok: false; kind: FailureKind; detail: string };

/** What an agent's events have reported so far. It is stored as JSON, so its keys must not change. */
export interface AgentEventSummary {
  sessionId?: string;
  turns?: number;
  answer?: string;
  /** The JSON that it gave for the schema, where that comes apart from the answer. Not yet validated. */
  structured?: string;
  /** The ids of the shell commands that have started and not ended. */
  running?: string[];
  /** The verdict if the latest reply were the last, for a CLI whose last event gives none. */
  lastOutcome?: AgentReportedOutcome;
  /** The CLI's own verdict. A run without one did not finish, whatever its exit code. */
  verdict?: AgentReportedOutcome;
}

/** One agent CLI: what it can do, how to launch it and how to read what it prints. All of it is pure. */
export interface Agent {
  /** The values of `reasoning_effort` that its CLI takes on this model. Any other becomes the nearest of these. */
  efforts(model: ModelConfig): string[];
  /** Set for a CLI that has no turn limit of its own, so that the gateway must keep one. */
  lacksTurnLimit?: boolean;
  /** Set for a CLI that reports a command only once it has ended, so that silence may mean a running command. */
  reportsCommandsLate?: boolean;
  /** Set for a CLI that itself goes on after a reply that reached the output limit. */
  recoversFromLength?: boolean;
  maxPromptChars?: number;
  /** In tokens. Under this, its own instructions and a summary leave too little room between compactions. */
  smallestWindow?: number;
  launch(options: AgentLaunchOptions): AgentLaunch;
  /** The text to put on stdin for a task, which invokes the skill of that name. */
  formatPrompt(task: string, skill: string | undefined): string;
  /**
   * Updates the summary with one JSON line of stdout. Returns undefined for a line that is not one of this CLI's
   * events. Absent for an agent whose stdout is simply its answer.
   */
  readEvent?(summary: AgentEventSummary, event: JsonObject): AgentEventSummary | undefined;
  /** What one event shows the agent saying or doing. An agent that has `readEvent` has this too. */
  readSteps?(event: JsonObject): RawTranscriptStep[];
  /** Whether an event reports what one of the CLI's tools read, wrote or printed. */
  isToolOutput?(event: JsonObject): boolean;
  /** Corrects the summary from the end of stderr, once the CLI has exited. */
  readStderr?(summary: AgentEventSummary, stderr: string): AgentEventSummary;
}
