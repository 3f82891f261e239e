import type { KubernetesConfig } from "../../../config/kubernetes.js";
import type { NetworkIsolationProbe } from "../../../helper/step-types.js";
import type { Cluster } from "./api/cluster.js";

/** Gives a function that says where pods find the gateway. A Service keeps its address, so that is read once. */
export function createGatewayLocator(
  kubernetes: KubernetesConfig,
  cluster: Cluster,
): () => Promise<NetworkIsolationProbe> {
  const { gateway_port: gatewayPort, probe_port: forbiddenPort, probe_timeout: timeoutMs } = kubernetes;
  let reading: Promise<string> | undefined;
  const readAddress = (): Promise<string> => {
    reading ??= cluster.readServiceAddress(kubernetes.gateway_service).catch((error: unknown) => {
      reading = undefined;
      throw error;
    });
    return reading;
  };
  return async () => ({
    host: kubernetes.gateway_address ?? (await readAddress()),
    gatewayPort,
    forbiddenPort,
    timeoutMs,
  });
}
