import { join } from "node:path";
import { readFileOrEmpty } from "../../../util/files.js";
import { type JsonObject, objectOrEmpty, parseJson, stringOrEmpty } from "../../../util/json.js";
import {
  type DetectedLogin,
  type DetectedSettings,
  type DetectionContext,
  firstNonEmptyStringAsList,
  nonDefaultAddresses,
  nonEmptyStrings,
  readTomlOrEmpty,
  readYamlOrEmpty,
  trimEndSlash,
} from "./detector-helpers.js";

/** One tool's registries. */
interface Registries {
  main: string[];
  /** Pairs of scope and address. */
  scopes: [string, string][];
  logins: DetectedLogin[];
  caBundles: string[];
}

const variableIn = (value: unknown): string | undefined => /^\$\{?([A-Za-z_]\w*)/.exec(stringOrEmpty(value))?.[1];
const scopeName = (name: string): string => `@${name.replace(/^@/, "")}`;

/** npm's, pnpm's and classic Yarn's settings have the same keys. */
function fromNpmSettings(settings: JsonObject): Registries {
  const scopes = Object.entries(settings).flatMap(([key, url]): [string, string][] =>
    /^@.+:registry$/.test(key) ? [[key.replace(/:registry$/, ""), stringOrEmpty(url)]] : [],
  );
  return {
    main: firstNonEmptyStringAsList(settings.registry),
    scopes,
    logins: [],
    caBundles: nonEmptyStrings(settings.cafile),
  };
}

/** npm prints no line that holds a login, so the file is read for their keys. */
function loginsInNpmrc(file: string): DetectedLogin[] {
  const lines = readFileOrEmpty(file).matchAll(/^\s*(\/\/\S+?):(_authToken|_auth|_password)\s*=\s*"?(.*)/gm);
  return [...lines].map(([, address, key, value]) => ({
    url: `https:${address}`,
    kind: key === "_authToken" ? "token" : "password",
    variable: key === "_authToken" ? variableIn(value) : undefined,
  }));
}

function readModernYarn({ env, home }: DetectionContext): Registries {
  const file = readYamlOrEmpty(join(home, ".yarnrc.yml"));
  const main = firstNonEmptyStringAsList(env.YARN_NPM_REGISTRY_SERVER, file.npmRegistryServer);
  const scopes = Object.entries(objectOrEmpty(file.npmScopes)).map(([name, entry]) => ({
    name,
    ...objectOrEmpty(entry),
  }));
  const entries: [unknown, JsonObject][] = [
    [main[0], file],
    ...scopes.map((scope: JsonObject): [unknown, JsonObject] => [scope.npmRegistryServer, scope]),
    ...Object.entries(objectOrEmpty(file.npmRegistries)).map(([url, entry]): [unknown, JsonObject] => [
      url.replace(/^\/\//, "https://"),
      objectOrEmpty(entry),
    ]),
  ];
  return {
    main,
    scopes: scopes.map((scope: JsonObject) => [
      scopeName(stringOrEmpty(scope.name)),
      stringOrEmpty(scope.npmRegistryServer),
    ]),
    logins: entries
      .filter(([, entry]) => entry.npmAuthToken || entry.npmAuthIdent)
      .map(([url, { npmAuthToken }]) => ({
        url: stringOrEmpty(url),
        kind: npmAuthToken ? "token" : "password",
        variable: variableIn(npmAuthToken),
      })),
    caBundles: nonEmptyStrings(file.httpsCaFilePath, file.caFilePath),
  };
}

/** Bun has no command that prints its settings, and its default registry is npm's. */
function readBun({ env, home, configHome }: DetectionContext): Registries {
  const file = { ...readTomlOrEmpty(join(home, ".bunfig.toml")), ...readTomlOrEmpty(join(configHome, ".bunfig.toml")) };
  const install = objectOrEmpty(file.install);
  const urlOf = (entry: unknown): string => firstNonEmptyStringAsList(entry, objectOrEmpty(entry).url).join("");
  const scopes = Object.entries(objectOrEmpty(install.scopes));
  return {
    main: firstNonEmptyStringAsList(env.BUN_CONFIG_REGISTRY, urlOf(install.registry)),
    scopes: scopes.map(([name, entry]) => [scopeName(name), urlOf(entry)]),
    logins: [install.registry, ...scopes.map(([, entry]) => entry)]
      .map(objectOrEmpty)
      .filter(({ token, password }) => token || password)
      .map(({ url, token, password }) => ({
        url: stringOrEmpty(url),
        kind: token ? "token" : "password",
        variable: variableIn(token ?? password),
      })),
    caBundles: nonEmptyStrings(install.cafile),
  };
}

/** npm as it would be with no settings at all. */
async function askNpmDefault({ env, scratch, run }: DetectionContext): Promise<string | undefined> {
  const unset = Object.fromEntries(Object.keys(env).flatMap((name) => (/^npm_config_reg/i.test(name) ? [[name]] : [])));
  const files = ["--userconfig", join(scratch, "no-user"), "--globalconfig", join(scratch, "no-global")];
  const { ok, stdout } = await run(["npm", "config", "get", "registry", "--cache", scratch, ...files], unset);
  return ok ? stdout.trim() : undefined;
}

/** Corepack comes with Node, and without a network it names the address from which it would take a Yarn. */
async function askCorepack({ scratch, run }: DetectionContext): Promise<string[]> {
  const env = { COREPACK_HOME: join(scratch, "corepack"), COREPACK_NPM_REGISTRY: undefined };
  const { stdout, stderr } = await run(["corepack", "yarn@1.22.22", "--version"], env);
  return firstNonEmptyStringAsList(/can't reach (https:\/\/[^/\s]+)/.exec(stdout + stderr)?.[1]);
}

/** Classic Yarn prints its own settings first, and then npm's. */
async function askClassicYarn({ run }: DetectionContext): Promise<JsonObject> {
  const { stdout } = await run(["yarn", "config", "list", "--json"]);
  const lines = stdout.split("\n").map(parseJson).map(objectOrEmpty);
  return objectOrEmpty(lines.find(({ type }) => type === "inspect")?.data);
}

/** Marks each login with what its URL is used for: the default registry, or certain scopes. */
function withRoles(tools: Registries[], standard: string | undefined): DetectedLogin[] {
  const bare = (url: string): string => `${trimEndSlash(url.replace(/^https?:\/\/([^/]*@)?/i, ""))}/`;
  const mains = tools.flatMap(({ main }) => main);
  const scopes = tools.flatMap((tool) => tool.scopes);
  const addresses = [...mains, ...scopes.map(([, url]) => url)];
  const inAddress = addresses
    .filter((url) => /\/\/[^/]*@/.test(url))
    .map((url): DetectedLogin => ({ url, kind: "password" }));
  return [...tools.flatMap(({ logins }) => logins), ...inAddress].flatMap((login) => {
    const under = addresses.filter((url) => bare(url).startsWith(bare(login.url)));
    return (under.length > 0 ? under : [login.url]).map((url) => {
      const names = [...new Set(scopes.filter(([, at]) => bare(at) === bare(url)).map(([name]) => name))];
      const isMain = nonDefaultAddresses(mains, standard).includes(url);
      return { ...login, url, npm: isMain ? "default" : names.length > 0 ? names : undefined };
    });
  });
}

/** npm, pnpm, Yarn and Bun. */
export async function detectNodeRegistries(context: DetectionContext): Promise<DetectedSettings> {
  const { env, home, configHome, scratch, run } = context;
  const settingsOf = async (...argv: string[]): Promise<JsonObject> =>
    objectOrEmpty(parseJson((await run(argv)).stdout));
  const [npmSettings, pnpmSettings, yarnSettings, standard, yarnDefault] = await Promise.all([
    settingsOf("npm", "config", "list", "--json", "--cache", scratch),
    settingsOf("pnpm", "config", "list", "--json"),
    askClassicYarn(context),
    askNpmDefault(context),
    askCorepack(context),
  ]);
  const npmrcs = nonEmptyStrings(
    firstNonEmptyStringAsList(npmSettings.userconfig, join(home, ".npmrc")),
    npmSettings.globalconfig,
  );
  const npm = { ...fromNpmSettings(npmSettings), logins: npmrcs.flatMap(loginsInNpmrc) };
  const pnpm = { ...fromNpmSettings(pnpmSettings), logins: loginsInNpmrc(join(configHome, "pnpm/rc")) };
  const [yarn, modernYarn, bun] = [fromNpmSettings(yarnSettings), readModernYarn(context), readBun(context)];
  const tools = [npm, pnpm, yarn, modernYarn, bun];

  const mirror = firstNonEmptyStringAsList(nonDefaultAddresses([...npm.main, ...pnpm.main, ...bun.main], standard));
  const ownOfYarn = nonDefaultAddresses(yarn.main, yarnDefault[0]);
  // Yarn's default host is not npm's, and its lockfiles name it. Where that is not known, Yarn is sent to npm's.
  const forYarn = mirror.length > 0 || yarnDefault.length === 0 ? firstNonEmptyStringAsList(mirror, npm.main) : [];
  const mains = tools.flatMap(({ main }) => main);
  return {
    addresses: {
      npm_config_registry: mirror,
      YARN_REGISTRY: firstNonEmptyStringAsList(ownOfYarn, forYarn),
      YARN_NPM_REGISTRY_SERVER: firstNonEmptyStringAsList(modernYarn.main, ownOfYarn, forYarn),
    },
    otherAddresses: nonEmptyStrings(
      mirror.length > 0
        ? nonDefaultAddresses(nonDefaultAddresses(mains, standard), yarnDefault[0])
        : [...mains, ...yarnDefault],
      // pnpm has this scope built in, whatever the host uses.
      tools.flatMap(({ scopes }) => scopes.flatMap(([name, url]) => (name === "@jsr" && mirror.length > 0 ? [] : url))),
    ),
    logins: withRoles(tools, standard),
    caBundles: nonEmptyStrings(...tools.map(({ caBundles }) => caBundles), env.NODE_EXTRA_CA_CERTS),
    absent: mains.length === 0 ? ["npm"] : [],
  };
}
