import type { JsonObject } from "../../../util/json.js";
import { type AllowListRule, allow } from "../allow-list.js";
import { functionToolRules, grammarRules, toolInputFormatRule } from "../openai/allow-list-rules.js";

/** Without this, a tool search is the provider's to run. */
export const clientExecutionRules = { execution: allow.matching(/^client$/) };

const named = { type: allow.string, name: allow.string };
const format = toolInputFormatRule(allow.object({ type: allow.string, ...grammarRules }));

const callable = {
  function: allow.object(named, { ...functionToolRules, output_schema: allow.anyObject, defer_loading: allow.boolean }),
  custom: allow.object(named, { description: allow.string, format, defer_loading: allow.boolean }),
};

/** A provider refuses a group whose tools have all been removed. */
export function nonEmptyListRule(rule: AllowListRule<JsonObject[]>): AllowListRule<JsonObject[]> {
  return (value, removed) => {
    const list = rule(value, removed);
    return list?.length ? list : undefined;
  };
}

/** Tools that the client runs, wherever in a request they are defined. */
export const toolListRule = allow.list(
  "tool",
  allow.byType({
    ...callable,
    namespace: allow.object(
      { ...named, tools: nonEmptyListRule(allow.list("tool", allow.byType(callable))) },
      { description: allow.string },
    ),
    tool_search: allow.object(
      { type: allow.string, ...clientExecutionRules },
      { description: allow.string, parameters: allow.anyObject },
    ),
  }),
);

/** The tools that a request defines, in its `tools` and in its input, with each namespace opened. */
export function listDefinedTools(holders: JsonObject[]): JsonObject[] {
  return holders
    .flatMap((holder) => (holder.tools ?? []) as JsonObject[])
    .flatMap((tool) => (tool.type === "namespace" ? listDefinedTools([tool]) : [tool]));
}
