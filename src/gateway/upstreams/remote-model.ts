import { request } from "undici";
import { nativeProtocols, type RemoteModel } from "../../config/models.js";
import type { ConnectionPools } from "./connection-pools.js";
import { type ModelCredentials, readCredentials } from "./credentials.js";
import { connectionError } from "./errors.js";
import { createRemoteModelCheck, readRemoteContextWindow } from "./remote-model-check.js";
import { MIN_SECRET_LENGTH, SecretMatcher } from "./secret-matcher.js";
import type { Upstream, UpstreamReply } from "./upstream.js";

/** OpenAI's newer models refuse `max_tokens`, while Ollama silently ignores its successor. */
const OPENAI_HOSTED = /(^|\.)(api\.openai\.com|openai\.azure\.com)$/;

function mergeHeaders(own: Record<string, string>, { headers }: ModelCredentials): Record<string, string> {
  const betas = [own["anthropic-beta"], headers["anthropic-beta"]].filter(Boolean).join(",");
  const transport = { "content-type": "application/json", "accept-encoding": "identity" };
  return { ...own, ...headers, ...(betas && { "anthropic-beta": betas }), ...transport };
}

/** A model server reached over HTTP. Redirects are not followed, as they would carry the key away. */
export function createRemoteUpstream(name: string, model: RemoteModel, pools: ConnectionPools): Upstream {
  const { hostname } = new URL(model.endpoint);
  const anthropic = model.backend === "anthropic";
  const usualParam = OPENAI_HOSTED.test(hostname) ? "max_completion_tokens" : "max_tokens";
  let last: { id: string; secrets: SecretMatcher } | undefined;
  const matcherFor = (values: string[]): SecretMatcher => {
    const id = values.join("\n");
    if (last?.id !== id) last = { id, secrets: new SecretMatcher(values) };
    return last.secrets;
  };
  return {
    name,
    protocols: nativeProtocols(model),
    upstreamModel: model.model_name,
    contextWindow: model.context_window,
    vision: model.vision,
    tokenParam: (anthropic ? undefined : model.token_param) ?? usualParam,
    check: createRemoteModelCheck(name, model, pools),
    readWindow: () => readRemoteContextWindow(name, model, pools),
    send: async ({ protocol, body, headers: own, signal }): Promise<UpstreamReply> => {
      const credentials = readCredentials(name, model);
      const { key } = credentials;
      // By each vendor's custom, an OpenAI endpoint holds the version and an Anthropic one does not.
      const url = model.endpoint + (anthropic ? protocol.path : protocol.path.replace("/v1", ""));
      const options = { headers: mergeHeaders(own, credentials), dispatcher: pools.dispatcherFor(hostname) };
      try {
        const reply = await request(url, { method: "POST", body, signal, ...options });
        const status = reply.statusCode;
        const hidden = credentials.secrets.filter(({ length }) => status !== 200 || length >= MIN_SECRET_LENGTH);
        const secrets = hidden.length > 0 ? matcherFor(hidden) : undefined;
        return { status, headers: reply.headers, body: reply.body, key, secrets };
      } catch (error) {
        throw connectionError(name, error, key);
      }
    },
  };
}
