import { statSync } from "node:fs";
import { parseHostRule } from "../../contract/config/setup.js";
import type { Sources } from "./package-managers.js";

/** Some registries take their token as a part of the path. */
const TOKEN_LIKE = /\/(?=[^/]*\d)[\w=.~%+-]{16,}(\/|$)/;

export interface SetupProposal {
  hosts: string[];
  /** Hosts whose address held a login. They are left for the operator to decide on, with no address. */
  withLogin: string[];
  env: Record<string, string>;
  caBundle: string | undefined;
}

function hostOf(address: string): string[] {
  const host = /^https?:\/\//i.test(address) && URL.canParse(address) ? new URL(address).host : "";
  return parseHostRule(host)?.below === false ? [host] : [];
}

function hasLogin(address: string): boolean {
  const { pathname, search, hash } = new URL(address);
  return address.includes("@") || Boolean(search || hash) || TOKEN_LIKE.test(pathname);
}

function isFile(path: string): boolean {
  try {
    return path.startsWith("/") && statSync(path).isFile();
  } catch {
    return false;
  }
}

export function proposeSetup({ addresses, scoped, caBundles }: Sources): SetupProposal {
  const usable = (list: string[]): string[] => list.filter((address) => hostOf(address).length > 0);
  const open = (list: string[]): string[] => usable(list).filter((address) => !hasLogin(address));
  const all = [...Object.values(addresses).flat(), ...scoped];
  const hosts = [...new Set(open(all).flatMap(hostOf))];
  const env = Object.entries(addresses).map(([name, list]) => [name, open(list).join(" ")]);
  return {
    hosts,
    withLogin: [...new Set(usable(all).flatMap(hostOf))].filter((host) => !hosts.includes(host)),
    env: Object.fromEntries(env.filter(([, value]) => value)),
    caBundle: caBundles.find(isFile),
  };
}

export function setupText({ hosts, withLogin, env, caBundle }: SetupProposal): string {
  const quote = JSON.stringify;
  const variables = Object.entries(env).map(([name, value]) => `    ${name}: ${quote(value)}`);
  return [
    "# A project's dependencies are installed before the agent starts. That step runs the project's install scripts, and",
    "# reaches only these hosts, which this host's package managers are set to use. Agents and checks reach none.",
    "setup:",
    `  allow_hosts:${hosts.length > 0 ? "" : " []"}`,
    ...hosts.map((host) => `    - ${quote(host)}`),
    ...withLogin.map(
      (host) => `    # - ${quote(host)} # its address seems to hold a login, which set-up is never given`,
    ),
    ...(variables.length > 0 ? ["  env:", ...variables] : []),
    ...(caBundle ? [`  ca_bundle: ${quote(caBundle)}`] : []),
    "",
  ].join("\n");
}
