import { statSync } from "node:fs";
import { parseHostRule } from "../../contract/internal/host-rules.js";
import type { DetectedLogin, RegistrySettings } from "./package-managers/detector-helpers.js";

/** Some registries take their token as a part of the path, and conda's follows `/t/`. */
const TOKEN_LIKE = /\/(?=[^/]*\d)[\w=.~%+-]{16,}(\/|$)|^\/t\//;

/** The entry of `setup.allow_hosts` for an HTTP address. Anything else has none. */
function allowHostsEntry(address: string): string[] {
  const host = /^https?:\/\//i.test(address) && URL.canParse(address) ? new URL(address).host : "";
  return parseHostRule(host)?.below === false ? [host] : [];
}

function hasLogin(address: string): boolean {
  const { pathname, search, hash } = new URL(address);
  return address.includes("@") || Boolean(search || hash) || TOKEN_LIKE.test(pathname);
}

/** Only such a URL may be written to the config. */
export const isUrlWithoutLogin = (address: string): boolean =>
  allowHostsEntry(address).length > 0 && !hasLogin(address);

/** The address without its user and password, unless its path may hold a login too. */
function stripLogin(address: string): string | undefined {
  if (allowHostsEntry(address).length === 0) return undefined;
  const { origin, pathname } = new URL(address);
  return isUrlWithoutLogin(origin + pathname) ? origin + pathname : undefined;
}

export interface SetupProposal {
  hosts: string[];
  /** Hosts whose URL held a login. The config lists them as comments, without the URL. */
  withLogin: string[];
  env: Record<string, string>;
  caBundle: string | undefined;
  /** Entries for `setup.registries`, which the operator must complete. No address holds a login. */
  registries: DetectedLogin[];
  /** The kinds of package for which no tool answered. */
  absent: string[];
}

function isFile(path: string): boolean {
  try {
    return path.startsWith("/") && statSync(path).isFile();
  } catch {
    return false;
  }
}

/** A variable's value, without the addresses that hold a login. Go's list also takes two plain words. */
function joinSafeUrls(name: string, list: string[]): string {
  if (name !== "GOPROXY") return list.filter(isUrlWithoutLogin).join(" ");
  return list.filter((entry) => isUrlWithoutLogin(entry) || entry === "direct" || entry === "off").join(",");
}

function proposeRegistries(logins: DetectedLogin[]): DetectedLogin[] {
  const byUrl = new Map<string, DetectedLogin>();
  for (const login of logins) {
    const url = stripLogin(login.url)?.replace(/\/*$/, "/");
    if (url && !byUrl.has(url)) byUrl.set(url, { ...login, url });
  }
  return [...byUrl.values()];
}

/** The `setup` section for this host, as data. */
export function proposeSetupSection(sources: RegistrySettings): SetupProposal {
  const { addresses, otherAddresses, caBundles, settings = {}, logins = [], absent = [] } = sources;
  const all = [...Object.values(addresses).flat(), ...otherAddresses];
  const hosts = [...new Set(all.filter(isUrlWithoutLogin).flatMap(allowHostsEntry))];
  const env = [
    ...Object.entries(addresses).map(([name, list]) => [name, joinSafeUrls(name, list)]),
    ...Object.entries(settings).filter(([, value]) =>
      value.split(/\s+/).every((word) => !word.includes("://") || isUrlWithoutLogin(word)),
    ),
  ];
  return {
    hosts,
    withLogin: [...new Set(all.flatMap(allowHostsEntry))].filter((host) => !hosts.includes(host)),
    env: Object.fromEntries(env.filter(([, value]) => value)),
    caBundle: caBundles.find(isFile),
    registries: proposeRegistries(logins),
    absent,
  };
}

const quote = JSON.stringify;

function registryLines({ url, kind, variable, npm, python }: DetectedLogin, index: number): string[] {
  const secret = variable ?? `REGISTRY_${index + 1}_${kind.toUpperCase()}`;
  return [
    `  registry-${index + 1}:`,
    `    url: ${quote(url)}`,
    ...(kind === "password" ? ["    username: USERNAME"] : []),
    `    ${kind}_env: ${secret} # in the gateway's environment; or ${kind}_file: /path/to/${kind}`,
    ...(npm ? [`    npm: ${quote(npm)}`] : []),
    ...(python ? [`    python: ${python}`] : []),
  ];
}

export function renderSetupSection({ hosts, withLogin, env, caBundle, registries, absent }: SetupProposal): string {
  const variables = Object.entries(env).map(([name, value]) => `    ${name}: ${quote(value)}`);
  const privateRegistries = [
    "This host's tools log in to these registries. Uncomment this to have the gateway add the login; install scripts never see it.",
    "registries:",
    ...registries.flatMap(registryLines),
  ];
  return [
    "# A project's dependencies are installed before the agent starts. That step runs the project's install scripts, and",
    "# can reach only the hosts below, taken from this machine's package managers. Agents and checks have no network.",
    ...(absent.length > 0
      ? [
          `# No tool on this host could name the hosts for: ${absent.join(", ")}.`,
          "# In a repository, `agentbox onboard` names any host that is missing.",
        ]
      : []),
    "setup:",
    `  allow_hosts:${hosts.length > 0 ? "" : " []"}`,
    ...hosts.map((host) => `    - ${quote(host)}`),
    ...withLogin.map(
      (host) => `    # - ${quote(host)} # its address seems to hold a login, which set-up is never given`,
    ),
    ...(variables.length > 0 ? ["  env:", ...variables] : []),
    ...(caBundle ? [`  ca_bundle: ${quote(caBundle)}`] : []),
    ...(registries.length > 0 ? privateRegistries.map((line) => `  # ${line}`) : []),
    "",
  ].join("\n");
}
