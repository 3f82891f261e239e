import type { JsonObject } from "../../../util/json.js";
import { byType, flag, listOf, matching, opaque, type Rule, shape, text } from "../allow-list.js";
import { functionFields, grammarFields, inputFormat } from "../openai/rules.js";

/** Without this, a tool search is the provider's to run. */
export const byClient = { execution: matching(/^client$/) };

const named = { type: text, name: text };
const format = inputFormat(shape({ type: text, ...grammarFields }));

const callable = {
  function: shape(named, { ...functionFields, output_schema: opaque, defer_loading: flag }),
  custom: shape(named, { description: text, format, defer_loading: flag }),
};

/** A provider refuses a group whose tools have all been removed. */
export function nonEmpty(rule: Rule<JsonObject[]>): Rule<JsonObject[]> {
  return (value, removed) => {
    const list = rule(value, removed);
    return list?.length ? list : undefined;
  };
}

/** Tools that the client runs, wherever in a request they are defined. */
export const tools = listOf(
  "tool",
  byType({
    ...callable,
    namespace: shape({ ...named, tools: nonEmpty(listOf("tool", byType(callable))) }, { description: text }),
    tool_search: shape({ type: text, ...byClient }, { description: text, parameters: opaque }),
  }),
);

/** The tools that a request defines, in its `tools` and in its input, with each namespace opened. */
export function toolsIn(holders: JsonObject[]): JsonObject[] {
  return holders
    .flatMap((holder) => (holder.tools ?? []) as JsonObject[])
    .flatMap((tool) => (tool.type === "namespace" ? toolsIn([tool]) : [tool]));
}
