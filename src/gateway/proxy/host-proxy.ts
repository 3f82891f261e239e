import { BlockList, isIPv4 } from "node:net";
import { LOOPBACK_HOST, readProxyVariable } from "../upstreams/connection-pools.js";
import { type ProxyDestination, stripIpv6Brackets } from "./destination.js";

/** The proxy that this host itself must go through. */
export interface HostProxy {
  address: { protocol: string; hostname: string; port: number };
  headers: Record<string, string>;
}

function inSubnet(host: string, entry: string): boolean {
  const [pools = "", bits = ""] = entry.split("/");
  if (!isIPv4(host) || !isIPv4(pools) || !/^([12]?\d|3[0-2])$/.test(bits)) return false;
  const subnet = new BlockList();
  subnet.addSubnet(pools, Number(bits));
  return subnet.check(host);
}

/** Whether NO_PROXY's value covers it: `*`, a domain with all below it, an optional port, or an IPv4 range. */
export function matchesNoProxy(noProxy: string, { host, port }: ProxyDestination): boolean {
  return noProxy
    .toLowerCase()
    .split(/[\s,]+/)
    .some((entry) => {
      const domain = entry.replace(/^\*?\./, "");
      const names = [host, stripIpv6Brackets(host), `${host}:${port}`];
      return entry === "*" || inSubnet(host, entry) || names.some((name) => `.${name}`.endsWith(`.${domain}`));
    });
}

export function hostProxyFor(destination: ProxyDestination, kind: "tunnel" | "plain"): HostProxy | undefined {
  if (LOOPBACK_HOST.test(destination.host)) return undefined;
  if (matchesNoProxy(process.env.no_proxy || process.env.NO_PROXY || "", destination)) return undefined;
  const value = (kind === "tunnel" && readProxyVariable("HTTPS_PROXY")) || readProxyVariable("HTTP_PROXY");
  if (!value) return undefined;
  const { protocol, hostname, port, username, password } = new URL(value);
  if (!protocol.startsWith("http")) throw new Error("set-up cannot go through this host's SOCKS proxy");
  const login = Buffer.from(decodeURIComponent(`${username}:${password}`)).toString("base64");
  return {
    address: {
      protocol,
      hostname: stripIpv6Brackets(hostname),
      port: Number(port) || (protocol === "https:" ? 443 : 80),
    },
    headers: username ? { "proxy-authorization": `Basic ${login}` } : {},
  };
}
