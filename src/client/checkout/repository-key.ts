import { sha256OfJson } from "../../util/digest.js";
import { type Checkout, openGitForRefs } from "./open-checkout.js";

/** The host and path of a git URL, the same over SSH and HTTPS and with no login. Undefined for a local path. */
export function gitUrlHostAndPath(url: string): string | undefined {
  // One letter before the colon is a Windows drive.
  const [, host, path] =
    /^(?!file:)[a-z+]+:\/\/(?:[^/]*@)?(\[.+?\]|[^/:]+)(?::\d*)?\/(.+)$/i.exec(url) ??
    /^(?:[^/:]*@)?([^/\\:]{2,}):(?!\/\/)(.+)$/.exec(url) ??
    [];
  return host && path && `${host}/${path.replace(/^\/+|(\.git)?\/*$/gi, "")}`.toLowerCase();
}

/** The addresses of the checkout's remotes, that of `origin` first. */
export function listRemoteUrls({ remotes }: Pick<Checkout, "remotes">): string[] {
  const keys = new Set(["remote.origin.url", ...Object.keys(remotes).filter((key) => key.endsWith(".url"))]);
  return [...keys].flatMap((key) => gitUrlHostAndPath(remotes[key] ?? "") ?? []);
}

/** Names a project by its remote, which a shallow clone has too, or else by its first commit. */
export async function findRepositoryKey(checkout: Checkout, head: string): Promise<string> {
  const firstCommit = ["rev-list", "--first-parent", "--max-parents=0", head];
  const name = listRemoteUrls(checkout)[0] ?? (await openGitForRefs(checkout).text(firstCommit));
  return sha256OfJson(name, head.length).slice(0, 32);
}
