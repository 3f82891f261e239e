/** A run that wants a slot in a pool, or holds one. A pool is a model, or the checks. */
export interface Claim {
  run: string;
  pool: string;
  arrivedAt: number;
}

export interface Decision {
  granted: string[];
  /** Why each of the others waits, by run. */
  reasons: Map<string, string>;
}

/** Gives each pool's free slots to those who came first. */
export function decide(
  waiting: readonly Claim[],
  holding: readonly Claim[],
  slotsOf: (pool: string) => number,
): Decision {
  const taken = new Map<string, number>();
  const take = (pool: string): number => {
    const count = (taken.get(pool) ?? 0) + 1;
    taken.set(pool, count);
    return count;
  };
  for (const { pool } of holding) take(pool);

  const decision: Decision = { granted: [], reasons: new Map() };
  for (const { run, pool } of waiting.toSorted((a, b) => a.arrivedAt - b.arrivedAt)) {
    const slots = slotsOf(pool);
    const place = take(pool) - slots;
    if (place <= 0) decision.granted.push(run);
    else decision.reasons.set(run, `Waiting for a slot of ${pool} (all ${slots} in use); number ${place} in line.`);
  }
  return decision;
}
