import { afterAll, expect, test } from "vitest";
import { classifyAgentFailure } from "../../../src/server/lifecycle/classify-failure.js";
import { mendedReplyWarnings } from "../../../src/server/results/mended-reply-warnings.js";
import { startMemoryStack, upstreamModel } from "../../support/memory-stack.js";
import { startUpstream } from "../../support/upstream.js";

const TURNS = {
  loops: { tool_calls: [{ name: "run", input: {} }] },
  stops: { text: "Now let me edit the file:" },
  answers: { text: "Done." },
};
const upstream = await startUpstream({ handler: ({ body }) => TURNS[body.model] });
const models = Object.fromEntries(
  Object.keys(TURNS).map((name) => [name, upstreamModel(upstream, { model_name: name, mend: true })]),
);
const stack = await startMemoryStack({ config: { models } });
afterAll(() => Promise.all([stack.close(), upstream.close()]));

/** Like the real CLIs, it answers calls until there are none, and exits with 0 whatever happens. */
async function agent({ callGateway, write }) {
  write("begun.txt", "yes\n");
  const messages = [{ role: "user", content: "Work." }];
  const tools = [{ name: "run", input_schema: { type: "object" } }];
  for (;;) {
    const { content } = JSON.parse((await callGateway({ max_tokens: 100, messages, tools })).body);
    const call = content?.find(({ type }) => type === "tool_use");
    if (!call) return;
    const result = { type: "tool_result", tool_use_id: call.id, content: "the same" };
    messages.push({ role: "assistant", content }, { role: "user", content: [result] });
  }
}

test("a loop ends as stuck with its work on a branch, and every surface counts the warning", async () => {
  const repo = stack.repo();
  const result = await stack.shell(repo, agent, { model: "loops" });
  const mends = { loop_warning: 1 };
  expect(result).toMatchObject({ state: "failed", kind: "stuck", usage: { requests: 10 }, mends, runs: [{ mends }] });
  expect(stack.files(repo, result.branch)).toHaveProperty(["begun.txt"]);
  expect(stack.linesOf(result)).toMatchObject([{ kind: "stuck", mends }]);
  const explanation = await stack.call("explain_task", { handle: result.handle });
  expect(explanation).toMatchObject({ mends, next: expect.stringContaining("stronger model") });
  expect(explanation.requests[4].mends).toEqual(mends);
  const { stdout } = await stack.cli(["explain", result.handle]);
  expect(stdout).toMatch(/mended +1 loop warning/);
  expect(stdout).not.toMatch(/max.turns/);
});

test("a model that keeps stopping early has not completed its task", async () => {
  const result = await stack.shell(stack.repo(), agent, { model: "stops" });
  expect(result).toMatchObject({ state: "failed", kind: "incomplete_reply", mends: { go_on: 3 } });
});

test("both escalate, and the result adds up the mends of all runs", async () => {
  const escalate = ["stops", "answers"];
  const result = await stack.shell(stack.repo(), agent, { model: "loops", escalate });
  expect(result.runs.map(({ kind }) => kind)).toEqual(["stuck", "incomplete_reply", undefined]);
  expect(result).toMatchObject({ state: "completed", mends: { loop_warning: 1, go_on: 3 } });
});

test("a run that reaches max_turns in a loop is stuck", () => {
  const reading = { verdict: { ok: false, kind: "max_turns", detail: "" } };
  const facts = { job: { type: "agent", model: "m" }, end: { ended: "exit", exit_code: 1 }, reading };
  const kinds = [true, undefined].map((repeating) => classifyAgentFailure({ ...facts, repeating }).kind);
  expect(kinds).toEqual(["stuck", "max_turns"]);
});

test.each([
  ["vllm", { text_call: 9 }, { tool_parser: /^(?!.*Ollama).*--tool-call-parser/ }],
  ["vllm", { think_tags: 10 }, { reasoning_parser: /--reasoning-parser/ }],
  ["llama_cpp", { text_call: 6, think_tags: 6 }, { tool_parser: /--jinja/, reasoning_parser: /--reasoning-format/ }],
  ["ollama", { text_call: 9 }, { tool_parser: /TEMPLATE/ }],
  ["openai", { text_call: 9 }, { tool_parser: /--tool-call-parser.*--jinja.*TEMPLATE/ }],
  ["vllm", { text_call: 2, think_tags: 1, arguments: 9 }, {}],
])("on %s, %j in ten requests gives the advice %o", (backend, mends, advice) => {
  const runs = [{ job: { type: "agent", model: "m" }, usage: { requests: 10 }, mends }];
  expect(mendedReplyWarnings(runs, { m: { backend } })).toEqual(
    Object.entries(advice).map(([code, pattern]) => ({ code, message: expect.stringMatching(pattern) })),
  );
});
