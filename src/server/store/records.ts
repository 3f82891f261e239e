import type { AgentEventSummary } from "../../agents/agent.js";
import type { Failure } from "../../contract/errors.js";
import type { EnvironmentRecipe, SetupProxyProblems } from "../../contract/internal/environment-api.js";
import type { CollectedChanges, ResolvedRepository, SandboxExit } from "../../contract/internal/launcher-api.js";
import type { GpuSpan } from "../../contract/public/active-tasks-and-gpu-history-api.js";
import type { Skill } from "../../contract/public/agent-skill.js";
import type { InheritedBatchOptions } from "../../contract/public/batch.js";
import type { MergeStatus } from "../../contract/public/branches.js";
import type { Integration } from "../../contract/public/integration.js";
import type { ModelServerStats } from "../../contract/public/model-server-stats.js";
import type { ToolchainVersionReport } from "../../contract/public/onboard-api.js";
import type { PublishOutcome, PullRequestLink } from "../../contract/public/publishing.js";
import type { MendCounts } from "../../contract/public/reply-mend-counts.js";
import type { StartRequest } from "../../contract/public/requests.js";
import type { ExtraBranch, Phase, State, Warning } from "../../contract/public/results.js";
import type { TestCounts, TestNames } from "../../contract/public/test-results.js";
import type { Usage } from "../../contract/public/token-usage.js";
import type { VersionRequest } from "../../ecosystems/tool-versions.js";

// These types are stored as JSON, so their keys and values must not be renamed. A new field must be optional, and any
// other change needs a migration. Times are epoch milliseconds.

export interface LastSeenMergeStatus {
  commit: string;
  status: MergeStatus;
}

/** Belongs to a user and a repository, and owns a branch. A `run_checks` call has one of its own, with no branch. */
export interface Conversation {
  handle: string;
  user: string;
  repository: ResolvedRepository;
  /** Identifies the repository's common dir, also after a rename. */
  folderId?: string | undefined;
  /** Where the repository was before it moved. A `local_only` mark on these paths still counts. */
  formerPaths?: string[];
  /** The git alternates of the repository. */
  borrowsFrom?: string[] | undefined;
  /** Set once a project file of its commits has said `local_only`. Nothing clears it. */
  localOnly?: boolean | undefined;
  /** The commit that it began on. */
  base: string;
  /** The user's own HEAD when it began. Set-up commands, checks, the image and skills come from nowhere else. */
  trusted?: string;
  /** The branch that HEAD was on, which names the cached copy of the repository. */
  headBranch?: string;
  /** The branch that the next result is delivered to. */
  branch: string;
  /** The last commit delivered. */
  tip?: string;
  /** For a task on a mirror: by branch, the last commit that its user has fetched. */
  fetched?: Record<string, string>;
  /** The extra branches that a cleanup left in the repository. */
  keptBranches?: string[];
  /** What has become of its work, once that has been logged. */
  mergeStatus?: "merged" | "discarded";
  /** What was last seen of its branch. Unlike `mergeStatus`, it says nothing of a later follow-up's work. */
  seen?: LastSeenMergeStatus;
  latestInvocation: string;
  /** Set once its scratch files are gone, after which it cannot be continued. */
  closedAt?: number;
}

/** The recipe as older releases stored it. */
type Format1Recipe = Omit<EnvironmentRecipe, "steps" | "toolchains"> & { command: string };

export interface ProjectSetup {
  commit: string;
  recipe: EnvironmentRecipe | Format1Recipe;
  /** What the repository asks of the toolchains, to compare with what it gets. */
  requests?: VersionRequest[];
  /** Whether its steps install only what had been published by a date. */
  isDated?: boolean | undefined;
}

