import { z } from "zod";
import { AgentboxError } from "../contract/errors.js";
import { formatGitUrl, type GitUrl, parseGitUrl } from "../contract/git-url.js";
import { configEntryNameSchema, userNameSchema } from "../contract/identifiers.js";
import { authenticatedUrlSchema, envVariableNameSchema, loginUserNameSchema } from "./setup-and-registries.js";
import { filePathSchema } from "./value-schemas.js";

export const FORGES = ["github", "gitea", "forgejo"] as const;
export type Forge = (typeof FORGES)[number];

const prefixSchema = z.string().transform((text, context) => {
  const url = parseGitUrl(text);
  if (!("problem" in url)) return `${formatGitUrl(url)}/`;
  context.addIssue({ code: "custom", message: url.problem });
  return z.NEVER;
});

const remoteSchema = z
  .strictObject({
    /** Covers the repository at this URL and all below it. Once parsed, it ends with a slash. */
    url: prefixSchema,
    /** Whose API it has. Without one, there are no pull requests and no issues. */
    forge: z.enum(FORGES).optional(),
    /** Where that API is, if not in the forge's usual place. Once parsed, it ends with a slash. */
    api_url: authenticatedUrlSchema.optional(),
    /** With neither of these two, only public repositories can be read. */
    token_env: envVariableNameSchema.optional(),
    token_file: filePathSchema.optional(),
    /** The name that git sends with the token. */
    username: loginUserNameSchema.optional(),
    /** When absent, every user may use it. */
    users: z.array(userNameSchema).min(1).optional(),
    /** Whether `agent/…` branches may be pushed. A push can start the forge's CI on an agent's code. */
    push: z.boolean().default(false),
    local_only: z.boolean().default(false),
  })
  .superRefine((remote, context) => {
    const refuse = (key: string, message: string): void => context.addIssue({ code: "custom", path: [key], message });
    if (remote.token_env && remote.token_file) refuse("token_file", "cannot be set together with token_env");
    if (remote.api_url && !remote.forge) refuse("forge", "is required with api_url");
    if (remote.username && !remote.token_env && !remote.token_file) {
      refuse("token_env", "is required with username, unless token_file is set");
    }
  });

export type RemoteConfig = z.output<typeof remoteSchema>;

/** The places that a `repo_url` may name. */
export const remotesSchema = z.record(configEntryNameSchema, remoteSchema);

type WithRemotes = { remotes: Record<string, RemoteConfig> };

/** A repository under one of the config's remotes. */
export interface RemoteRepository {
  /** The remote's name in the config. */
  name: string;
  remote: RemoteConfig;
  /** The same for every spelling of the repository's URL, with no `.git` and no slash at its end. */
  url: string;
  /** The decoded parts of its path. On a forge, the last two are the owner and the repository. */
  segments: string[];
}

export function remotesForUser({ remotes }: WithRemotes, user: string): [string, RemoteConfig][] {
  return Object.entries(remotes).filter(([, { users }]) => !users || users.includes(user));
}

/** Compares whole path segments. */
function isUnderPrefix(prefix: string, url: string, { ignoreCase }: { ignoreCase: boolean }): boolean {
  return ignoreCase ? `${url}/`.toLowerCase().startsWith(prefix.toLowerCase()) : `${url}/`.startsWith(prefix);
}

/** The forges ignore the case of owners and repositories, which other servers may tell apart. */
function underRemote([name, remote]: [string, RemoteConfig], url: GitUrl): RemoteRepository[] {
  if (!isUnderPrefix(remote.url, formatGitUrl(url), { ignoreCase: remote.forge !== undefined })) return [];
  const folded = url.segments.length - (remote.forge ? 2 : 0);
  const segments = url.segments.map((segment, index) => (index < folded ? segment : segment.toLowerCase()));
  return [{ name, remote, url: formatGitUrl({ ...url, segments }), segments }];
}

/** The repository that a URL names, under the user's remote with the longest prefix. Any other URL is refused. */
export function findRemoteRepository(config: WithRemotes, user: string, given: string): RemoteRepository {
  const url = parseGitUrl(given);
  if ("problem" in url) {
    const sentence = `repo_url ${url.problem}; give an address such as https://github.com/OWNER/REPOSITORY.`;
    throw new AgentboxError("repository_refused", sentence);
  }
  const shown = formatGitUrl(url);
  if (url.segments.length === 0) {
    throw new AgentboxError("repository_refused", `${shown} names a server; add the repository's path.`);
  }
  const allowed = remotesForUser(config, user);
  const [found] = allowed
    .flatMap((named) => underRemote(named, url))
    .sort((a, b) => b.remote.url.length - a.remote.url.length);
  if (found) return found;
  const choices = allowed.length > 0 ? `, which are: ${allowed.map(([, remote]) => remote.url).join(", ")}` : "";
  const sentence = `${shown} is under none of the remotes that ${user} may use${choices}; an admin can add one under remotes in the config.`;
  throw new AgentboxError("repository_refused", sentence);
}

export function assertMayPush({ name, remote }: RemoteRepository): void {
  if (remote.push) return;
  const sentence = `Pushing is off for the remote ${name}; an admin can set remotes.${name}.push to true.`;
  throw new AgentboxError("forbidden", sentence);
}

/** The prefix, if any, that marks a URL `local_only`. Any user's remote counts, and case never does. */
export function findLocalOnlyPrefix(
  { local_only_urls }: { local_only_urls: string[] },
  url: string,
): string | undefined {
  return local_only_urls.find((prefix) => isUnderPrefix(prefix, url, { ignoreCase: true }));
}
