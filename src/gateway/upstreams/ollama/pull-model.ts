import { AgentboxError } from "../../../contract/errors.js";
import { messageOf } from "../../../util/errors.js";
import { isCount } from "../../../util/json.js";
import { formatBytes } from "../../../util/units.js";
import { type OllamaClient, toShortLine } from "./api-client.js";
import { readJsonLines } from "./json-lines.js";

/** As for Docker, a registry on the server's own host needs no TLS. */
const LOOPBACK_REGISTRY = /^(localhost|127(\.\d+){3})(:\d+)?\//;

/** A failed pull has status 200 too, so only the line `success` counts. */
export async function pullOllamaModel(
  server: OllamaClient,
  model: string,
  onProgress: (message: string) => void,
  signal: AbortSignal,
): Promise<void> {
  const layers = new Map<unknown, { completed: number; total: number }>();
  const sum = (key: "completed" | "total"): number => [...layers.values()].reduce((all, one) => all + one[key], 0);
  let reason = "the download broke off";
  onProgress(`pulling ${model}`);
  try {
    const { body } = await server.open("pull", { model, insecure: LOOPBACK_REGISTRY.test(model) }, signal);
    for await (const lines of readJsonLines(body)) {
      for (const { status, error, digest, total, completed } of lines) {
        if (status === "success") return;
        if (error) reason = toShortLine(error);
        if (!isCount(total)) continue;
        layers.set(digest, { total, completed: isCount(completed) ? completed : 0 });
        onProgress(`pulling ${model}: ${formatBytes(sum("completed"))} of ${formatBytes(sum("total"))}`);
      }
    }
  } catch (error) {
    reason = messageOf(error);
  }
  const sentence = `Ollama could not pull ${model} (${reason}); check ollama_model, and that Ollama can reach its registry.`;
  throw new AgentboxError("backend_unavailable", sentence);
}
