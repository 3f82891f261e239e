import { objectOf, parseObject } from "../util/json.js";
import { listOf, textOf } from "./events.js";
import { messagesSteps } from "./messages-steps.js";
import type { RawStep } from "./steps.js";

type Fields = Record<string, unknown>;

/** What the model was told. Most tools put it under one key that names the outcome, such as `FileNotFound`. */
function wordsOf({ type, ...fields }: Fields): string | undefined {
  if (type === "Bash") return textOf(fields.output_for_prompt)?.replace(/^exit: 0\n/, "");
  if (type === "GrepSearch") {
    const bytes = [...listOf(fields.stdout), ...listOf(fields.stderr)].filter((byte) => typeof byte === "number");
    return Buffer.from(bytes).toString();
  }
  const [outcome] = Object.values(fields);
  const { content, tool_output_for_prompt, message } = objectOf(outcome);
  return textOf(outcome) ?? textOf(content ?? tool_output_for_prompt ?? message);
}

/** Grok's events are Claude Code's, but a tool's result is JSON, and a command that fails is not marked as an error. */
export function grokSteps(event: Fields): RawStep[] {
  return messagesSteps(event).map((step) => {
    const result = step.type === "result" ? parseObject(step.text) : undefined;
    if (!result) return step;
    const failed = step.failed || (result.type === "Bash" && (result.exit_code ?? 0) !== 0) || undefined;
    return { ...step, text: wordsOf(result) ?? step.text, failed };
  });
}
