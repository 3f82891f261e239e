import type { WireProtocol } from "../../../config/models.js";
import { isObject, type JsonObject, objectOrEmpty, objectsInArray } from "../../../util/json.js";
import type { NeutralRequest, OfferedTool, ToolDefinition, ToolOffer } from "../neutral-form.js";
import { readOpenAiTool } from "../openai/translate-request.js";
import { TOOL_SEARCH_NAME } from "../responses/read-reply.js";

/** Each call's name is compared with every tool's. */
const MAX_TOOLS = 1024;
const MAX_NAME_CHARS = 256;

function hasUsableName({ name, namespace = "" }: ToolDefinition): boolean {
  return [name, namespace].every((text) => typeof text === "string" && text.length <= MAX_NAME_CHARS);
}

export function buildToolOffer(given: OfferedTool[], choice: NeutralRequest["toolChoice"], schema: unknown): ToolOffer {
  const tools = (choice === "none" || given.length > MAX_TOOLS ? [] : given)
    .filter((tool) => hasUsableName(tool) && (typeof choice !== "object" || tool.name === choice.name))
    // The offer is kept until the reply ends, and needs none of the long descriptions.
    .map(({ kind, name, namespace, ownName, schema }) => ({
      kind,
      name,
      namespace,
      ownName,
      schema: objectOrEmpty(schema),
    }));
  return { tools, answerSchema: isObject(schema) ? schema : undefined };
}

/** Only those that the agent runs itself. */
function responsesTools(holder: JsonObject): ToolDefinition[] {
  return objectsInArray(holder.tools).flatMap((tool): ToolDefinition[] => {
    if (tool.type === "namespace")
      return responsesTools(tool).map((each) => ({ ...each, namespace: tool.name as string }));
    if (tool.type === "tool_search" && tool.execution === "client")
      return [{ ...readOpenAiTool(tool.type, tool), kind: "search", name: TOOL_SEARCH_NAME }];
    return tool.type === "function" || tool.type === "custom" ? [readOpenAiTool(tool.type, tool)] : [];
  });
}

function readChoice(given: unknown): NeutralRequest["toolChoice"] {
  const choice = objectOrEmpty(given);
  const { name } = objectOrEmpty(choice.function ?? choice.custom ?? choice);
  if (typeof name === "string") return { name };
  return (choice.type ?? given) === "none" ? "none" : undefined;
}

/** What a request that is not translated offers. */
export function readToolOffer(protocol: WireProtocol, body: JsonObject): ToolOffer {
  const choice = readChoice(body.tool_choice);
  if (protocol === "responses") {
    const tools = [body, ...objectsInArray(body.input)].flatMap(responsesTools);
    return buildToolOffer(tools, choice, objectOrEmpty(objectOrEmpty(body.text).format).schema);
  }
  if (protocol === "chat") {
    const tools = objectsInArray(body.tools).map(({ type, function: fields, custom }) =>
      readOpenAiTool(type, objectOrEmpty(fields ?? custom)),
    );
    return buildToolOffer(tools, choice, objectOrEmpty(objectOrEmpty(body.response_format).json_schema).schema);
  }
  const tools = objectsInArray(body.tools)
    .filter(({ input_schema }) => input_schema)
    .map(({ name, input_schema }) => readOpenAiTool("function", { name, parameters: input_schema }));
  return buildToolOffer(tools, choice, objectOrEmpty(objectOrEmpty(body.output_config).format).schema);
}
