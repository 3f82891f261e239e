import type { VNode } from "preact";
import type { PairScore } from "../../contract/public/evaluation-api.js";
import { nameOfPair } from "../../contract/public/evaluation-text.js";
import { formatCompactNumber, formatPercent, formatUsd } from "../data/format.js";
import { useWidth } from "../data/use-width.js";

const HEIGHT = 300;
const MARGIN = { top: 14, right: 26, bottom: 46, left: 46 };
const HUES = 6;
const RADIUS = 9;
const SHARES = [0, 0.25, 0.5, 0.75, 1];

/** The first of 1, 2 and 5 times a power of ten of which four reach `highest`. */
function chooseStep(highest: number, least: number): number {
  const power = 10 ** Math.floor(Math.log10(Math.max(highest / 4, least)));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => 4 * step >= highest) as number;
}

/** The share solved against the cost of a try, with each share's interval. Tokens stand in where a price is missing or all are free. */
export function ScorePlot({ pairs: all }: { pairs: PairScore[] }): VNode {
  const [box, width] = useWidth<HTMLDivElement>();
  const pairs = all.filter(({ tries }) => tries > 0);
  const inUsd = pairs.every(({ spent }) => spent.cost_usd !== undefined) && pairs.some(({ spent }) => spent.cost_usd);
  const costOf = ({ spent, tries }: PairScore): number => (inUsd ? (spent.cost_usd ?? 0) : spent.tokens) / tries;
  const end = 4 * chooseStep(Math.max(0, ...pairs.map(costOf)), inUsd ? 0.01 : 1);
  const xOf = (cost: number): number =>
    MARGIN.left + RADIUS + (cost / end) * (width - MARGIN.left - RADIUS - MARGIN.right);
  const yOf = (share: number): number => MARGIN.top + (1 - share) * (HEIGHT - MARGIN.top - MARGIN.bottom);
  const axisName = inUsd ? "Cost of a try" : "Tokens of a try";
  const point = (pair: PairScore, index: number): VNode => {
    const [x, y] = [xOf(costOf(pair)), yOf(pair.solved_rate ?? 0)];
    const [low, high] = (pair.interval ?? []).map(yOf);
    return (
      <g key={nameOfPair(pair)} class={`point hue-${index % HUES}`}>
        <path d={`M${x} ${low}V${high}M${x - 5} ${low}h10M${x - 5} ${high}h10`} />
        <circle cx={x} cy={y} r={RADIUS} />
        <text x={x} y={y + 4}>
          {index + 1}
        </text>
      </g>
    );
  };
  return (
    <div ref={box} class="scores">
      <svg
        width={width}
        height={HEIGHT}
        role="img"
        aria-label={`Solved against ${axisName.toLowerCase()}, with 95% intervals. The table has the figures.`}
      >
        {SHARES.map((share) => (
          <g key={share} class="grid">
            <path d={`M${MARGIN.left} ${yOf(share)}H${width}`} />
            <text x={MARGIN.left - 8} y={yOf(share) + 4} text-anchor="end">
              {formatPercent(share)}
            </text>
            <text x={xOf(share * end)} y={yOf(0) + 24} text-anchor="middle">
              {(inUsd ? formatUsd : formatCompactNumber)(share * end)}
            </text>
          </g>
        ))}
        <text class="grid" x={xOf(end / 2)} y={HEIGHT - 4} text-anchor="middle">
          {axisName}
        </text>
        {pairs.map(point).reverse()}
      </svg>
      <ol class="legend">
        {pairs.map((pair, index) => (
          <li key={nameOfPair(pair)}>
            <i class={`hue-${index % HUES}`} />
            {index + 1}. {nameOfPair(pair)}
          </li>
        ))}
      </ol>
    </div>
  );
}
