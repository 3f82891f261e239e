import { pino } from "pino";
import { parseConfig } from "../../src/config/load.js";
import { ollamaServerUrl } from "../../src/config/models.js";
import { AgentboxError } from "../../src/contract/errors.js";
import { ModelLoader } from "../../src/server/model-servers/model-loader.js";
import { ModelServerSupervisor } from "../../src/server/model-servers/supervisor.js";
import { Scheduler } from "../../src/server/scheduler/scheduler.js";
import { virtualClock } from "./virtual-clock.js";

export const vllm = (fields = {}) => ({ backend: "vllm", image: "vllm", context_window: 4096, ...fields });
export const ollama = (fields = {}) => ({ backend: "ollama", ollama_model: "m", ...fields });
export const remote = (fields = {}) => ({ backend: "anthropic", model_name: "m", ...fields });

/**
 * The real scheduler and model loader on a simulated launcher, gateway and clock. The simulation keeps its own account of
 * what is on each GPU, and notes in `faults` whatever must never happen. `nextLife` says how each load goes.
 */
export function gpuHost({ nextLife = () => ({}), ...file }) {
  const config = parseConfig(JSON.stringify({ data_dir: "/d", repos_root: "/r", ...file }), "/agentbox.yaml", {});
  const clock = virtualClock();
  const containers = new Map();
  /** By model: what Ollama has in memory, or is loading. */
  const inOllama = new Set();
  const host = {
    config,
    clock,
    containers,
    inOllama,
    foreignMib: new Map(),
    tasks: [],
    loads: [],
    faults: [],
    calls: 0,
  };

  const serverOf = (name) => ollamaServerUrl(config.models[name]);
  const hasExited = (container) => clock.now() >= container.diesAt;
  const occupants = (gpu) => [
    ...[...containers].flatMap(([name, found]) => (found.gpus.includes(gpu) && !hasExited(found) ? name : [])),
    ...[...inOllama].flatMap((name) => (config.models[name].gpus.includes(gpu) ? serverOf(name) : [])),
  ];
  const occupy = (name, owner, gpus) => {
    for (const gpu of gpus) {
      for (const other of occupants(gpu)) if (other !== owner) host.faults.push(`${name} met ${other} on GPU ${gpu}`);
      if (host.foreignMib.get(gpu) > 2048) host.faults.push(`${name} met another program on GPU ${gpu}`);
    }
    host.loads.push({ model: name, gpus, at: clock.now() });
  };
  const takeAway = (name) => {
    const isUsed = host.tasks.some((task) => task.model === name && task.state === "working");
    if (isUsed) host.faults.push(`${name} was taken from a task`);
  };

  const calls = {
    async start_backend({ model, gpus }) {
      const { loadMs = 1000, stopMs = 0, diesAfterMs = Number.POSITIVE_INFINITY, refused } = nextLife(model);
      if (refused) throw new AgentboxError("backend_unavailable", "The image could not be pulled.");
      occupy(model, undefined, gpus);
      containers.set(model, { gpus, stopMs, readyAt: clock.now() + loadMs, diesAt: clock.now() + diesAfterMs });
    },
    async stop_backend({ model }) {
      const container = containers.get(model);
      if (container && !hasExited(container) && !container.sick) takeAway(model);
      await clock.sleep(container?.stopMs ?? 0);
      containers.delete(model);
    },
    list_backends: () => ({
      backends: [...containers].map(([model, container]) => ({
        model,
        gpus: container.gpus,
        outdated: container.outdated,
        ...(hasExited(container) ? { state: "exited", exit_code: 1, log_tail: "CUDA error" } : { state: "running" }),
      })),
    }),
    read_backend_log: () => ({ log_tail: "Downloading weights" }),
    read_gpus: () => ({
      gpus: [0, 1].map((index) => ({
        index,
        used_mib: (host.foreignMib.get(index) ?? 0) + 20_000 * occupants(index).length,
      })),
    }),
    async check_model({ model }) {
      const { backend, gpus } = config.models[model];
      const container = containers.get(model);
      const isUp = container && clock.now() >= container.readyAt && !hasExited(container) && !container.sick;
      if (backend === "vllm" && !isUp) throw new AgentboxError("backend_unavailable", "No answer.");
      if (backend !== "ollama" || inOllama.has(model)) return;
      occupy(model, serverOf(model), gpus);
      inOllama.add(model);
      await clock.sleep(nextLife(model).loadMs ?? 1000);
    },
    model_progress: () => ({}),
    ollama_loaded: ({ model }) => ({
      loaded: [...inOllama].filter((name) => serverOf(name) === serverOf(model)).map((name) => ({ name, ours: true })),
    }),
    async ollama_unload({ model }) {
      for (const { name } of calls.ollama_loaded({ model }).loaded) {
        takeAway(name);
        await clock.sleep(nextLife(name).stopMs ?? 0);
        inOllama.delete(name);
      }
    },
  };
  const call = async (name, request) => {
    host.calls++;
    if (host.away) throw new AgentboxError("daemon_unavailable", "It does not answer.");
    return calls[name](request);
  };

  /** Starts a server, in place of the last one. `held` are the claims that its store says were granted. */
  host.boot = (held = []) => {
    host.supervisor?.close();
    const scheduler = new Scheduler(config, clock);
    const log = pino({ enabled: false });
    host.scheduler = scheduler;
    const deps = { config, log, launcher: call, gateway: call, scheduler, clock };
    host.supervisor = new ModelServerSupervisor(deps);
    host.modelLoader = new ModelLoader(deps, host.supervisor);
    for (const claim of held) scheduler.restore(claim);
    host.supervisor.adopt();
  };

  /** Takes a task through the steps of the lifecycle that concern its model. */
  host.task = (model, workMs, user = "owner") => {
    const { scheduler, modelLoader } = host;
    const claim = { run: `run-${host.tasks.length}`, pool: model, user, arrivedAt: clock.now() };
    const halt = new AbortController();
    const task = { ...claim, model, state: "queued", cancel: () => halt.abort() };
    const tell = (reason) => Object.assign(task, { reason });
    const drive = async () => {
      await scheduler.acquire(claim, halt.signal, tell);
      Object.assign(task, { state: "granted", grantedAt: clock.now() });
      await modelLoader.ensureReady(claim, halt.signal, tell);
      Object.assign(task, { state: "working", startedAt: clock.now() });
      const cancelTimer = clock.after(workMs, () => halt.abort());
      const failure = await modelLoader.waitForFailure(claim, halt.signal).finally(cancelTimer);
      if (failure) throw failure;
    };
    drive()
      .catch((failure) => Object.assign(task, { failure }))
      .finally(() => {
        Object.assign(task, { state: "done", endedAt: clock.now() });
        scheduler.release(claim.run);
      });
    host.tasks.push(task);
    return task;
  };

  host.finish = (withinMs) => clock.run(withinMs, () => host.tasks.every(({ state }) => state === "done"));
  host.boot();
  return host;
}
