// Many runs at once through the control pod's real processes, a real API server and scheduler, and SIMULATED nodes.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { finished } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { createClient } from "../dist/client/index.js";
import { sum } from "../dist/server/evaluations/statistics.js";
import { bindClaims } from "../test/cluster/harness/bind-claims.js";
import { startControlPlane } from "../test/cluster/harness/control-plane.js";
import { PASS_WEBSOCKETS } from "../test/cluster/harness/exec-server.js";
import { LAUNCHER_RULES } from "../test/cluster/harness/launcher-role.js";
import { startStandInNode } from "../test/cluster/harness/stand-in-node.js";
import { freePorts } from "../test/support/cluster-config.js";
import { remoteModel } from "../test/support/stack.js";
import { agentRequest } from "./lib/agent-request.js";
import { auditLog } from "./lib/cluster/audit-log.js";
import { startControlPod } from "./lib/cluster/control-pod.js";
import { startHeldModel } from "./lib/cluster/held-model.js";
import { prepareResult } from "./lib/cluster/prepared-result.js";
import { simulatedRuntime } from "./lib/cluster/simulated-runtime.js";
import { UsageError } from "./lib/usage-error.js";

export const usage = "COUNT... (such as 100 1000)";

const AT_MOST_MIB = 1024;
/** A call is repeated now and then on a busy machine. */
const AT_MOST_CALLS_RATIO = 1.05;
/** Each has a mirror of its own, so their git steps run side by side. */
const REPOSITORIES = 10;
const MAX_PER_BATCH = 100;
const PODS_PER_NODE = 100;
const REQUEST_BYTES = 100_000;
const REQUESTS_SENT_AT_ONCE = 20;
const WAITING_MS = 30_000;
const STALLED_MS = 300_000;

const namespaceOf = (count) => `runs-${count}`;

/** Waits for as long as the count that `left` gives keeps falling. */
async function untilNoneLeft(what, left) {
  for (let [least, fellAt] = [Number.POSITIVE_INFINITY, 0]; least > 0; await sleep(500)) {
    const now = await left();
    if (now < least) [least, fellAt] = [now, Date.now()];
    if (Date.now() - fellAt > STALLED_MS) throw new Error(`${now} ${what}.`);
  }
}

async function startNodes(plane, count, runtime) {
  const capacity = { cpu: "128", memory: "512Gi" };
  const labels = { pool: namespaceOf(count) };
  const start = (_, at) =>
    startStandInNode(plane, { name: `${labels.pool}-${at}`, runtime, capacity, labels, heartbeatMs: 10_000 });
  const nodes = await Promise.all(Array.from({ length: Math.ceil(count / PODS_PER_NODE) }, start));
  return { labels, [Symbol.asyncDispose]: () => Promise.all(nodes.map((node) => node.close())) };
}

/** Starts `count` tasks, lets them all wait, has each hold a model request open, and ends them all at once. */
async function runTasks(plane, results, count) {
  const namespace = namespaceOf(count);
  await plane.createNamespace(namespace);
  const kubeconfig = await plane.serviceAccountKubeconfig(namespace, "launcher", { rules: LAUNCHER_RULES });
  const [ports, agents] = [await freePorts(), []];
  const runtime = simulatedRuntime({
    gatewayPort: ports.gateway_port,
    results,
    onAgent: (agent) => agents.push(agent),
  });
  await using nodes = await startNodes(plane, count, runtime);
  using model = await startHeldModel();
  const config = {
    kubernetes: { ...ports, gateway_address: "127.0.0.1", node_selector: nodes.labels },
    limits: { max_agents: count, timeout: "2h" },
    models: { model: remoteModel(model, { max_agents: count }) },
  };
  await using pod = await startControlPod({ config, kubeconfig });
  const { stack } = pod;
  const client = createClient({ url: `unix:${stack.socket}`, env: {}, upload: true });
  const batches = [];
  const objectsLeft = async (resource) => {
    const { items, metadata } = await plane.api("GET", `/api/v1/namespaces/${namespace}/${resource}?limit=1`);
    return items.length + (metadata.remainingItemCount ?? 0);
  };

  const starting = await pod.measure(async () => {
    const perBatch = Math.min(MAX_PER_BATCH, Math.ceil(count / REPOSITORIES));
    for (let sent = 0; sent < count; sent += perBatch) {
      const tasks = Array(Math.min(perBatch, count - sent)).fill({ task: "Work." });
      const { repo } = results[batches.length % REPOSITORIES];
      const batch = { agent: "shell", model: "model", repo_path: repo, tasks, idempotency_key: `${sent}` };
      batches.push((await client.delegateBatch({ ...batch, wait: "0" })).batch_id);
    }
    await untilNoneLeft("runs have not started", () => count - agents.length);
  });
  const waiting = await pod.measure(() => sleep(WAITING_MS));
  let openFiles = {};
  const asking = await pod.measure(async () => {
    const [body, replies] = [agentRequest("messages", REQUEST_BYTES), []];
    for (let at = 0; at < count; at += REQUESTS_SENT_AT_ONCE) {
      const some = agents.slice(at, at + REQUESTS_SENT_AT_ONCE);
      replies.push(...(await Promise.all(some.map((agent) => agent.askModel(body)))));
    }
    openFiles = pod.openFiles();
    const { at_work } = await stack.call("list_active");
    if (at_work !== count) throw new Error(`Only ${at_work} of ${count} tasks are at work.`);
    model.finish();
    await Promise.all(replies.map((reply) => finished(reply)));
  });
  const ending = await pod.measure(async () => {
    for (const agent of agents) agent.exit();
    for (const handle of batches) {
      const { totals, tasks } = (await stack.call("dispatch_wait", { handle, wait: "1h" })).batch;
      if (totals.completed !== totals.tasks) throw new Error(`A batch ended as ${JSON.stringify([totals, tasks[0]])}.`);
    }
    for (const kind of ["pods", "persistentvolumeclaims"])
      await untilNoneLeft(`${kind} are left`, () => objectsLeft(kind));
  });
  const delivered = stack.logLines().filter(({ branch }) => branch).length;
  if (delivered !== count || agents.length !== count) {
    throw new Error(`${count} tasks ran ${agents.length} agents, and gave ${delivered} branches.`);
  }
  return { phases: { starting, waiting, asking, ending }, openFiles };
}

