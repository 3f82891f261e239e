import { isLocalModel, isRemoteModel } from "../../config/models.js";
import type { AgentProbeResult, ModelProbeResult } from "../../contract/internal/model-probe-result.js";
import { NO_USAGE } from "../../contract/public/add-usage.js";
import type { SuggestedModelSettings } from "../../contract/public/model-probe.js";
import type { ServiceContext } from "../../service/start-service.js";
import type { DailyCapTracker } from "../runs/daily-cap-tracker.js";
import { HttpPools } from "../upstreams/http-pools.js";
import { ModelCheckRefusedError } from "../upstreams/remote-model.js";
import type { Upstream } from "../upstreams/upstream-interface.js";
import { UpstreamRegistry } from "../upstreams/upstream-registry.js";
import { AGENT_REQUEST_FORMATS } from "./agent-request-formats.js";
import { ProbeAccount } from "./probe-account.js";
import { applyModelChanges, probeAgent } from "./probe-agent.js";
import { ProbeSender, type ProbeTarget } from "./probe-sender.js";
import { probeToolCall } from "./probe-tool-call.js";

/** For the whole probe. A local model may run on a CPU, and answer one request at a time. */
const TIMEOUT_MS = { remote: 90_000, local: 300_000 };

interface ProbeDeps {
  context: ServiceContext;
  upstreams: UpstreamRegistry;
  dailyUsage: DailyCapTracker;
}

type Window = Pick<ModelProbeResult, "context_window" | "window_source"> & { advice?: string };

async function findWindow(upstream: Upstream): Promise<Window> {
  const reported = await upstream.readWindow?.().catch(() => undefined);
  const configured = upstream.contextWindow;
  if (!reported) return configured ? { context_window: configured, window_source: "config" } : {};
  const found = { context_window: reported, window_source: "server" } as const;
  if (!configured || reported >= configured) return found;
  return { ...found, advice: `Its window is smaller than the config says; set context_window to ${reported}.` };
}

/** The fields that sum a probe up. They describe the plainest request, unless another got the call. */
function summarise(
  agents: (AgentProbeResult & { calledTool: boolean })[],
): Pick<ModelProbeResult, "calls_tools" | "finding" | "detail"> {
  if (agents.some(({ calledTool }) => calledTool)) {
    return { calls_tools: true, finding: "The model called the tool that it was told to call." };
  }
  const { finding = "", detail } = agents.at(-1) ?? {};
  return { calls_tools: false, finding, detail };
}

/** Sends a two-turn tool call in each agent's shape, all at once, and asks the model's server for its window. */
export async function probeModel(
  { context, upstreams, dailyUsage }: ProbeDeps,
  { model: name, user }: { model: string; user: string },
  cancelled: AbortSignal,
): Promise<ModelProbeResult> {
  const [configured, upstream] = [upstreams.model(name), upstreams.get(name)];
  dailyUsage.check(user, name);
  try {
    await upstream.check();
  } catch (error) {
    if (!(error instanceof ModelCheckRefusedError)) throw error;
    const { message: finding, detail } = error;
    return { refused: true, calls_tools: false, finding, detail, agents: [], usage: NO_USAGE };
  }
  const account = new ProbeAccount(context, dailyUsage, { user, model: name });
  const pools = new HttpPools();
  const timeout = AbortSignal.timeout(TIMEOUT_MS[isLocalModel(configured) ? "local" : "remote"]);
  const signal = AbortSignal.any([cancelled, timeout]);

  const targetWith = (changes: SuggestedModelSettings): ProbeTarget => {
    const model = applyModelChanges(configured, changes);
    const own = new UpstreamRegistry({ ...context.config, models: { [name]: model } }, pools).pinned(name);
    // A local model's upstream knows how it was loaded.
    return { model, upstreams: own, upstream: isRemoteModel(model) ? own.get(name) : upstream };
  };
  const probes = Object.entries(AGENT_REQUEST_FORMATS).map(([agent, shapeFor]) =>
    probeAgent(agent, (changes) => {
      const target = targetWith(changes);
      return probeToolCall(new ProbeSender(account, target), shapeFor(target.model, name), target.model, signal);
    }),
  );
  // Every request must have been charged before the account closes, even if one probe throws.
  const [{ advice, ...window }] = await Promise.all([findWindow(upstream), Promise.allSettled(probes)]);
  await Promise.all([account.close(), pools.close()]);
  const agents = await Promise.all(probes);
  const summary = summarise(agents);
  return {
    ...summary,
    ...window,
    finding: advice ? `${summary.finding} ${advice}` : summary.finding,
    agents: agents.map(({ calledTool: _, ...result }) => result),
    usage: account.usage,
  };
}
