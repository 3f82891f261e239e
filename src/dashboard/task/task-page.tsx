import type { VNode } from "preact";
import { hasCode } from "../../contract/errors.js";
import type { ConversationHistory } from "../../contract/public/dashboard-api.js";
import type { LogLine } from "../../contract/public/log-api.js";
import type { Result } from "../../contract/public/results.js";
import { CancelTaskButton } from "../actions/cancel.js";
import { ChangeCounts, StateBadge } from "../components/badges-and-links.js";
import { Card, NameValueList, Note, Page, WhenLoaded } from "../components/layout.js";
import type { DashboardApi } from "../data/api.js";
import { escapeInvisible } from "../data/format.js";
import { readLogLines } from "../data/read-log.js";
import { LIVE_POLL_MS, SLOW_POLL_MS, useLoadedData } from "../data/use-loaded-data.js";
import { TestList } from "./checks.js";
import { Conversation } from "./conversation.js";
import { PromptFacts, StateExplanation, useExplanation } from "./prompt-card.js";
import { Timeline } from "./timeline.js";
import { Transcript } from "./transcript.js";

type Known = { story: ConversationHistory } | { check: Result } | { lines: LogLine[] };

const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;
const MAX_LOG_LINES = 100;

async function read(api: DashboardApi, signal: AbortSignal, id: string, last: Known | undefined): Promise<Known> {
  if (last && "lines" in last) return last;
  const selector = UUID.test(id) ? { invocation_id: id } : { handle: id };
  try {
    const result = last && "story" in last ? undefined : await api("dispatch_inspect", selector, signal);
    return result?.type === "check" ? { check: result } : { story: await api("read_conversation", selector, signal) };
  } catch (error) {
    if (!hasCode(error, "not_found")) throw error;
    const { lines } = await readLogLines(api, signal, { handle: id, order: "oldest" }, MAX_LOG_LINES);
    if (!lines.some(({ type }) => type === "delegation")) throw error;
    return { lines };
  }
}

function StandaloneCheck({ result }: { result: Result }): VNode {
  const { invocation_id, handle, repo, base, checks, untrusted } = result;
  return (
    <WhenLoaded loaded={useExplanation(result)}>
      {(explanation): VNode => (
        <>
          <section class="card" aria-label="Summary">
            <p class="badges" role="status">
              <StateBadge {...result} />
            </p>
            <StateExplanation explanation={explanation} withAdvice />
            {checks?.tests && <TestList counts={checks.tests} names={untrusted?.tests} />}
            {result.state === "running" && (
              <div class="actions">
                <CancelTaskButton result={result} />
              </div>
            )}
            <NameValueList
              facts={{
                Handle: handle,
                User: explanation.user,
                Repository: escapeInvisible(repo),
                Commit: base.slice(0, 12),
              }}
            />
            <PromptFacts result={result} />
          </section>
          <Card title="Output">
            <Transcript id={invocation_id} />
          </Card>
          <Card title="Timeline">
            <Timeline entries={explanation.timeline} />
          </Card>
        </>
      )}
    </WhenLoaded>
  );
}

function LoggedPrompt({ line, title }: { line: LogLine; title: string }): VNode {
  const { agent, model, repo = "", branch, changes, checks, error } = line;
  const facts = {
    Agent: `${agent} on ${model}`,
    Repository: escapeInvisible(repo),
    "Delivered to": branch,
    Size: changes && <ChangeCounts changes={changes} />,
    Verdict: checks && `The checks ${checks.passed ? "passed" : "failed"} at the time`,
  };
  return (
    <Card title={title} aside={<StateBadge {...line} />}>
      {error && <p>{escapeInvisible(error)}</p>}
      <NameValueList facts={facts} />
      <PromptFacts result={line as Required<LogLine>} />
    </Card>
  );
}

function ForgottenTask({ lines }: { lines: LogLine[] }): VNode {
  const fate = lines.findLast(({ type }) => type === "merged" || type === "discarded")?.type;
  return (
    <>
      <Note>
        This task is past its retention, so its prompt, transcript and diff are gone. This is what the log has.
        {fate && ` Its work was ${fate}.`}
      </Note>
      {lines
        .filter(({ type }) => type === "delegation")
        .map((line, index) => (
          <LoggedPrompt key={line.id} line={line} title={index === 0 ? "The task" : `Follow-up ${index}`} />
        ))}
    </>
  );
}

function isRunning(known: Known): boolean {
  const result = "story" in known ? known.story.prompts.at(-1)?.result : "check" in known ? known.check : undefined;
  return result?.state === "running";
}

function titleOf(known: Known | undefined): string {
  if (!known) return "Task";
  if ("story" in known) return known.story.title;
  return "check" in known ? `Check ${known.check.handle}` : (known.lines[0]?.label ?? known.lines[0]?.handle ?? "Task");
}

/** `id` is a handle, or that of any of the task's invocations. */
export function TaskPage({ id }: { id: string }): VNode {
  const loaded = useLoadedData<Known>(id, (api, signal, last) => read(api, signal, id, last), {
    every: (known) => (isRunning(known) ? LIVE_POLL_MS : SLOW_POLL_MS / 6),
    live: true,
  });
  return (
    <Page title={escapeInvisible(titleOf(loaded.data))}>
      <WhenLoaded loaded={loaded}>
        {(known): VNode => {
          if ("story" in known) return <Conversation story={known.story} />;
          return "check" in known ? <StandaloneCheck result={known.check} /> : <ForgottenTask lines={known.lines} />;
        }}
      </WhenLoaded>
    </Page>
  );
}