function figuresOf(count, { phases, openFiles }, calls) {
  const { starting, waiting, asking, ending } = phases;
  const figure = (name, value, unit = "", atMost = undefined) => ({ name: `${count}: ${name}`, value, unit, atMost });
  const byName = {};
  for (const { name } of calls) byName[name] = (byName[name] ?? 0) + 1;
  const { "watch pods": watches, "list pods": lists, ...perRun } = byName;
  const whileWaiting = calls.filter(({ at }) => at >= waiting.from && at <= asking.to);
  const seconds = ({ from, to }) => (to - from) / 1000;
  const peakOf = (name) => Math.max(...Object.values(phases).map(({ peakMib }) => peakMib[name]));
  const containers = Object.keys(openFiles);
  return [
    figure("lists of pods", lists, "", 1),
    figure("watches, one after another", watches),
    figure("other calls while the runs work", whileWaiting.filter(({ name }) => name !== "watch pods").length, "", 0),
    ...Object.entries(perRun).map(([name, times]) => figure(`for each run, ${name}`, times / count)),
    figure("for each run, all calls", sum(Object.values(perRun)) / count),
    figure("peak memory of the control pod", peakOf("all"), "MiB", AT_MOST_MIB),
    ...Object.entries(phases).map(([name, { peakMib }]) => figure(`peak memory while ${name}`, peakMib.all, "MiB")),
    ...containers.flatMap((name) => [
      figure(`${name}, peak memory`, peakOf(name), "MiB"),
      figure(`${name}, open files`, openFiles[name]),
      figure(`${name}, CPU to start a run`, starting.cpuMs[name] / count, "ms"),
      figure(`${name}, CPU while the runs wait`, waiting.cpuMs[name] / seconds(waiting) / 10, "%"),
      figure(`${name}, CPU for a model request`, asking.cpuMs[name] / count, "ms"),
      figure(`${name}, CPU to end a run`, ending.cpuMs[name] / count, "ms"),
    ]),
    figure("time to start all", seconds(starting), "s"),
    figure("time to end all", seconds(ending), "s"),
  ];
}

export default async function run(args) {
  const counts = [...new Set(args.map(Number))];
  if (!counts.every((count) => Number.isInteger(count) && count > 0)) throw new UsageError(`Give it ${usage}.`);
  const folder = mkdtempSync(join(tmpdir(), "abx-bench-"));
  const audit = auditLog(folder, counts.map(namespaceOf));
  const plane = await startControlPlane({ apiServer: { ...PASS_WEBSOCKETS, ...audit.flags }, scheduler: true });
  const stopBinding = bindClaims(plane);
  try {
    const results = Array.from({ length: REPOSITORIES }, (_, at) => prepareResult(join(folder, `${at}`)));
    const figures = [];
    for (const count of counts) {
      const measured = await runTasks(plane, results, count);
      figures.push(...figuresOf(count, measured, audit.calls(namespaceOf(count))));
    }
    const [first, ...others] = figures.filter(({ name }) => name.endsWith("all calls"));
    const ratios = others.map(({ value }, at) => ({
      name: `calls for each run, ${counts[at + 1]} over ${counts[0]}`,
      value: 100 * (value / first.value),
      unit: "%",
      atMost: 100 * AT_MOST_CALLS_RATIO,
    }));
    return [...figures, ...ratios];
  } finally {
    stopBinding();
    await plane.close();
    rmSync(folder, { recursive: true, force: true });
  }
}
