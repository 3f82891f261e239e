import type { VNode } from "preact";
import type { TimelineEntry } from "../../contract/public/explain-api.js";
import type { Phase } from "../../contract/public/results.js";
import { StateBadge } from "../components/badges-and-links.js";
import { type GanttBar, GanttChart } from "../components/gantt-chart.js";
import { Legend } from "../components/layout.js";
import { formatElapsedTime } from "../data/format.js";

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
    title: `${phase}: ${formatElapsedTime(seconds)}`,
  };
}

export function Timeline({ entries }: { entries: TimelineEntry[] }): VNode | null {
  const lanes = entries.map(({ title, phases }) => ({ name: title, bars: phases.map(toBar) }));
  const all = lanes.flatMap(({ bars }) => bars);
  if (all.length === 0) return null;
  const [from, to] = [Math.min(...all.map((each) => each.from)), Math.max(...all.map((each) => each.to))];
  const used = Object.entries(TONES).filter(([phase]) => all.some(({ text }) => text === phase));
  return (
    <>
      <GanttChart from={from} to={to} lanes={lanes} tick={(at): string => formatElapsedTime((at - from) / 1000)} />
      <Legend entries={used.map(([phase, tone]) => [tone, phase])} />
      <details>
        <summary>Outcomes and times</summary>
        <ul class="list">
          {entries.map(({ run_id, title, state, kind, phases }) => (
            <li key={run_id ?? title}>
              {title} <StateBadge state={state} kind={kind} phase={phases.at(-1)?.phase} />
              <small>{phases.map(({ phase, seconds }) => `${phase} ${formatElapsedTime(seconds)}`).join(" · ")}</small>
            </li>
          ))}
        </ul>
      </details>
    </>
  );
}
