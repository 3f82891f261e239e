import { parseHostRule } from "../../contract/internal/host-rules.js";

/** Some registries take their token as a part of the path, and conda's follows `/t/`. */
const TOKEN_LIKE = /\/(?=[^/]*\d)[\w=.~%+-]{16,}(\/|$)|^\/t\//;

/** The entry of `setup.allow_hosts` for an HTTP address. Anything else has none. */
export function allowHostsEntry(address: string): string[] {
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
export function stripLogin(address: string): string | undefined {
  if (allowHostsEntry(address).length === 0) return undefined;
  const { origin, pathname } = new URL(address);
  return isUrlWithoutLogin(origin + pathname) ? origin + pathname : undefined;
}
