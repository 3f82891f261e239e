import type { Logger } from "pino";
import { z } from "zod";
import { AgentboxError, fromErrorBody } from "../../../../contract/errors.js";
import { SANDBOX_UID } from "../../../../contract/names.js";
import type { StepName, StepRequest } from "../../../../helper/step-types.js";
import type { HelperContainers, HelperJob, HelperPlan } from "./helper-containers.js";

export type HelperIdentity = Pick<HelperJob, "uid" | "gid" | "capabilities">;

export const AS_SANDBOX_USER: HelperIdentity = { uid: SANDBOX_UID, gid: SANDBOX_UID };
export const AS_ROOT: HelperIdentity = { uid: 0, gid: 0, capabilities: ["CHOWN", "DAC_OVERRIDE", "FOWNER"] };
/** For read-only mounts: an agent can close its folders to all but root. */
export const AS_ROOT_READER: HelperIdentity = { uid: 0, gid: 0, capabilities: ["DAC_OVERRIDE"] };

/** Long enough to check out or remove a very large repository on a busy disk. */
const STEP_TIMEOUT_MS = 15 * 60_000;

const failureSchema = z.object({ error: z.string(), code: z.string(), detail: z.string().optional() });

/** Where a step runs, and as whom. */
export interface StepPlace extends Pick<HelperJob, "run" | "mounts"> {
  /** What the step works on. The same step never runs twice at once on one subject. */
  subject: string;
  as: HelperIdentity;
}

export interface StepCall<S extends StepName, R> extends StepPlace {
  request: StepRequest<S>;
  result: z.ZodType<R>;
}

function keyOf(step: StepName, subject: string): string {
  return `${subject}-${step}`;
}

function planOf(step: StepName, { subject, as: { uid, gid, capabilities }, run, mounts }: StepPlace): HelperPlan {
  return { key: keyOf(step, subject), step, run, uid, gid, capabilities, mounts, timeoutMs: STEP_TIMEOUT_MS };
}

/** Runs one step of `src/helper` in one container, and checks what it answers. */
export class StepRunner {
  readonly #helpers: HelperContainers;
  readonly #log: Logger;

  constructor(helpers: HelperContainers, log: Logger) {
    this.#helpers = helpers;
    this.#log = log;
  }

  /** Resolves once the step is not running on this subject, whoever started it. */
  outlast(step: StepName, subject: string): Promise<void> {
    return this.#helpers.outlast(keyOf(step, subject));
  }

  /** Starts the container of a step that will be run within `dueInMs`. */
  standBy(step: StepName, place: StepPlace, dueInMs = 0): Promise<void> {
    return this.#helpers.standBy(planOf(step, place), dueInMs);
  }

  dismiss(step: StepName, subject: string): void {
    this.#helpers.dismiss(keyOf(step, subject));
  }

  async run<S extends StepName, R>(step: S, call: StepCall<S, R>): Promise<R> {
    const plan = planOf(step, call);
    const answer = await this.#helpers.run({ ...plan, request: { step, request: call.request } });
    const failure = failureSchema.safeParse(answer).data;
    if (failure) {
      if (failure.detail) this.#log.warn({ key: plan.key, detail: failure.detail }, "helper step failed");
      throw fromErrorBody(failure);
    }
    const success = z.object({ result: call.result }).safeParse(answer);
    if (success.success) return success.data.result;
    const sentence = `The ${step} helper's answer makes no sense; run agentbox images build and try again.`;
    throw new AgentboxError("repository", sentence, { cause: success.error });
  }
}