/** How to set up and test a repository, according to the user's commit. */
export interface ProjectSettings {
  /** What a task runs when it names no checks. */
  checks?: string | undefined;
  /** What `auto` stands for: `checks`, or else the command that was found. */
  testCommand?: string | undefined;
  testReport?: string | false | undefined;
  allowBaseFailures?: boolean | undefined;
  /** A name from the config's `images`. */
  image?: string | undefined;
  /** Names from the config's `services`. */
  services?: string[] | undefined;
  /** A hash of those services' config, since a check's result depends on it. */
  servicesDigest?: string | undefined;
  setup?: ProjectSetup | undefined;
}

export interface AgentJob {
  type: "agent";
  agent: string;
  agentVersion?: string;
  /** Whether `agent` named a built-in agent when the task was accepted. Earlier releases did not store it. */
  builtIn?: boolean | undefined;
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
  /** Set if the workspace cannot be written. `reviewBase` is where the work of the task that it reviews began. */
  readOnly?: { reviewBase?: string | undefined } | undefined;
  /** From the conversation's `trusted` commit. A follow-up inherits it. */
  project?: ProjectSettings | undefined;
}

/** Tests that are added to a commit only for its check. */
export interface HiddenTests {
  /** All other tests, and the check's settings, are put back as they are in this commit. */
  base: string;
  /** The commit that has `files`. */
  from: string;
  files: string[];
  mustPass: string[];
  mayFail: string[];
  /** Whether the tests are known to work though a step of the set-up fails. */
  allowIncompleteSetup?: boolean | undefined;
}

export interface CheckJob {
  type: "check";
  project?: ProjectSettings | undefined;
  command: string;
  /** The JUnit XML that the command writes. With false, no test results are read. */
  testReport?: string | false | undefined;
  /** Whether the steps after failing tests run too. */
  keepGoing?: boolean | undefined;
  hiddenTests?: HiddenTests | undefined;
  /** For a delegation's check, the version of the way that checks are run and judged. */
  format?: number | undefined;
  /** Whether a set-up that failed a moment ago is tried again. */
  retriesSetup?: boolean;
  /** An onboarding found no tests, so `command` does nothing and its success is no verdict. */
  noTests?: boolean;
  timeoutMs: number;
  env: Record<string, string>;
  pythonEnv?: string | undefined;
}

export type AgentAndModel = Pick<AgentJob, "agent" | "model" | "agentVersion" | "builtIn">;

/** How many attempts a task makes, how their work is checked, and what happens when it fails. */
export interface AttemptStrategy {
  checks?: string | undefined;
  checkTimeoutMs: number;
  testReport?: string | false | undefined;
  allowBaseFailures?: boolean | undefined;
  hiddenTests?: HiddenTests | undefined;
  protect: string[];
  /** How many repair rounds each model gets. */
  repair: number;
  escalate: string[];
  attempts: AgentAndModel[];
  firstPass: boolean;
}

/** A run's attempt, how often that has changed model, and how many repairs this model has made. */
export interface RoundPosition {
  attempt: number;
  escalation: number;
  repair: number;
}

/** The tests of one test runner in one check. The names are untrusted, and may repeat. */
export interface RunnerResults {
  runner: string;
  passed: string[];
  failed: string[];
  skipped: string[];
  /** Those of `passed` and `failed` that also had the other outcome. */
  flaky: string[];
  /** The tests that the runner counted but did not name. */
  unnamed: { passed: number; failed: number; skipped: number };
}

/** Why a check's test results may not be the whole story. */
export type IncompleteResultsReason =
  "stopped_early" | "build_error" | "unreadable" | "other_failure" | "steps_not_run";

export interface TestResults {
  runners: RunnerResults[];
  gap?: IncompleteResultsReason | undefined;
  /** The steps of the command that failed. Step 0 is whatever ended it. */
  failedSteps: { step: number; code: number }[];
  /** How many runs of a runner had failing tests. */
  failedRuns: number;
  /** Failures that are not whole tests, such as subtests and the errors of a linter. Untrusted. */
  otherFailures: string[];
}

/** Why the report that `testReport` names cannot be used. */
export type TestReportProblem = "absent" | "malformed" | "too_large" | "empty";

