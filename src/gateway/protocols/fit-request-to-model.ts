import { type ModelTraits, traitsByName } from "../../config/model-traits.js";
import type { ContainerModel, RemoteModel } from "../../config/models.js";
import { type Effort, nearestEffort } from "../../config/reasoning-efforts.js";
import { isObject, type JsonObject, objectOrEmpty } from "../../util/json.js";
import type { RequestRemovalCounts } from "./allow-list.js";
import type { SanitisedRequest, TargetModel } from "./protocol-interface.js";
import { isEncodedReasoning } from "./reasoning-block.js";

const CONTINUE = "[Continue from the end of your last message, without repeating any of it.]";

/** A model that cannot be forced to a call reasons before it, and Grok allows a title only 100 tokens. */
const ROOM_TO_REASON = 4096;

export type RequestFitResult = Pick<SanitisedRequest, "needsCall">;

/** The name that tells which model this is. A deployment's own name may not. */
export function baseModelOf({ baseModel, upstreamModel }: TargetModel): string {
  return baseModel ?? upstreamModel;
}

/** What a model's entry in the config says of what it accepts. */
export function modelTraitsFromConfig(model: RemoteModel | ContainerModel): Pick<TargetModel, "baseModel" | "traits"> {
  const traits = {
    ...(model.reasoning_efforts && { efforts: model.reasoning_efforts }),
    // The operator's own limit is applied with the budget.
    ...(model.max_output_tokens && { maxOutputTokens: Number.POSITIVE_INFINITY }),
  };
  return { baseModel: model.base_model, traits };
}

/** Every request asks several times, and a model's name never changes. */
const knownTraits = new WeakMap<TargetModel, Readonly<ModelTraits>>();

export function traitsOf(target: TargetModel): Readonly<ModelTraits> {
  const traits = knownTraits.get(target) ?? {
    ...traitsByName(baseModelOf(target), target.provider?.name),
    ...target.traits,
  };
  knownTraits.set(target, traits);
  return traits;
}

export function neverReasons(traits: ModelTraits): boolean {
  return openAiEfforts(traits)?.length === 0 && !traits.reasonsByDefault;
}

/** The effort to send in place of `asked`, if any. With no list of those offered, any is sent. */
export function fitEffort(
  asked: unknown,
  offered: readonly Effort[] | undefined,
  removed: RequestRemovalCounts,
): unknown {
  if (asked === undefined || !offered) return asked;
  const effort = nearestEffort(asked, offered);
  if (effort !== asked) removed.add("effort", effort ? `${asked}-to-${effort}` : asked);
  return effort;
}

export function dropFields(
  fields: JsonObject,
  names: readonly string[] | undefined,
  removed: RequestRemovalCounts,
): void {
  for (const name of names?.filter((each) => fields[each] !== undefined) ?? []) {
    fields[name] = undefined;
    removed.add("field", name);
  }
}

/** Whether a `tool_choice` of any protocol makes the model call a tool. */
export function forcesTool(choice: unknown): boolean {
  const mode = isObject(choice) ? choice.type : choice;
  return mode !== undefined && mode !== "auto" && mode !== "none";
}

function callInstruction(choice: unknown): string {
  const given = objectOrEmpty(choice);
  const { name } = objectOrEmpty(given.function ?? given.custom ?? given);
  return `[Reply by calling ${name ? `the tool ${name}` : "one of your tools"}. A reply without that call cannot be used.]`;
}

/**
 * Asks in words for a forced tool or a prefill that the model refuses. The words go at the very end, in a form that all
 * three protocols take, so that the prompt's cache and the thinking in it stay valid.
 */
export function emulateForcedToolOrPrefill(
  fields: JsonObject,
  history: JsonObject[],
  { refusesForcedTool, refusesPrefill }: ModelTraits,
  removed: RequestRemovalCounts,
): RequestFitResult {
  const choice = fields.tool_choice;
  const needsCall = refusesForcedTool === true && forcesTool(choice);
  if (needsCall) {
    history.push({ role: "user", content: callInstruction(choice) });
    const { disable_parallel_tool_use } = objectOrEmpty(choice);
    fields.tool_choice = disable_parallel_tool_use ? { type: "auto", disable_parallel_tool_use } : undefined;
    removed.add("field", "tool_choice");
  } else if (refusesPrefill && history.at(-1)?.role === "assistant") {
    history.push({ role: "user", content: CONTINUE });
    removed.add("field", "prefill");
  }
  return { needsCall };
}

/** Lowers a request's output limit to the most that the model can write, or raises it for a call that was forced. */
export function fitOutputLimit(
  { outputLimit: asked, removed, needsCall }: SanitisedRequest,
  target: TargetModel,
): Pick<SanitisedRequest, "outputLimit" | "removed"> {
  const wanted = needsCall ? Math.max(asked, ROOM_TO_REASON) : asked;
  const outputLimit = Math.min(wanted, traitsOf(target).maxOutputTokens ?? wanted);
  if (outputLimit === asked) return { outputLimit, removed };
  return { outputLimit, removed: { ...removed, [`limit:${asked}-to-${outputLimit}`]: 1 } };
}

/** Servers that offer Claude in OpenAI's protocols turn an effort into its thinking settings. */
function openAiEfforts({ efforts, thinking }: ModelTraits): readonly Effort[] | undefined {
  if (!efforts || !thinking?.some((type) => type !== "disabled")) return efforts;
  const levels: readonly Effort[] = efforts.length > 0 ? efforts : ["low", "medium", "high"];
  return thinking.includes("disabled") ? ["none", ...levels] : levels;
}

function fitOpenAiFields(head: JsonObject, effort: unknown, traits: ModelTraits, removed: RequestRemovalCounts): void {
  dropFields(head, traits.refusedFields, removed);
  const reasons = effort === undefined ? traits.reasonsByDefault : effort !== "none";
  if (reasons) dropFields(head, traits.refusedWhileReasoning, removed);
}

/** Changes a Chat request into one that the model accepts. */
export function fitChatRequest(
  head: JsonObject,
  history: JsonObject[],
  target: TargetModel,
  removed: RequestRemovalCounts,
): RequestFitResult {
  const traits = traitsOf(target);
  head.reasoning_effort = fitEffort(head.reasoning_effort, openAiEfforts(traits), removed);
  fitOpenAiFields(head, head.reasoning_effort, traits, removed);
  return emulateForcedToolOrPrefill(head, history, traits, removed);
}

/** A session that began on a model of another protocol holds reasoning that only the gateway can read. */
function dropForeignReasoning(input: JsonObject[], removed: RequestRemovalCounts): void {
  for (const item of input.splice(0)) {
    if (isEncodedReasoning(item.encrypted_content)) removed.add("item", item.type);
    else input.push(item);
  }
}

/** Changes a Responses request into one that the model accepts. */
export function fitResponsesRequest(
  head: JsonObject,
  input: JsonObject[],
  target: TargetModel,
  removed: RequestRemovalCounts,
): RequestFitResult {
  const traits = traitsOf(target);
  dropForeignReasoning(input, removed);
  const reasoning = objectOrEmpty(head.reasoning);
  const effort = fitEffort(reasoning.effort, openAiEfforts(traits), removed);
  if (head.reasoning) head.reasoning = { ...reasoning, effort };
  // `include` can only ask for encrypted reasoning.
  if (neverReasons(traits)) dropFields(head, ["reasoning", "include"], removed);
  fitOpenAiFields(head, effort, traits, removed);
  if (isObject(head.text)) dropFields(head.text, traits.refusedFields, removed);
  return emulateForcedToolOrPrefill(head, input, traits, removed);
}
