import type { MendKind } from "../../contract/public/reply-mend-counts.js";
import { isObject } from "../../util/json.js";
import type { OfferedTool, ToolCall, ToolName } from "../protocols/neutral-form.js";
import { parseToolArguments } from "../protocols/tool-arguments.js";
import { parseLooseJson } from "./loose-json.js";
import { mendToolArguments, stripCaseAndSeparators } from "./mend-tool-arguments.js";
import type { TextToolCall } from "./text-call-formats.js";

const MAX_NAME_CHARS = 256;
const PREFIX = /^(?:to=|name=)?(?:(?:functions?|tools?|default_api)[.:/=])?/i;

/** Responses puts a tool that has no namespace in `functions`. */
function fullName({ namespace, name }: ToolName): string {
  return namespace && namespace !== "functions" ? `${namespace}.${name}` : name;
}

/** A name without what a chat template puts round it, as in `functions.Bash:0` and `Bash<|channel|>commentary`. */
function withoutDebris(name: string): string {
  const start = name.slice(0, MAX_NAME_CHARS).replace(/^(?:[\s"'`]|<tool_call>|<function=|\[TOOL_CALLS\])+/, "");
  const [word = ""] = start.split(/[<>[({"'`\n]/, 1);
  return word.trim().replace(PREFIX, "").replace(/:\d*$/, "");
}

/** The one offered tool that a name stands for. A name that is as near to two stands for neither. */
export function findTool(called: ToolName, tools: OfferedTool[]): OfferedTool | undefined {
  const given = fullName(called);
  const exact = tools.find((tool) => fullName(tool) === given);
  if (exact) return exact;
  const name = withoutDebris(given);
  const key = stripCaseAndSeparators(name);
  if (!key) return undefined;
  const tests: ((tool: OfferedTool) => boolean)[] = [
    (tool): boolean => fullName(tool) === name,
    (tool): boolean => (tool.ownName ?? tool.name) === name,
    (tool): boolean =>
      stripCaseAndSeparators(fullName(tool)) === key || stripCaseAndSeparators(tool.ownName ?? tool.name) === key,
  ];
  for (const test of tests) {
    const near = tools.filter(test);
    // Codex may list a tool both in the request and in a search's result.
    if (near.length > 0) return new Set(near.map(fullName)).size === 1 ? near[0] : undefined;
  }
  return undefined;
}

/** A freeform tool's text, which a model that knows only functions puts under a key of its choice. */
function freeformText(given: unknown): string | undefined {
  const values = isObject(given) ? Object.values(given) : [given];
  return values.length === 1 && typeof values[0] === "string" ? values[0] : undefined;
}

function callOf({ kind, name, namespace }: OfferedTool, input: string): ToolCall {
  return { type: "call", id: "", kind, name, namespace, input };
}

/** The call that was written as text, or what is wrong with it, in words for the model. */
export function toToolCall({ name, input }: TextToolCall, tools: OfferedTool[]): ToolCall | { problem: string } {
  const tool = findTool({ name }, tools);
  if (!tool) return { problem: `there is no tool named ${JSON.stringify(name.slice(0, 64))}` };
  const value = typeof input === "string" ? (parseLooseJson(input) ?? input) : input;
  if (tool.kind === "freeform") {
    const text = freeformText(value) ?? freeformText(input);
    return text ? callOf(tool, text) : { problem: `${tool.name} takes one text as its input` };
  }
  if (!isObject(value)) return { problem: `the arguments of ${tool.name} are not a JSON object` };
  const fit = mendToolArguments(value, tool.schema);
  return "value" in fit ? callOf(tool, JSON.stringify(fit.value)) : { problem: `for ${tool.name}, ${fit.problem}` };
}

function mendInput(call: ToolCall, tool: OfferedTool): Pick<ToolCall, "kind" | "input"> | undefined {
  // Empty arguments may be those of a call that was cut off.
  if (call.kind === "freeform" || call.input === "") return undefined;
  const strict = parseToolArguments(call.input);
  const value = strict ?? parseLooseJson(call.input);
  if (!isObject(value)) return undefined;
  if (tool.kind === "freeform") {
    // In translation the model was shown a function, and its call is turned back later.
    const input = strict && tool.ownName !== undefined ? undefined : freeformText(value);
    return input === undefined ? undefined : { kind: "freeform", input };
  }
  const fit = mendToolArguments(value, tool.schema);
  const fitted = "value" in fit ? fit.value : value;
  const isEncodedTwice = call.input.startsWith('"');
  return fitted === strict && !isEncodedTwice ? undefined : { kind: call.kind, input: JSON.stringify(fitted) };
}

/** Mends the name and the arguments of a real call. What cannot be mended passes, so that the agent tells the model. */
export function mendCall(call: ToolCall, tools: OfferedTool[], count: (kind: MendKind) => void): ToolCall {
  const tool = findTool(call, tools);
  if (!tool) return call;
  const isRenamed = tool.name !== call.name || fullName(tool) !== fullName(call);
  const mended = mendInput(call, tool);
  if (isRenamed) count("name");
  if (mended) count("arguments");
  return { ...call, ...(isRenamed && { name: tool.name, namespace: tool.namespace }), ...mended };
}
