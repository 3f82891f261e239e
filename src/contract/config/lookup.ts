import { AgentboxError } from "../errors.js";
import { OWNER } from "../names.js";
import type { DailyCap } from "./model-settings.js";
import { modelSlug } from "./model-slugs.js";
import { lacksPrice, type ModelConfig } from "./models.js";
import type { Config } from "./schema.js";

/** Someone whose repositories agentbox works on. */
export interface User {
  name: string;
  uid: number;
  gid: number;
  roots: string[];
  dailyCap?: DailyCap | undefined;
}

export function findUser(config: Config, name: string): User {
  if (name !== OWNER) throw new AgentboxError("not_found", `There is no user named ${name}.`);
  return { name, ...config.owner, roots: config.repos_root, dailyCap: config.limits.daily_cap };
}

/** The configured model that a display name stands for; any other name as it is. */
export function resolveModelName(config: Config, name: string): string {
  const slug = modelSlug(name);
  if (slug === name || Object.hasOwn(config.models, slug)) return slug;
  const served = Object.entries(config.models).find(([, model]) => "model_name" in model && model.model_name === slug);
  return served?.[0] ?? name;
}

export function findModel(config: Config, name: string): ModelConfig {
  const model = Object.hasOwn(config.models, name) ? config.models[name] : undefined;
  if (model) return model;
  const known = Object.keys(config.models).join(", ");
  throw new AgentboxError("unknown_model", `There is no model named ${JSON.stringify(name)}; choose one of: ${known}.`);
}

/** Refuses a limit in dollars that could not be kept on this model. */
export function checkCostLimit(config: Config, model: string, maxCostUsd: number | undefined): void {
  if (maxCostUsd === undefined || !lacksPrice(findModel(config, model))) return;
  const sentence = `max_cost_usd needs a price, and model ${model} has none; add its price to the config, or use token_budget.`;
  throw new AgentboxError("invalid_request", sentence);
}
