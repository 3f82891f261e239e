import { z } from "zod";

const HOST = String.raw`[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63}){0,15}|\[[0-9a-f:]{2,39}\]`;
const RULE = new RegExp(String.raw`^(\*\.)?(${HOST})(?::(\d{1,5}))?$`);
const WEB_PORTS = [80, 443];

export interface HostRule {
  /** As a URL spells it: lower case, and an IPv6 address in brackets. */
  host: string;
  /** The rule matches the subdomains of `host`, and not `host` itself. */
  below: boolean;
  ports: number[];
}

/** Reads `host`, `host:port` or `*.suffix`. */
export function parseHostRule(text: string): HostRule | undefined {
  const [, star, name, port] = RULE.exec(text.toLowerCase()) ?? [];
  if (!name || name.length > 253 || !URL.canParse(`http://${star ? "a." : ""}${name}`)) return undefined;
  if (port && (Number(port) < 1 || Number(port) > 65_535)) return undefined;
  const host = star ? name : new URL(`http://${name}`).hostname;
  return { host, below: Boolean(star), ports: port ? [Number(port)] : WEB_PORTS };
}

/** A host that set-up asked for, in the form that would allow it. It holds nothing but a name and a port. */
export const refusedHostNameSchema = z.string().refine((text) => parseHostRule(text)?.below === false);
export const MAX_REFUSED_HOSTS = 16;
