import { errorMessage } from "../../util/errors.js";
import { formatBytes, formatDuration, MIB } from "../../util/units.js";
import { modelsOnServer } from "../scheduler/pools-from-config.js";
import type { ModelServerState } from "../scheduler/types.js";
import { type ModelServerDeps, retryModelServerCall, statusCallTimeoutSignal } from "./polling-and-retries.js";

/** Either step takes seconds. The first sleep takes longest, since it allocates the host memory. */
const STEP_LIMIT_MS = 180_000;

export interface SleepProblem {
  cause: string;
  timedOut?: boolean;
}

/** Waits for a gateway that is unavailable, and gives vLLM the whole time limit at each try. */
async function runStep(
  { clock, config, gateway }: ModelServerDeps,
  step: "vllm_sleep" | "vllm_wake",
  model: string,
  signal: AbortSignal,
): Promise<SleepProblem | undefined> {
  const limitMs = Math.min(STEP_LIMIT_MS, modelsOnServer(config, model)[0]?.[1].load_timeout ?? STEP_LIMIT_MS);
  const late = new AbortController();
  const send = async (): Promise<void> => {
    const cancel = clock.after(limitMs, () => late.abort());
    await gateway(step, { model }, AbortSignal.any([signal, late.signal])).finally(cancel);
  };
  try {
    await retryModelServerCall(clock, signal, send);
    return undefined;
  } catch (error) {
    signal.throwIfAborted();
    if (late.signal.aborted) return { cause: `it took over ${formatDuration(limitMs)}`, timedOut: true };
    return { cause: errorMessage(error) };
  }
}

/** The size of the weights is not known, but it is less than what the model holds on its GPUs. */
async function findMemoryShortage(deps: ModelServerDeps, gpus: readonly number[]): Promise<SleepProblem | undefined> {
  const read = await deps.launcher("read_gpus", {}, statusCallTimeoutSignal()).catch(() => ({ gpus: [] }));
  const held = read.gpus.reduce((sum, { index, used_mib = 0 }) => sum + (gpus.includes(index) ? used_mib * MIB : 0), 0);
  const free = deps.freeMemoryBytes();
  if (held <= free) return undefined;
  return { cause: `it may need ${formatBytes(held)} of host memory, and ${formatBytes(free)} is free` };
}

/** Resolves with the problem if the server is not known to be asleep. */
export async function putToSleep(
  deps: ModelServerDeps,
  { id, gpus }: ModelServerState,
  signal: AbortSignal,
): Promise<SleepProblem | undefined> {
  return (await findMemoryShortage(deps, gpus)) ?? runStep(deps, "vllm_sleep", id, signal);
}

/** Resolves with the problem unless the server is awake and has written a few tokens. */
export function wakeAndProbe(
  deps: ModelServerDeps,
  id: string,
  signal: AbortSignal,
): Promise<SleepProblem | undefined> {
  return runStep(deps, "vllm_wake", id, signal);
}
