import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import UPlot from "uplot";
import type { GroupStats } from "../../contract/public/log-api.js";
import { NO_VALUE_TEXT } from "../data/format.js";
import type { TimeBucket } from "../data/periods.js";
import { Card } from "./layout.js";

export interface PlotSeries {
  name: string;
  /** A custom property of the style sheet. */
  colour: string;
  value(figures: GroupStats): number;
}

interface Props {
  title: string;
  buckets: TimeBucket[];
  /** Stacked, the first at the bottom. */
  series: PlotSeries[];
  format(value: number): string;
  /** Its values are counts. */
  whole?: boolean;
}

const HEIGHT = 190;
const WHOLE_STEPS = Array.from({ length: 13 }, (_, power) => [1, 2, 5].map((step) => step * 10 ** power)).flat();
const CENT_STEPS = WHOLE_STEPS.map((step) => step / 100);

function draw(element: HTMLElement, { buckets, series, format, whole }: Props): UPlot {
  const style = getComputedStyle(element);
  const axis = { stroke: style.getPropertyValue("--muted"), font: `12px ${style.fontFamily}`, ticks: { show: false } };
  const valueAt = ({ value }: PlotSeries, index: number): number => {
    const figures = buckets[index]?.figures;
    return figures ? value(figures) : 0;
  };
  // uPlot does not stack: each series is drawn as a sum, in front of the taller ones.
  const layers = series.map((top, level) => ({ top, below: series.slice(0, level + 1) })).reverse();
  const sums = layers.map(({ below }) =>
    buckets.map((_, index) => below.reduce((sum, each) => sum + valueAt(each, index), 0) || null),
  );
  const options: UPlot.Options = {
    width: element.clientWidth,
    height: HEIGHT,
    padding: [10, 16, 0, 0],
    cursor: { y: false, points: { show: false }, drag: { x: false } },
    scales: {
      x: { time: false, range: [-0.6, buckets.length - 0.4] },
      y: { range: (_plot, _min, max): UPlot.Range.MinMax => [0, Math.max(max || 1, 0.01) * 1.1] },
    },
    axes: [
      {
        ...axis,
        size: 28,
        gap: 10,
        space: 64,
        incrs: [1, 2, 3, 4, 6, 7, 12, 14, 30],
        grid: { show: false },
        values: (_plot, ticks): string[] => ticks.map((index) => buckets[index]?.tick ?? ""),
      },
      {
        ...axis,
        size: 52,
        space: 36,
        incrs: whole ? WHOLE_STEPS : CENT_STEPS,
        grid: { stroke: style.getPropertyValue("--line"), width: 1 },
        values: (_plot, ticks): string[] => ticks.map((tick) => format(tick)),
      },
    ],
    series: [
      { label: "When", value: (_plot, index): string => buckets[index]?.name ?? NO_VALUE_TEXT },
      ...layers.map(
        ({ top }): UPlot.Series => ({
          label: top.name,
          fill: style.getPropertyValue(top.colour),
          width: 0,
          paths: UPlot.paths.bars?.({ size: [0.72, 44] }),
          points: { show: false },
          value: (_plot, _sum, _series, index) => (index === null ? NO_VALUE_TEXT : format(valueAt(top, index))),
        }),
      ),
    ],
  };
  return new UPlot(options, [buckets.map((_, index) => index), ...sums], element);
}

export function BarPlot(props: Props): VNode {
  const host = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const element = host.current;
    if (!element) return;
    let plot = draw(element, props);
    // A canvas does not follow the style sheet.
    const scheme = matchMedia("(prefers-color-scheme: dark)");
    const redraw = (): void => {
      plot.destroy();
      plot = draw(element, props);
    };
    scheme.addEventListener("change", redraw);
    const sizes = new ResizeObserver(() => plot.setSize({ width: element.clientWidth, height: HEIGHT }));
    sizes.observe(element);
    return (): void => {
      scheme.removeEventListener("change", redraw);
      sizes.disconnect();
      plot.destroy();
    };
  }, [JSON.stringify(props.buckets)]);
  const label = `${props.title} over time. The breakdown by day or by hour has the figures.`;
  return (
    <Card title={props.title}>
      <div ref={host} class="plot" role="img" aria-label={label} />
    </Card>
  );
}