/** The latest runs that have test results for one commit and command. */
export interface CheckHistory {
  runs: string[];
  checkedAt: number;
}

/** What a result shows of a check's tests. */
export interface TestSummary {
  counts: TestCounts;
  names: TestNames;
}

/** How a check compares with the base's. */
export interface BaseComparison {
  /** Whether it passed only because of `allowBaseFailures`. */
  allowed?: boolean;
  /** If that rule was asked for and does not apply, the reason, as a part of a sentence. */
  refusal?: string;
}

/** Whether a commit passed a check command. It is cached under a hash of both. */
export interface BaseCheckResult {
  passed: boolean;
  checkedAt: number;
  tests?: TestResults | undefined;
}

export type Job = AgentJob | CheckJob;

/** A caller's key for a start, and a hash of the request that it came with. */
export interface IdempotencyRecord {
  key: string;
  digest: string;
}

export interface PublishOptions {
  push?: boolean | undefined;
  /** It pushes too. */
  pullRequest?: boolean | undefined;
  evenIfFailed?: boolean | undefined;
}

/** What a task on a URL has to do with its remote. A follow-up inherits all but the last four. */
export interface PublishingRecord extends PublishOptions {
  /** As the task's request gave it. */
  baseRef?: string | undefined;
  /** The branch that `baseRef` names, once a pull request is wanted. Without one, it is the default branch. */
  baseBranch?: string | undefined;
  issue?: number | undefined;
  /** The last push, and whose work it was. */
  pushed?: { invocation: string; branch: string; commit: string };
  link?: PullRequestLink;
  /** As much of the prompt as a pull request shows. */
  promptStart?: string;
  /** The keys of the review comments that the prompt holds. */
  reviewComments?: string[] | undefined;
  /** Whether a delivery after its end asked to publish it though it failed. */
  failureAccepted?: boolean | undefined;
  outcome?: PublishOutcome | undefined;
}

/** An invocation's final state, and what is stored together with it. */
export type InvocationEnding = Pick<
  Invocation,
  "state" | "failure" | "awaitsDelivery" | "causeRun" | "keptRun" | "workspace"
>;

/** What sets a follow-up on a new base apart. Its `base` is the merge of `tip` and `commit`, and its `branchBase` is `commit`. */
export interface NewBase {
  commit: string;
  /** Where the task's branch was. */
  tip: string;
  reason: "conflict" | "checks" | "stale";
  /** Set if `commit` is the user's commit `root` with the work of these tasks, merged for a task that needs them. */
  madeOf?: { root: string; handles: string[] } | undefined;
  /** How many files had conflicts. */
  conflicts: number;
  /** Set once its work has passed. No other work of such a follow-up is ever delivered or built on. */
  accepted?: boolean;
}

/** What a follow-up that interrupted its task needs in order to work out its start later. */
export interface InterruptingFollowUp {
  /** Of its own prompt, which is the end of its prompt file. */
  promptLength: number;
  /** Whether its request gave the model. Otherwise it takes that of the run which it goes on from. */
  namesModel: boolean;
}

