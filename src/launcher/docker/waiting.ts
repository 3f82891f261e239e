import { MAX_TIMER_MS } from "../../util/units.js";
import { LABEL } from "../specs/identity.js";
import type { ContainerState, Engine } from "./engine.js";

/** How much later than init the launcher acts, so that a busy host does not make it act first. */
export const BACKUP_MARGIN_MS = 3000;

/** The time left until a container that is still running shows that its init has failed to end it. */
export function untilOverdueMs(container: Pick<ContainerState, "labels" | "startedAt">, now: number): number {
  const dueAt = (container.startedAt ?? now) + Number(container.labels[LABEL.lifetimeMs] ?? 0) + BACKUP_MARGIN_MS;
  return Math.min(Math.max(dueAt - now, 0), MAX_TIMER_MS);
}

/** Resolves once the container is not running, by SIGKILL if it still is after `patienceMs`. */
export async function waitOrKill(engine: Engine, name: string, patienceMs: number): Promise<void> {
  const impatience = new AbortController();
  const timer = setTimeout(() => impatience.abort(), Math.min(patienceMs, MAX_TIMER_MS));
  try {
    await engine.wait(name, impatience.signal);
  } catch (error) {
    if (!impatience.signal.aborted) throw error;
    await engine.kill(name, "SIGKILL");
    await engine.wait(name);
  } finally {
    clearTimeout(timer);
  }
}
