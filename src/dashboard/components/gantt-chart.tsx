import type { VNode } from "preact";

export interface GanttBar {
  from: number;
  to: number;
  tone: string;
  /** Shown within it, as far as it fits. */
  text?: string;
  title: string;
}

interface Props {
  from: number;
  to: number;
  lanes: { name: string; bars: GanttBar[] }[];
  tick(at: number): string;
}

const TICKS = [0, 0.25, 0.5, 0.75, 1];
/** Below this share of a lane, not even a short name fits. */
const MIN_TEXT_SHARE = 0.08;

/** Lanes of bars on one time axis. Screen readers skip it, so the caller gives the same facts as text. */
export function GanttChart({ from, to, lanes, tick }: Props): VNode {
  const length = Math.max(1, to - from);
  const bar = ({ tone, text, title, ...at }: GanttBar): VNode => {
    const share = (at.to - at.from) / length;
    const style = { right: `${(100 * (to - at.to)) / length}%`, width: `${100 * share}%` };
    return (
      <span class={`stretch ${tone}`} style={style} title={title}>
        {share >= MIN_TEXT_SHARE && <span>{text}</span>}
      </span>
    );
  };
  return (
    <div class="tracks">
      {lanes.map(({ name, bars }) => (
        <>
          <span class="lane-name">{name}</span>
          <div class="lane" aria-hidden="true">
            {bars.map(bar)}
          </div>
        </>
      ))}
      <div class="axis" aria-hidden="true">
        {TICKS.map((share) => (
          <span key={share}>
            <span>{tick(from + share * length)}</span>
          </span>
        ))}
      </div>
    </div>
  );
}
