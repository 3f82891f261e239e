import { existsSync } from "node:fs";
import { dirname } from "node:path";
import type { z } from "zod";
import { AgentboxError } from "../contract/errors.js";
import { DEFAULT_USER_NAME } from "../contract/identifiers.js";
import { validate } from "../contract/validate.js";
import { type JsonObject, objectOrEmpty } from "../util/json.js";
import { resolvePath } from "../util/resolve-path.js";
import { checkClusterConfig, NO_HOST_REPOS_REASON } from "./check-cluster-config.js";
import { dataDirLayout, MAX_SOCKET_PATH_BYTES } from "./data-dir-layout.js";
import { type EnvVariables, locateConfig, xdgFolder } from "./locate.js";
import { isContainerModel, isRemoteModel, lacksPrice, type ModelConfig, ollamaServerUrl } from "./models.js";
import { withKnownLongContextPrice } from "./price.js";
import { presetOf } from "./providers.js";
import { type Config, type ConfigFile, configFileSchema } from "./schema.js";
import { readTextFile } from "./text-file.js";
import { reposRootSchema } from "./users-and-roots.js";
import { absolutePathSchema } from "./value-schemas.js";
import { CONFIG_FILE_LIMITS, parseYamlWithSchema, readYaml, type YamlFile } from "./yaml-file.js";

export const BUILT_IN_AGENTS = ["claude", "codex", "grok", "pi", "antigravity"] as const;
export type BuiltInAgent = (typeof BUILT_IN_AGENTS)[number];

export function isBuiltInAgent(name: string): name is BuiltInAgent {
  return (BUILT_IN_AGENTS as readonly string[]).includes(name);
}

/** Agents that an earlier release did not have, so that a config may already give their name to a `command`. */
export function isOverridableBuiltInAgent(name: string): boolean {
  return name === "pi";
}

/** The name of a built-in agent, unless the config has given it to a `command`. */
export function isBuiltInAgentInConfig(config: Pick<Config, "agents">, name: string): name is BuiltInAgent {
  return isBuiltInAgent(name) && config.agents[name]?.command === undefined;
}

function pathFromVariable(name: string, value: string, schema: z.ZodType<string>): string {
  const checked = validate(schema, value);
  if (checked.ok) return checked.value;
  throw new AgentboxError("invalid_config", `${name} ${checked.mistake.problem}, but it holds ${value}.`);
}

/** The keys of a model, a registry or a remote that name a file. */
const FILE_KEYS = [
  "script",
  "model_file",
  "model_dir",
  "hub_token_file",
  "api_key_file",
  "token_file",
  "password_file",
];

function resolveFiles(entries: Record<string, unknown>[], configDir: string): void {
  for (const entry of entries) {
    for (const key of FILE_KEYS) if (typeof entry[key] === "string") entry[key] = resolvePath(entry[key], configDir);
  }
}

/** Two registries of the same user must not share a URL or a scope, or both be the default. */
function checkRegistries({ value, errorAt }: YamlFile<ConfigFile>): void {
  const everyone = value.users ? Object.keys(value.users) : [DEFAULT_USER_NAME];
  const claimedBy = new Map<string, string>();
  for (const [name, { url, download_urls, npm, python, users = everyone }] of Object.entries(value.setup.registries)) {
    const path = ["setup", "registries", name];
    if (users.some((user) => !everyone.includes(user))) {
      throw errorAt({ path: [...path, "users"], problem: `must be among: ${everyone.join(", ")}` });
    }
    const claims = [
      ...[url, ...download_urls],
      ...(npm === "default" ? ["npm: default"] : (npm ?? [])),
      ...(python === "default" ? ["python: default"] : []),
    ];
    for (const [user, claim] of users.flatMap((user) => claims.map((claim) => [user, claim]))) {
      const other = claimedBy.get(`${user} ${claim}`) ?? name;
      if (other !== name) throw errorAt({ path, problem: `has ${claim}, as has ${other}, and ${user} may use both` });
      claimedBy.set(`${user} ${claim}`, name);
    }
  }
}

