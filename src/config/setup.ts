import { z } from "zod";
import { parseHostRule } from "../contract/internal/host-rules.js";
import { taskEnvSchema } from "../contract/public/task-env.js";
import {
  canHoldPlaceholder,
  LOGIN_PLACEHOLDER,
  type RegistryConfig,
  registriesSchema,
  registrySecretSource,
} from "./registries.js";
import { absolutePathSchema, byteSizeSchema, durationMsSchema } from "./value-schemas.js";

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
