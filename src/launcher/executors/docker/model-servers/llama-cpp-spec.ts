import { basename } from "node:path";
import type { LlamaCppModel } from "../../../../config/models.js";
import { ggufParts } from "./gguf-files.js";
import type { ServerLaunchSpec } from "./server-launch-spec.js";

const mountPoint = (file: string): string => `/models/${basename(file)}`;

export function llamaCppLaunchSpec(name: string, model: LlamaCppModel, socket: string): ServerLaunchSpec {
  const parts = model.model_file ? ggufParts(model.model_file) : [];
  return {
    args: [
      ...model.args,
      ...(parts[0] ? ["--model", mountPoint(parts[0])] : ["--hf-repo", model.hub_model ?? ""]),
      // A host whose name ends in .sock is a Unix socket.
      ...["--host", socket],
      ...["--alias", name],
      // The server divides its context among its slots.
      ...["--parallel", String(model.max_agents)],
      ...["--ctx-size", String(model.context_window * model.max_agents)],
      "--no-kv-unified",
    ],
    env: {},
    // File by file, so that the container sees nothing beside them, and the engine follows each link on the host.
    readOnlyPaths: Object.fromEntries(parts.map((file) => [mountPoint(file), file])),
    downloads: parts.length === 0,
  };
}
