import { join } from "node:path";
import { shortHash } from "../util/digest.js";
import { MIB } from "../util/units.js";

export const MAX_SOCKET_PATH_BYTES = 107;

/** A run's patch is cut at this size. */
export const MAX_PATCH_BYTES = 16 * MIB;

/** Past this, only the end of a set-up's output is kept. */
export const MAX_SETUP_OUTPUT_BYTES = 16 * MIB;

/** Starts the names of the folders in `socketsDir` that belong to no run. */
export const GIT_SOCKET_DIR_PREFIX = "git-";

export type ServiceName = "server" | "launcher" | "gateway";

/** The files of a run that both the launcher and the server know by name. */
export type RunFileName =
  | "prompt"
  | "stdout"
  | "stderr"
  | "diff"
  | "binary-diff"
  | "branch-diff"
  | "branch-binary-diff"
  | "answer"
  | "reports"
  | "relay-token.sha256"
  | "tests.json";
export type InvocationFileName = "prompt" | "needs" | "requests.jsonl" | "base-tests.json";

/**
 * The paths under `data_dir` that more than one process uses. A file in them may be open to another uid,
 * because the top folders (`runs`, `sockets` and so on) are closed to all but the service.
 */
export interface DataDirLayout {
  dataDir: string;
  /** Control sockets and locks. */
  controlDir: string;
  controlSocket(service: ServiceName): string;
  /** Where a control pod's `git` container listens. It is apart from `controlDir`, which that container must not see. */
  stepSocket: string;
  /** The `data_dir` of doctor's trial task in a cluster, whose pods reach their socket through the real gateway's port. */
  trialDataDir: string;
  logsDir: string;
  delegationLog: string;
  /** The folder that only that process reads and writes. */
  privateDir(service: ServiceName): string;
  socketsDir: string;
  socketDir(run: string): string;
  modelSocket(run: string): string;
  /** Where a helper fetches or pushes. Never longer than a `modelSocket`. */
  gitSocket(proxy: string): string;
  backendsDir: string;
  /** Where the server in a model's container listens. Never longer than a `modelSocket`. */
  backendSocket(model: string): string;
  runsDir: string;
  runDir(run: string): string;
  runFile(run: string, file: RunFileName): string;
  /** Packs on their way to or from a mirror. */
  transfersDir: string;
  transferFile(transfer: string): string;
  invocationsDir: string;
  invocationDir(invocation: string): string;
  invocationFile(invocation: string, file: InvocationFileName): string;
}

export function dataDirLayout(dataDir: string): DataDirLayout {
  const at = (...parts: string[]): string => join(dataDir, ...parts);
  return {
    dataDir,
    controlDir: at("run"),
    controlSocket: (service) => at("run", `${service === "server" ? "api" : service}.sock`),
    stepSocket: at("git", "steps.sock"),
    trialDataDir: at("run", "trial"),
    logsDir: at("logs"),
    delegationLog: at("logs", "delegations.jsonl"),
    privateDir: (service) => at(service),
    socketsDir: at("sockets"),
    socketDir: (run) => at("sockets", run),
    modelSocket: (run) => at("sockets", run, "llm.sock"),
    gitSocket: (proxy) => at("sockets", `${GIT_SOCKET_DIR_PREFIX}${proxy}`, "sock"),
    backendsDir: at("backends"),
    backendSocket: (model) => at("backends", shortHash(model), "v.sock"),
    runsDir: at("runs"),
    runDir: (run) => at("runs", run),
    runFile: (run, file) => at("runs", run, file),
    transfersDir: at("transfers"),
    transferFile: (transfer) => at("transfers", transfer),
    invocationsDir: at("invocations"),
    invocationDir: (invocation) => at("invocations", invocation),
    invocationFile: (invocation, file) => at("invocations", invocation, file),
  };
}
