import { type FlaggedFile, type LeftOutFile, type Result, UNTRUSTED_NOTICE } from "../../contract/public/results.js";
import { jsonLength } from "../../util/json.js";
import { truncateList, truncateText } from "./truncate.js";

type Untrusted = NonNullable<Result["untrusted"]>;

/** All that an agent or a repository wrote for one result. `cut` says that some of it is already incomplete. */
export interface UntrustedOutput {
  report: string;
  /** The report as a value, if it was asked for as JSON. */
  structured?: unknown;
  detail: string;
  checkOutput: string;
  flagged: FlaggedFile[];
  diffStat: string;
  diff: string;
  leftOut: LeftOutFile[];
  cut: boolean;
}

/** Reserved for the keys, the notice and the flag. */
const FRAME_CHARS = 350;
/** What a structured answer must leave for the other parts. */
const MIN_OTHER_CHARS = 250;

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
  const rest = availableChars - jsonLength([checkOutput, flagged, detail, diffStat, leftOut]);
  // An agent ends with its conclusion, so a long report keeps its end.
  const report = truncateText(parts.report, Math.max(rest * 0.3, rest - jsonLength(parts.diff)), "tail");
  const diff = truncateText(parts.diff, rest - jsonLength(report), "head");
  const whole =
    checkOutput === parts.checkOutput &&
    flagged.length === parts.flagged.length &&
    detail === parts.detail &&
    diffStat === parts.diffStat &&
    report === parts.report &&
    diff === parts.diff;
  return {
    notice: UNTRUSTED_NOTICE,
    report: report || undefined,
    structured_output: structured,
    error_detail: detail || undefined,
    check_output: checkOutput || undefined,
    flagged: flagged.length > 0 ? flagged : undefined,
    diff_stat: diffStat || undefined,
    diff: diff || undefined,
    left_out: leftOut.length > 0 ? leftOut : undefined,
    truncated: parts.cut || !whole || structured !== parts.structured || leftOut.length < parts.leftOut.length,
  };
}
