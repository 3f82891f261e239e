import type { VNode } from "preact";
import type { Explanation, TimelineEntry } from "../../contract/public/explain-api.js";
import type { ModelRequestLine } from "../../contract/public/model-request-line.js";
import type { Phase, Result } from "../../contract/public/results.js";
import { type GanttBar, GanttChart } from "../components/gantt-chart.js";
import { Badge, StateBadge } from "../components/labels.js";
import { Card, Legend, Note, OutputBox, Table, WhenLoaded } from "../components/layout.js";
import {
  codeToWords,
  escapeInvisible,
  formatCount,
  formatDuration,
  formatTimeOfDay,
  formatUsd,
} from "../data/format.js";
import { useApiCall } from "../data/use-loaded-data.js";

const TAIL_BYTES = 8000;

function CheckOutput({ result: { invocation_id, state, runs, checks } }: { result: Result }): VNode {
  const request = { invocation_id, artifact: "check_output", tail: TAIL_BYTES } as const;
  const loaded = useApiCall("dispatch_output", request, { on: `${state} ${runs.length} ${checks?.passed}` });
  return (
    <WhenLoaded loaded={loaded}>
      {({ content, truncated }): VNode =>
        content.trim() ? (
          <OutputBox text={truncated ? `…${content}` : content} atEnd />
        ) : (
          <Note>They printed nothing.</Note>
        )
      }
    </WhenLoaded>
  );
}

export function ChecksCard({ result }: { result: Result }): VNode | null {
  if (!result.checks) return null;
  const { passed, timed_out, exit_code, base_passed } = result.checks;
  const verdict = passed ? "passed" : timed_out ? "timed out" : `failed${exit_code ? ` with exit ${exit_code}` : ""}`;
  return (
    <Card title="Checks" aside={<Badge tone={passed ? "good" : "bad"} text={verdict} />}>
      {base_passed !== undefined && <p class="muted">Before the work, they {base_passed ? "passed" : "failed"}.</p>}
      <CheckOutput result={result} />
    </Card>
  );
}

export function ReviewFlagsCard({ result: { review_flags: flags, untrusted } }: { result: Result }): VNode | null {
  if (!flags?.length) return null;
  return (
    <Card title="Review flags">
      <ul class="list">
        {flags.map(({ code, message }) => (
          <li key={code}>
            <Badge tone="warn" text={codeToWords(code)} /> {message}
            {untrusted?.flagged
              ?.filter(({ flag }) => flag === code)
              .map(({ path }) => (
                <small key={path} class="path">
                  {escapeInvisible(path)}
                </small>
              ))}
          </li>
        ))}
      </ul>
    </Card>
  );
}

function latency(ms?: number): string {
  return ms !== undefined && ms < 1000 ? `${Math.round(ms)}ms` : formatDuration(ms && ms / 1000);
}

function Outcome({ outcome, kind }: ModelRequestLine): VNode {
  return <Badge tone={outcome === "ok" ? "good" : "bad"} text={escapeInvisible(codeToWords(kind ?? outcome))} />;
}

export function ModelRequestsCard({ explanation }: { explanation: Explanation }): VNode | null {
  const { requests, requests_truncated } = explanation;
  if (requests.length === 0) return null;
  const aside = requests_truncated && <span class="muted">The last {requests.length}</span>;
  return (
    <Card title="Model requests" aside={aside}>
      <Table
        rows={requests}
        keyOf={(_, index): number => index}
        empty=""
        columns={[
          { title: "Time", cell: ({ ts }) => formatTimeOfDay(ts) },
          { title: "Outcome", cell: (line) => <Outcome {...line} /> },
          { title: "Model", cell: ({ model }) => model },
          { title: "Input", kind: "number", cell: (line) => formatCount(line.input_tokens + line.cache_write_tokens) },
          { title: "Cached", kind: "number", cell: (line) => formatCount(line.cache_read_tokens) },
          { title: "Output", kind: "number", cell: (line) => formatCount(line.output_tokens) },
          { title: "Cost", kind: "number", cell: ({ cost_usd }) => formatUsd(cost_usd) },
          { title: "Took", kind: "number", cell: ({ latency_ms }) => latency(latency_ms) },
        ]}
      />
    </Card>
  );
}

const TONES: Record<Phase, string> = {
  queued: "hue-none",
  backend: "hue-2",
  prepare: "hue-1",
  work: "hue-0",
  collect: "hue-3",
  check: "hue-4",
  done: "hue-5",
};

function toBar({ phase, started_at, seconds }: TimelineEntry["phases"][number]): GanttBar {
  const from = Date.parse(started_at);
  return {
    from,
    to: from + seconds * 1000,
    tone: TONES[phase],
    text: phase,
    title: `${phase}: ${formatDuration(seconds)}`,
  };
}

export function TimelineCard({ entries }: { entries: TimelineEntry[] }): VNode | null {
  const lanes = entries.map(({ title, phases }) => ({ name: title, bars: phases.map(toBar) }));
  const all = lanes.flatMap(({ bars }) => bars);
  if (all.length === 0) return null;
  const [from, to] = [Math.min(...all.map((each) => each.from)), Math.max(...all.map((each) => each.to))];
  const used = Object.entries(TONES).filter(([phase]) => all.some(({ text }) => text === phase));
  return (
    <Card title="Timeline">
      <GanttChart from={from} to={to} lanes={lanes} tick={(at): string => formatDuration((at - from) / 1000)} />
      <Legend entries={used.map(([phase, tone]) => [tone, phase])} />
      <details>
        <summary>Outcomes and times</summary>
        <ul class="list">
          {entries.map(({ run_id, title, state, kind, phases }) => (
            <li key={run_id ?? title}>
              {title} <StateBadge state={state} kind={kind} phase={phases.at(-1)?.phase} />
              <small>{phases.map(({ phase, seconds }) => `${phase} ${formatDuration(seconds)}`).join(" · ")}</small>
            </li>
          ))}
        </ul>
      </details>
    </Card>
  );
}
