import type { Config } from "../../../config/schema.js";
import { sha256OfJson } from "../../../util/digest.js";

type Installation = Pick<Config, "kubernetes" | "data_dir">;

export const RUN_LABEL = "agentbox/run";

/** On every pod and volume of a run. The chart's NetworkPolicy selects by the instance and the component. */
export function installationLabels({ kubernetes, data_dir }: Installation): Record<string, string> {
  return {
    "app.kubernetes.io/name": "agentbox",
    "app.kubernetes.io/instance": kubernetes.instance,
    "app.kubernetes.io/component": "run",
    "agentbox/data-dir": sha256OfJson(data_dir).slice(0, 12),
  };
}

/** The name of a run's volume claim, and of the pod with its sandbox. */
export function runPodAndClaimName({ kubernetes }: Installation, run: string): string {
  return `${kubernetes.instance}-${run}`;
}

/** The pod that opens a run's volume when the run's own pod is gone. */
export function volumeAccessPodName(installation: Installation, run: string): string {
  return `${runPodAndClaimName(installation, run)}-files`;
}
