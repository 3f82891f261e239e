import type { AgentEventSummary } from "../../agents/agent.js";
import { writeFileDurably } from "../../util/files.js";
import { formatBytes } from "../../util/units.js";
import type { ServerContext } from "../context.js";
import { validateAnswerJson } from "../json-schema/validator.js";
import { readTextSlice } from "../run-files/read-slice.js";
import type { Run } from "../store/records.js";
import { SCHEMA_VIOLATION } from "./classify-failure.js";

/** Holds a finished run's answer against its schema. JSON that fits becomes the final answer. */
export async function validateStructuredAnswer(
  { config, layout, store }: ServerContext,
  run: string,
  schema: string,
  reading: AgentEventSummary | undefined,
): Promise<Partial<Run>> {
  const { event_line: maxBytes, json_depth: maxDepth } = config.limits;
  const stdout = reading ? undefined : readTextSlice(layout.runFile(run, "stdout"), { offset: 0, maxBytes });
  if (stdout && stdout.size > maxBytes) {
    return { failure: SCHEMA_VIOLATION, detail: `the answer is over ${formatBytes(maxBytes)}` };
  }
  const text = stdout?.text ?? reading?.structured ?? reading?.answer ?? "";
  const checked = await validateAnswerJson(schema, text, maxDepth, store.runs.get(run).user);
  if ("problem" in checked) return { failure: SCHEMA_VIOLATION, detail: checked.problem };
  writeFileDurably(layout.runFile(run, "answer"), checked.json);
  return { answerFile: "answer", structured: true };
}
