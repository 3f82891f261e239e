import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { devNull } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { dataDirLayout } from "../../config/data-dir-layout.js";
import type { Config } from "../../config/schema.js";
import { SANDBOX_UID } from "../../contract/identifiers.js";
import {
  type Diagnostic,
  diagnosticFromError,
  failedDiagnostic,
  okDiagnostic,
} from "../../contract/internal/diagnostics.js";
import type { OperationName, PublicApi, Request, Response } from "../../contract/public/api.js";
import type { Result } from "../../contract/public/results.js";
import { errorMessage } from "../../util/errors.js";
import { TemporaryProcesses } from "./temporary-processes.js";

const CHECK = "delegation";
const FILE = "doctor.txt";
const TURNS = [{ tool_calls: [{ name: "Bash", input: { command: `id -u > ${FILE}` } }] }, { text: "Done." }];
export const DEFAULT_SMOKE_TEST_WAIT_MS = 90_000;
const CLEANUP_TIMEOUT_MS = 15_000;
const ADVICE =
  "Deal with any warning above, and read the engine's log (`journalctl -u docker`). If Docker cannot see the temporary folder, set TMPDIR to a folder that it can see.";

export const SMOKE_TEST_BASE_CONFIG = {
  models: { script: { backend: "script", script: "turns.yaml" } },
  // With no cache, the launcher removes what uid 64000 wrote, which this user may not be able to.
  limits: { repository_cache: 1, free_space: "16MiB" },
};

type TrialCaller = <Name extends OperationName>(name: Name, request: Request<Name>) => Promise<Response<Name>>;

interface Trial {
  repo: string;
  signal: AbortSignal;
  waitMs: number;
  /** The fix for a failure. */
  advice: string;
}

/**
 * Writes a config with the operator's agents and sandbox, and a script as its only model: a server that knew the real
 * ones might unload them.
 */
export function writeSmokeTestConfig(dir: string, config: Config | undefined): string {
  const file = join(dir, "agentbox.yaml");
  const smokeTestConfig = {
    repos_root: [join(dir, "repos")],
    agents: config?.agents,
    sandbox: config?.sandbox,
    ...SMOKE_TEST_BASE_CONFIG,
  };
  writeFileSync(join(dir, "turns.yaml"), JSON.stringify({ turns: TURNS }));
  writeFileSync(file, JSON.stringify(smokeTestConfig));
  return file;
}

function git(repo: string, ...args: string[]): string {
  const env = { PATH: process.env.PATH, GIT_CONFIG_GLOBAL: devNull, GIT_CONFIG_NOSYSTEM: "1" };
  const identity = ["-c", "user.name=agentbox", "-c", "user.email=agentbox@localhost"];
  return execFileSync("git", [...identity, ...args], { cwd: repo, env, encoding: "utf8", stdio: "pipe" }).trim();
}

function diagnoseResult(result: Result, { repo, advice }: Trial): Diagnostic {
  const { state, phase, wait_reason, kind, error, branch, timings } = result;
  const fail = (message: string): Diagnostic => failedDiagnostic(CHECK, message.trim(), advice);
  if (state === "running") {
    const fix = `If this host is slow or busy, give it longer, as in \`agentbox doctor --wait 10m\`. ${advice}`;
    return failedDiagnostic(CHECK, `It did not get past ${phase}. ${wait_reason ?? ""}`.trim(), fix);
  }
  if (state !== "completed") return fail(`It ended as ${kind ?? state}. ${error ?? ""}`);
  if (!branch || git(repo, "show", `${branch}:${FILE}`) !== String(SANDBOX_UID))
    return fail(`The agent ended, but no branch has the file that uid ${SANDBOX_UID} was to write.`);
  const how = `Claude Code wrote a file as uid ${SANDBOX_UID} on a scripted model`;
  return okDiagnostic(CHECK, `${how}, and a branch came back in ${timings?.wall_seconds?.toFixed(1)} s.`);
}

/** Gives the path of a new repository in `dir`. */
export function createSmokeTestRepository(dir: string): string {
  const repo = join(dir, "repos", "trial");
  mkdirSync(repo, { recursive: true });
  git(repo, "init", "--quiet", "--template=");
  git(repo, "commit", "--quiet", "--allow-empty", "--message", "Begin");
  return repo;
}

/** Runs the task, and removes it afterwards. */
export async function delegateSmokeTestTask(server: TrialCaller, trial: Trial): Promise<Diagnostic> {
  const { repo, signal, waitMs } = trial;
  let result: Result = await server("dispatch_start", { agent: "claude", repo_path: repo, prompt: "Write the file." });
  const { handle } = result;
  try {
    const giveUpAt = Date.now() + waitMs;
    while (result.state === "running" && Date.now() < giveUpAt && !signal.aborted) {
      result = await server("dispatch_wait", { handle, wait: "1s" });
    }
    return diagnoseResult(result, trial);
  } finally {
    if (result.state === "running") await server("dispatch_cancel", { handle }).catch(() => {});
    await server("dispatch_wait", { handle, wait: "30s" })
      .then(() => server("cleanup_delegation", { repo_path: repo, branch: handle, force: true }))
      // The doctor reports a folder that it then cannot remove.
      .catch(() => {});
  }
}

async function waitForEmptyCache(dataDir: string): Promise<void> {
  const cache = join(dataDirLayout(dataDir).privateDir("launcher"), "repositories");
  const giveUpAt = Date.now() + CLEANUP_TIMEOUT_MS;
  while (existsSync(cache) && readdirSync(cache).length > 0 && Date.now() < giveUpAt) await sleep(50);
}

/** One real delegation, by three processes that keep everything inside `dir`. */
export async function runSmokeTest(
  dir: string,
  config: Config | undefined,
  signal: AbortSignal,
  waitMs = DEFAULT_SMOKE_TEST_WAIT_MS,
): Promise<Diagnostic> {
  const dataDir = join(dir, "t");
  let repo: string;
  try {
    repo = createSmokeTestRepository(dir);
  } catch (error) {
    return failedDiagnostic(CHECK, `No repository could be made for it: ${errorMessage(error)}`, "Install git.");
  }
  try {
    await using processes = new TemporaryProcesses(writeSmokeTestConfig(dir, config), dataDir);
    const others = [processes.start("launcher"), processes.start("gateway")];
    const [server] = await Promise.all([processes.start<PublicApi>("server"), ...others]);
    const trial = { repo, signal, waitMs, advice: ADVICE };
    return await delegateSmokeTestTask(server, trial).finally(() => waitForEmptyCache(dataDir));
  } catch (error) {
    return diagnosticFromError(CHECK, error, ADVICE);
  }
}
