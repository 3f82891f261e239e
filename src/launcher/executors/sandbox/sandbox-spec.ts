import { join } from "node:path";
import { type AgentLaunch, STDOUT_LIMIT_MULTIPLIER } from "../../../agents/agent.js";
import { dataDirLayout } from "../../../config/data-dir-layout.js";
import type { Config } from "../../../config/schema.js";
import { SANDBOX_UID } from "../../../contract/identifiers.js";
import { SANDBOX_LAYOUT } from "../../../contract/internal/sandbox-paths.js";
import { toStrictBashScript } from "../../../shell/strict-command.js";
import { MIB } from "../../../util/units.js";
import { LABEL_KEYS, roleLabels, SANDBOX_HOSTNAME, sandboxContainerName } from "./container-names.js";
import type { ContainerSpec, Mount, TmpfsMount } from "./container-spec.js";
import { HOME_SEED_DIR, type InitOptions, initCommandLine, initFileMounts, SYSTEM_PATH } from "./init-process.js";

export interface ServicePlan {
  name: string;
  spec: ContainerSpec;
  readyTimeoutMs: number;
}

/** A sandbox, and the files that it mounts from the run's folder, by their path there. */
export interface SandboxPlan {
  spec: ContainerSpec;
  files: Record<string, string>;
  /** Each is ready before the sandbox starts. */
  services?: ServicePlan[];
}

/** What a sandbox gets of its project's environment. */
export interface EnvironmentMountsAndVars {
  /** Each replaces whatever the sandbox would otherwise have at its target. */
  mounts: Mount[];
  env: Record<string, string>;
  /** Folders that come first on PATH. */
  path: string[];
}

export interface SandboxPlanInput {
  run: string;
  image: string;
  /** What the image's toolchain needs. */
  imageEnv?: Record<string, string> | undefined;
  /** The workspace, and our tools where the image lacks them. */
  mounts: Mount[];
  environment?: EnvironmentMountsAndVars | undefined;
  /** Whether another container relays the loopback port to the gateway, which init does otherwise. */
  hasRelay?: boolean | undefined;
}

export interface TaskSandboxInput extends SandboxPlanInput {
  /** The caller's variables, already checked. */
  env: Record<string, string>;
  timeoutMs: number;
}

interface AgentSandboxInput extends TaskSandboxInput {
  launch: AgentLaunch;
  model: string;
  token: string;
  /** The host folder behind `launch.sessionDir`. */
  sessionSource?: string | undefined;
}

/** With networking off the engine leaves this file empty, and `localhost` would not resolve. */
const HOSTS = `127.0.0.1 localhost ${SANDBOX_HOSTNAME}\n::1 localhost ip6-localhost ip6-loopback\n`;

const AGENT_CONFIG_BYTES = 512 * MIB;

/** As in hosted CI, there is no TERM and no NO_COLOR: either would change what tests of terminal output see. */
const BASE_ENV = {
  PATH: SYSTEM_PATH,
  HOME: SANDBOX_LAYOUT.home,
  SHELL: "/bin/bash",
  USER: "agent",
  LOGNAME: "agent",
  LANG: "C.UTF-8",
  CI: "true",
};

/** Claude Code hands colour codes to the model, which pays for them. Codex and Grok set this themselves. */
const AGENT_ENV = { NO_COLOR: "1" };

function searchPath({ environment, imageEnv }: SandboxPlanInput): string {
  return [...(environment?.path ?? []), imageEnv?.PATH ?? SYSTEM_PATH].join(":");
}

/** A login shell, which some agents and scripts run commands in, resets PATH before it reads this. */
function loginProfile(input: SandboxPlanInput): Record<string, string> {
  const path = searchPath(input);
  return path === SYSTEM_PATH
    ? {}
    : { ".profile": `export PATH="\${VIRTUAL_ENV:+$VIRTUAL_ENV/bin:}"'${path.replaceAll("'", "'\\''")}'\n` };
}

interface SandboxProgram {
  timeoutMs: number;
  argv: string[];
  env: Record<string, string>;
  mounts: Mount[];
  tmpfs?: TmpfsMount[];
  init: Omit<InitOptions, "timeoutMs" | "graceMs" | "seeds">;
  files?: Record<string, string>;
  /** Copied into the home folder at the start. */
  homeFiles?: Record<string, string> | undefined;
}

