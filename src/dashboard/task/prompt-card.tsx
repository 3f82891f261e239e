import type { VNode } from "preact";
import type { PromptWithResult } from "../../contract/public/dashboard-api.js";
import type { Explanation } from "../../contract/public/explain-api.js";
import { secondsExcludingWaits } from "../../contract/public/log-line-figures.js";
import type { Result } from "../../contract/public/results.js";
import { StateBadge } from "../components/badges-and-links.js";
import { Card, Disclosure, NameValueList, Note, ProgramOutputBox, Warnings, WhenLoaded } from "../components/layout.js";
import { escapeInvisible, formatCost, formatCount, formatDateTime, formatElapsedTime } from "../data/format.js";
import { LIVE_POLL_MS, type LoadState, useApiCall } from "../data/use-loaded-data.js";
import { ModelRequests } from "./model-requests.js";
import { Round } from "./round.js";
import { Timeline } from "./timeline.js";

export function useExplanation({ invocation_id, state }: Result): LoadState<Explanation> {
  const every = (explanation: Explanation): number | undefined =>
    explanation.state === "running" ? LIVE_POLL_MS : undefined;
  return useApiCall("explain_task", { invocation_id }, { every, on: state });
}

/** What a prompt or a check is doing, or why it ended. Only a failure's advice is shown, since that on merging may be out of date. */
export function StateExplanation({
  explanation,
  withAdvice,
}: {
  explanation: Explanation;
  withAdvice: boolean;
}): VNode {
  const { state, cause, next, next_command, warnings, untrusted, publish } = explanation;
  return (
    <>
      <p class="cause">{escapeInvisible(cause)}</p>
      {untrusted.error_detail && <ProgramOutputBox text={untrusted.error_detail} />}
      {withAdvice && state === "failed" && (
        <p class="muted">
          {escapeInvisible(next)} {next_command && <code>{escapeInvisible(next_command)}</code>}
        </p>
      )}
      <Warnings warnings={[...warnings, publish ?? {}]} />
    </>
  );
}

export function PromptFacts({
  result,
}: {
  result: Pick<Result, "state" | "started_at" | "timings" | "usage" | "checks">;
}): VNode {
  const { state, started_at, timings, usage, checks } = result;
  const facts = {
    Started: formatDateTime(started_at),
    Waited: formatElapsedTime(timings.wait_seconds),
    [state === "running" ? "So far" : "Took"]: formatElapsedTime(secondsExcludingWaits(timings)),
    Tokens: usage.requests > 0 && `${usage.estimated ? "about " : ""}${formatCount(usage.total_tokens)}`,
    Cost: usage.cost_usd !== undefined && formatCost(usage.cost_usd, usage.unpriced_tokens),
    Checks: checks?.command && <code>{escapeInvisible(checks.command)}</code>,
    "Before the work": checks?.base_passed !== undefined && `They ${checks.base_passed ? "passed" : "failed"}`,
  };
  return <NameValueList facts={facts} />;
}

interface Props {
  prompt: PromptWithResult;
  title: string;
  isLatest: boolean;
  /** Whether the task can still go on. */
  isOpen: boolean;
}

export function PromptCard({ prompt, title, isLatest, isOpen }: Props): VNode {
  const { result, untrusted } = prompt;
  const loaded = useExplanation(result);
  const aside = (
    <span class="badges">
      {!isLatest && <span class="muted">At the time</span>}
      <StateBadge {...result} />
    </span>
  );
  return (
    <Card title={title} aside={aside}>
      <div class="prompt">
        <ProgramOutputBox text={untrusted.text} />
      </div>
      {untrusted.truncated && <Note>This is only the start of the prompt.</Note>}
      {result.runs.map((run) => (
        <Round key={run.run_id} prompt={prompt} run={run} isLatest={isLatest} />
      ))}
      <WhenLoaded loaded={loaded}>
        {(explanation): VNode => (
          <>
            <StateExplanation explanation={explanation} withAdvice={isLatest && isOpen} />
            <PromptFacts result={result} />
            <Disclosure summary="Timeline and model requests">
              <Timeline entries={explanation.timeline} />
              <ModelRequests explanation={explanation} />
            </Disclosure>
          </>
        )}
      </WhenLoaded>
    </Card>
  );
}
