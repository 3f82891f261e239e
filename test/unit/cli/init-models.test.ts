import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { detectHostDefaults, renderInitialConfig } from "../../../src/cli/init/initial-config.js";
import { loadConfig, parseConfig } from "../../../src/config/load.js";
import { routeUrl } from "../../../src/config/model-endpoint-urls.js";
import { withKnownLongContextPrice } from "../../../src/config/price.js";
import { PROVIDER_NAMES, PROVIDERS } from "../../../src/config/providers.js";
import { testFolder } from "../../support/api-double.js";
import { runInit } from "../../support/init-cli.js";

const KEY = "made-up-key";
const ROUTES = { responses: "/responses", chat: "/chat/completions", messages: "/messages" };

function propose(env) {
  const host = detectHostDefaults({ HOME: "/home/a", ...env }, "/", { uid: 1000, gid: 1000 });
  const text = renderInitialConfig(host);
  const config = parseConfig(text, "/c.yaml", {});
  return { text, notes: host.notes, config, model: config.models[config.default_model] };
}

test("each provider's key gives a priced model, and init says how to try it", async () => {
  const HOME = testFolder();
  const keys = Object.fromEntries(Object.values(PROVIDERS).map(({ keyVariable }) => [keyVariable, KEY]));
  const env = { HOME, ...keys, AZURE_OPENAI_ENDPOINT: "https://ours.openai.azure.com/" };
  const { stdout } = await runInit([], { cwd: HOME, env });
  const config = loadConfig(undefined, { HOME });
  const { smoke: _, ...models } = config.models;
  expect(Object.values(models).map(({ provider }) => provider)).toEqual(PROVIDER_NAMES);
  for (const [name, { provider, model_name, api_key_env, price, context_window }] of Object.entries(models)) {
    expect(api_key_env).toBe(PROVIDERS[provider].keyVariable);
    expect([price.input >= price.cache_read, price.output > price.input, context_window > 100_000]).not.toContain(
      false,
    );
    expect(price.long_context).toEqual(
      withKnownLongContextPrice({ ...price, long_context: undefined }, model_name).long_context,
    );
    expect(stdout).toContain(`agentbox models probe ${name}\n`);
  }
  const text = readFileSync(config.file, "utf8");
  expect(text.match(/# Check this price/g)).toHaveLength(PROVIDER_NAMES.length);
  expect([config.default_model, (text + stdout).includes(KEY)]).toEqual(["sonnet", false]);
});

test.for([
  ["ANTHROPIC_BASE_URL", "", "https://api.anthropic.com/v1/messages"],
  ["ANTHROPIC_BASE_URL", " http://llm.invalid:4000/\n", "http://llm.invalid:4000/v1/messages"],
  ["ANTHROPIC_BASE_URL", "https://llm.invalid/claude/v1/", "https://llm.invalid/claude/v1/messages"],
  ["ANTHROPIC_BASE_URL", "https://llm.invalid/v1/messages", "https://llm.invalid/v1/messages"],
  ["OPENAI_BASE_URL", " ", "https://api.openai.com/v1/responses"],
  ["OPENAI_BASE_URL", "https://api.openai.com", "https://api.openai.com/v1/responses"],
  ["OPENAI_BASE_URL", "http://[::1]:8000/", "http://[::1]:8000/v1/responses"],
  ["OPENAI_BASE_URL", "https://llm.invalid/v1//", "https://llm.invalid/v1/responses"],
  ["OPENAI_BASE_URL", "https://llm.invalid/team/openai#x", "https://llm.invalid/team/openai/responses"],
  ["OPENAI_BASE_URL", "https://llm.invalid/v1/chat/completions", "https://llm.invalid/v1/chat/completions"],
  ["OPENAI_BASE_URL", "https://openrouter.ai/api/v1", "https://openrouter.ai/api/v1/chat/completions"],
  ["OPENAI_BASE_URL", "https://a.openai.azure.com/openai/v1/", "https://a.openai.azure.com/openai/v1/responses"],
  ["OPENAI_API_BASE", "https://llm.invalid", "https://llm.invalid/v1/responses"],
  ["AZURE_OPENAI_ENDPOINT", "https://a.services.ai.azure.com/", "https://a.services.ai.azure.com/openai/v1/responses"],
])("%s=%j sends requests to %s", ([variable, address, url]) => {
  const keyVariable = variable.replace(/_(BASE_URL|API_BASE|ENDPOINT)$/, "_API_KEY");
  const { model } = propose({ [keyVariable]: KEY, [variable]: address });
  expect([routeUrl(model, ROUTES[model.protocol ?? "messages"]), model.api_key_env]).toEqual([url, keyVariable]);
});

test.for([
  "llm.invalid/v1",
  "localhost:4000",
  "ftp://a",
  "https://",
  "https://a b",
  "https://me:hunter2@a",
  "https://a/?key=hunter2",
])("the address %s gives no model, so its key never goes to the provider", (OPENAI_BASE_URL) => {
  const { config, notes, text } = propose({ OPENAI_API_KEY: KEY, OPENAI_BASE_URL, XAI_API_KEY: KEY });
  expect([config.default_model, Object.keys(config.models)]).toEqual(["grok", ["grok", "smoke"]]);
  expect(notes).toEqual([expect.stringMatching(/^No model was added for OPENAI_API_KEY, because OPENAI_BASE_URL/)]);
  expect(text + notes).not.toContain("hunter2");
});

test("another provider behind OpenAI's variables gets its own model, beside the one for its own key", () => {
  const { config } = propose({ OPENAI_API_KEY: KEY, OPENAI_BASE_URL: "https://api.x.ai/v1", XAI_API_KEY: KEY });
  expect(config.models).toMatchObject({
    grok: { provider: "xai", model_name: "grok-4.7", api_key_env: "OPENAI_API_KEY" },
    "grok-2": { provider: "xai", api_key_env: "XAI_API_KEY" },
  });
});

test("Azure needs its endpoint, and takes its deployment from the URL or a variable", () => {
  const azure = (env) => propose({ AZURE_OPENAI_API_KEY: KEY, ...env });
  expect(azure({}).notes).toEqual([expect.stringContaining("AZURE_OPENAI_ENDPOINT is not set")]);
  const host = "https://a.openai.azure.com";
  const pasted = `${host}/openai/deployments/coding/chat/completions?api-version=2025-01-01-preview`;
  const { model } = azure({ AZURE_OPENAI_ENDPOINT: pasted });
  expect([model.model_name, model.context_window, routeUrl(model, ROUTES[model.protocol])]).toEqual([
    "coding",
    undefined,
    pasted,
  ]);
  expect(azure({ AZURE_OPENAI_ENDPOINT: host, AZURE_OPENAI_DEPLOYMENT: "4.10" }).model.model_name).toBe("4.10");
});

test("a blank key gives no model, and the commented example works", () => {
  const { text, notes, config } = propose({ ANTHROPIC_API_KEY: " ", ANTHROPIC_BASE_URL: "https://llm.invalid" });
  expect([config.default_model, notes]).toEqual([
    "smoke",
    ["ANTHROPIC_BASE_URL was not used, because ANTHROPIC_API_KEY is not set."],
  ]);
  const uncommented = text.replace(/^ {2}# (?=sonnet:| {2})/gm, "  ");
  expect(parseConfig(uncommented, "/c.yaml", {}).models.sonnet).toEqual(propose({ ANTHROPIC_API_KEY: KEY }).model);
});
