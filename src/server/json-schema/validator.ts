import { Worker } from "node:worker_threads";
import { AgentboxError } from "../../contract/errors.js";
import { errnoCode } from "../../util/errors.js";
import { KeyedMutex } from "../../util/keyed-mutex.js";
import type { ValidationJob } from "./worker.js";

const TIME_LIMIT_MS = 5000;
const MEMORY_LIMIT_MIB = 128;
const MAX_PROBLEM_CHARS = 1000;

/** Each user gets one thread for schemas and one for answers, so that a slow schema delays no other user. */
const mutex = new KeyedMutex();

function runInWorker(workerData: ValidationJob): Promise<string | undefined> {
  const resourceLimits = { maxOldGenerationSizeMb: MEMORY_LIMIT_MIB };
  const worker = new Worker(new URL("./worker.js", import.meta.url), { workerData, resourceLimits });
  let timer: NodeJS.Timeout | undefined;
  return new Promise<string | undefined>((resolve, reject) => {
    worker.on("message", (message: "loaded" | { problem?: string }) => {
      if (message !== "loaded") return resolve(message.problem?.slice(0, MAX_PROBLEM_CHARS));
      timer = setTimeout(resolve, TIME_LIMIT_MS, `checking it took more than ${TIME_LIMIT_MS / 1000} s`);
    });
    worker.on("error", (error) =>
      errnoCode(error) === "ERR_WORKER_OUT_OF_MEMORY" ? resolve("checking it took too much memory") : reject(error),
    );
  }).finally(() => {
    clearTimeout(timer);
    void worker.terminate();
  });
}

/** Refuses a schema that does not compile. Ajv runs in a thread, where a pattern that never ends can be stopped. */
export async function assertValidJsonSchema(schema: string | undefined, user: string): Promise<void> {
  const problem = schema && (await mutex.run(`schema ${user}`, () => runInWorker({ schema, maxDepth: 0 })));
  if (problem) throw new AgentboxError("invalid_request", `json_schema is not a usable JSON Schema: ${problem}.`);
}

/** The JSON of an answer that fits the schema, or why it does not. Models like to put it in a code fence. */
export async function validateAnswerJson(
  schema: string,
  text: string,
  maxDepth: number,
  user: string,
): Promise<{ json: string } | { problem: string }> {
  const whole = text.trim();
  const json = /^```(?:json)?\r?\n(.*)\n```$/s.exec(whole)?.[1] ?? whole;
  if (!json) return { problem: "the agent gave no answer" };
  const problem = await mutex.run(`answer ${user}`, () => runInWorker({ schema, answer: json, maxDepth }));
  return problem === undefined ? { json } : { problem };
}
