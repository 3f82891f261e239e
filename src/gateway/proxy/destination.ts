import { type HostRule, parseHostRule } from "../../contract/internal/host-rules.js";

export interface Destination {
  /** Normalised, so that the name which is judged is the name which is dialled. */
  host: string;
  port: number;
}

/** Reads `host:port`, which is how CONNECT names its target. */
export function parseAuthority(authority: string): Destination | undefined {
  const rule = parseHostRule(authority.replace(/\.(?=:\d+$)/, ""));
  const [port, another] = rule?.ports ?? [];
  return rule && !rule.below && port && !another ? { host: rule.host, port } : undefined;
}

export function destinationOf(url: URL): Destination | undefined {
  return parseAuthority(`${url.hostname}:${url.port || (url.protocol === "https:" ? 443 : 80)}`);
}

export function isAllowed(rules: HostRule[], { host, port }: Destination): boolean {
  return rules.some(
    (rule) => rule.ports.includes(port) && (rule.below ? host.endsWith(`.${rule.host}`) : host === rule.host),
  );
}

/** The entry of `setup.allow_hosts` that would let it through. */
export function ruleFor({ host, port }: Destination): string {
  return port === 80 || port === 443 ? host : `${host}:${port}`;
}

/** Sockets take an IPv6 address without its brackets. */
export function bareHost(host: string): string {
  return host.replace(/^\[|\]$/g, "");
}
