import type { VNode } from "preact";
import type { Explanation } from "../../contract/public/explain-api.js";
import type { Result } from "../../contract/public/results.js";
import type { Api } from "../data/api.js";
import { count, dollars, duration, moment, visible } from "../data/format.js";
import { LIVE_MS, useLoad } from "../data/load.js";
import { linkTo } from "../data/route.js";
import { StateBadge } from "../parts/labels.js";
import { Output, Page, When } from "../parts/layout.js";
import { Cancel } from "./cancel.js";
import { Diff } from "./diff.js";
import { Requests } from "./requests.js";
import { Checks, Flags } from "./review.js";
import { Timeline } from "./timeline.js";
import { Transcript } from "./transcript.js";

interface Known {
  result: Result;
  explanation: Explanation;
}

const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;

/** The result comes first, so that the explanation of one that has ended is final too. */
async function read(api: Api, signal: AbortSignal, id: string): Promise<Known> {
  const result = await api("dispatch_inspect", UUID.test(id) ? { invocation_id: id } : { handle: id }, signal);
  return { result, explanation: await api("explain_task", { invocation_id: result.invocation_id }, signal) };
}

function Facts({ result, explanation }: Known): VNode {
  const { usage, previous_invocation_id: previous } = result;
  const facts = {
    Handle: result.handle,
    User: explanation.user,
    Agent: `${result.agent} on ${result.model}`,
    Repository: visible(result.repo),
    Branch: result.branch,
    Started: moment(result.started_at),
    [result.state === "running" ? "Age" : "Took"]: duration(result.timings.wall_seconds),
    Tokens: `${usage.estimated ? "about " : ""}${count(usage.total_tokens)}`,
    Cost: usage.cost_usd === undefined ? undefined : dollars(usage.cost_usd),
    Follows: previous && <a href={linkTo(`task/${previous}`)}>the prompt before</a>,
  };
  return (
    <dl class="facts">
      {Object.entries(facts).map(
        ([name, value]) =>
          value && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

function Details({ result, explanation }: Known): VNode {
  const { cause, next, next_command, warnings, untrusted } = explanation;
  return (
    <>
      <section class="card summary" aria-label="Summary">
        <p class="cause" role="status">
          {visible(cause)}
        </p>
        {untrusted.error_detail && <Output text={untrusted.error_detail} />}
        {result.state !== "running" && (
          <p class="muted">
            {visible(next)} {next_command && <code>{visible(next_command)}</code>}
          </p>
        )}
        {warnings.map(({ code, message }) => (
          <p key={code} class="warning">
            {visible(message)}
          </p>
        ))}
        <Facts result={result} explanation={explanation} />
      </section>
      <Timeline entries={explanation.timeline} />
      <Flags result={result} />
      <Checks result={result} />
      <Diff result={result} />
      <Transcript id={result.invocation_id} key={result.invocation_id} />
      <Requests explanation={explanation} />
    </>
  );
}

/** `id` is an invocation's, or a handle. */
export function Task({ id }: { id: string }): VNode {
  const loaded = useLoad<Known>(id, (api, signal) => read(api, signal, id), {
    every: ({ result }) => (result.state === "running" ? LIVE_MS : undefined),
  });
  const result = loaded.data?.result;
  const aside = result && (
    <span class="badges grows">
      <StateBadge {...result} />
      {result.state === "running" && <Cancel id={result.invocation_id} />}
    </span>
  );
  return (
    <Page title={visible(result?.label ?? result?.handle ?? "Task")} aside={aside}>
      <When loaded={loaded}>{(known): VNode => <Details {...known} />}</When>
    </Page>
  );
}
