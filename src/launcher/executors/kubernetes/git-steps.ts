import { once } from "node:events";
import { existsSync } from "node:fs";
import { request as httpRequest, type IncomingMessage } from "node:http";
import type { Logger } from "pino";
import { AgentboxError } from "../../../contract/errors.js";
import { MAX_STEP_OUTPUT_BYTES } from "../../../contract/internal/helper-constants.js";
import type { StepCall } from "../../../helper/step-server/serve-steps.js";
import type { StepName } from "../../../helper/step-types.js";
import { removeRecursively } from "../../../helper/subprocess.js";
import type { ServiceContext } from "../../../service/start-service.js";
import { parseJson } from "../../../util/json.js";
import { readAtMost } from "../../../util/read-stream.js";
import type { GitStepOptions, GitStepRunner } from "../../repositories/git-operation-interfaces.js";
import { answerWithTargetPaths, requestWithSourcePaths } from "../../repositories/rewrite-step-paths.js";
import { parseStepAnswer } from "../../repositories/step-answer.js";

const PING_TIMEOUT_MS = 10_000;
const ADVICE = "give the git container the helper image of this version of agentbox";

/** Runs git steps in the control pod's `git` container, which has the launcher's uid but not its token. */
export class GitContainerStepRunner implements GitStepRunner {
  readonly #socketPath: string;
  readonly #log: Logger;

  constructor({ layout, log }: Pick<ServiceContext, "layout" | "log">) {
    this.#socketPath = layout.stepSocket;
    this.#log = log;
  }

  async run<S extends StepName, R>(step: S, { subject, folders, request, result }: GitStepOptions<S, R>): Promise<R> {
    const answer = await this.#send({ step, subject, request: requestWithSourcePaths(request, folders) });
    const context = { step, key: subject ? `${subject}-${step}` : step, log: this.#log, advice: ADVICE };
    return parseStepAnswer(answerWithTargetPaths(answer, folders), result, context);
  }

  async removeFolders(_subject: string, dirs: string[]): Promise<void> {
    if (dirs.some(existsSync)) await removeRecursively(...dirs);
  }

  /** Fails as `engine_unavailable` unless the container answers. */
  async ping(): Promise<void> {
    await this.#send(undefined, AbortSignal.timeout(PING_TIMEOUT_MS));
  }

  async #send(call: StepCall | undefined, signal?: AbortSignal): Promise<unknown> {
    try {
      const [method, path] = call ? ["POST", "/step"] : ["GET", "/healthz"];
      const outgoing = httpRequest({ socketPath: this.#socketPath, agent: false, method, path, signal });
      const [response] = await once(outgoing.on("error", () => {}).end(JSON.stringify(call)), "response");
      return parseJson((await readAtMost(response as IncomingMessage, MAX_STEP_OUTPUT_BYTES))?.toString() ?? "");
    } catch (cause) {
      const sentence = `The control pod's git container does not answer on ${this.#socketPath}; check that it runs.`;
      throw new AgentboxError("engine_unavailable", sentence, { cause });
    }
  }
}
