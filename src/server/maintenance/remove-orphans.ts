import { readdirSync, rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { isUnavailable } from "../../contract/errors.js";
import { messageOf } from "../../util/errors.js";
import type { ServerContext } from "../context.js";
import { releaseSetupResources } from "../lifecycle/phases/project-setup.js";
import { removeAbandonedCaptures } from "./abandoned-captures.js";

const INTERVAL_MS = 30_000;
const RETRY_MS = 2000;

// What exists is listed first and the store asked after. A run is stored before it has anything, so none is mistaken.

function isOrphan({ store, setups }: ServerContext, id: string): boolean {
  if (setups.owns(id)) return false;
  const run = store.runs.find(id);
  return !run || run.judged === true || run.phase === "done";
}

async function removeOrphanContainers(context: ServerContext, signal: AbortSignal): Promise<void> {
  for (const run of (await context.launcher("list_sandboxes", {}, signal)).runs) {
    if (!isOrphan(context, run)) continue;
    await context.launcher("remove_sandbox", { run }, signal);
    context.log.warn({ run }, "removed a sandbox that no run owns");
  }
  for (const run of (await context.launcher("list_environment_holders", {}, signal)).runs) {
    if (isOrphan(context, run)) await releaseSetupResources(context, run, signal);
  }
}

async function removeOrphanSockets(context: ServerContext, signal: AbortSignal): Promise<void> {
  const { gateway, store, layout } = context;
  for (const invocation of (await gateway("list_invocations", {}, signal)).invocations) {
    const stored = store.invocations.find(invocation);
    if (!stored || stored.tidied) await gateway("forget_invocation", { invocation }, signal);
  }
  for (const run of (await gateway("list_proxies", {}, signal)).runs) {
    if (isOrphan(context, run)) await gateway("close_proxy", { run }, signal);
  }
  // What is left now is in no journal, so the gateway does not know of it.
  for (const run of readdirSync(layout.socketsDir)) {
    if (isOrphan(context, run)) rmSync(layout.socketDir(run), { recursive: true, force: true });
  }
}

/**
 * Removes sandboxes, sockets, journals and captures that no stored run owns, until `signal` fires. They come from a call that
 * outlived its caller, or from a database that was restored. Workspaces stay, since one may be the only copy of work.
 */
export async function removeOrphansPeriodically(context: ServerContext, signal: AbortSignal): Promise<void> {
  for (let pauseMs = 0; await sleep(pauseMs, true, { signal }).catch(() => false); ) {
    const outcomes = await Promise.allSettled(
      [removeOrphanContainers, removeOrphanSockets, removeAbandonedCaptures].map((sweep) => sweep(context, signal)),
    );
    const errors = outcomes.flatMap((outcome) => (outcome.status === "rejected" ? [outcome.reason] : []));
    pauseMs = errors.some(isUnavailable) ? RETRY_MS : INTERVAL_MS;
    for (const error of errors) {
      if (!signal.aborted && !isUnavailable(error)) context.log.warn(`leftovers were not swept: ${messageOf(error)}`);
    }
  }
}
