import { randomUUID } from "node:crypto";
import { dataDirLayout } from "../../config/data-dir-layout.js";
import { isLocalModel, type LocalModel, type ModelConfig, requiredGpus } from "../../config/models.js";
import type { Config } from "../../config/schema.js";
import { configWithUserModels, findModel, resolveModelDisplayName } from "../../config/user-and-model-lookup.js";
import { AgentboxError, hasCode } from "../../contract/errors.js";
import {
  type ModelInfo,
  type ModelList,
  type ModelProbe,
  type ModelStatus,
  UNTRUSTED_NOTICE,
} from "../../contract/public/results.js";
import { readRecentServingRates } from "../../delegation-log/recent-serving-rates.js";
import type { ApiCall } from "../access/caller.js";
import { modelServerId } from "../scheduler/pools-from-config.js";
import type { ModelServerState } from "../scheduler/types.js";
import type { ModelLoader } from "./model-loader.js";
import type { OutageWatcher } from "./outage-watcher.js";
import { type ModelServerDeps, ModelServerError } from "./polling-and-retries.js";

export interface ModelOperationDeps extends Pick<ModelServerDeps, "gateway" | "scheduler"> {
  modelLoader: ModelLoader;
  outages: Pick<OutageWatcher, "held">;
}

const OLLAMA_TIMEOUT_MS = 2000;
/** Progress is repeated this often, because some callers give up on a silent call. */
const HEARTBEAT_MS = 10_000;

const STATES = { clearing: "loading", cleared: "loading", starting: "loading", ready: "ready", stopping: "unloading" };

/** Ollama is asked, since it loads and drops models of its own accord. */
async function ollamaState(deps: ModelOperationDeps, name: string, server?: ModelServerState): Promise<string> {
  const signal = AbortSignal.timeout(OLLAMA_TIMEOUT_MS);
  const answer = await deps.gateway("ollama_loaded", { model: name }, signal).catch(() => undefined);
  if (!answer) return "unknown";
  if (answer.loaded.some(({ model }) => model === name)) return server?.phase === "stopping" ? "unloading" : "ready";
  return deps.scheduler.load(name).used > 0 ? "loading" : "unloaded";
}

async function describeState(
  deps: ModelOperationDeps,
  name: string,
  model: ModelConfig,
): Promise<Pick<ModelInfo, "state" | "gpus" | "gpu_count">> {
  if (!isLocalModel(model)) return { state: model.backend === "script" ? "ready" : "remote" };
  const server = deps.scheduler.modelServers.get(modelServerId(name, model));
  const wanted = requiredGpus(model);
  const vllmState = server ? STATES[server.phase] : deps.scheduler.sleeping.has(name) ? "sleeping" : "unloaded";
  return {
    state: model.backend === "ollama" ? await ollamaState(deps, name, server) : vllmState,
    gpus: server ? [...server.gpus] : "devices" in wanted ? wanted.devices : undefined,
    gpu_count: "count" in wanted ? wanted.count : undefined,
  };
}

async function describeModel(deps: ModelOperationDeps, name: string, model: ModelConfig): Promise<ModelInfo> {
  const place = await describeState(deps, name, model);
  const { used, queued } = deps.scheduler.load(name);
  return {
    description: model.description,
    backend: model.backend,
    ...place,
    slots: { used, total: model.max_agents },
    queue: queued + deps.outages.held(name),
    token_budget: model.token_budget,
    context_window: model.context_window,
    price: model.price && { ...model.price, long_context: model.price.long_context || undefined },
    daily_cap: model.daily_cap,
  };
}

export async function listModels(
  deps: ModelOperationDeps,
  { config, user }: ApiCall,
  recordOf?: (model: string) => string | undefined,
): Promise<ModelList> {
  const { models, default_model } = configWithUserModels(config, user);
  // A log that cannot be read must not hide the models.
  const rates = await readRecentServingRates(dataDirLayout(config.data_dir).logsDir).catch(() => undefined);
  const entries = Object.entries(models).map(async ([name, model]) => [
    name,
    { ...(await describeModel(deps, name, model)), ...rates?.get(name), record: recordOf?.(name) },
  ]);
  return { default: default_model, models: Object.fromEntries(await Promise.all(entries)) };
}

