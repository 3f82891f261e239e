import { BlockList, isIPv4 } from "node:net";
import { LOOPBACK, proxyIn } from "../upstreams/network.js";
import { bareHost, type Destination } from "./destination.js";

/** The proxy that this host itself must go through. */
export interface HostProxy {
  address: { protocol: string; hostname: string; port: number };
  headers: Record<string, string>;
}

function inSubnet(host: string, entry: string): boolean {
  const [network = "", bits = ""] = entry.split("/");
  if (!isIPv4(host) || !isIPv4(network) || !/^([12]?\d|3[0-2])$/.test(bits)) return false;
  const subnet = new BlockList();
  subnet.addSubnet(network, Number(bits));
  return subnet.check(host);
}

/** Whether NO_PROXY's value covers it: `*`, a domain with all below it, an optional port, or an IPv4 range. */
export function isExempt(noProxy: string, { host, port }: Destination): boolean {
  return noProxy
    .toLowerCase()
    .split(/[\s,]+/)
    .some((entry) => {
      const domain = entry.replace(/^\*?\./, "");
      const names = [host, bareHost(host), `${host}:${port}`];
      return entry === "*" || inSubnet(host, entry) || names.some((name) => `.${name}`.endsWith(`.${domain}`));
    });
}

export function hostProxyFor(destination: Destination, kind: "tunnel" | "plain"): HostProxy | undefined {
  if (LOOPBACK.test(destination.host)) return undefined;
  if (isExempt(process.env.no_proxy || process.env.NO_PROXY || "", destination)) return undefined;
  const value = (kind === "tunnel" && proxyIn("HTTPS_PROXY")) || proxyIn("HTTP_PROXY");
  if (!value) return undefined;
  const { protocol, hostname, port, username, password } = new URL(value);
  if (!protocol.startsWith("http")) throw new Error("set-up cannot go through this host's SOCKS proxy");
  const login = Buffer.from(decodeURIComponent(`${username}:${password}`)).toString("base64");
  return {
    address: { protocol, hostname: bareHost(hostname), port: Number(port) || (protocol === "https:" ? 443 : 80) },
    headers: username ? { "proxy-authorization": `Basic ${login}` } : {},
  };
}
