import { Agent as HttpsAgent } from "node:https";
import type { PeerCertificate } from "node:tls";
import type { Endpoint } from "../rpc/client.js";
import { defaultTlsTrustOptions, isUnknownCaErrorCode } from "../service/ca-certificates.js";
import { errnoCode, errorMessage } from "../util/errors.js";

/** The origin of an `http://` or `https://` URL that has nothing else in it. */
export function originOf(url: string): string | undefined {
  const parsed = URL.canParse(url) ? new URL(url) : undefined;
  return parsed && /^https?:$/.test(parsed.protocol) && parsed.href === `${parsed.origin}/` ? parsed.origin : undefined;
}

/** Whether the other side answered a TLS handshake with something else. */
export function answeredWithoutTls(cause: unknown): boolean {
  return /^(EPROTO|ERR_SSL_(WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG))$/.test(errnoCode(cause) ?? "");
}

function describeTlsFailure({ origin, hostname }: URL, cause: unknown, trustAdvice: string): string | undefined {
  const code = errnoCode(cause) ?? "";
  const certificate = `The certificate of ${origin}`;
  if (isUnknownCaErrorCode(code))
    return `${certificate} is not from an authority that is trusted here; ${trustAdvice}.`;
  if (code === "CERT_HAS_EXPIRED") return `${certificate} has expired; ask its admin to renew it.`;
  if (code === "CERT_NOT_YET_VALID") return `${certificate} is not valid yet; check this machine's clock.`;
  if (code === "ERR_TLS_CERT_ALTNAME_INVALID") {
    const { subjectaltname, subject } = (cause as { cert?: Partial<PeerCertificate> }).cert ?? {};
    const names = `${subjectaltname?.replace(/DNS:|IP Address:/g, "") ?? subject?.CN ?? "no name"}`.slice(0, 200);
    return `${certificate} is for ${names}, and not for ${hostname}; use a name that it is for.`;
  }
  if (!answeredWithoutTls(cause)) return undefined;
  return `${origin} does not answer with TLS; check the port, or ask its admin to set http.tls.`;
}

export interface ConnectionErrorAdvice {
  /** What to do if nothing listens there. */
  start: string;
  /** How to name a private authority. */
  trust: string;
}

function describeFailure(url: URL, cause: unknown, advice: ConnectionErrorAdvice): string {
  const { origin, hostname, protocol } = url;
  const code = errnoCode(cause) ?? "";
  if (code === "ECONNREFUSED") return `agentbox is not running on ${origin}; ${advice.start}.`;
  if (["ENOTFOUND", "EAI_AGAIN"].includes(code))
    return `The name ${hostname} cannot be looked up; check the address, and this machine's network.`;
  if (["ETIMEDOUT", "EHOSTUNREACH", "ENETUNREACH"].includes(code))
    return `${origin} cannot be reached (${code}); check this machine's network, and the host's firewall.`;
  if (cause instanceof SyntaxError) return `What answers on ${origin} is not agentbox; check the address and the port.`;
  // A TLS listener hangs up on a plain request.
  const orTls = protocol === "http:" && code === "ECONNRESET" ? ", and use https:// if it has TLS" : "";
  return (
    describeTlsFailure(url, cause, advice.trust) ??
    `The call to agentbox on ${origin} broke off (${errorMessage(cause).split("\n")[0]}); check that it runs${orTls}.`
  );
}

/** An endpoint over TCP. If there is a `ca`, no other authority is trusted. */
export function networkEndpoint(origin: string, ca: string | undefined, advice: ConnectionErrorAdvice): Endpoint {
  const url = new URL(origin);
  const { protocol, hostname, port } = url;
  const agent = protocol === "https:" && new HttpsAgent(ca ? { ca } : defaultTlsTrustOptions());
  const connection = { protocol, host: hostname.replace(/^\[|\]$/g, ""), port, agent };
  return { connection, unreachable: (cause) => describeFailure(url, cause, advice) };
}
