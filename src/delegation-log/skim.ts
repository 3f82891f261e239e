import type { LogLine } from "../contract/public/log-api.js";
import type { RunSummary } from "../contract/public/results.js";

// `JSON.parse` builds some eighty values for each line, and alone would take nine seconds for a million. These patterns
// pass over all that a sum does not need. They accept only valid JSON, with its members in the order that we write them.

const CHARS = String.raw`[^"\\\x00-\x1f]*`;
const STRING = String.raw`"${CHARS}(?:\\(?:["\\/bfnrt]|u[0-9a-f]{4})${CHARS})*"`;
const NUMBER = String.raw`(?:0|[1-9]\d{0,14})(?:\.\d+)?(?:e-\d+)?`;
const TIME = String.raw`2\d{3}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d\.\d{3}Z`;
const SCALAR = `(?:${STRING}|${NUMBER}|true|false)`;
const FLAT = String.raw`(?:${SCALAR}|\{"\w+":${SCALAR}(?:,"\w+":${SCALAR})*\})`;
const VALUE = String.raw`(?:${FLAT}|\[(?:${FLAT}(?:,${FLAT})*)?\])`;

const text = (name: string): string => `,"${name}":"(${CHARS})"`;
const number = (name: string): string => `,"${name}":(${NUMBER})`;
const flag = (name: string): string => `,"${name}":(true|false)`;
const maybe = (member: string): string => `(?:${member})?`;
const othersThan = (names: string): string => String.raw`(?:,"(?!(?:${names})")\w+":${VALUE})*`;

const IN_TASK = othersThan("v|type|ts|user|state|kind|repo|base|commit|timings|runs");
const IN_RUN = othersThan("attempt|round|chosen|cancelled|agent|model|kind|checks_passed|usage");

const HEAD = new RegExp(
  [
    String.raw`^\{"v":1,"type":"delegation","ts":"(${TIME})"${IN_TASK}${text("user")}${IN_TASK}`,
    `,"state":"(completed|failed|cancelled)"${IN_TASK}${maybe(text("kind") + IN_TASK)}`,
    `${text("repo")}${text("base")}${IN_TASK}${maybe(text("commit") + IN_TASK)}`,
    String.raw`,"timings":\{"wait_seconds":(${NUMBER}),"prepare_seconds":${NUMBER}${number("run_seconds")}`,
    String.raw`,"collect_seconds":${NUMBER}(?:,"check_seconds":${NUMBER})?,"wall_seconds":${NUMBER}\},"runs":\[`,
  ].join(""),
);

/** With what follows it: a comma, or the rest of the line. */
const RUN = new RegExp(
  [
    String.raw`\{"run_id":${STRING}${number("attempt")}${number("round")}${IN_RUN}`,
    `${maybe(flag("chosen"))}${maybe(flag("cancelled"))}${text("agent")}${text("model")}`,
    `${maybe(text("kind"))}${maybe(flag("checks_passed"))}${IN_RUN}`,
    String.raw`,"usage":\{"requests":(${NUMBER})`,
    ...["input", "cache_read", "cache_write", "output", "total"].map((type) => number(`${type}_tokens`)),
    String.raw`${flag("estimated")}${maybe(number("cost_usd"))}\}\}(?:,(?=\{)|\]${IN_TASK}\}$)`,
  ].join(""),
  "y",
);

function runOf(found: RegExpExecArray): Partial<RunSummary> {
  return {
    attempt: Number(found[1]),
    round: Number(found[2]),
    chosen: found[3] === "true",
    cancelled: found[4] === "true",
    agent: found[5] as string,
    model: found[6] as string,
    kind: found[7] as RunSummary["kind"],
    checks_passed: found[8] === "true",
    usage: {
      requests: Number(found[9]),
      input_tokens: Number(found[10]),
      cache_read_tokens: Number(found[11]),
      cache_write_tokens: Number(found[12]),
      output_tokens: Number(found[13]),
      total_tokens: Number(found[14]),
      estimated: found[15] === "true",
      cost_usd: found[16] === undefined ? undefined : Number(found[16]),
    },
  };
}

/** The fields of a task's line that stats use. Nothing for a line of any other shape, which must be parsed in full. */
export function skimTask(line: string): LogLine | undefined {
  const head = HEAD.exec(line);
  if (!head) return undefined;
  const runs: Partial<RunSummary>[] = [];
  RUN.lastIndex = head[0].length;
  do {
    const run = RUN.exec(line);
    if (!run) return undefined;
    runs.push(runOf(run));
  } while (RUN.lastIndex < line.length);
  return {
    type: "delegation",
    ts: head[1],
    user: head[2],
    state: head[3],
    kind: head[4],
    repo: head[5],
    base: head[6],
    commit: head[7],
    timings: { wait_seconds: Number(head[8]), run_seconds: Number(head[9]) },
    runs,
  } as LogLine;
}
