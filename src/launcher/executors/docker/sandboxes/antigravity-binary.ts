import { realpathSync, rmSync, statSync } from "node:fs";
import { AgentboxError } from "../../../../contract/errors.js";
import { SANDBOX_LAYOUT } from "../../../../contract/internal/sandbox-paths.js";
import type { ServiceContext } from "../../../../service/start-service.js";
import { shortHash } from "../../../../util/digest.js";
import { errnoCode } from "../../../../util/errors.js";
import { KeyedMutex } from "../../../../util/keyed-mutex.js";
import { KIB } from "../../../../util/units.js";
import type { Mount } from "../../sandbox/container-spec.js";
import { readFileTail } from "../../sandbox/init-process.js";
import { planCheckSandbox } from "../../sandbox/sandbox-spec.js";
import type { SandboxContainers } from "./sandbox-containers.js";

/** The first version that can use a gateway. */
const OLDEST_VERSION = "1.2.15";
const TIMEOUT_MS = 20_000;
/** The id is always the same, so that a version check removes the sandbox of one that crashed. */
export const VERSION_CHECK_RUN_ID = shortHash("agy-version");

function unavailable(why: string): AgentboxError {
  const sentence = `${why}; set agents.antigravity.binary to agy ${OLDEST_VERSION} or later.`;
  return new AgentboxError("agent_unavailable", sentence);
}

/** The operator's agy. It only ever runs in a sandbox, even to say its version. */
export class AntigravityBinary {
  readonly #context: ServiceContext;
  readonly #sandboxes: SandboxContainers;
  readonly #mutex = new KeyedMutex();
  #known: { identity: string; version: string } | undefined;

  constructor(context: ServiceContext, sandboxes: SandboxContainers) {
    this.#context = context;
    this.#sandboxes = sandboxes;
  }

  /** Checks the file as it is now, and gives its version and the way to mount it. */
  async check(image: string, tools: Mount[]): Promise<{ version: string; mount: Mount }> {
    const { source, identity } = this.#locate();
    const mount = { source, target: SANDBOX_LAYOUT.agy };
    const { version } = await this.#mutex.run("version", async () => {
      if (this.#known?.identity !== identity) {
        this.#known = { identity, version: await this.#readVersion(image, [...tools, mount]) };
      }
      return this.#known;
    });
    if (version.localeCompare(OLDEST_VERSION, "en", { numeric: true }) < 0)
      throw unavailable(`agy ${version} is too old`);
    return { version, mount };
  }

  #locate(): { source: string; identity: string } {
    const path = this.#context.config.agents.antigravity?.binary;
    if (!path) throw unavailable("agentbox does not ship Antigravity");
    try {
      const source = realpathSync(path);
      const file = statSync(source, { bigint: true });
      if (file.isFile()) return { source, identity: [file.dev, file.ino, file.size, file.ctimeNs].join() };
    } catch (error) {
      throw unavailable(`${path} cannot be read (${errnoCode(error)})`);
    }
    throw unavailable(`${path} is not a file`);
  }

  async #readVersion(image: string, mounts: Mount[]): Promise<string> {
    const { config, layout, log } = this.#context;
    const env = { AGY_CLI_DISABLE_AUTO_UPDATE: "true" };
    const input = { run: VERSION_CHECK_RUN_ID, image, mounts, env, timeoutMs: TIMEOUT_MS };
    await this.#removeSandbox();
    try {
      await this.#sandboxes.start(VERSION_CHECK_RUN_ID, () =>
        planCheckSandbox(config, input, `exec ${SANDBOX_LAYOUT.agy} --version`),
      );
      const end = await this.#sandboxes.wait(VERSION_CHECK_RUN_ID, new AbortController().signal);
      const output = readFileTail(layout.runFile(VERSION_CHECK_RUN_ID, "stdout"), KIB);
      const version = /(?<![\d.])\d{1,6}\.\d{1,6}\.\d{1,6}/.exec(output)?.[0];
      if (version && end.ended === "exit" && end.exit_code === 0) return version;
      log.warn({ end, output }, "agy gave no version");
      throw unavailable("`agy --version` gave no version in a sandbox, where any user must be able to run the file");
    } finally {
      await this.#removeSandbox();
    }
  }

  async #removeSandbox(): Promise<void> {
    await this.#sandboxes.remove(VERSION_CHECK_RUN_ID);
    rmSync(this.#context.layout.runDir(VERSION_CHECK_RUN_ID), { recursive: true, force: true });
  }
}
