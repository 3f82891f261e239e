import type { Config } from "../config/schema.js";
import { AgentboxError } from "../contract/errors.js";

/** For a command that runs agentbox on this host. `advice` says what takes its place in a cluster. */
export function refuseInCluster(config: Config, command: string, advice: string): void {
  if (config.executor !== "kubernetes") return;
  const sentence = `\`agentbox ${command}\` does not work with executor: kubernetes, which ${config.file} sets; ${advice}.`;
  throw new AgentboxError("invalid_config", sentence);
}

export const INSTALL_HELM_CHART_ADVICE = "install the Helm chart, as docs/kubernetes.md describes";
