// The real llama-server, on generated models.
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { PROBE_TOOL_ARGUMENT, PROBE_TOOL_NAME } from "../../src/gateway/probe/agent-request-formats.js";
import { scriptedModel, twoStepModel } from "../support/gguf.js";
import { llamaCppModel, splitGguf, startHub, TWO_STEP_TEMPLATE } from "../support/llama-cpp.js";
import { docker, startStack } from "../support/stack.js";

const HUB_TOKEN = `hf_${"madeUp".repeat(6)}`;
const IMAGE = { type: "image_url", image_url: { url: "data:image/png;base64,AAAA" } };

let dir;
let hub;
let stack;
let repo;

beforeAll(async () => {
  dir = fs.mkdtempSync(join(tmpdir(), "abx-gguf-"));
  const file = (name, content) => {
    fs.writeFileSync(join(dir, name), content);
    return join(dir, name);
  };
  const { gguf } = scriptedModel("Hello.");
  const whole = file("whole.gguf", gguf);
  const caller = twoStepModel(PROBE_TOOL_NAME, { number: PROBE_TOOL_ARGUMENT }, "done", {
    chatTemplate: TWO_STEP_TEMPLATE,
  }).gguf;
  // As in the hub's cache, where each name is a link to a blob.
  fs.symlinkSync(file("blob", caller), join(dir, "caller.gguf"));
  hub = await startHub("made-up/model-GGUF", scriptedModel("Downloaded.").gguf);
  const entries = {
    split: { model_file: splitGguf(whole, join(dir, "split")), gpus: [0], gpu_driver: "env" },
    caller: { model_file: join(dir, "caller.gguf") },
    extra: { model_file: whole, extra_body: { stop: ["lo"] } },
    downloaded: { hub_model: "made-up/model-GGUF:Q8_0", hub_token_file: file("token", HUB_TOKEN), ...hub.fields },
    unknown: { hub_model: "made-up/absent", ...hub.fields },
    missing: { model_file: join(dir, "missing.gguf") },
    cut: { model_file: file("cut.gguf", gguf.subarray(0, 100_000)) },
    misspelt: { model_file: whole, args: ["--tempreature", 0] },
  };
  const models = {};
  for (const [name, fields] of Object.entries(entries)) models[name] = await llamaCppModel(fields);
  stack = await startStack({ config: { models, limits: { kill_grace: "1s" } } });
  repo = stack.repo();
});
afterAll(async () => {
  await stack?.close();
  await hub?.close();
  fs.rmSync(dir, { recursive: true, force: true });
});

/** Sends each of `contents` to the model from a sandbox, and gives the task's result with the replies. */
async function ask(model, contents) {
  const script = `node - <<'END'
    const { AGENTBOX_BASE_URL: url, AGENTBOX_TOKEN: token, AGENTBOX_MODEL: model } = process.env;
    (async () => {
      for (const content of ${JSON.stringify(contents)}) {
        const body = JSON.stringify({ model, max_tokens: 16, messages: [{ role: "user", content }] });
        const reply = await fetch(url + "/v1/chat/completions", { method: "POST", headers: { authorization: "Bearer " + token }, body });
        const { choices, error } = await reply.json();
        console.log(JSON.stringify(error?.code ?? choices[0].message.content));
      }
    })();\nEND`;
  const result = await stack.shell(repo, script, { model });
  return { result, replies: JSON.parse(`[${result.untrusted.report.trim().split("\n")}]`) };
}

test("a split file is served read-only with no network, and a slot has the whole window", async () => {
  const long = "x".repeat(900);
  const { result, replies } = await ask("split", [long, long, "x".repeat(1100), [IMAGE]]);
  expect(replies).toEqual(["Hello.", "Hello.", "context_length_exceeded", "Hello."]);
  expect(result.usage.cache_read_tokens).toBeGreaterThan(900);

  expect((await stack.cli(["models"])).stdout).toMatch(/^split +llama_cpp +ready +0 +0\/2 +0/m);
  const [{ Id }] = await stack.containers("agentbox.model=split");
  const { HostConfig, Mounts } = await docker.getContainer(Id).inspect();
  expect(HostConfig.NetworkMode).toBe("none");
  expect(Mounts.filter(({ Source }) => Source.startsWith(dir)).map(({ RW }) => RW)).toEqual([false, false]);
  await stack.call("unload_model", { model: "split" });
  expect(await stack.containers("agentbox.model=split")).toEqual([]);
});

test("the probe finds that the model calls a tool, and the window of a slot", async () => {
  expect(await stack.call("probe_model", { model: "caller" })).toMatchObject({
    calls_tools: true,
    context_window: 1024,
    window_source: "server",
  });
});

test("extra_body reaches the server", async () => {
  expect((await ask("extra", ["Hi"])).replies).toEqual(["Hel"]);
});

test("a model is downloaded from the hub once, with the token", async () => {
  expect((await ask("downloaded", ["Hi"])).replies).toEqual(["Downloaded."]);
  await stack.call("unload_model", { model: "downloaded" });
  expect(await stack.call("load_model", { model: "downloaded" })).toMatchObject({ state: "ready" });
  expect(hub.requests.filter(({ method, url }) => method === "GET" && url.endsWith(".gguf"))).toMatchObject([
    { authorization: `Bearer ${HUB_TOKEN}` },
  ]);
});

test.each([
  ["missing", /missing\.gguf: it does not exist/],
  ["unknown", /llama\.cpp server of unknown .* hub_model could not be downloaded/],
  ["cut", /exited with code 1 while loading: .*damaged or incomplete/],
  ["misspelt", /refused one of the model's args/],
])("a model that is %s fails with the cause", async (model, cause) => {
  expect(await stack.call("load_model", { model })).toMatchObject({
    kind: "backend_unavailable",
    error: expect.stringMatching(cause),
  });
});
