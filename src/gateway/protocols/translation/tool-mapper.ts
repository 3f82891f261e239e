import { shortHash } from "../../../util/digest.js";
import { isObject, type JsonObject, parseJson } from "../../../util/json.js";
import type { NeutralRequest, OfferedTool, ToolCall, ToolDefinition, ToolName } from "../neutral-form.js";

/** What every provider takes. */
const VALID_NAME = /^[a-zA-Z_][\w-]{0,63}$/;
/** Where Responses puts a tool that has no namespace. */
const DEFAULT_NAMESPACE = "functions";

function qualifiedName({ namespace = DEFAULT_NAMESPACE, name }: ToolName): string {
  return `${namespace}\n${name}`;
}

/** Codex says this of `apply_patch`, and it is no longer true once the tool is a function. */
const NO_JSON_ADVICE = " This is a FREEFORM tool, so do not wrap the patch in JSON.";

function functionSchema({ kind, schema, grammar }: ToolDefinition): JsonObject {
  if (kind !== "freeform") return schema?.type ? schema : { type: "object", properties: {}, ...schema };
  const rule = grammar ? ` It must match this ${grammar.syntax} grammar:\n${grammar.definition}` : "";
  const input = { type: "string", description: `The tool's whole input, as plain text.${rule}` };
  return { type: "object", properties: { input }, required: ["input"], additionalProperties: false };
}

/** The text in a call of a freeform tool, also from a model that chose its own key or sent no JSON at all. */
function freeformText(json: string): string {
  const value = parseJson(json);
  const values = isObject(value) ? ("input" in value ? [value.input] : Object.values(value)) : [value];
  return values.length === 1 && typeof values[0] === "string" ? values[0] : json;
}

/** Shows a client's tools to a model as plain functions with valid names, and turns its calls back. */
export class ToolMapper {
  readonly #names = new Map<string, string>();
  readonly #tools = new Map<string, ToolDefinition>();

  constructor(tools: ToolDefinition[]) {
    for (const tool of tools) {
      const name = this.#upstreamName(tool);
      this.#names.set(qualifiedName(tool), name);
      this.#tools.set(name, tool);
    }
  }

  get functions(): ToolDefinition[] {
    return [...this.#tools].map(([name, tool]) => {
      const description = tool.kind === "freeform" ? tool.description?.replace(NO_JSON_ADVICE, "") : tool.description;
      return { kind: "function", name, description, schema: functionSchema(tool), strict: tool.strict };
    });
  }

  get offered(): OfferedTool[] {
    return [...this.#tools].map(([name, tool]) => ({ kind: tool.kind, name, ownName: tool.name, schema: tool.schema }));
  }

  flattenChoice(choice: NeutralRequest["toolChoice"]): NeutralRequest["toolChoice"] {
    if (typeof choice !== "object") return this.#tools.size > 0 ? choice : undefined;
    const tool = this.#tools.get(this.#upstreamName(choice)) ?? this.#byBareName(choice.name);
    return tool && { name: this.#upstreamName(tool) };
  }

  flatten(call: ToolCall, id: string): ToolCall {
    const input = call.kind === "freeform" ? JSON.stringify({ input: call.input }) : call.input;
    return { type: "call", kind: "function", id, name: this.#upstreamName(call), input };
  }

  /** A call of an unknown tool passes, so that the client can tell the model. */
  restore(call: ToolCall): ToolCall {
    const tool = this.#tools.get(call.name) ?? this.#byBareName(call.name);
    const { kind = "function", name = call.name, namespace } = tool ?? {};
    const json = call.kind === "freeform" ? JSON.stringify({ input: call.input }) : call.input;
    return { ...call, kind, name, namespace, input: kind === "freeform" ? freeformText(json) : json };
  }

  /** The client's prompt names tools without their namespace, and models follow it. */
  #byBareName(name: string): ToolDefinition | undefined {
    const matches = [...this.#tools.values()].filter((tool) => tool.name === name);
    return matches.length === 1 ? matches[0] : undefined;
  }

  #upstreamName(tool: ToolName): string {
    const known = this.#names.get(qualifiedName(tool));
    if (known) return known;
    const { namespace = DEFAULT_NAMESPACE, name } = tool;
    const joined = namespace === DEFAULT_NAMESPACE ? name : `${namespace.replace(/__$/, "")}__${name}`;
    if (VALID_NAME.test(joined) && !this.#tools.has(joined)) return joined;
    const readable = joined.slice(-50).replace(/[^\w-]/g, "_");
    return `${readable.replace(/^(?![a-zA-Z_])/, "_")}_${shortHash(qualifiedName(tool))}`;
  }
}
