import { isRemoteModel, type ModelConfig } from "../../config/models.js";
import { isObject, type JsonObject } from "../../util/json.js";

function drop(body: unknown, [key = "", ...rest]: string[]): boolean {
  if (!isObject(body) || !Object.hasOwn(body, key)) return false;
  return rest.length > 0 ? drop(body[key], rest) : delete body[key];
}

function merged(base: unknown, extra: unknown): unknown {
  if (!isObject(base) || !isObject(extra)) return extra;
  const entries = Object.entries(extra).map(([key, value]) => [key, merged(base[key], value)]);
  return { ...base, ...Object.fromEntries(entries) };
}

/** Applies a model's `drop_params` and then its `extra_body` to an outgoing body. */
export function applyBodyOverrides(json: Buffer, model: ModelConfig): { body: Buffer; dropped: string[] } {
  if (!isRemoteModel(model) || !(model.drop_params || model.extra_body)) return { body: json, dropped: [] };
  const body = JSON.parse(json.toString()) as JsonObject;
  const dropped = (model.drop_params ?? []).filter((path) => drop(body, path.split(".")));
  return { body: Buffer.from(JSON.stringify(merged(body, model.extra_body ?? {}))), dropped };
}
