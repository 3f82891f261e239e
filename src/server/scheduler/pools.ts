import type { Config } from "../../contract/config/schema.js";
import type { Run } from "../store/records.js";
import type { Claim } from "./decide.js";

/** The space keeps it apart from every model's name. */
const CHECK_POOL = "the checks";

export function claimOf(run: Run): Claim {
  return {
    run: run.id,
    pool: run.job.type === "agent" ? run.job.model : CHECK_POOL,
    arrivedAt: run.enteredAt.queued ?? 0,
  };
}

/** A model that has left the config gets a slot, so that its queued runs go on to fail with the reason. */
export function slotsOf(config: Config, pool: string): number {
  return pool === CHECK_POOL ? config.limits.max_checks : (config.models[pool]?.max_agents ?? 1);
}
