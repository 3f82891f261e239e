import type { AgentEventSummary } from "../../agents/agent.js";
import type { Failure } from "../../contract/errors.js";
import type { EnvironmentRecipe, ProxyProblems } from "../../contract/internal/environment-api.js";
import type { CollectedChanges, Repository, SandboxEnd } from "../../contract/internal/launcher-api.js";
import type { GpuSpan } from "../../contract/public/live-api.js";
import type { ToolchainUse } from "../../contract/public/onboard-api.js";
import type { Phase, State, Warning } from "../../contract/public/results.js";
import type { Skill } from "../../contract/public/skill.js";
import type { Usage } from "../../contract/public/token-usage.js";
import type { VersionRequest } from "../../ecosystems/toolchain-versions.js";

// These are stored as JSON. A new field must be optional, and any other change needs a migration.
// Times are epoch milliseconds.

/** Belongs to a user and a repository, and owns a branch. A `run_checks` call has one of its own, with no branch. */
export interface Conversation {
  handle: string;
  user: string;
  repository: Repository;
  /** The object stores of other repositories that the repository draws on. */
  borrowsFrom?: string[] | undefined;
  /** The commit that it began on. */
  base: string;
  /** The user's own HEAD when it began. Set-up commands, checks, the image and skills come from nowhere else. */
  trusted?: string;
  /** The branch that HEAD was on, which names the cached copy of the repository. */
  headBranch?: string;
  /** Where the next result goes. */
  branch: string;
  /** The last commit delivered. */
  tip?: string;
  latestInvocation: string;
  /** Set once its scratch files are gone, after which it cannot go on. */
  closedAt?: number;
}

/** What state of format 1 holds in place of a recipe. */
type Format1Recipe = Omit<EnvironmentRecipe, "steps" | "toolchains"> & { command: string };

/** A recipe, and the commit to run it on. */
export interface ProjectSetup {
  commit: string;
  recipe: EnvironmentRecipe | Format1Recipe;
  /** What the repository asks of the toolchains, to compare with what it gets. */
  requests?: VersionRequest[];
}

/** What the user's commit says about how to work on a repository. */
export interface ProjectSettings {
  /** What a task runs when it names no checks. */
  checks?: string | undefined;
  /** What `auto` stands for: `checks`, or else the command that was found. */
  testCommand?: string | undefined;
  /** A name from the config's `images`. */
  image?: string | undefined;
  /** Names from the config's `services`. */
  services?: string[] | undefined;
  /** Of what the config said of those services, since a check's result depends on it. */
  servicesDigest?: string | undefined;
  setup?: ProjectSetup | undefined;
}

export interface AgentJob {
  type: "agent";
  agent: string;
  agentVersion?: string;
  model: string;
  timeoutMs: number;
  maxTurns: number;
  tokenBudget: number;
  maxCostUsd?: number | undefined;
  useGuide: boolean;
  effort?: string | undefined;
  /** The JSON Schema of the answer, as text. */
  schema?: string | undefined;
  role?: string | undefined;
  skill?: Skill | undefined;
  env: Record<string, string>;
  pythonEnv?: string | undefined;
  keepWorkspace: boolean;
  /** From the conversation's `trusted` commit. A follow-up inherits it. */
  project?: ProjectSettings | undefined;
}

export interface CheckJob {
  type: "check";
  project?: ProjectSettings | undefined;
  command: string;
  /** Whether a set-up that failed a moment ago is tried again. */
  retriesSetup?: boolean;
  timeoutMs: number;
  env: Record<string, string>;
  pythonEnv?: string | undefined;
}

export type AgentAndModel = Pick<AgentJob, "agent" | "model" | "agentVersion">;

/** What follows an agent's run, and how many are tried. */
export interface RetryStrategy {
  checks?: string | undefined;
  checkTimeoutMs: number;
  protect: string[];
  /** For each model. */
  repair: number;
  escalate: string[];
  attempts: AgentAndModel[];
  firstPass: boolean;
}

/** Which attempt an agent's run belongs to, how often that has changed model, and how often this model has repaired. */
export interface RoundPosition {
  attempt: number;
  escalation: number;
  repair: number;
}

/** Whether a commit passed a command, under a hash of both. */
export interface BaseCheckResult {
  passed: boolean;
  checkedAt: number;
}

export type Job = AgentJob | CheckJob;