/** One prompt or one check. Owns the public state, the budget and the log line. */
export interface Invocation {
  id: string;
  handle: string;
  user: string;
  previousId?: string;
  label?: string;
  /** Its pull request's title: the label, or else the prompt's first line. */
  subject: string;
  /** The subject and body of its commit message. Earlier releases used `subject`. */
  description?: string | undefined;
  /** For a delegation, the template of its runs' jobs, with the limits that they share. */
  job: Job;
  /** Every delegation has one. */
  strategy?: AttemptStrategy;
  basePassed?: boolean | undefined;
  chosenAttempt?: number;
  chosenAt?: number;
  /** The run whose failure is the invocation's. */
  causeRun?: string | undefined;
  mergesCleanly?: boolean | undefined;
  repository: ResolvedRepository;
  /** The checkout that it was started from, once `repository` names another place. */
  firstWorkTree?: string;
  /** The commit that it starts from. */
  base: string;
  /** Whether its request named that commit. Earlier releases did not store it. */
  hasBaseRef?: boolean | undefined;
  /** The conversation's branch as it was at the start, if it existed. */
  found?: { branch: string; commit: string };
  /** Whether `base` holds earlier work of the conversation, so that there is a branch even if nothing changes. */
  inheritsWork?: boolean;
  /** For a follow-up, the conversation's first base, unless that is `base`. */
  branchBase?: string | undefined;
  /** For a follow-up, the commit that the user last moved the branch to, if they ever did. */
  userTip?: string | undefined;
  newBase?: NewBase | undefined;
  idempotency?: IdempotencyRecord;
  /** The batch that started it, whose ceilings it spends from. A follow-up that a user sent has none, unless it interrupted one that had. */
  batch?: string | undefined;
  /** For a try of an evaluation, the key of its outcome. Its work is never delivered. */
  tryKey?: string | undefined;
  /** For a conversation's first invocation, the handles of the tasks that it directly needed then. */
  needs?: string[] | undefined;
  /** Set until its needs have passed, and `base` has become their merged work. */
  awaitsNeeds?: boolean | undefined;
  state: State;
  /** When the call arrived. `createdAt` is when it was accepted. */
  calledAt: number;
  createdAt: number;
  /** Whether `base` has been copied into the conversation's object store. */
  copied?: boolean;
  cancelRequestedAt?: number;
  /** Whether it was a follow-up that cancelled it. */
  redirected?: boolean;
  /** Set until the invocation that this one interrupted has ended. Its base, session and runs are provisional till then. */
  redirect?: InterruptingFollowUp | undefined;
  delivered?: { branch: string; commit: string };
  /** The runs' `extra_work` that has been delivered. */
  extraBranches?: ExtraBranch[];
  failure?: Failure;
  /** Set from a failed delivery until the work is delivered. Older releases did not set it. */
  awaitsDelivery?: boolean | undefined;
  /** Whether its work was delivered after it had ended. */
  deliveredLate?: boolean;
  publishing?: PublishingRecord | undefined;
  /** Set while it is being published, so that neither a restart nor a cancel changes the verdict that was pushed. */
  ending?: InvocationEnding | undefined;
  /** The run whose workspace is kept, and where the user finds it. */
  keptRun?: string;
  workspace?: string;
  warnings: Warning[];
  completedAt?: number;
  /** Whether a batch's result has reported that it ended. */
  shownInBatch?: boolean;
  /** Whether its scratch files were removed, which happens after the caller has the result. */
  tidied?: boolean;
}

/** Says that a task that another was built on has changed since. */
export interface StaleMark {
  /** The follow-up or the retry that made the change. */
  cause: string;
  /** Why the task could not be brought up to date, once that has been tried. */
  problem?: string | undefined;
  retries?: number | undefined;
}

/** What a task is built on. It is kept apart from its conversation, since other tasks change it. */
export interface TaskNeeds {
  /** The tasks that it directly needs. */
  handles: string[];
  /** Other tasks whose work it holds, since it resolved a conflict with them. */
  mergedWith?: string[] | undefined;
  /** The user's commit that their work is merged onto. */
  root: string;
  /** Whether `root` holds the user's uncommitted changes. */
  uncommitted?: boolean | undefined;
  /** The merged work that it was last put on. Absent until it starts. */
  base?: string | undefined;
  stale?: StaleMark | undefined;
}

/** What only the server can add to a request, for a try of an evaluation. */
export interface EvaluationTryFields {
  tryKey?: string | undefined;
  evaluation?: { hiddenTests: HiddenTests; dependenciesAsOf?: string | undefined } | undefined;
}

/** What a retry keeps of its task, though no request can say it. */
export interface RetryFields {
  kept?: Pick<Conversation, "localOnly"> &
    Pick<AgentJob, "readOnly"> &
    Pick<PublishingRecord, "issue"> & { warnings: Warning[] };
}

