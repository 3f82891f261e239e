import { AgentboxError } from "../contract/errors.js";
import { DEFAULT_USER_NAME, MIRROR_UID } from "../contract/identifiers.js";
import { type DailyCap, displayNameToModelSlug, lacksPrice, type ModelConfig, modelSecretEnvNames } from "./models.js";
import type { Config } from "./schema.js";
import { registryLoginSources } from "./setup-and-registries.js";

/** A person whose repositories agentbox works on. */
export interface User {
  name: string;
  /** False for one who only uploads or names URLs. Under `users`, their uid and gid are then those of the mirrors. */
  hasAccount: boolean;
  uid: number;
  gid: number;
  roots: string[];
  dailyCap?: DailyCap | undefined;
  /** The models that they may use. */
  models: string[];
  share: number;
  admin: boolean;
}

/** An entry of `users:`, or the owner if the config has none. A stored task may name a user who has been removed. */
export function findUserIfAny(config: Config, name: string): User | undefined {
  const { users, limits } = config;
  const all = Object.keys(config.models);
  if (!users) {
    if (name !== DEFAULT_USER_NAME) return undefined;
    const roots = config.repos_root;
    return {
      name,
      hasAccount: config.executor !== "kubernetes",
      ...config.owner,
      roots,
      dailyCap: limits.daily_cap,
      models: all,
      share: 1,
      admin: true,
    };
  }
  const entry = [users, config.retired_users].find((known) => known && Object.hasOwn(known, name))?.[name];
  if (!entry) return undefined;
  const { uid = MIRROR_UID, gid = MIRROR_UID, repos_root, daily_cap, models = all, share, admin } = entry;
  const roots = [...new Set(repos_root.map(({ path }) => path))];
  const dailyCap = daily_cap ? { ...limits.daily_cap, ...daily_cap } : limits.daily_cap;
  return { name, hasAccount: entry.uid !== undefined, uid, gid, roots, dailyCap, models, share, admin };
}

export function findUser(config: Config, name: string): User {
  const user = findUserIfAny(config, name);
  if (user) return user;
  throw new AgentboxError("not_found", `The config has no user named ${name}; an admin can add them under users.`);
}

/** A user who has left the config keeps their mark. */
export function hasLocalOnlyUploads({ local_only_uploads, users, retired_users }: Config, name: string): boolean {
  return local_only_uploads || (users?.[name] ?? retired_users?.[name])?.local_only_uploads === true;
}

/** A copy of the config with only this user's models. Do not keep it, since a reload does not update it. */
export function configWithUserModels(config: Config, name: string): Config {
  const allowed = findUserIfAny(config, name)?.models;
  if (!allowed) return config;
  return {
    ...config,
    models: Object.fromEntries(Object.entries(config.models).filter(([model]) => allowed.includes(model))),
    default_model: allowed.includes(config.default_model) ? config.default_model : (allowed[0] as string),
  };
}

export function requireAllowedModels(config: Config, user: string, wanted: string[]): void {
  const { models } = findUser(config, user);
  const refused = wanted.find((model) => !models.includes(model));
  if (refused === undefined) return;
  if (!Object.hasOwn(config.models, refused)) findModel(configWithUserModels(config, user), refused);
  throw new AgentboxError(
    "forbidden",
    `${user} may not use the model ${refused}; choose one of: ${models.join(", ")}.`,
  );
}

/** The configured model that a display name stands for. Any other name is returned unchanged. */
export function resolveModelDisplayName(config: Config, name: string): string {
  const slug = displayNameToModelSlug(name);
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

/** Refuses a limit in dollars for a remote model that has no price. */
export function assertCostLimitHasPrice(
  config: Config,
  model: string,
  maxCostUsd: number | undefined,
  prefix: "batch_" | "" = "",
): void {
  if (maxCostUsd === undefined || !lacksPrice(findModel(config, model))) return;
  const sentence = `${prefix}max_cost_usd needs a price, and model ${model} has none; add its price to the config, or use ${prefix}token_budget.`;
  throw new AgentboxError("invalid_request", sentence);
}

/** The variables that only the gateway may get: models' keys, registries' logins and remotes' tokens. */
export function gatewaySecretEnvNames({ models, setup, remotes }: Config): string[] {
  const logins = [setup.registries, remotes]
    .flatMap((entries) => registryLoginSources(entries, "variable"))
    .map(([, variable]) => variable);
  return [...new Set([...Object.values(models).flatMap(modelSecretEnvNames), ...logins])];
}
