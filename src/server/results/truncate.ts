import { isDeepStrictEqual } from "node:util";
import { type FlaggedFile, type LeftOutFile, type Result, UNTRUSTED_NOTICE } from "../../contract/public/results.js";
import type { TestNames } from "../../contract/public/test-results.js";
import { jsonLength } from "../../util/json.js";

/** Reserved for the keys, the notice and the flag. */
const FRAME_CHARS = 350;
/** What a structured answer must leave for the other parts. */
const MIN_OTHER_CHARS = 250;

/** The largest count up to `most` that `fits` accepts, given that it accepts every smaller one. */
export function findLargestFittingCount(most: number, fits: (count: number) => boolean): number {
  if (fits(most)) return most;
  let [low, high] = [0, most];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (fits(middle)) low = middle;
    else high = middle;
  }
  return low;
}

/** The start or the end of a text, as much as fits in `maxChars` of JSON, with no character cut in two. */
export function truncateText(text: string, maxChars: number, keep: "head" | "tail"): string {
  const part = (count: number): string =>
    keep === "head"
      ? text.slice(0, count).replace(/[\ud800-\udbff]$/, "")
      : text.slice(text.length - count).replace(/^[\udc00-\udfff]/, "");
  const most = Math.min(text.length, Math.max(0, Math.floor(maxChars)));
  return part(findLargestFittingCount(most, (count) => jsonLength(part(count)) <= maxChars));
}

/** The first items of a list, as many as fit in `maxChars` of JSON. */
export function truncateList<T>(items: T[], maxChars: number): T[] {
  const fitting = findLargestFittingCount(items.length, (count) => jsonLength(items.slice(0, count)) <= maxChars);
  return items.slice(0, fitting);
}

/** As many names of each kind as fit in `maxChars` of JSON, or undefined for none. */
export function truncateTestNames(names: TestNames | undefined, maxChars: number): TestNames | undefined {
  const lists = Object.entries(names ?? {});
  const first = (count: number): TestNames =>
    Object.fromEntries(lists.map(([kind, list]) => [kind, list?.slice(0, count)]));
  const fitting = findLargestFittingCount(
    Math.max(0, ...lists.map(([, list]) => list?.length ?? 0)),
    (count) => jsonLength(first(count)) <= maxChars,
  );
  return fitting > 0 ? first(fitting) : undefined;
}

type Untrusted = NonNullable<Result["untrusted"]>;

/** All that an agent or a repository wrote for one result. `cut` says that some of it is already incomplete. */
interface UntrustedOutput {
  report: string;
  /** The report as a value, if it was asked for as JSON. */
  structured?: unknown;
  detail: string;
  checkOutput: string;
  tests?: TestNames | undefined;
  flagged: FlaggedFile[];
  diffStat: string;
  diff: string;
  leftOut: LeftOutFile[];
  cut: boolean;
}

/** Fits the parts into `maxChars` of JSON. Each has a share, and the report and the diff take what the others leave. */
export function truncateUntrustedOutput(parts: UntrustedOutput, maxChars: number): Untrusted {
  // Part of a JSON value is useless, so it gets space first, and is included whole or not at all.
  const fits = jsonLength(parts.structured) <= maxChars - FRAME_CHARS - MIN_OTHER_CHARS;
  const structured = fits ? parts.structured : undefined;
  const availableChars = maxChars - FRAME_CHARS - jsonLength(structured);
  const detail = truncateText(parts.detail, availableChars * 0.08, "tail");
  const diffStat = truncateText(parts.diffStat, availableChars * 0.1, "head");
  const leftOut = truncateList(parts.leftOut, availableChars * 0.1);
  const checkOutput = truncateText(parts.checkOutput, availableChars * 0.2, "tail");
  const flagged = truncateList(parts.flagged, availableChars * 0.1);
  const tests = truncateTestNames(parts.tests, availableChars * 0.1);
  const rest = availableChars - jsonLength([checkOutput, tests, flagged, detail, diffStat, leftOut]);
  // An agent ends with its conclusion, so a long report keeps its end.
  const report = truncateText(parts.report, Math.max(rest * 0.3, rest - jsonLength(parts.diff)), "tail");
  const diff = truncateText(parts.diff, rest - jsonLength(report), "head");
  const kept = { report, structured, detail, checkOutput, flagged, diffStat, diff, leftOut };
  const whole = Object.entries(kept).every(([key, part]) => isDeepStrictEqual(part, parts[key as keyof typeof kept]));
  return {
    notice: UNTRUSTED_NOTICE,
    report: report || undefined,
    structured_output: structured,
    error_detail: detail || undefined,
    check_output: checkOutput || undefined,
    tests,
    flagged: flagged.length > 0 ? flagged : undefined,
    diff_stat: diffStat || undefined,
    diff: diff || undefined,
    left_out: leftOut.length > 0 ? leftOut : undefined,
    truncated: parts.cut || !whole,
  };
}