/** A task of a batch. `needs` holds the keys of what it needs, so that its own key and digest cover them. */
export type BatchTaskRequest = StartRequest &
  EvaluationTryFields & { idempotency_key: string; needs?: string[] | undefined };

export interface BatchMember {
  /** The idempotency key of its first try. */
  key: string;
  label?: string | undefined;
  /** The positions of the members that it directly needs. */
  needs?: number[] | undefined;
  /** Its latest try. Absent until the batch has been admitted. */
  handle?: string | undefined;
}

/** A set of ordinary tasks that are waited for, limited and integrated together. */
export interface Batch {
  id: string;
  user: string;
  options: InheritedBatchOptions;
  integrate?: boolean | undefined;
  /** The ceilings over all the invocations that name the batch. Running it again may change them. */
  tokenBudget?: number | undefined;
  maxCostUsd?: number | undefined;
  state: State;
  /** Counts from 1, and goes up whenever a batch that had ended has more to do. */
  pass: number;
  createdAt: number;
  /** When this pass began. */
  startedAt: number;
  cancelRequestedAt?: number | undefined;
  completedAt?: number | undefined;
  /** The outcome of the last integration that ended. */
  integration?: Integration | undefined;
  warnings?: Warning[] | undefined;
  /** A digest of its tasks' prompts when it ended, which tells whether any has had a follow-up since. */
  endedOn?: string | undefined;
}

export type RunPhase = Exclude<Phase, "check">;

/** The agent CLI's own session, which a later run can resume. */
export interface AgentSession {
  /** The run that began it. */
  firstRun: string;
  id: string;
  resume: boolean;
}

/** The dependencies and toolchains that a run got. */
export interface RunEnvironment {
  /** Absent if it has only toolchains. */
  id?: string | undefined;
  toolchains?: ToolchainVersionReport[];
  /** Set if any part of the set-up failed. `output` is untrusted. */
  failure?: (SetupProxyProblems & { output: string }) | undefined;
}

/** One sandbox on one workspace. */
export interface Run {
  id: string;
  invocation: string;
  user: string;
  job: Job;
  place?: RoundPosition;
  /** The run whose failure led to this one, and is described in its prompt. */
  cause?: string;
  /** For a delegation's check, the run whose commit it checks, or `base`. */
  checkOf?: string;
  /** For a base's check, whether another task's result came while it was queued, so that it never ran. */
  usedCache?: boolean;
  /** The time that orders it in the queue. */
  arrivedAt: number;
  /** When an outage of its model first sent it back to the queue. */
  heldAt?: number;
  /** Whether it was cancelled, alone or with its invocation. Its failure is then ignored. */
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
  end?: SandboxExit;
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
  mends?: MendCounts | undefined;
  serving?: ModelServerStats | undefined;
  lastOutputAt?: number;
  lastRequestAt?: number;
  collected?: CollectedChanges;
  /** For a check. All of its results are in the run's `tests.json`. */
  tests?: TestSummary | undefined;
  reportProblem?: TestReportProblem | undefined;
  /** How many of the hidden tests that must pass did not. */
  unmetTests?: number | undefined;
  /** For a delegation's check, set once both it and the base's check have ended. A base's gets it once it is cached. */
  comparison?: BaseComparison;
}

/** A period in which a model server's GPUs had the same state, models and users. */
export interface GpuSpanRecord extends Pick<GpuSpan, "gpus" | "state" | "models" | "users"> {
  id: string;
  from: number;
  to: number;
}

/** How far a run's stdout has been parsed, and what it said. A restarted server resumes from here. */
export interface OutputParserState {
  /** Always at the start of a line. */
  offset: number;
  unparseableBytes: number;
  /** The size of the events that report what a tool printed. */
  toolOutputBytes?: number;
  reading: AgentEventSummary;
  /** The message for the output limit that was exceeded. Nothing more is read after that. */
  breach?: string;
}
