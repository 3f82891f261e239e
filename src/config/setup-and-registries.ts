import { z } from "zod";
import { configEntryNameSchema, userNameSchema } from "../contract/identifiers.js";
import { parseHostRule } from "../contract/internal/host-rules.js";
import { ENV_NAME_PATTERN, envNameProblem, taskEnvSchema } from "../contract/public/task-env.js";
import { absolutePathSchema, byteSizeSchema, durationMsSchema, filePathSchema } from "./value-schemas.js";

/** A sandbox gets this in place of a registry's login. The gateway replaces it with the real one. */
const LOGIN_PLACEHOLDER = "added-by-agentbox";

export const envVariableNameSchema = z
  .string()
  .regex(ENV_NAME_PATTERN, "must be the name of a variable, not its value");

/** Whether a sandbox may have this variable set to the placeholder. A name that looks like a secret's is allowed. */
function canHoldPlaceholder(name: string): boolean {
  return envNameProblem(name, { isDummyValue: true }) === undefined;
}

function isRegistryUrl(text: string): boolean {
  if (!/^https?:\/\/[^\s@?#\\]+$/i.test(text) || !URL.canParse(text)) return false;
  const { hostname, pathname } = new URL(text);
  return /^[\w.:[\]-]*[^.]$/.test(hostname) && !/\/\/|[%;]/.test(pathname);
}

/** A URL under which the gateway adds a login. */
export const authenticatedUrlSchema = z
  .string()
  .refine(isRegistryUrl, "must be an http or https URL with no login, query or escape in it")
  .transform((text) => new URL(text).href.replace(/\/?$/, "/"));

export const loginUserNameSchema = z.string().regex(/^[^:\p{Cc}]+$/u, "must hold no colon");

const scope = z.string().regex(/^@[a-z0-9][a-z0-9._-]*$/, "must be a scope such as @team");

const SECRET_KEYS = ["token_env", "token_file", "password_env", "password_file"] as const;

const registrySchema = z
  .strictObject({
    /** The login is added to requests under this URL, and under `download_urls`. */
    url: authenticatedUrlSchema,
    /** For a registry that keeps its files outside `url`. */
    download_urls: z.array(authenticatedUrlSchema).default([]),
    token_env: envVariableNameSchema.optional(),
    token_file: filePathSchema.optional(),
    username: loginUserNameSchema.optional(),
    password_env: envVariableNameSchema.optional(),
    password_file: filePathSchema.optional(),
    /** When absent, every user may use it. */
    users: z.array(userNameSchema).min(1).optional(),
    /** Makes it npm's main registry, or that of these scopes. A project's own files can also name it. */
    npm: z
      .union([z.literal("default"), z.array(scope).min(1)], 'must be default, or scopes such as ["@team"]')
      .optional(),
    /** Makes it Python's main index, or a further one. */
    python: z.enum(["default", "extra"]).optional(),
    /** Further variables from which projects' files read this login. */
    placeholder_env: z
      .array(envVariableNameSchema.refine(canHoldPlaceholder, "cannot be set in a sandbox"))
      .default([]),
  })
  .superRefine((registry, context) => {
    const refuse = (key: string, message: string): void => context.addIssue({ code: "custom", path: [key], message });
    const [given, another] = SECRET_KEYS.filter((key) => registry[key] !== undefined);
    if (!given) refuse("token_env", "is required, unless token_file, password_env or password_file is set");
    else if (another) refuse(another, `cannot be set together with ${given}`);
    else if (given.startsWith("password") !== (registry.username !== undefined)) {
      refuse("username", registry.username ? "goes with a password, not with a token" : `is required with ${given}`);
    }
  });

export type RegistryConfig = z.output<typeof registrySchema>;

/** Registries that need a login, which the gateway adds. */
export const registriesSchema = z.record(configEntryNameSchema, registrySchema);

type SecretKind = "variable" | "file";

type WithLogin = { [Key in (typeof SECRET_KEYS)[number]]?: string | undefined };
type SecretSource = Record<SecretKind, string | undefined>;

/** Where a registry's or a remote's token or password is kept. */
export function registrySecretSource(registry: WithLogin): SecretSource {
  return { variable: registry.token_env ?? registry.password_env, file: registry.token_file ?? registry.password_file };
}

/** The variables and files that hold the logins of these registries or remotes, each with its entry's name. */
export function registryLoginSources(registries: Record<string, WithLogin>, kind: SecretKind): [string, string][] {
  return Object.entries(registries).flatMap(([name, registry]): [string, string][] => {
    const source = registrySecretSource(registry)[kind];
    return source ? [[name, source]] : [];
  });
}

const hostRule = z.string().refine(parseHostRule, "must be a host, host:port or *.suffix, with no scheme and no path");

const setupEnv = taskEnvSchema.superRefine((env, context) => {
  for (const [name, value] of Object.entries(env)) {
    const refuse = (message: string): void => context.addIssue({ code: "custom", path: [name], message });
    if (/(^|_)(https?|all|no)_proxy$|_config_(no)?proxy$|^pip_proxy$/i.test(name)) {
      refuse("is set by agentbox; give a proxy to `agentbox up` as HTTPS_PROXY instead");
    } else if (/:\/\/[^/\s]*@/.test(value)) refuse("holds a login, which a repository's install scripts could read");
  }
});

/** What installing a project's dependencies may reach. */
export const setupSchema = z.strictObject({
  allow_hosts: z.array(hostRule).default([]),
  /** Certificates to trust besides the image's own. */
  ca_bundle: absolutePathSchema.optional(),
  /** Registry addresses and the like. */
  env: setupEnv.default({}),
  registries: registriesSchema.default({}),
  timeout: durationMsSchema.prefault("15m"),
  /** Of all installed dependencies together. */
  cache_size: byteSizeSchema.prefault("20GiB"),
});

type WithSetup = { setup: z.output<typeof setupSchema> };

/** The private registries that a user may use, with their names. With no user, those that are open to all. */
export function registriesForUser({ setup }: WithSetup, user: string | undefined): [string, RegistryConfig][] {
  return Object.entries(setup.registries).filter(([, { users }]) => !users || users.some((name) => name === user));
}

/** The names that npm's docs and hosted CI use for a token. */
const USUAL_TOKEN_NAMES = ["NPM_TOKEN", "NODE_AUTH_TOKEN"];

/**
 * Stand-ins for the logins that a project's files read from variables. Yarn refuses to run without them, even for a
 * script, so agents and checks need them as well as set-up.
 */
export function loginPlaceholdersFor(config: WithSetup, user: string | undefined): Record<string, string> {
  const names = registriesForUser(config, user).flatMap(([, registry]) => [
    ...(registry.python && !registry.npm ? [] : USUAL_TOKEN_NAMES),
    ...[registrySecretSource(registry).variable ?? ""].filter(canHoldPlaceholder),
    ...registry.placeholder_env,
  ]);
  return Object.fromEntries(names.map((name) => [name, LOGIN_PLACEHOLDER]));
}

/** `setup.env`, plus the variables that point package managers at the user's private registries. It holds no login. */
export function setupEnvFor(config: WithSetup, user: string | undefined): Record<string, string> {
  const env = { ...config.setup.env, ...loginPlaceholdersFor(config, user) };
  for (const [, { url, npm, python }] of registriesForUser(config, user)) {
    const index = url.replace(/\/$/, "");
    if (npm === "default") {
      Object.assign(env, { npm_config_registry: url, YARN_REGISTRY: url, YARN_NPM_REGISTRY_SERVER: index });
    } else for (const scope of npm ?? []) env[`npm_config_${scope}:registry`] = url;
    if (python === "default") Object.assign(env, { PIP_INDEX_URL: index, UV_DEFAULT_INDEX: index });
    for (const name of python === "extra" ? ["PIP_EXTRA_INDEX_URL", "UV_INDEX"] : []) {
      env[name] = [...new Set([...(env[name]?.split(" ") ?? []), index])].join(" ");
    }
  }
  return env;
}
