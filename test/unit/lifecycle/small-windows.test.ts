import { afterAll, expect, test } from "vitest";
import { createCodexAgent } from "../../../src/agents/codex.js";
import { contextWindowLimits } from "../../../src/agents/context-window-limits.js";
import { startMemoryStack } from "../../support/memory-stack.js";

const remote = (context_window) => ({
  backend: "openai",
  endpoint: "http://127.0.0.1:9/v1",
  model_name: "m",
  context_window,
});
const script = (context_window) => ({ backend: "script", script: "turns.yaml", context_window });
const stack = await startMemoryStack({ config: { models: { tiny: script(8192), small: script(16_384) } } });
afterAll(() => stack.close());

test.each([16_384, 32_768, 65_536, 131_072])("in %i tokens, a result and a reply fit above the threshold", (window) => {
  for (const max_output_tokens of [undefined, 1024, 128_000]) {
    const limits = contextWindowLimits({ ...remote(window), max_output_tokens } as never);
    expect(limits.compactAtTokens + limits.toolResultTokens + limits.outputTokens).toBeLessThan(window);
    expect(limits.compactAtTokens).toBeGreaterThanOrEqual(window / 2);
  }
});

async function warningsOf(agent, model) {
  const task = { agent, model, repo_path: stack.repo(), task: stack.agent(() => 0) };
  return (await stack.call("delegate_task", task)).warnings.filter(({ code }) => code === "small_window");
}

test("a task says when its model's window is too small for its agent", async () => {
  const [{ message }] = await warningsOf("claude", "tiny");
  expect(message).toContain("tiny (8192 tokens) is too small for claude");
  expect(await warningsOf("claude", "small")).toEqual([]);
  expect(await warningsOf("pi", "tiny")).toEqual([]);
});

function catalogEntry(fields, version?) {
  const options = { model: { ...remote(undefined), protocol: "chat", ...fields }, modelName: "entry" };
  const text = createCodexAgent(version).launch(options as never).homeFiles[".agent/catalog.json"];
  return text && JSON.parse(text).models[0];
}

test.each(["qwen3-coder", "gpt-oss-120b", "gpt-4.1", "gpt-5.4"])("Codex is given apply_patch for %s", (model_name) => {
  expect(catalogEntry({ model_name })).toMatchObject({ slug: model_name, apply_patch_tool_type: "freeform" });
});

test("Codex keeps its own catalogue for a model that it knows, and in an older version", () => {
  for (const model_name of ["gpt-5.5", "gpt-6.3-astra", "openai/gpt-6-sol"]) {
    expect(catalogEntry({ model_name }), model_name).toBeUndefined();
  }
  expect(catalogEntry({}, "0.150.0")).toBeUndefined();
});

test("a server that gets Responses untranslated is sent no freeform tool, and its model patches by command", () => {
  expect(catalogEntry({ protocol: "responses" })).toMatchObject({
    apply_patch_tool_type: null,
    base_instructions: expect.stringContaining("apply_patch <<'EOF'"),
  });
});
