import type { VllmModel } from "../../config/models.js";
import { parseObject } from "../../util/json.js";
import type { HttpPools } from "./http-pools.js";
import { listedContextWindow } from "./listed-context-window.js";
import { connectToContainer } from "./model-server-container.js";
import { MAX_ERROR_BODY_BYTES, readBodyText } from "./reply-body.js";
import type { Upstream, UpstreamReply } from "./upstream-interface.js";

const OVER_WINDOW = /maximum (context|model) length|context length is only|max_model_len/i;

/** A vLLM container, reached over the socket that the launcher gave it. */
export function createVllmUpstream(name: string, model: VllmModel, socketPath: string, pools: HttpPools): Upstream {
  const upstreamModel = model.served_name ?? name;
  const { get, upstream } = connectToContainer(name, model, socketPath, pools);
  return {
    ...upstream,
    upstreamModel,
    readWindow: async () => listedContextWindow((await get("/v1/models"))?.text, upstreamModel),
    send: async (call): Promise<UpstreamReply> => {
      const reply = await upstream.send(call);
      if (reply.status !== 400 || call.protocol.name === "messages") return reply;
      const text = await readBodyText(reply.body, MAX_ERROR_BODY_BYTES).catch(() => "");
      if (!OVER_WINDOW.test(text)) return { ...reply, body: [Buffer.from(text)] };
      // vLLM refuses a prompt that fits when the output limit does not fit beside it. The room that is left is then
      // below the limit, and with no limit vLLM uses just that room.
      const unlimited = { ...parseObject(call.body.toString()), max_tokens: undefined, max_output_tokens: undefined };
      return upstream.send({ ...call, body: Buffer.from(JSON.stringify(unlimited)) });
    },
  };
}
