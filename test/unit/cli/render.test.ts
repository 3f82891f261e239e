import fc from "fast-check";
import { expect, test } from "vitest";
import { renderCheckResult, renderTaskResult } from "../../../src/cli/render/results.js";
import { escapeControls } from "../../../src/util/escape-controls.js";
import { FAILED, HANDLE, PASSED, RUNNING } from "../../support/api-double.js";

test("what a terminal would act on is shown, and ordinary text is left alone", () => {
  expect(escapeControls("\u001b[2J\r\u009b\u202e\u2066")).toBe("\\u001b[2J\\u000d\\u009b\\u202e\\u2066");
  expect(escapeControls("naïve\t日本語 👩‍💻\n")).toBe("naïve\t日本語 👩‍💻\n");
});

test("escaping keeps the value of JSON", () => {
  const text = fc.string({ unit: fc.constantFrom("\\", '"', "u", "\u007f", "\u0085", "\u202e", "\u2028", "\n") });
  fc.assert(
    fc.property(text, (value) => JSON.parse(escapeControls(JSON.stringify(value))) === value),
    { seed: 1 },
  );
});

test("no line of an agent's text can pass for one of ours", () => {
  const forged = "a\nFORGED\r\nFORGED";
  const left_out = [{ path: forged, reason: "too large" }];
  const untrusted = { report: forged, error_detail: forged, diff_stat: forged, left_out, output_tail: forged };
  const text = `${renderTaskResult({ ...FAILED, untrusted })}\n${renderCheckResult({ ...PASSED, untrusted })}`;
  const lines = text.split("\n").filter((line) => line.includes("FORGED"));
  expect(lines).toHaveLength(9);
  expect(lines.filter((line) => !line.startsWith("  | "))).toEqual([]);
});

test("a failure shows its kind, its sentence, its warnings and the branch with the work so far", () => {
  const text = renderTaskResult({ ...FAILED, repo: "/srv/my app", warnings: [{ code: "x", message: "Mind this." }] });
  expect(text.split("\n")[0]).toBe(`${HANDLE} failed (timeout): The deadline passed.`);
  expect(text).toContain("Mind this.");
  expect(text).toContain(`git -C '/srv/my app' merge --no-ff agent/${HANDLE}`);
});

test("a task that still runs says how to wait for it", () => {
  expect(renderTaskResult(RUNNING)).toContain(`agentbox dispatch wait ${HANDLE}`);
});