export function planSandbox(config: Config, input: SandboxPlanInput, program: SandboxProgram): SandboxPlan {
  const { data_dir, sandbox, limits } = config;
  const { timeoutMs } = program;
  const homeFiles = { ...loginProfile(input), ...program.homeFiles };
  const seeds = Object.keys(homeFiles);
  const runDir = dataDirLayout(data_dir).runDir(input.run);
  const seedMounts = seeds.length > 0 ? [{ source: join(runDir, "seed"), target: HOME_SEED_DIR }] : [];
  const seedFiles = Object.fromEntries(Object.entries(homeFiles).map(([path, text]) => [`seed/${path}`, text]));
  const init = { ...program.init, seeds, timeoutMs, graceMs: limits.kill_grace, maxFileBytes: limits.workspace_growth };
  const hosts = { source: join(runDir, "hosts"), target: "/etc/hosts" };
  const provided = input.environment?.mounts ?? [];
  const isFree = ({ target }: { target: string }): boolean => !provided.some((mount) => mount.target === target);
  const scratch = ["/tmp", "/var/tmp", SANDBOX_LAYOUT.home].map((target) => ({ target, sizeBytes: sandbox.tmp_size }));
  return {
    files: { hosts: HOSTS, ...seedFiles, ...program.files },
    spec: {
      name: sandboxContainerName(data_dir, input.run),
      labels: {
        ...roleLabels(data_dir, "sandbox"),
        [LABEL_KEYS.run]: input.run,
        [LABEL_KEYS.step]: "sandbox",
        [LABEL_KEYS.lifetimeMs]: `${timeoutMs + limits.kill_grace}`,
      },
      image: input.image,
      argv: initCommandLine(init, program.argv),
      env: {
        ...BASE_ENV,
        ...input.imageEnv,
        ...input.environment?.env,
        PATH: searchPath(input),
        ...program.env,
        AGENTBOX_RUN: input.run,
      },
      workingDir: SANDBOX_LAYOUT.workspace,
      uid: SANDBOX_UID,
      gid: SANDBOX_UID,
      capabilities: [],
      mounts: [...input.mounts.filter(isFree), ...provided, hosts, ...seedMounts, ...program.mounts],
      tmpfs: [...scratch.filter(isFree), ...(program.tmpfs ?? [])],
      shmBytes: sandbox.tmp_size,
      memoryBytes: sandbox.memory,
      cpus: sandbox.cpus,
      pids: sandbox.pids,
      runtime: sandbox.runtime,
    },
  };
}

export function planAgentSandbox(config: Config, input: AgentSandboxInput): SandboxPlan {
  const { run, launch, sessionSource } = input;
  const layout = dataDirLayout(config.data_dir);
  const mounts = [
    ...initFileMounts(layout.runDir(run), ["stdout", "stderr", "status"], layout.runFile(run, "prompt")),
    // The folder is mounted instead of the socket, so that the sandbox sees a restarted gateway's new socket.
    { source: layout.socketDir(run), target: SANDBOX_LAYOUT.socketDir },
  ];
  if (sessionSource) {
    mounts.push({ source: sessionSource, target: `${SANDBOX_LAYOUT.home}/${launch.sessionDir}`, writable: true });
  }
  const maxStdoutBytes = config.limits.event_stream * (launch.printsToolOutput ? STDOUT_LIMIT_MULTIPLIER : 1);
  return planSandbox(config, input, {
    timeoutMs: Math.min(input.timeoutMs, config.limits.max_timeout),
    argv: launch.argv,
    env: {
      ...AGENT_ENV,
      ...input.env,
      ...launch.env,
      AGENTBOX_SOCKET: SANDBOX_LAYOUT.socket,
      AGENTBOX_BASE_URL: SANDBOX_LAYOUT.baseUrl,
      AGENTBOX_TOKEN: input.token,
      AGENTBOX_MODEL: input.model,
    },
    mounts,
    tmpfs: [{ target: SANDBOX_LAYOUT.agentConfig, sizeBytes: Math.min(AGENT_CONFIG_BYTES, config.sandbox.tmp_size) }],
    // The extra byte lets the reader tell an overrun from a stream that just fits.
    init: { stdoutBytes: maxStdoutBytes + 1, stderrBytes: config.limits.stderr, relay: !input.hasRelay },
    homeFiles: launch.homeFiles,
  });
}

export function planCheckSandbox(
  config: Config,
  input: TaskSandboxInput,
  command: string,
  wrapper: string[] = [],
): SandboxPlan {
  return planSandbox(config, input, {
    timeoutMs: Math.min(input.timeoutMs, Math.max(config.limits.max_timeout, config.limits.check_timeout)),
    argv: [...wrapper, "bash", "-c", "--", toStrictBashScript(command)],
    env: input.env,
    mounts: initFileMounts(dataDirLayout(config.data_dir).runDir(input.run), ["stdout", "status"]),
    init: { stdoutBytes: config.limits.stderr },
  });
}
