import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { AgentboxError } from "../../contract/errors.js";
import type { DrainResult } from "../../contract/public/maintenance-api.js";
import type { ServiceContext } from "../../service/service.js";
import { writeFileDurably } from "../../util/files.js";
import { parseDurationMs } from "../../util/units.js";
import type { Call } from "../tasks/call.js";

const POLL_MS = 250;

/** A file, so that a crash in the middle of maintenance does not let work in. */
function flagFile({ layout }: ServiceContext): string {
  return join(layout.privateDir("server"), "draining");
}

export function isDraining(context: ServiceContext): boolean {
  return existsSync(flagFile(context));
}

export function assertNotDraining(context: ServiceContext): void {
  if (!isDraining(context)) return;
  const sentence =
    "agentbox is draining and takes no new work; try again later. An admin ends that with `agentbox drain --undo`.";
  throw new AgentboxError("draining", sentence);
}

export async function drainServer(
  call: Call,
  { undo, wait }: { undo?: boolean | undefined; wait?: string | undefined },
): Promise<DrainResult> {
  if (undo) rmSync(flagFile(call), { force: true });
  else writeFileDurably(flagFile(call), "");
  call.log.info({ user: call.user }, undo ? "new work is accepted" : "draining: new work is refused");
  const giveUpAt = wait === undefined ? Number.POSITIVE_INFINITY : Date.now() + (parseDurationMs(wait) ?? 0);
  while (isDraining(call) && call.lifecycle.unfinished > 0 && Date.now() < giveUpAt) {
    await sleep(POLL_MS, undefined, { signal: call.signal });
  }
  return { draining: isDraining(call), running: call.lifecycle.unfinished };
}
