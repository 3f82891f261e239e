import { z } from "zod";
import { taskEnvSchema } from "../task-env.js";
import { absolutePath, bytes, durationMs } from "./values.js";

const HOST = String.raw`[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63}){0,15}|\[[0-9a-f:]{2,39}\]`;
const RULE = new RegExp(String.raw`^(\*\.)?(${HOST})(?::(\d{1,5}))?$`);
const WEB_PORTS = [80, 443];

export interface HostRule {
  /** As a URL spells it: lower case, and an IPv6 address in brackets. */
  host: string;
  /** The rule stands for the names below `host`, and not for `host` itself. */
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
export const refusedHostSchema = z.string().refine((text) => parseHostRule(text)?.below === false);
export const MAX_REFUSED_HOSTS = 16;

const hostRule = z.string().refine(parseHostRule, "must be a host, host:port or *.suffix, with no scheme and no path");

const setupEnv = taskEnvSchema.superRefine((env, context) => {
  for (const [name, value] of Object.entries(env)) {
    const refuse = (message: string): void => context.addIssue({ code: "custom", path: [name], message });
    if (/(^|_)(https?|all|no)_proxy$|_config_(no)?proxy$|^pip_proxy$/i.test(name)) {
      refuse("is set by agentbox; give a proxy to `agentbox up` as HTTPS_PROXY instead");
    } else if (/:\/\/[^/\s]*@/.test(value)) refuse("holds a login, which a repository's install scripts could read");
  }
});

/** What installing a project's dependencies may reach. */
export const setupSchema = z.strictObject({
  allow_hosts: z.array(hostRule).default([]),
  /** Certificates to trust besides the image's own. */
  ca_bundle: absolutePath.optional(),
  /** Registry addresses and the like. */
  env: setupEnv.default({}),
  timeout: durationMs.prefault("15m"),
  /** Of all installed dependencies together. */
  cache_size: bytes.prefault("20GiB"),
});
