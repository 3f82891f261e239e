import { type HttpConfig, hostnameOf } from "../../config/http.js";

const LOOPBACK = ["localhost", "127.0.0.1", "[::1]"];
const EVERY_ADDRESS = ["0.0.0.0", "::"];

function ownNames({ listen }: HttpConfig): string[] {
  if (!listen || EVERY_ADDRESS.includes(listen.host)) return LOOPBACK;
  return [...LOOPBACK, (listen.host.includes(":") ? `[${listen.host}]` : listen.host).toLowerCase()];
}

const shown = (header: string | undefined): string => JSON.stringify((header ?? "").slice(0, 200));

/**
 * Why a request over TCP is refused whatever its token, if it is. A web page can make a browser call loopback, under
 * the page's own host name (DNS rebinding) or from its own origin.
 */
export function checkHostAndOrigin(
  http: HttpConfig,
  host: string | undefined,
  origin: string | undefined,
): string | undefined {
  if (![...ownNames(http), ...http.allowed_hosts].includes(hostnameOf(host ?? "") ?? "")) {
    return `The Host ${shown(host)} is not allowed; add its name to http.allowed_hosts.`;
  }
  const origins = [`http://${host}`, `https://${host}`, ...http.allowed_origins];
  if (origin === undefined || origins.includes(origin)) return undefined;
  return `The Origin ${shown(origin)} is not allowed; add it to http.allowed_origins.`;
}
