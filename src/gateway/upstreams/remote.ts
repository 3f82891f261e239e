import { nativeProtocols, type RemoteModel } from "../../config/models.js";
import type { Backend, UpstreamReply } from "./backend.js";
import { type Credentials, readCredentials } from "./credentials.js";
import { connectionFault } from "./faults.js";
import type { Network } from "./network.js";
import { remoteCheck, remoteWindow } from "./remote-check.js";
import { MIN_SECRET_LENGTH, Secrets } from "./secrets.js";
import { request } from "./undici.js";

/** OpenAI's newer models refuse `max_tokens`, while Ollama silently ignores its successor. */
const OPENAI_HOSTED = /(^|\.)(api\.openai\.com|openai\.azure\.com)$/;

function headersOf(own: Record<string, string>, { headers }: Credentials): Record<string, string> {
  const betas = [own["anthropic-beta"], headers["anthropic-beta"]].filter(Boolean).join(",");
  const transport = { "content-type": "application/json", "accept-encoding": "identity" };
  return { ...own, ...headers, ...(betas && { "anthropic-beta": betas }), ...transport };
}

/** A model server reached over HTTP. Redirects are not followed, as they would carry the key away. */
export function remoteBackend(name: string, model: RemoteModel, network: Network): Backend {
  const { hostname } = new URL(model.endpoint);
  const anthropic = model.backend === "anthropic";
  const usualParam = OPENAI_HOSTED.test(hostname) ? "max_completion_tokens" : "max_tokens";
  let last: { id: string; secrets: Secrets } | undefined;
  const secretsOf = (values: string[]): Secrets => {
    const id = values.join("\n");
    if (last?.id !== id) last = { id, secrets: new Secrets(values) };
    return last.secrets;
  };
  return {
    name,
    protocols: nativeProtocols(model),
    upstreamModel: model.model_name,
    contextWindow: model.context_window,
    vision: model.vision,
    tokenParam: (anthropic ? undefined : model.token_param) ?? usualParam,
    check: remoteCheck(name, model, network),
    readWindow: () => remoteWindow(name, model, network),
    send: async ({ protocol, body, headers: own, signal }): Promise<UpstreamReply> => {
      const credentials = readCredentials(name, model);
      const { key } = credentials;
      // By each vendor's custom, an OpenAI endpoint holds the version and an Anthropic one does not.
      const url = model.endpoint + (anthropic ? protocol.path : protocol.path.replace("/v1", ""));
      const options = { headers: headersOf(own, credentials), dispatcher: network.dispatcherFor(hostname) };
      try {
        const reply = await request(url, { method: "POST", body, signal, ...options });
        const status = reply.statusCode;
        const hidden = credentials.secrets.filter(({ length }) => status !== 200 || length >= MIN_SECRET_LENGTH);
        const secrets = hidden.length > 0 ? secretsOf(hidden) : undefined;
        return { status, headers: reply.headers, body: reply.body, key, secrets };
      } catch (error) {
        throw connectionFault(name, error, key);
      }
    },
  };
}
