import { sha256OfJson } from "../../../util/digest.js";
import type { Invocation, Run } from "../../store/records.js";
import type { Store } from "../../store/store.js";
import { deriveCheckJob } from "./create-runs.js";

/** All that a check's result depends on: the commit, the command and its surroundings. */
function cacheKey({ user, repository, base, job }: Invocation, command: string): string {
  const { project, ...check } = deriveCheckJob(job, command, 0);
  const { image, setup, servicesDigest } = project ?? {};
  return sha256OfJson(user, repository.common_dir, base, check, image, setup?.recipe, servicesDigest);
}

/** Whether the invocation's base passes its checks, if an earlier task found out. */
export function findCachedBaseCheck(store: Store, invocation: Invocation): boolean | undefined {
  const command = invocation.strategy?.checks;
  return command === undefined ? undefined : store.baseChecks.find(cacheKey(invocation, command))?.passed;
}

/** Stores the result of the base's check, if it has one. */
export function cacheBaseCheck(store: Store, invocation: Invocation, check: Run): void {
  const { job, failure, dropped, environment } = check;
  if (job.type !== "check" || dropped) return;
  const passed = !failure;
  const exited = passed || failure.kind === "checks_failed";
  const hung = failure?.kind === "timeout" && job.timeoutMs === invocation.strategy?.checkTimeoutMs;
  // A timeout may be due to a busy machine, and a set-up may work next time, so such results are not cached.
  if (exited && !environment?.failure)
    store.baseChecks.put(cacheKey(invocation, job.command), { passed, checkedAt: Date.now() });
  if (exited || hung || failure?.kind === "out_of_memory")
    store.invocations.update(invocation.id, { basePassed: passed });
}
