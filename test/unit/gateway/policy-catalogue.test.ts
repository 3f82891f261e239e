import { expect, test } from "vitest";
import { setUp } from "./harness.js";
import { BODIES, PATHS } from "./openai.js";

const names = (list) => list.trim().split(/\s+/);
const SERVER_EXTENSIONS = `chat_template chat_template_kwargs kv_transfer_params ec_transfer_params vllm_xargs priority
  media_io_kwargs mm_processor_kwargs ignore_eos min_tokens use_beam_search truncate_prompt_tokens stream_interval`;

/** All that the providers' SDKs name which makes them fetch, run, store, switch model or change the price. */
const CATALOGUE = {
  messages: {
    fields: `mcp_servers container fallbacks fallback_credit_token thread resumption compaction speed service_tier
      inference_geo billing_policy`,
    tools: `web_search_20250305 web_fetch_20250910 code_execution_20250825 tool_search_tool_regex_20251119
      tool_search_tool_bm25_20251119 mcp_toolset advisor_20260301`,
    parts: `container_upload tool_addition server_tool_use mcp_tool_use mcp_tool_result web_search_tool_result
      web_fetch_tool_result code_execution_tool_result`,
  },
  chat: {
    fields: "web_search_options store n prediction audio modalities moderation service_tier models plugins provider",
    tools: "web_search code_interpreter mcp",
    parts: "image_url file video_url audio_url input_audio",
  },
  responses: {
    fields: `background store previous_response_id conversation prompt context_management moderation service_tier
      prompt_cache_retention`,
    tools: `web_search web_search_preview web_search_preview_2025_03_11 file_search code_interpreter image_generation mcp
      programmatic_tool_calling shell tool_search`,
    parts: "input_image input_file input_audio",
    items: "item_reference mcp_approval_response compaction_trigger web_search_call mcp_call",
  },
};

test.each(Object.keys(CATALOGUE))("nothing of the %s catalogue reaches a model of any protocol", async (protocol) => {
  const { fields, tools, parts, items } = CATALOGUE[protocol];
  const typed = (list) =>
    names(list).map((type) => ({ type, name: "BAD", id: "BAD", image_url: "BAD", file_id: "BAD" }));
  const keys = names(`${fields} ${SERVER_EXTENSIONS}`).flatMap((key) => [key, key.toUpperCase()]);
  const history = [{ role: "user", content: typed(parts) }, ...(items ? typed(items) : [])];
  const body = {
    ...BODIES[protocol],
    ...Object.fromEntries(keys.map((key) => [key, "BAD"])),
    tools: typed(tools),
    [items ? "input" : "messages"]: history,
  };
  const { open, upstream } = await setUp();
  for (const model of ["remote", "chat", "responses"]) {
    const run = await open({ model });
    expect((await run.post(body, { path: PATHS[protocol] })).status).toBe(200);
    const sent = upstream.requests.at(-1).body;
    expect(JSON.stringify(sent)).not.toContain("BAD");
    expect([keys.filter((key) => sent[key]), sent.tools]).toEqual([[], undefined]);
    expect(Object.keys(run.lines()[0].removed).length).toBeGreaterThan(0);
  }
});
