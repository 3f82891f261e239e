import { request } from "undici";
import type { DataDirLayout } from "../../config/data-dir-layout.js";
import { AgentboxError } from "../../contract/errors.js";
import type { GatewayApi } from "../../contract/internal/gateway-api.js";
import type { RpcHandlers } from "../../rpc/server.js";
import { errorMessage } from "../../util/errors.js";
import { type JsonObject, objectOrEmpty, objectsInArray, parseObject, stringOrEmpty } from "../../util/json.js";
import type { HttpPools } from "./http-pools.js";
import { CONTAINER_ANSWER_TIMEOUT_MS, CONTAINER_URL_ORIGIN, containerDispatcher } from "./model-server-container.js";
import { MAX_ERROR_BODY_BYTES, readBodyText } from "./reply-body.js";

type SleepApi = Pick<GatewayApi, "vllm_is_asleep" | "vllm_sleep" | "vllm_wake">;
type Send = (method: "GET" | "POST", path: string, body?: JsonObject) => Promise<JsonObject>;

const PROBE = { messages: [{ role: "user", content: "Count from 1 to 5." }], max_tokens: 16, temperature: 0 };

function fail(problem: string): never {
  throw new AgentboxError("backend_unavailable", problem);
}

async function isAsleep(send: Send): Promise<boolean> {
  const { is_sleeping } = await send("GET", "/is_sleeping");
  return typeof is_sleeping === "boolean" ? is_sleeping : fail("/is_sleeping gave no answer");
}

/** A model whose weights did not come back passes the health check, and writes one token again and again: `!!!!`. */
async function probe(send: Send): Promise<void> {
  const [served] = objectsInArray((await send("GET", "/v1/models")).data);
  const [choice] = objectsInArray(
    (await send("POST", "/v1/chat/completions", { model: served?.id, ...PROBE })).choices,
  );
  const { content, reasoning, reasoning_content } = objectOrEmpty(choice?.message);
  const text = (stringOrEmpty(reasoning ?? reasoning_content) + stringOrEmpty(content)).replace(/\s/g, "");
  if (text === "") fail("it wrote nothing");
  if (/^(.{1,20}?)\1{7,}$/u.test(text)) fail("it wrote one token again and again");
}

/** The only callers of vLLM's development routes. They go by the socket alone, since the config may have changed. */
export function vllmSleepHandlers(layout: DataDirLayout, pools: HttpPools): RpcHandlers<SleepApi> {
  const sender =
    (model: string, signal: AbortSignal): Send =>
    async (method, path, body): Promise<JsonObject> => {
      const json = body && { body: JSON.stringify(body), headers: { "content-type": "application/json" } };
      const exchange = async (): Promise<{ status: number; text: string }> => {
        const dispatcher = containerDispatcher(layout.backendSocket(model), pools);
        const reply = await request(CONTAINER_URL_ORIGIN + path, { method, dispatcher, signal, ...json });
        return { status: reply.statusCode, text: await readBodyText(reply.body, MAX_ERROR_BODY_BYTES) };
      };
      const { status, text } = await exchange().catch((error) => fail(`${path} failed: ${errorMessage(error)}`));
      return status === 200 ? (parseObject(text) ?? {}) : fail(`${path} answered with status ${status}`);
    };
  const handlers: RpcHandlers<SleepApi> = {
    vllm_is_asleep: async ({ model }) => ({
      asleep: await isAsleep(sender(model, AbortSignal.timeout(CONTAINER_ANSWER_TIMEOUT_MS))).catch(() => undefined),
    }),
    vllm_sleep: async ({ model }, { signal }) => {
      const send = sender(model, signal);
      // Level 2 would drop the weights, and waking would need them to be loaded again.
      await send("POST", "/sleep?level=1");
      return (await isAsleep(send)) ? {} : fail("it stayed awake");
    },
    vllm_wake: async ({ model }, { signal }) => {
      const send = sender(model, signal);
      await send("POST", "/wake_up");
      // A request to a sleeping engine waits for ever, or crashes it.
      if (await isAsleep(send)) fail("it stayed asleep");
      await probe(send);
      return {};
    },
  };
  return handlers;
}
