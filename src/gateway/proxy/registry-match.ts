import type { RegistryConfig } from "../../config/setup-and-registries.js";
import { type HostPort, urlDestination } from "./destination.js";

export type NamedRegistry = [name: string, registry: RegistryConfig];

const MAX_DECODINGS = 4;

export const registryUrls = ({ url, download_urls }: RegistryConfig): URL[] =>
  [url, ...download_urls].map((text) => new URL(text));

/**
 * Whether a path is free of `..` however often a server decodes it. `URL` has already resolved the plain dot segments.
 * Escaped slashes cannot simply be refused, since npm writes `@team%2fname`.
 */
function hasNoTraversal(pathname: string): boolean {
  let path = pathname;
  for (let round = 0; round < MAX_DECODINGS; round++) {
    path = path.replace(/%([\da-f]{2})/gi, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16)));
  }
  // Java's servers read `..;x` as `..`, and Windows drops spaces at the end of a name.
  return !/[^ -~]|[%\\]/.test(path) && !/\/\.\.[. ]*([/;?#]|$)/.test(path);
}

/** The registry under whose URL this one lies. Where several do, the one with the longest path. */
export function findRegistryForUrl(registries: NamedRegistry[], url: URL): NamedRegistry | undefined {
  if (!hasNoTraversal(url.pathname)) return undefined;
  const matches = registries.flatMap((named) =>
    registryUrls(named[1])
      .filter(({ origin, pathname }) => origin === url.origin && `${url.pathname}/`.startsWith(pathname))
      .map(({ pathname }) => ({ named, length: pathname.length })),
  );
  return matches.sort((a, b) => b.length - a.length)[0]?.named;
}

/** The origin of a registry that listens there. */
export function findRegistryOrigin(registries: NamedRegistry[], { host, port }: HostPort): string | undefined {
  const listensThere = (url: URL): boolean => url.hostname === host && urlDestination(url)?.port === port;
  return registries.flatMap(([, registry]) => registryUrls(registry)).find(listensThere)?.origin;
}