/** A caller's key for a start, and a hash of the request that it came with. */
export interface IdempotencyRecord {
  key: string;
  digest: string;
}

/** One prompt or one check. Owns the public state, the budget and the log line. */
export interface Invocation {
  id: string;
  handle: string;
  user: string;
  previousId?: string;
  label?: string;
  /** The first line of its commit message. */
  subject: string;
  /** For a delegation, what its runs' jobs are made from, with the limits that they all share. */
  job: Job;
  /** Every delegation has one. */
  strategy?: RetryStrategy;
  basePassed?: boolean | undefined;
  chosenAttempt?: number;
  chosenAt?: number;
  /** The run whose failure is the invocation's. */
  causeRun?: string | undefined;
  mergesCleanly?: boolean | undefined;
  repository: Repository;
  /** The commit that it starts from. */
  base: string;
  /** The conversation's branch as it was at the start, if it existed. */
  found?: { branch: string; commit: string };
  /** Whether `base` holds earlier work of the conversation, so that there is a branch even if nothing changes. */
  inheritsWork?: boolean;
  idempotency?: IdempotencyRecord;
  state: State;
  /** When the call came, and when it was accepted. */
  calledAt: number;
  createdAt: number;
  /** Whether `base` has been copied into the conversation's store. */
  copied?: boolean;
  cancelRequestedAt?: number;
  delivered?: { branch: string; commit: string };
  failure?: Failure;
  /** The run whose workspace is kept, and where the user finds it. */
  keptRun?: string;
  workspace?: string;
  warnings: Warning[];
  completedAt?: number;
  /** Whether a batch's answer has shown its end. */
  shownInBatch?: boolean;
  /** Whether all that is done after the end, off the caller's clock, has been. */
  tidied?: boolean;
}

export type RunPhase = Exclude<Phase, "check">;

/** An agent's own conversation, which outlives its process. */
export interface AgentSession {
  /** The run that began it. */
  firstRun: string;
  id: string;
  resume: boolean;
}

/** What a run got of its project's environment. */
export interface RunEnvironment {
  /** Absent for one of toolchains alone. */
  id?: string | undefined;
  toolchains?: ToolchainUse[];
  /** Set if any part of the set-up failed. `output` is untrusted. */
  failure?: (ProxyProblems & { output: string }) | undefined;
}

/** One sandbox on one workspace. */
export interface Run {
  id: string;
  invocation: string;
  user: string;
  job: Job;
  place?: RoundPosition;
  /** The run whose failure this one is told of. */
  cause?: string;
  /** For a delegation's check, the run whose commit it checks, or `base`. */
  checkOf?: string;
  /** What orders it in the queue. */
  arrivedAt: number;
  /** It was cancelled, alone or with its invocation, so its failure says nothing. */
  dropped?: boolean | undefined;
  /** The commit that its workspace holds at the start. */
  parent: string;
  environment?: RunEnvironment;
  session: AgentSession;
  phase: RunPhase;
  enteredAt: Partial<Record<RunPhase, number>>;
  /** The gateway token, kept only while it is valid so that a repeated start uses the same one. */
  token?: string;
  startedAt?: number;
  /** The limit for which the server is stopping the sandbox. */
  stop?: Failure & { detail?: string | undefined };
  end?: SandboxEnd;
  /** Set once the container is gone, the socket is closed and the outcome is known. */
  judged?: boolean;
  failure?: Failure;
  /** What the agent or the model server said about the failure. Untrusted. */
  detail?: string;
  /** The session id that the agent reported. Without one there is nothing to resume. */
  reportedSession?: string;
  /** The run file that holds its answer, once it has ended. */
  answerFile?: "answer" | "stdout";
  /** Whether that file holds JSON which fits the job's schema. */
  structured?: boolean;
  turns?: number;
  usage: Usage;
  lastOutputAt?: number;
  lastRequestAt?: number;
  collected?: CollectedChanges;
}

/** A stretch of time in which an engine's GPUs had the same holders. */
export interface GpuSpanRecord extends Pick<GpuSpan, "gpus" | "state" | "models" | "users"> {
  id: string;
  from: number;
  to: number;
}

/** How far a run's stdout has been read, and what it said. A restarted server goes on from here. */
export interface OutputParserState {
  /** Always at the start of a line. */
  offset: number;
  unparseableBytes: number;
  reading: AgentEventSummary;
  /** The cap that the stream broke, after which nothing more is read. */
  breach?: string;
}