/** Two remotes of the same user must not share a prefix, since either's token and rules could apply. */
function checkRemotes({ value, errorAt }: YamlFile<ConfigFile>): void {
  const everyone = value.users ? Object.keys(value.users) : [DEFAULT_USER_NAME];
  const claimedBy = new Map<string, string>();
  for (const [name, { url, users = everyone }] of Object.entries(value.remotes)) {
    const path = ["remotes", name];
    for (const user of users) {
      if (!everyone.includes(user)) {
        throw errorAt({ path: [...path, "users"], problem: `must be among: ${everyone.join(", ")}` });
      }
      const claim = `${user} ${url.toLowerCase()}`;
      const other = claimedBy.get(claim) ?? name;
      if (other !== name) throw errorAt({ path, problem: `has ${url}, as has ${other}, and ${user} may use both` });
      claimedBy.set(claim, name);
    }
  }
}

function namesModel(vllmArgs: string[]): boolean {
  return vllmArgs[0]?.startsWith("-") === false || vllmArgs.some((argument) => /^--model(=|$)/.test(argument));
}

function checkLocalModels({ value, errorAt }: YamlFile<ConfigFile>): void {
  const servers = new Map<string, { name: string; gpus: string }>();
  for (const [name, model] of Object.entries(value.models)) {
    if (isContainerModel(model) && model.gpus && model.gpu_count) {
      throw errorAt({ path: ["models", name, "gpu_count"], problem: "cannot be set together with gpus" });
    }
    if (model.backend === "llama_cpp" && !model.model_file === !model.hub_model) {
      throw errorAt({ path: ["models", name], problem: "must have either model_file or hub_model" });
    }
    if (model.backend === "vllm" && model.model_dir && namesModel(model.args)) {
      throw errorAt({
        path: ["models", name, "args"],
        problem: "cannot name a model, since model_dir does; keep only the flags",
      });
    }
    if (model.backend === "vllm" && model.swap === "sleep" && model.gpus?.length === 0) {
      throw errorAt({ path: ["models", name, "swap"], problem: "cannot be sleep for a model that has no GPU" });
    }
    if (model.backend !== "ollama") continue;
    const gpus = model.gpus.join(", ");
    const first = servers.get(ollamaServerUrl(model)) ?? { name, gpus };
    servers.set(ollamaServerUrl(model), first);
    if (first.gpus === gpus) continue;
    const problem = `must be [${first.gpus}], as for model ${first.name}, since one Ollama server runs both`;
    throw errorAt({ path: ["models", name, "gpus"], problem });
  }
}

function checkEntries({ value, errorAt }: YamlFile<ConfigFile>): void {
  if (value.default_model !== undefined && !Object.hasOwn(value.models, value.default_model)) {
    throw errorAt({ path: ["default_model"], problem: `must be one of: ${Object.keys(value.models).join(", ")}` });
  }
  if (!value.image_registry && Object.keys(value.image_digests).length > 0) {
    throw errorAt({ path: ["image_digests"], problem: "needs image_registry, which says where to pull from" });
  }
  for (const [name, model] of Object.entries(value.models)) {
    if (isRemoteModel(model) && model.api_key_env && model.api_key_file) {
      throw errorAt({ path: ["models", name, "api_key_file"], problem: "cannot be set together with api_key_env" });
    }
    const host = isRemoteModel(model) && model.local && presetOf({ endpoint: model.endpoint });
    if (host) {
      const problem = `cannot be true, since the endpoint belongs to ${host.name}, which would get local_only code`;
      throw errorAt({ path: ["models", name, "local"], problem });
    }
    if (lacksPrice(model) && (model.daily_cap?.cost_usd || value.limits.daily_cap?.cost_usd)) {
      const problem = "is required, since a daily_cap in dollars covers this model; give zeros if it is free";
      throw errorAt({ path: ["models", name, "price"], problem });
    }
  }
  for (const [name, agent] of Object.entries(value.agents)) {
    if (name === "antigravity" && agent.version) {
      throw errorAt({ path: ["agents", name, "version"], problem: "cannot be set, since it is read from the binary" });
    }
    if (name !== "antigravity" && agent.binary) {
      throw errorAt({ path: ["agents", name, "binary"], problem: "can be set only for antigravity" });
    }
    if (!isOverridableBuiltInAgent(name) && isBuiltInAgent(name) === (agent.command !== undefined)) {
      const problem = agent.command
        ? "cannot be set for a built-in agent; give this agent another name"
        : `is required, since the built-in agents are: ${BUILT_IN_AGENTS.join(", ")}`;
      throw errorAt({ path: ["agents", name, "command"], problem });
    }
  }
}

