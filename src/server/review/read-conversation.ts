import type { ConversationHistory, PromptWithResult } from "../../contract/public/dashboard-api.js";
import type { TaskSelector } from "../../contract/public/requests.js";
import { KIB } from "../../util/units.js";
import type { Caller } from "../access/caller.js";
import { type ResultDeps, resultWithoutUntrusted } from "../results/result-without-untrusted.js";
import { loadTaskRuns, sumUsage } from "../results/task-runs.js";
import { readTextSlice } from "../run-files/read-slice.js";
import type { Invocation } from "../store/records.js";
import { findRequestedInvocation } from "../tasks/find-invocation.js";
import { titleOfTask } from "./review-entries.js";

const MAX_PROMPTS = 50;
const MAX_PROMPT_BYTES = 64 * KIB;

function describePrompt(sources: ResultDeps, invocation: Invocation): PromptWithResult {
  const { id, newBase, previousId } = invocation;
  const runs = loadTaskRuns(sources.store, invocation);
  const { text, end, size } = readTextSlice(sources.layout.invocationFile(id, "prompt"), {
    offset: 0,
    maxBytes: MAX_PROMPT_BYTES,
  });
  const tests = runs.attempts.flat().flatMap(({ run, check }) => (check?.tests ? [[run.id, check.tests]] : []));
  return {
    result: resultWithoutUntrusted(sources, invocation, runs),
    type: newBase ? "new_base" : previousId ? "follow_up" : "task",
    untrusted: { text, truncated: end < size, tests: Object.fromEntries(tests) },
  };
}

export function readConversation(sources: ResultDeps, caller: Caller, request: TaskSelector): ConversationHistory {
  const { store } = sources;
  const { handle, user } = findRequestedInvocation(store, caller, request);
  const all = store.invocationsOf(handle);
  const shown = all.slice(-MAX_PROMPTS);
  return {
    ...{ handle, user, title: titleOfTask(all), batch_id: all[0]?.batch, usage: sumUsage(store, all) },
    prompts: shown.map((invocation) => describePrompt(sources, invocation)),
    earlier_prompts: all.length - shown.length,
  };
}
