import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, rmdirSync } from "node:fs";
import type { Logger } from "pino";
import { z } from "zod";
import { SANDBOX_UID } from "../../../../contract/identifiers.js";
import { STEP_TIMEOUT_MS } from "../../../../contract/internal/helper-constants.js";
import type { StepName } from "../../../../helper/step-types.js";
import type { GitStepOptions, GitStepRunner } from "../../../repositories/git-operation-interfaces.js";
import { parseStepAnswer } from "../../../repositories/step-answer.js";
import type { HelperContainers, HelperJob } from "./helper-containers.js";

type Identity = Pick<HelperJob, "uid" | "gid" | "capabilities">;

export const AS_SANDBOX_USER: Identity = { uid: SANDBOX_UID, gid: SANDBOX_UID };
export const AS_ROOT: Identity = { uid: 0, gid: 0, capabilities: ["CHOWN", "DAC_OVERRIDE", "FOWNER"] };
/** For read-only mounts, because an agent can close its folders to all but root. */
export const AS_ROOT_READER: Identity = { uid: 0, gid: 0, capabilities: ["DAC_OVERRIDE"] };

const jobKey = (step: StepName, subject: string): string => `${subject}-${step}`;

/** `rm` walks by file descriptor, so it follows no link, not even one that is swapped in meanwhile. */
async function tryToRemove(dirs: string[]): Promise<void> {
  await once(spawn("rm", ["-rf", "--one-file-system", "--", ...dirs], { stdio: "ignore" }), "exit").catch(() => {});
}

/** Runs each step of src/helper in a helper container, and validates its answer. */
export class HelperStepRunner implements GitStepRunner {
  readonly #helpers: HelperContainers;
  readonly #log: Logger;

  constructor(helpers: HelperContainers, log: Logger) {
    this.#helpers = helpers;
    this.#log = log;
  }

  async run<S extends StepName, R>(
    step: S,
    options: GitStepOptions<S, R> & { as: Identity; run?: string },
  ): Promise<R> {
    const { uid, gid, capabilities } = options.as;
    const key = jobKey(step, options.subject ?? randomBytes(6).toString("hex"));
    const job = { key, step, run: options.run, uid, gid, capabilities, mounts: options.folders };
    const request = { step, request: options.request };
    const answer = await this.#helpers.run({ ...job, request, timeoutMs: STEP_TIMEOUT_MS });
    const advice = "run agentbox images build and try again";
    return parseStepAnswer(answer, options.result, { step, key, log: this.#log, advice });
  }

  /** Resolves once the step is not running on this subject, even if an earlier launcher started it. */
  waitUntilIdle(step: StepName, subject: string): Promise<void> {
    return this.#helpers.waitUntilIdle(jobKey(step, subject));
  }

  /** A helper is started only for what the service itself may not delete. */
  async removeFolders(subject: string, dirs: string[]): Promise<void> {
    if (dirs.some(existsSync)) await tryToRemove(dirs);
    const left = dirs.filter(existsSync);
    if (left.length === 0) return;
    const folders = left.map((source, n) => ({ source, target: `/.agentbox/remove/${n}`, writable: true }));
    const request = { dirs: folders.map(({ target }) => target) };
    await this.run("empty", { subject, as: AS_ROOT, folders, request, result: z.object({}) });
    for (const dir of left) rmdirSync(dir);
  }
}
