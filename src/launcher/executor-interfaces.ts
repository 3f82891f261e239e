import type { AgentLaunch } from "../agents/agent.js";
import type { ToolchainName } from "../contract/identifiers.js";
import type { Diagnostic } from "../contract/internal/diagnostics.js";
import type { SetupStep, Toolchain } from "../contract/internal/environment-api.js";
import type {
  CollectedChanges,
  ConversationRef,
  LeftBehindAgentCommit,
  RunRef,
  SandboxExit,
  TestReportOptions,
} from "../contract/internal/launcher-api.js";
import type { Gpu, ServerContainerStatus } from "../contract/internal/server-container-api.js";

/**
 * Gives each run a workspace and one sandbox, on Docker or elsewhere. No host path or container spec crosses this
 * interface. Commits come from and go to the conversation's object store. The prompt, the output, the patch and the
 * gateway's socket are the run's files in `DataDirLayout`.
 *
 * Every call is safe to repeat, also after a restart, and may fail as `engine_unavailable`.
 * test/support/executor-conformance.ts holds an executor to these rules.
 */
export interface Executor {
  readonly capabilities: {
    hostPaths?: HostOnlyOperations;
    localModels?: ModelServerControl;
    /** Names the cluster's volume that has the run's workspace, if one does. */
    locateVolume?(run: string): string | undefined;
  };

  /** Checks a commit out into the run's workspace. A repeat leaves the workspace as it is. */
  prepare(run: RunRef, checkout: CheckoutOptions): Promise<void>;
  /**
   * Starts the run's sandbox, at most once. Fails as `wrong_state` after `stop` or `removeSandbox`.
   * A repeat does not call `getSpec`, so a change to the config cannot fail a run that has started.
   */
  start(run: string, getSpec: () => RunSpec): Promise<void>;
  /** Resolves when the sandbox has ended. One that does not exist counts as `killed`. */
  wait(run: string, signal: AbortSignal): Promise<SandboxExit>;
  /** Resolves once nothing runs. `wait` can still say how the sandbox ended. */
  stop(run: string, options?: { skipGrace?: boolean | undefined }): Promise<void>;
  /** Resolves once the sandbox is known to be gone. The workspace stays. */
  removeSandbox(run: string): Promise<void>;
  /** Commits the workspace's files. A repeat gives the same commit. */
  collect(run: RunRef, options: CollectOptions): Promise<CollectedChanges>;
  /** The disk space of all that the run has written. */
  measure(run: RunRef): Promise<DiskUse>;
  /** Removes the run's workspace. */
  remove(run: RunRef): Promise<void>;
  /** Removes all the workspaces and agent sessions of a conversation, kept workspaces too. */
  removeConversation(conversation: ConversationRef): Promise<void>;
  /** The runs that have a sandbox, running or not. */
  list(): Promise<string[]>;

  /** Saves what a set-up run left as an environment, whose id is the run's. A toolchain has no `project`. */
  saveEnvironment(run: RunRef, project?: { commit: string; folders: string[] }): Promise<SavedEnvironmentInfo>;
  /** Removes what a run wrote on top of its environment, outside its workspace. */
  removeEnvironmentChanges(run: string): Promise<void>;
  removeEnvironment(id: string): Promise<void>;
  /** The ids of all environments, unfinished ones too. */
  listEnvironments(): Promise<string[]>;

  /** Gives the agent's version. Fails as `agent_unavailable` if the agent cannot be started here. */
  checkAgent(agent: string): Promise<string | undefined>;
  /** Identifies the content of one of the config's `images`, or of the default image. It goes into cache keys. */
  imageId(name: string | undefined): Promise<string>;
}

export interface DiskUse {
  bytes: number;
  /** For a run with a volume of its own. */
  volume_full?: boolean | undefined;
}

export interface CheckoutOptions {
  commit: string;
  /** Without one, HEAD is detached. */
  branch?: string | undefined;
  /** The id of the environment that the run will use or, for a set-up, build. */
  environment?: string | undefined;
}

/** The `collect` call of the launcher's API describes these. */
export interface CollectOptions {
  parent: string;
  since?: string | undefined;
  branch_base?: string | undefined;
  user_tip?: string | undefined;
  merge_parents?: [string, string] | undefined;
  protect?: string[] | undefined;
  checks?: string | undefined;
  earlier_extra_work?: LeftBehindAgentCommit[] | undefined;
  message: string;
  date: number;
  discardIgnored?: boolean | undefined;
}

/** The saved environments that a sandbox gets, by id, and the variables that make its tools use them. */
export interface EnvironmentLayers {
  toolchains: { tool: ToolchainName; id: string }[];
  project?: string | undefined;
  env: Record<string, string>;
  /** Folders in the sandbox that come first on PATH. */
  path: string[];
}

export interface SavedEnvironmentInfo {
  bytes: number;
  /** Whether set-up left more than dependencies, and whether some of that is build output. */
  generated: boolean;
  compiled: boolean;
  /** Its Python environment, relative to the workspace. */
  venv?: string | undefined;
}

interface BaseRunSpec extends ConversationRef {
  /** A name from the config's `images`. */
  image?: string | undefined;
  environment?: EnvironmentLayers | undefined;
}

interface TaskRunSpec extends BaseRunSpec {
  /** Names from the config's `services`. */
  services: string[];
  env: Record<string, string>;
  /** The task's `python_env`, which needs the `hostPaths` capability. */
  pythonEnv?: string | undefined;
  timeoutMs: number;
}

export interface AgentRunSpec extends TaskRunSpec {
  kind: "agent";
  agent: string;
  launch: AgentLaunch;
  model: string;
  token: string;
  /** Runs with the same first run share the agent's session folder. */
  firstRun: string;
  /** Whether the workspace cannot be written. The home folder and /tmp still can. */
  readOnly?: boolean | undefined;
}

export interface CheckRunSpec extends TaskRunSpec {
  kind: "check";
  command: string;
  tests?: TestReportOptions | undefined;
}

/** Installs a toolchain, which needs no workspace, or a project's dependencies. */
export interface SetupRunSpec extends BaseRunSpec {
  kind: "setup";
  install: { toolchain: Toolchain } | { steps: SetupStep[] };
  /** More certificate authorities to trust, as PEM text. */
  extraCas?: string | undefined;
}

export type RunSpec = AgentRunSpec | CheckRunSpec | SetupRunSpec;

/** What an executor can do only if its sandboxes run on the user's own host. */
export interface HostOnlyOperations {
  /** Hands the workspace to its user instead of removing it, and gives its path. */
  keepWorkspace(run: RunRef): Promise<string | undefined>;
  /** The path of the workspace, kept or not, if the run has one. It needs no engine. */
  locateWorkspace(run: RunRef): Promise<string | undefined>;
  inspectKeptWorkspace(run: RunRef, since: number): Promise<{ present: boolean; edited: boolean }>;
  checkPythonEnv(user: string, path: string): Promise<void>;
}

/** Starts and stops model servers on this host. `serverContainerApi` describes each call. */
export interface ModelServerControl {
  start(model: string, gpus: number[]): Promise<void>;
  stop(model: string): Promise<void>;
  readLog(model: string): Promise<string>;
  list(): Promise<ServerContainerStatus[]>;
  readGpus(): Promise<Gpu[]>;
}

/** An executor's part in `agentbox doctor` and `agentbox gc`. */
export interface ExecutorMaintenance {
  diagnose(): Promise<Diagnostic[]>;
  removeUnusedImages(builtBefore: number, dryRun: boolean): Promise<string[]>;
}
