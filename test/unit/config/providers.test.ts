import { expect, test } from "vitest";
import { parseConfig } from "../../../src/config/load.js";
import { routeUrl } from "../../../src/config/model-endpoint-urls.js";
import { modelSecretEnvNames } from "../../../src/config/models.js";
import { PROVIDER_NAMES, presetOf } from "../../../src/config/providers.js";

const parse = (entry, name = "x") =>
  parseConfig(`repos_root: /r\nmodels:\n  m:\n    model_name: ${name}\n${entry}`, "/c.yaml", {}).models.m;
const load = ({ model_name = "x", ...fields }) =>
  parse(
    Object.entries(fields)
      .map(([key, value]) => `    ${key}: ${JSON.stringify(value)}\n`)
      .join(""),
    model_name,
  );
const postUrl = (model) =>
  routeUrl(model, { chat: "/chat/completions", responses: "/responses" }[model.protocol] ?? "/messages");

test.each([
  ["anthropic", "https://api.anthropic.com/v1/messages", "ANTHROPIC_API_KEY"],
  ["openai", "https://api.openai.com/v1/responses", "OPENAI_API_KEY"],
  ["openrouter", "https://openrouter.ai/api/v1/chat/completions", "OPENROUTER_API_KEY"],
  ["gemini", "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions", "GEMINI_API_KEY"],
  ["mistral", "https://api.mistral.ai/v1/chat/completions", "MISTRAL_API_KEY"],
  ["deepseek", "https://api.deepseek.com/chat/completions", "DEEPSEEK_API_KEY"],
  ["groq", "https://api.groq.com/openai/v1/chat/completions", "GROQ_API_KEY"],
  ["cerebras", "https://api.cerebras.ai/v1/chat/completions", "CEREBRAS_API_KEY"],
  ["together", "https://api.together.ai/v1/chat/completions", "TOGETHER_API_KEY"],
  ["fireworks", "https://api.fireworks.ai/inference/v1/chat/completions", "FIREWORKS_API_KEY"],
  ["xai", "https://api.x.ai/v1/chat/completions", "XAI_API_KEY"],
])("the provider %s and a model's name are a whole entry", (provider, url, variable) => {
  const model = load({ provider });
  expect([postUrl(model), modelSecretEnvNames(model)]).toEqual([url, [variable]]);
  // An entry with only the host gets the same, but no key that it did not name.
  const byHost = load({ backend: model.backend, endpoint: new URL(url).origin, model_name: "gpt-6-sol" });
  expect([presetOf(byHost).name, postUrl(byHost), modelSecretEnvNames(byHost)]).toEqual([provider, url, []]);
});

test("an entry's own keys win over its preset's", () => {
  const own = { endpoint: "http://127.0.0.1:9/v1", protocol: "chat", api_key_env: "OURS" };
  expect(load({ provider: "openai", ...own })).toMatchObject({ backend: "openai", provider: "openai", ...own });
  expect(modelSecretEnvNames(load({ provider: "groq", api_key_file: "/key" }))).toEqual([]);
  const inHeader = { provider: "groq", headers: { Authorization: { env: "OURS" } } };
  expect(modelSecretEnvNames(load(inHeader))).toEqual(["OURS"]);
});

test("an entry whose settings name Chat's fields stays on Chat", () => {
  const settings = {
    model_name: "gpt-5.5",
    endpoint: "https://api.openai.com/v1",
    extra_body: { reasoning_effort: "low" },
  };
  expect(load({ backend: "openai", ...settings }).protocol).toBe("chat");
  expect(load({ provider: "openai", ...settings }).protocol).toBe("responses");
});

const DATED = "?api-version=2025-04-01-preview";
const OLD = "?api-version=2024-10-21";

test.each([
  ["", "/openai/v1/responses", "/openai/v1/models"],
  ["/openai/", "/openai/v1/responses", "/openai/v1/models"],
  ["/openai/v1/", "/openai/v1/responses", "/openai/v1/models"],
  ["/api/projects/ours", "/openai/v1/responses", "/openai/v1/models"],
  ["/openai/v1/chat/completions", "/openai/v1/chat/completions", "/openai/v1/models"],
  [
    "/openai/v1/?api-version=preview",
    "/openai/v1/responses?api-version=preview",
    "/openai/v1/models?api-version=preview",
  ],
  [`/openai/responses${DATED}`, `/openai/responses${DATED}`, `/openai/models${DATED}`],
  [`/${DATED}`, `/openai/responses${DATED}`, `/openai/models${DATED}`],
  [`/${OLD}`, `/openai/deployments/x/chat/completions${OLD}`, `/openai/models${OLD}`],
  [`/openai/deployments/d${DATED}`, `/openai/deployments/d/chat/completions${DATED}`, `/openai/models${DATED}`],
  [
    `/openai/deployments/d/chat/completions${OLD}`,
    `/openai/deployments/d/chat/completions${OLD}`,
    `/openai/models${OLD}`,
  ],
])("Azure's endpoint may end in %j", (pasted, post, listing) => {
  for (const domain of ["openai", "cognitiveservices", "services.ai"]) {
    const origin = `https://ours.${domain}.azure.com`;
    const model = load({ provider: "azure", endpoint: origin + pasted });
    expect([postUrl(model), routeUrl(model, "/models")]).toEqual([origin + post, origin + listing]);
    const byHost = load({ backend: "openai", endpoint: origin + pasted, protocol: model.protocol });
    expect(postUrl(byHost)).toBe(origin + post);
  }
});