function findLocal(config: Config, asked: string): [string, LocalModel] {
  const name = resolveModelDisplayName(config, asked);
  const model = findModel(config, name);
  if (isLocalModel(model)) return [name, model];
  const sentence = `Model ${name} has the backend ${model.backend}; only vllm, llama_cpp and ollama models are loaded and unloaded.`;
  throw new AgentboxError("invalid_request", sentence);
}

/**
 * For a local model it queues like a task, and holds the slot and the GPUs while `use` runs. Another model's queue may
 * be long, or held for an outage that a probe is to report.
 */
async function withModel<T>(
  deps: ModelOperationDeps,
  call: ApiCall,
  name: string,
  use: (onProgress: (message: string) => void) => Promise<T>,
): Promise<T> {
  const request = { run: randomUUID(), pool: name, user: call.user, arrivedAt: call.calledAt };
  const queues = isLocalModel(findModel(call.config, name));
  let message = "Queued.";
  const report = (): void => {
    const phase = !queues || deps.scheduler.holds(request.run) ? "backend" : "queued";
    message = deps.scheduler.waitReason(request.run) ?? message;
    call.progress({ handle: name, invocation_id: request.run, phase, message });
  };
  const onProgress = (latest: string): void => {
    if (latest === message) return;
    message = latest;
    report();
  };
  const heartbeat = setInterval(report, HEARTBEAT_MS);
  try {
    if (queues) await deps.modelLoader.ensureReady(request, call.signal, onProgress);
    return await use(onProgress);
  } finally {
    clearInterval(heartbeat);
    deps.scheduler.release(request.run);
  }
}

function untrustedDetail(detail: string | undefined): ModelStatus["untrusted"] {
  return detail ? { notice: UNTRUSTED_NOTICE, error_detail: detail } : undefined;
}

function markUntrusted<T extends { detail?: string | undefined }>({
  detail,
  ...rest
}: T): Omit<T, "detail"> & Pick<ModelStatus, "untrusted"> {
  return { ...rest, untrusted: untrustedDetail(detail) };
}

/** A failed load is returned as a result and not thrown, so that its log can go under `untrusted`. */
function failedLoad(error: unknown): Pick<ModelStatus, "kind" | "error" | "untrusted"> {
  if (!hasCode(error, "backend_unavailable")) throw error;
  const detail = error instanceof ModelServerError ? error.detail : undefined;
  return { kind: "backend_unavailable", error: error.message, untrusted: untrustedDetail(detail) };
}

export async function loadModel(deps: ModelOperationDeps, call: ApiCall, asked: string): Promise<ModelStatus> {
  const [name, model] = findLocal(call.config, asked);
  const failure = await withModel(deps, call, name, async () => ({})).catch(failedLoad);
  return { model: name, ...(await describeState(deps, name, model)), ...failure };
}

export async function unloadModel(deps: ModelOperationDeps, call: ApiCall, asked: string): Promise<ModelStatus> {
  const [name, model] = findLocal(call.config, asked);
  await deps.modelLoader.unload(name, model, call.signal);
  return { model: name, ...(await describeState(deps, name, model)) };
}

export async function probeModel(deps: ModelOperationDeps, call: ApiCall, asked: string): Promise<ModelProbe> {
  const name = resolveModelDisplayName(call.config, asked);
  findModel(call.config, name);
  const probe = async (onProgress: (message: string) => void): Promise<ModelProbe> => {
    onProgress("Asking the model to call a tool.");
    const { agents, refused, ...found } = await deps.gateway(
      "probe_model",
      { model: name, user: call.user },
      call.signal,
    );
    if (refused) throw new ModelServerError(found.finding, found.detail);
    return { model: name, ...markUntrusted(found), agents: agents.map(markUntrusted) };
  };
  const notLoaded = (error: unknown): ModelProbe => ({ model: name, calls_tools: false, ...failedLoad(error) });
  return withModel(deps, call, name, probe).catch(notLoaded);
}
