import fc from "fast-check";
import { expect, test } from "vitest";
import { claudeAgent } from "../../../src/agents/claude.js";
import { AgentOutputParser, INITIAL_PARSER_STATE } from "../../../src/server/run-files/agent-output-parser.js";

const LIMITS = { event_line: 300, event_stream: 2000, unparseable: 500 };
const EVENT = '{"type":"system"}\n';

function read(text, readEvent = claudeAgent.readEvent) {
  const stream = new AgentOutputParser(readEvent, LIMITS, INITIAL_PARSER_STATE);
  stream.feed(Buffer.from(text));
  stream.end();
  return stream.state;
}

test("any split, and a restart from the stored state at each, gives the same reading", () => {
  const result = { type: "result", is_error: false, terminal_reason: "completed", result: "Fertig ✓", num_turns: 2 };
  const bytes = Buffer.from(`{"type":"system","session_id":"s1"}\r\nnoise\n{broken\n${JSON.stringify(result)}`);
  const steps = fc.array(fc.record({ size: fc.integer({ min: 1, max: 60 }), restart: fc.boolean() }));
  fc.assert(
    fc.property(steps, (cuts) => {
      let stream = new AgentOutputParser(claudeAgent.readEvent, LIMITS, INITIAL_PARSER_STATE);
      for (const { size, restart } of cuts) {
        stream.feed(bytes.subarray(stream.position, stream.position + size));
        if (restart)
          stream = new AgentOutputParser(claudeAgent.readEvent, LIMITS, JSON.parse(JSON.stringify(stream.state)));
      }
      stream.feed(bytes.subarray(stream.position));
      stream.end();
      expect(stream.state.reading).toEqual({ sessionId: "s1", turns: 2, answer: "Fertig ✓", verdict: { ok: true } });
    }),
    { seed: 1 },
  );
});

test.each([
  ["a long line", `${"x".repeat(301)}\n`, "event_line"],
  ["a long line that never ends", "x".repeat(301), "event_line"],
  ["too many events", EVENT.repeat(200), "event_stream"],
  ["too much that is no event", '{"no":"type"}\n'.repeat(40), "unparseable"],
])("%s breaks its cap", (_, text, limit) => expect(read(text).breach).toContain(`limits.${limit}`));

test("an event resets the count of unparseable bytes", () => {
  expect(read(`${"noise\n".repeat(80)}${EVENT}`.repeat(3)).breach).toBeUndefined();
});

test("a plain answer has only the cap on its size", () => {
  expect(read("x".repeat(2000), null).breach).toBeUndefined();
  expect(read("x".repeat(2001), null).breach).toContain("limits.event_stream");
});
