import { createClient } from "../../dist/client/client.js";
import { startDockerCluster } from "../cluster/harness/docker-node.js";
import { startControlProcesses } from "./control-pod.js";
import { until } from "./stack.js";

/**
 * What a control pod holds, as plain processes, on a real control plane whose stand-in node runs pods on Docker.
 * `client` uploads its repositories, as one on a laptop does.
 */
export async function startClusterStack({ config = {}, ...options } = {}) {
  const cluster = await startDockerCluster(options);
  const kubernetes = { ...cluster.kubernetes, ...config.kubernetes };
  const { stack, close } = await startControlProcesses({ ...config, kubernetes }, cluster.kubeconfig);
  const client = createClient({ url: `unix:${stack.socket}`, env: {}, upload: true });
  const names = async (kind) => (await cluster.api("GET", kind)).items.map(({ metadata }) => metadata.name);
  return {
    cluster,
    stack,
    client,
    untilNothingIsLeft: () =>
      until(async () => [...(await names("pods")), ...(await names("persistentvolumeclaims"))].length === 0),
    async close() {
      await close();
      await cluster.close();
    },
  };
}