const AZURE = "https://ours.openai.azure.com";

test.each([
  ["chat", ["coding", "gpt-35-turbo", "gpt-4o-2024-11-20", "gpt-4.1", "gpt-5", "gpt-5.2", "o3", "gpt-oss-120b"]],
  ["responses", ["gpt-5.4-mini", "gpt-5.10", "GPT-6-sol", "gpt-5-pro", "gpt-5.1-codex-max", "o3-pro"]],
])("an entry without a provider is on %s for %j", (protocol, names) => {
  for (const endpoint of ["https://api.openai.com/v1", `${AZURE}/openai/v1`]) {
    for (const model_name of names) {
      expect(load({ backend: "openai", endpoint, model_name }).protocol, model_name).toBe(protocol);
    }
  }
});

test.each([
  [`/openai/deployments/x/chat/completions${OLD}`, "/openai/v1/responses"],
  [`/openai/deployments/x/chat/completions${DATED}`, `/openai/responses${DATED}`],
  ["/openai/responses?api-version=2025-03-01-preview", "/openai/v1/responses"],
  [`/openai/v1${DATED}`, "/openai/v1/responses"],
])("a model that needs Responses gets them from Azure's %s", (pasted, post) => {
  expect(postUrl(load({ provider: "azure", base_model: "gpt-6-sol", endpoint: AZURE + pasted }))).toBe(AZURE + post);
});

test.each(["Mistral-Large-3", "DeepSeek-V3.2", "Llama-3.3-70B-Instruct", "Phi-4"])(
  "%s on Azure gets Chat without OpenAI's own fields",
  (model_name) => {
    for (const kind of [{ provider: "azure" }, { backend: "openai" }]) {
      const model = load({ ...kind, model_name, endpoint: `${AZURE}/openai/v1` });
      const { keyHeader, tokenParam, chat } = presetOf(model).quirks;
      expect(postUrl(model)).toBe(`${AZURE}/openai/v1/chat/completions`);
      expect([keyHeader, tokenParam, chat?.openAiFields]).toEqual(["api-key", undefined, undefined]);
    }
  },
);

test.each([
  ["Azure", "https://r.services.ai.azure.com/anthropic/v1/messages", "https://r.services.ai.azure.com/anthropic"],
  ["DeepSeek", "https://api.deepseek.com/anthropic", "https://api.deepseek.com/anthropic"],
])("the provider %s at %s speaks Messages", (provider, endpoint, base) => {
  expect(postUrl(load({ provider, endpoint }))).toBe(`${base}/v1/messages`);
});

test.each([
  ["openai", "http://h.example/v1?team=a", "http://h.example/v1/chat/completions?team=a"],
  ["openai", "http://h.example/v1/responses", "http://h.example/v1/responses"],
  ["openai", "http://h.example", "http://h.example/chat/completions"],
  ["openai", "https://api.openai.com.example/v1", "https://api.openai.com.example/v1/chat/completions"],
  ["anthropic", "http://h.example/v1/", "http://h.example/v1/messages"],
  [
    "anthropic",
    "https://r.services.ai.azure.com/anthropic/v1/messages",
    "https://r.services.ai.azure.com/anthropic/v1/messages",
  ],
  ["anthropic", "https://api.deepseek.com/anthropic", "https://api.deepseek.com/anthropic/v1/messages"],
])("an %s model at %s is asked at %s", (backend, endpoint, url) => {
  expect(postUrl(load({ backend, endpoint }))).toBe(url);
});

test.each([
  ["    provider: bedrock", `5: models.m.provider must be one of: ${PROVIDER_NAMES.join(", ")}.`],
  ["    provider: azure", "3: models.m.endpoint is required, such as https://NAME.openai.azure.com."],
  [
    "    provider: groq\n    backend: anthropic",
    "6: models.m.backend must be openai for the provider groq, or left out.",
  ],
  ["    provider: groq\n    endpoint: groq.com", "6: models.m.endpoint must be an http or https URL."],
  ["    provider: anthropic\n    protocol: chat", "6: models.m.protocol is not a known key."],
  ["    backend: mistral", "5: models.m.backend cannot be mistral; write provider: mistral in its place."],
  [
    "    provider: openai\n    endpoint: https://api.groq.com/openai/v1",
    "6: models.m.endpoint belongs to groq, which would get OPENAI_API_KEY; write provider: groq.",
  ],
  ["", "3: models.m.backend is required, unless the model names a provider."],
])("%j is refused with its line", (entry, sentence) => {
  expect(() => parse(entry)).toThrow(`/c.yaml:${sentence}`);
});
