import type { VNode } from "preact";
import type { PromptWithResult } from "../../contract/public/dashboard-api.js";
import { describeMends } from "../../contract/public/describe-reply-mends.js";
import type { RunSummary } from "../../contract/public/results.js";
import { Badge, ChangeCounts, FlagBadges } from "../components/badges-and-links.js";
import { Disclosure } from "../components/layout.js";
import { formatCost, formatCount, underscoresToSpaces } from "../data/format.js";
import { CheckOutput, TestList } from "./checks.js";
import { DiffView } from "./diff.js";
import { Transcript } from "./transcript.js";

function OutcomeBadge({ run, isRunning }: { run: RunSummary; isRunning: boolean }): VNode {
  if (run.cancelled) return <Badge tone="plain" text="cancelled" />;
  if (run.kind) return <Badge tone="bad" text={underscoresToSpaces(run.kind)} />;
  if (run.checks_passed) return <Badge tone="good" text="checks passed" />;
  return isRunning ? <Badge tone="busy" text="at work" /> : <Badge tone="plain" text="not checked" />;
}

/** One run of an agent with its check. The one whose work counts is open, if its prompt is the latest. */
export function Round({
  prompt,
  run,
  isLatest,
}: {
  prompt: PromptWithResult;
  run: RunSummary;
  isLatest: boolean;
}): VNode {
  const { invocation_id: id, runs, state } = prompt.result;
  const { run_id, attempt, round, reason, agent, model, chosen, changes, usage, review_flags } = run;
  const hasAttempts = runs.some((each) => each.attempt > 1);
  const name = [hasAttempts && `Attempt ${attempt}`, `${hasAttempts ? "round" : "Round"} ${round}`]
    .filter(Boolean)
    .join(", ");
  const isLast = !runs.some((each) => each.attempt === attempt && each.round > round);
  const tests = prompt.untrusted.tests[run_id];
  const mends = describeMends(run.mends);
  const summary = (
    <>
      <b>
        {name}
        {reason && ` (${reason})`}
      </b>{" "}
      {agent} on {model} <OutcomeBadge run={run} isRunning={state === "running" && isLast} />{" "}
      {chosen && runs.length > 1 && <Badge tone="busy" text="chosen" />}{" "}
      {review_flags && <FlagBadges flags={review_flags} />}
    </>
  );
  return (
    <Disclosure class="round" summary={summary} open={isLatest && (chosen || (state === "running" && isLast))}>
      <p class="muted">
        {formatCount(usage.total_tokens)} tokens{usage.cost_usd !== undefined && `, ${formatCost(usage.cost_usd)}`}
        {mends && `. Mended: ${mends}`}
      </p>
      <div class="stack transcript">
        <h3>What the agent did, in its own words</h3>
        <Transcript id={id} runId={run_id} />
      </div>
      {run.checks_passed !== undefined && (
        <div class="stack checks">
          <h3>What the checks said</h3>
          {tests && <TestList {...tests} />}
          <CheckOutput id={id} runId={run_id} version={state} />
        </div>
      )}
      {changes && (
        <Disclosure
          summary={
            <>
              This prompt's changes after this round: <ChangeCounts changes={changes} />
            </>
          }
        >
          <DiffView request={{ invocation_id: id, run_id }} version="" />
        </Disclosure>
      )}
    </Disclosure>
  );
}
