import { fromErrorBody, isDaemonOrEngineUnavailable } from "../../contract/errors.js";
import { type MirrorRef, urlMirrorId } from "../../contract/internal/mirror-api.js";
import type { GatewayClient, LauncherClient } from "../rpc-clients.js";

export interface RemoteDeps {
  launcher: LauncherClient;
  gateway: GatewayClient;
}

export const mirrorRefForUrl = (user: string, url: string): MirrorRef => ({ user, id: urlMirrorId(url) });

/** Gives a helper's step a socket to one repository. If the step fails, the gateway usually knows the cause. */
export async function withGitProxy<T>(
  { gateway }: RemoteDeps,
  target: { user: string; url: string; mode: "fetch" | "push" },
  step: (proxy: string) => Promise<T>,
): Promise<T> {
  const { proxy } = await gateway("open_git_proxy", target);
  const [outcome] = await Promise.allSettled([step(proxy)]);
  const [closed] = await Promise.allSettled([gateway("close_git_proxy", { proxy })]);
  // A socket that could not be closed expires by itself.
  if (outcome.status === "fulfilled") return outcome.value;
  if (isDaemonOrEngineUnavailable(outcome.reason)) throw outcome.reason;
  if (closed.status === "rejected") throw closed.reason;
  throw closed.value.problem ? fromErrorBody(closed.value.problem) : outcome.reason;
}
