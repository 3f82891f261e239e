import { randomUUID } from "node:crypto";
import { configForUser, findModel, resolveModelName } from "../../config/lookup.js";
import { gpusWanted, isLocalModel, type LocalModel, type ModelConfig } from "../../config/models.js";
import { AgentboxError } from "../../contract/errors.js";
import {
  type ModelInfo,
  type ModelList,
  type ModelProbe,
  type ModelStatus,
  UNTRUSTED_NOTICE,
} from "../../contract/public/results.js";
import type { ServerContext } from "../context.js";
import { modelServerId } from "../scheduler/slot-pools.js";
import type { ModelServer } from "../scheduler/state.js";
import type { Call } from "../tasks/call.js";
import { ModelServerFailure } from "./polling.js";

const OLLAMA_TIMEOUT_MS = 2000;
/** Some callers give up on a silent call. */
const HEARTBEAT_MS = 10_000;

const STATES = { clearing: "loading", cleared: "loading", starting: "loading", ready: "ready", stopping: "unloading" };

/** Ollama is asked, since it loads and drops models of its own accord. */
async function ollamaState({ gateway, scheduler }: ServerContext, name: string, server?: ModelServer): Promise<string> {
  const answer = await gateway("ollama_loaded", { model: name }, AbortSignal.timeout(OLLAMA_TIMEOUT_MS)).catch(
    () => {},
  );
  if (!answer) return "unknown";
  if (answer.loaded.some(({ model }) => model === name)) return server?.phase === "stopping" ? "unloading" : "ready";
  return scheduler.load(name).used > 0 ? "loading" : "unloaded";
}

async function describeState(
  context: ServerContext,
  name: string,
  model: ModelConfig,
): Promise<Pick<ModelInfo, "state" | "gpus" | "gpu_count">> {
  if (!isLocalModel(model)) return { state: model.backend === "script" ? "ready" : "remote" };
  const server = context.scheduler.modelServers.get(modelServerId(name, model));
  const wanted = gpusWanted(model);
  const vllmState = server ? STATES[server.phase] : "unloaded";
  return {
    state: model.backend === "ollama" ? await ollamaState(context, name, server) : vllmState,
    gpus: server ? [...server.gpus] : "devices" in wanted ? wanted.devices : undefined,
    gpu_count: "count" in wanted ? wanted.count : undefined,
  };
}

async function describeModel(context: ServerContext, name: string, model: ModelConfig): Promise<ModelInfo> {
  const place = await describeState(context, name, model);
  const { used, queued } = context.scheduler.load(name);
  return {
    description: model.description,
    backend: model.backend,
    ...place,
    slots: { used, total: model.max_agents },
    queue: queued,
    token_budget: model.token_budget,
    context_window: model.context_window,
    price: model.price,
    daily_cap: model.daily_cap,
  };
}

export async function listModels(context: Call): Promise<ModelList> {
  const { models, default_model } = configForUser(context.config, context.user);
  const entries = Object.entries(models).map(async ([name, model]) => [
    name,
    await describeModel(context, name, model),
  ]);
  return { default: default_model, models: Object.fromEntries(await Promise.all(entries)) };
}

function findLocal({ config }: Call, asked: string): [string, LocalModel] {
  const name = resolveModelName(config, asked);
  const model = findModel(config, name);
  if (isLocalModel(model)) return [name, model];
  const sentence = `Model ${name} has the backend ${model.backend}; only vllm and ollama models are loaded and unloaded.`;
  throw new AgentboxError("invalid_request", sentence);
}

/** Waits in line like a task, and holds the slot and the lease while `use` runs. */
async function withModel<T>(
  call: Call,
  name: string,
  use: (onProgress: (message: string) => void) => Promise<T>,
): Promise<T> {
  const request = { run: randomUUID(), pool: name, user: call.user, arrivedAt: call.calledAt };
  let message = "Queued.";
  const report = (): void => {
    const phase = call.scheduler.holds(request.run) ? "backend" : "queued";
    message = call.scheduler.waitReason(request.run) ?? message;
    call.progress({ handle: name, invocation_id: request.run, phase, message });
  };
  const onProgress = (news: string): void => {
    if (news === message) return;
    message = news;
    report();
  };
  const heartbeat = setInterval(report, HEARTBEAT_MS);
  try {
    await call.modelLoader.ensureReady(request, call.signal, onProgress);
    return await use(onProgress);
  } finally {
    clearInterval(heartbeat);
    call.scheduler.release(request.run);
  }
}

/** A failed load is an answer and not a refusal, so that its log can stand under `untrusted`. */
function failedLoad(error: unknown): Pick<ModelStatus, "kind" | "error" | "untrusted"> {
  if (!(error instanceof AgentboxError) || error.code !== "backend_unavailable") throw error;
  const detail = error instanceof ModelServerFailure ? error.detail : undefined;
  const untrusted = detail ? { notice: UNTRUSTED_NOTICE, error_detail: detail } : undefined;
  return { kind: error.code, error: error.message, untrusted };
}

export async function loadModel(call: Call, request: { model: string }): Promise<ModelStatus> {
  const [name, model] = findLocal(call, request.model);
  const failure = await withModel(call, name, async () => ({})).catch(failedLoad);
  return { model: name, ...(await describeState(call, name, model)), ...failure };
}

export async function unloadModel(call: Call, request: { model: string }): Promise<ModelStatus> {
  const [name, model] = findLocal(call, request.model);
  await call.modelLoader.unload(name, model, call.signal);
  return { model: name, ...(await describeState(call, name, model)) };
}

export async function probeModel(call: Call, request: { model: string }): Promise<ModelProbe> {
  const name = resolveModelName(call.config, request.model);
  findModel(call.config, name);
  const probe = async (onProgress: (message: string) => void): Promise<ModelProbe> => {
    onProgress("Asking the model to call a tool.");
    const { detail, ...found } = await call.gateway("probe_model", { model: name }, call.signal);
    const untrusted = detail ? { notice: UNTRUSTED_NOTICE, error_detail: detail } : undefined;
    return { model: name, ...found, untrusted };
  };
  return withModel(call, name, probe).catch((error) => ({ model: name, calls_tools: false, ...failedLoad(error) }));
}
