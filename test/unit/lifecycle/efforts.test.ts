import { afterAll, expect, test } from "vitest";
import { antigravityAgent } from "../../../src/agents/antigravity.js";
import { modelSchema } from "../../../src/config/models.js";
import { nearestEffort } from "../../../src/config/reasoning-efforts.js";
import { startMemoryStack } from "../../support/memory-stack.js";

const stack = await startMemoryStack();
afterAll(() => stack.close());

async function launchOf(agent, reasoning_effort) {
  const task = { agent, model: "smoke", reasoning_effort, repo_path: stack.repo(), prompt: stack.agent(() => 0) };
  const { invocation_id } = await stack.call("dispatch_start", task);
  await stack.call("dispatch_wait", { invocation_id });
  const { argv, homeFiles } = stack.executor.started.at(-1).spec.launch;
  return [argv.join(" "), ...Object.values(homeFiles)].join("\n");
}

test.each([
  ["claude", "none", "--effort low"],
  ["claude", "max", "--effort max"],
  ["codex", "max", 'model_reasoning_effort = "max"'],
  ["grok", "max", 'model.box.reasoning_efforts = ["max"]'],
])("%s, given the effort %s, is started with %s", async (agent, effort, expected) => {
  expect(await launchOf(agent, effort)).toContain(expected);
});

test("Antigravity gets the effort in its model's name, whichever is asked for", () => {
  const model = modelSchema.parse({ provider: "gemini", model_name: "Gemini 3.1 Pro (High)" });
  expect(nearestEffort("low", antigravityAgent.efforts(model))).toBe("high");
});

test("a word that is no effort is refused with those that are", async () => {
  await expect(launchOf("codex", "extreme")).rejects.toThrow("none, minimal, low, medium, high, xhigh, max.");
});
