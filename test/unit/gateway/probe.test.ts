import { expect, test } from "vitest";
import { setUp } from "./harness.js";

const calling = (input) => () => ({ tool_calls: [{ name: "report_number", input }] });

test.each(["remote", "chat", "responses"])("the probe sees a tool call of model %s", async (model) => {
  const { api } = await setUp({ handler: calling({ number: 42 }) });
  expect(await api("probe_model", { model })).toEqual({ calls_tools: true, finding: expect.any(String) });
});

test.each([
  [() => ({ text: "42" }), "without calling the tool"],
  [calling({ value: 1 }), "wrong tool or arguments"],
])("the probe is not fooled by another answer, and falls back on the config's window", async (handler, finding) => {
  const { api } = await setUp({ handler });
  expect(await api("probe_model", { model: "chat-small" })).toMatchObject({
    calls_tools: false,
    finding: expect.stringContaining(finding),
    context_window: 8192,
    window_source: "config",
  });
});

test("the probe reads a script too", async () => {
  const { api, file } = await setUp();
  file("turns.yaml", "turns: [{ text: Done. }]\n");
  expect(await api("probe_model", { model: "scripted" })).toMatchObject({ calls_tools: false, detail: "Done." });
});
