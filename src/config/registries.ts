import { z } from "zod";
import { configEntryNameSchema, userNameSchema } from "../contract/names.js";
import { envNameProblem, VARIABLE_NAME } from "../contract/public/task-env.js";
import { filePathSchema } from "./value-schemas.js";

/** A sandbox gets this in place of a registry's login. The gateway replaces it with the real one. */
export const LOGIN_PLACEHOLDER = "added-by-agentbox";

const variableName = z.string().regex(VARIABLE_NAME, "must be the name of a variable, not its value");

/** Whether a sandbox may have this variable set to the placeholder. A name that looks like a secret's is allowed. */
export function canHoldPlaceholder(name: string): boolean {
  return envNameProblem(name, { isDummyValue: true }) === undefined;
}

function isRegistryUrl(text: string): boolean {
  if (!/^https?:\/\/[^\s@?#\\]+$/i.test(text) || !URL.canParse(text)) return false;
  const { hostname, pathname } = new URL(text);
  return /^[\w.:[\]-]*[^.]$/.test(hostname) && !/\/\/|[%;]/.test(pathname);
}

const registryUrl = z
  .string()
  .refine(isRegistryUrl, "must be an http or https URL with no login, query or escape in it")
  .transform((text) => new URL(text).href.replace(/\/?$/, "/"));

const scope = z.string().regex(/^@[a-z0-9][a-z0-9._-]*$/, "must be a scope such as @team");

const SECRET_KEYS = ["token_env", "token_file", "password_env", "password_file"] as const;

const registrySchema = z
  .strictObject({
    /** The login is added to requests under this URL, and under `download_urls`. */
    url: registryUrl,
    /** For a registry that keeps its files outside `url`. */
    download_urls: z.array(registryUrl).default([]),
    token_env: variableName.optional(),
    token_file: filePathSchema.optional(),
    username: z
      .string()
      .regex(/^[^:\p{Cc}]+$/u, "must hold no colon")
      .optional(),
    password_env: variableName.optional(),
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
    placeholder_env: z.array(variableName.refine(canHoldPlaceholder, "cannot be set in a sandbox")).default([]),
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

/** Where a registry's token or password is kept. */
export function registrySecretSource(registry: RegistryConfig): {
  variable: string | undefined;
  file: string | undefined;
} {
  return { variable: registry.token_env ?? registry.password_env, file: registry.token_file ?? registry.password_file };
}

/** The variables and files that hold these registries' logins, each with its registry's name. */
export function loginSources(
  registries: Record<string, RegistryConfig>,
  kind: "variable" | "file",
): [string, string][] {
  return Object.entries(registries).flatMap(([name, registry]): [string, string][] => {
    const source = registrySecretSource(registry)[kind];
    return source ? [[name, source]] : [];
  });
}
