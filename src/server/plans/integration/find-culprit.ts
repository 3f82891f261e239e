import type { CheckVerdictCache } from "./check-verdicts.js";

interface Commit {
  commit: string;
  entry: { checks: string[]; fixesBase: boolean };
}

/**
 * Bisects a line of commits whose last one failed a check, and returns the index of a commit that keeps failing it while
 * the one before passes. It is `flaky` if the last one passes after all, and `base` if the check fails with no work.
 */
export async function findCulprit(
  verdicts: CheckVerdictCache,
  base: string,
  line: Commit[],
  check: string,
): Promise<number | "flaky" | "base"> {
  const at = (index: number): string => line[index]?.commit ?? base;
  const known = (index: number): boolean | undefined => verdicts.peek(at(index), check);
  // A check may well fail until the first task that has it is merged, so the search begins there.
  let floor = line.findIndex(({ entry }) => entry.checks.includes(check)) - 1;
  for (;;) {
    const lastPass = line.findLastIndex((_, index) => known(index));
    if (lastPass === line.length - 1) return "flaky";
    const good = Math.max(lastPass, floor);
    const bad = line.findIndex((_, index) => index > good && known(index) === false);
    if (bad - good > 1) await verdicts.passes(at((good + bad) >> 1), check);
    else if (await verdicts.passesWithRetry(at(bad), check)) continue;
    else if (known(good) || line[bad]?.entry.fixesBase) return bad;
    else if (lastPass < 0 && !(await verdicts.passesWithRetry(base, check))) return "base";
    else floor = -1;
  }
}
