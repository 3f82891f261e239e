import { setTimeout as sleep } from "node:timers/promises";

export { runHostProgram as runOnHost } from "../../../dist/launcher/executors/docker/images/run-host-program.js";

/** Polls until `probe` gives something truthy. Each try may cost an emulated guest seconds, so they are far apart. */
export async function eventually<T>(
  what: string,
  probe: () => T | Promise<T>,
  timeoutMs = 900_000,
): Promise<NonNullable<T>> {
  for (const giveUpAt = Date.now() + timeoutMs; Date.now() < giveUpAt; await sleep(2000)) {
    const found = await probe();
    if (found) return found;
  }
  throw new Error(`Gave up waiting for ${what}.`);
}
