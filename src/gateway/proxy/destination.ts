import { type HostRule, parseHostRule } from "../../contract/internal/host-rules.js";

export interface HostPort {
  /** Normalised, so that the name that is checked is the name that is connected to. */
  host: string;
  port: number;
}

/** Reads `host:port`, which is how CONNECT names its target. */
export function parseConnectTarget(authority: string): HostPort | undefined {
  const rule = parseHostRule(authority.replace(/\.(?=:\d+$)/, ""));
  const [port, another] = rule?.ports ?? [];
  return rule && !rule.below && port && !another ? { host: rule.host, port } : undefined;
}

export function urlDestination(url: URL): HostPort | undefined {
  return parseConnectTarget(`${url.hostname}:${url.port || (url.protocol === "https:" ? 443 : 80)}`);
}

export function isHostAllowed(rules: HostRule[], { host, port }: HostPort): boolean {
  return rules.some(
    (rule) => rule.ports.includes(port) && (rule.below ? host.endsWith(`.${rule.host}`) : host === rule.host),
  );
}

/** The entry of `setup.allow_hosts` that would let it through. */
export function toAllowHostsEntry({ host, port }: HostPort): string {
  return port === 80 || port === 443 ? host : `${host}:${port}`;
}

/** Sockets take an IPv6 address without its brackets. */
export function stripIpv6Brackets(host: string): string {
  return host.replace(/^\[|\]$/g, "");
}
