import { MAX_TIMER_MS } from "../../../../util/units.js";
import { LABEL_KEYS } from "../../sandbox/container-names.js";
import type { ContainerState } from "../../sandbox/container-spec.js";
import type { DockerEngine } from "./docker-engine.js";

/** How much later than init the launcher acts, so that a busy host does not make it act first. */
export const OVERDUE_MARGIN_MS = 3000;

/** The time until a container's init should have ended it, plus the margin. */
export function msUntilOverdue({ labels, startedAt }: Pick<ContainerState, "labels" | "startedAt">): number {
  const lifetimeMs = Number(labels[LABEL_KEYS.lifetimeMs] ?? 0);
  const elapsedMs = startedAt === undefined ? 0 : Date.now() - startedAt;
  return Math.min(Math.max(lifetimeMs + OVERDUE_MARGIN_MS - elapsedMs, 0), MAX_TIMER_MS);
}

/** Resolves once the container is not running, by SIGKILL if it still is after `timeoutMs`. */
export async function waitForExitOrKill(engine: DockerEngine, name: string, timeoutMs: number): Promise<void> {
  const timeout = new AbortController();
  const timer = setTimeout(() => timeout.abort(), Math.min(timeoutMs, MAX_TIMER_MS));
  try {
    await engine.wait(name, timeout.signal);
  } catch (error) {
    if (!timeout.signal.aborted) throw error;
    await engine.kill(name, "SIGKILL");
    await engine.wait(name);
  } finally {
    clearTimeout(timer);
  }
}