function checkUsers({ value, errorAt }: YamlFile<ConfigFile>): void {
  const all = Object.keys(value.models);
  for (const [name, { models = all, daily_cap }] of Object.entries(value.users ?? {})) {
    for (const [index, model] of models.entries()) {
      if (!all.includes(model)) {
        throw errorAt({ path: ["users", name, "models", index], problem: `must be one of: ${all.join(", ")}` });
      }
      if (daily_cap?.cost_usd && lacksPrice(value.models[model] as ModelConfig)) {
        const problem = `is required, since ${name}'s daily_cap in dollars covers this model; give zeros if it is free`;
        throw errorAt({ path: ["models", model, "price"], problem });
      }
    }
  }
}

/** Turns a config's text into a `Config`. `file` names it in errors and anchors its relative paths. */
export function parseConfig(text: string, file: string, env: EnvVariables): Config {
  const yaml = parseYamlWithSchema(text, configFileSchema, {
    name: file,
    code: "invalid_config",
    limits: CONFIG_FILE_LIMITS,
  });
  const { value, errorAt } = yaml;
  const isCluster = value.executor === "kubernetes";
  if (isCluster) checkClusterConfig(yaml);
  checkEntries(yaml);
  checkLocalModels(yaml);
  checkUsers(yaml);
  checkRegistries(yaml);
  checkRemotes(yaml);

  const dataDir = env.AGENTBOX_DATA
    ? pathFromVariable("AGENTBOX_DATA", env.AGENTBOX_DATA, absolutePathSchema)
    : (value.data_dir ?? xdgFolder("data", env));
  const excess = Buffer.byteLength(dataDirLayout(dataDir).modelSocket("0".repeat(12))) - MAX_SOCKET_PATH_BYTES;
  if (excess > 0) {
    throw errorAt({ path: ["data_dir"], problem: `(${dataDir}) is ${excess} bytes too long to hold Unix sockets` });
  }
  const rootsVariable = env.AGENTBOX_REPOS_ROOT?.split(":").filter(Boolean) ?? [];
  if (isCluster && rootsVariable.length > 0) {
    const sentence = `AGENTBOX_REPOS_ROOT cannot be set with executor: kubernetes, since ${NO_HOST_REPOS_REASON}.`;
    throw new AgentboxError("invalid_config", sentence);
  }
  const roots = rootsVariable.length
    ? rootsVariable.map((root) => pathFromVariable("AGENTBOX_REPOS_ROOT", root, reposRootSchema))
    : value.repos_root?.map(({ path }) => path);
  if (!roots && !value.users && !isCluster)
    throw errorAt({ path: ["repos_root"], problem: "is required: list the folders that hold repositories" });

  const everyRoot = [value, ...Object.values(value.users ?? {})].flatMap(({ repos_root = [] }) => repos_root);
  resolveFiles([value.models, value.setup.registries, value.remotes].flatMap(Object.values), dirname(file));
  const { tls } = value.http;
  if (tls) value.http.tls = { cert: resolvePath(tls.cert, dirname(file)), key: resolvePath(tls.key, dirname(file)) };
  for (const model of Object.values(value.models)) {
    if (isRemoteModel(model) && model.price)
      model.price = withKnownLongContextPrice(model.price, model.base_model ?? model.model_name);
  }
  return {
    ...value,
    file,
    data_dir: dataDir,
    repos_root: [...new Set(roots)],
    local_only: everyRoot.filter((root) => root.local_only).map(({ path }) => path),
    local_only_urls: Object.values(value.remotes).flatMap(({ url, local_only }) => (local_only ? [url] : [])),
    owner: value.owner ?? { uid: process.getuid?.() ?? 0, gid: process.getgid?.() ?? 0 },
    default_model: value.default_model ?? (Object.keys(value.models)[0] as string),
  };
}

function readConfigText(file: string): string {
  return readTextFile(file, "invalid_config", CONFIG_FILE_LIMITS.maxBytes);
}

/** The keys that a config sets, unchecked and with no defaults. */
export function readConfigAsWritten(file: string, text = readConfigText(file)): JsonObject {
  return objectOrEmpty(
    readYaml(text, configFileSchema, { name: file, code: "invalid_config", limits: CONFIG_FILE_LIMITS }).value,
  );
}

/** Finds, reads and checks the config. `flag` is the value of `--config`. */
export function loadConfig(flag?: string, env: EnvVariables = process.env): Config {
  const file = locateConfig(flag, env);
  if (!existsSync(file)) {
    throw new AgentboxError("invalid_config", `There is no config at ${file}; run \`agentbox init\` to write one.`);
  }
  return parseConfig(readConfigText(file), file, env);
}
