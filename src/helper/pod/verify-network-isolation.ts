import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { StepError } from "../step-error.js";
import type { NetworkIsolationProbe } from "../step-types.js";

const PAUSE_MS = 250;
const GATEWAY_TIMEOUT_MS = 3000;
/** A policy drops packets, so silence counts as a refusal after this long, or after many times the gateway's answer. */
const MIN_SILENCE_MS = 1000;
const SILENCE_FACTOR = 10;

async function accepts(host: string, port: number, timeoutMs: number): Promise<boolean> {
  const socket = connect({ host, port }).on("error", () => {});
  // After a pause of this process, a timer would fire before a connection that was made meanwhile is noticed.
  const silence = sleep(timeoutMs, undefined, { ref: false }).then(() => sleep(PAUSE_MS, false, { ref: false }));
  const answer = once(socket, "connect").then(
    () => true,
    () => false,
  );
  return Promise.race([answer, silence]).finally(() => socket.destroy());
}

async function findProblem({ host, gatewayPort, forbiddenPort }: NetworkIsolationProbe): Promise<string | undefined> {
  const noGateway = `A run's pod cannot reach the gateway at ${host}, port ${gatewayPort}; check the gateway's Service and the NetworkPolicy.`;
  const startedAt = Date.now();
  if (!(await accepts(host, gatewayPort, GATEWAY_TIMEOUT_MS))) return noGateway;
  const silenceMs = Math.max(MIN_SILENCE_MS, SILENCE_FACTOR * (Date.now() - startedAt));
  const { KUBERNETES_SERVICE_HOST: apiHost, KUBERNETES_SERVICE_PORT: apiPort } = process.env;
  if (!apiHost || !apiPort)
    return "A run's pod was not told the API server's address, so its network cannot be tested.";
  const [control, api] = await Promise.all([
    accepts(host, forbiddenPort, silenceMs),
    accepts(apiHost, Number(apiPort), silenceMs),
  ]);
  if (control || api) {
    const reached = control ? "the control pod's other ports" : "the API server";
    return `A run's pod can reach ${reached}, so the cluster does not enforce its NetworkPolicy; use a network plugin that does, and remove any other policy that lets runs out.`;
  }
  // If the gateway went down meanwhile, the silence proved nothing.
  return (await accepts(host, gatewayPort, GATEWAY_TIMEOUT_MS)) ? undefined : noGateway;
}

/** Proves that this pod reaches the gateway and not what lies beside it. A new pod's policy may take a while to apply. */
export async function verifyNetworkIsolation(probe: NetworkIsolationProbe): Promise<object> {
  const giveUpAt = Date.now() + probe.timeoutMs;
  for (; ; await sleep(PAUSE_MS)) {
    const problem = await findProblem(probe);
    if (!problem) return {};
    if (Date.now() >= giveUpAt) throw new StepError("containment_unavailable", problem);
  }
}
