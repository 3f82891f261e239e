import { isRemoteModel } from "../../config/models.js";
import {
  type Diagnostic,
  diagnosticFromError,
  okDiagnostic,
  warningDiagnostic,
} from "../../contract/internal/diagnostics.js";
import type { Upstreams } from "./index.js";
import { OllamaUpstream } from "./ollama/upstream.js";

/** Checks a model without loading it, pulling it or paying for a token. The launcher checks vLLM models. */
export async function diagnoseModel(upstreams: Upstreams, name: string): Promise<Diagnostic[]> {
  const check = `model ${name}`;
  const model = upstreams.model(name);
  if (model.backend === "vllm") return [];
  try {
    const upstream = upstreams.get(name);
    if (upstream instanceof OllamaUpstream) {
      const { version, pulled } = await upstream.checkServer();
      const { upstreamModel } = upstream;
      if (pulled) return [okDiagnostic(check, `Ollama ${version} has ${upstreamModel}.`)];
      const message = `Ollama ${version} does not have ${upstreamModel}, so the first task will wait for its pull.`;
      return [warningDiagnostic(check, message, `Run \`ollama pull ${upstreamModel}\`, or correct ollama_model.`)];
    }
    await upstream.check();
    const message = isRemoteModel(model)
      ? `${new URL(model.endpoint).host} refuses neither the credentials nor the name ${model.model_name}.`
      : "Its script is valid. It is not a language model.";
    return [okDiagnostic(check, message)];
  } catch (error) {
    return [diagnosticFromError(check, error, `Correct that, or models.${name} in the config.`)];
  }
}
